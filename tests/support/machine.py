"""A staged machine, whose processes start, grow and die on the frozen clock."""

import time
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import psutil

from envhealth import api
from tests.support import cgroups
from tests.support.readings import GIB, MIB

FIRST_PID = 1 << 23  # above any pid that Linux gives out
GROUP = "agent.service"


@dataclass(eq=False)
class Process:
    """As much of `psutil.Process` as envhealth uses."""

    pid: int
    created: float
    memory: int = 0
    is_alive: bool = True

    def status(self):
        return psutil.STATUS_SLEEPING if self.is_alive else psutil.STATUS_ZOMBIE

    def name(self):
        return "python"

    def create_time(self):
        return self.created

    def children(self, recursive):
        return []

    def rlimit(self, resource):
        return 1024, 4096

    def num_fds(self):
        return 20

    def memory_info(self):
        return SimpleNamespace(rss=self.memory)


class Machine:
    """It has 16 GiB of memory, of which the habitat's cgroup may use 4, and a disk of 100 GiB."""

    def __init__(self, monkeypatch, tree):
        self.habitat = None
        self.disk_size, self.free_disk = 100 * GIB, 40 * GIB
        self._tree = tree
        self._pids = count(FIRST_PID)
        self._processes = {}
        self._kills = 0
        booted, processes = time.time() - 30 * 86400, self._processes

        class StagedOrReal(psutil.Process):
            def __new__(cls, pid=None):
                return processes.get(pid) or super().__new__(cls)

        staged = {
            "psutil.Process": StagedOrReal,
            "psutil.boot_time": lambda: booted,
            "psutil.virtual_memory": lambda: SimpleNamespace(total=16 * GIB, available=10 * GIB),
            "psutil.disk_usage": lambda path: SimpleNamespace(
                free=self.free_disk, used=self.disk_size - self.free_disk
            ),
            "socket.gethostname": lambda: "habitat-1",
            "envhealth.markers.processes.system.root_pid": lambda: self.habitat.pid,
        }
        for name, value in staged.items():
            monkeypatch.setattr(name, value)
        tree({"proc/self/mountinfo": cgroups.V2.format(top="/")})
        self._count_kills()

    def start(self, mebibytes=400):
        """Start the habitat, in place of any that runs."""
        if self.habitat:
            self.stop()
        pid = next(self._pids)
        self.habitat = self._processes[pid] = Process(pid, time.time())
        self._tree({f"proc/{pid}/cgroup": f"0::/{GROUP}"})
        self.use(mebibytes)
        api.register_habitat()

    def use(self, mebibytes):
        self.habitat.memory = int(mebibytes * MIB)
        self._tree(cgroups.v2(GROUP, 4096, int(mebibytes)))

    def stop(self):
        self.use(0)
        self.habitat.is_alive = False

    def reset(self):
        self.stop()
        self._pids = count(FIRST_PID)
        self._processes.clear()
        self.habitat = None

    def run_out_of_memory(self):
        self._kills += 1
        self._count_kills()
        self.stop()

    def _count_kills(self):
        line = f"oom_kill {self._kills}"
        self._tree({"proc/vmstat": line, f"sys/fs/cgroup/{GROUP}/memory.events": line})
