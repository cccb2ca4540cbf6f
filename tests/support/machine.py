"""A staged machine, whose processes start, grow and die on the frozen clock."""

import time
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace

import psutil

from envhealth.core.state import Uptime
from envhealth.markers.processes import ends
from envhealth.tick.register import register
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
        self._boot_id, self._booted, self._asleep = 1, time.time() - 30 * 86400, 0
        processes = self._processes

        class StagedOrReal(psutil.Process):
            def __new__(cls, pid=None):
                return processes.get(pid) or super().__new__(cls)

        staged = {
            "psutil.Process": StagedOrReal,
            "psutil.boot_time": lambda: self._booted,
            "envhealth.markers.processes.system._boot_id": lambda: f"boot-{self._boot_id}",
            "envhealth.markers.processes.system.uptime": lambda: Uptime(
                f"boot-{self._boot_id}", int(time.time() - self._booted), self._asleep
            ),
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

    def start(self, mebibytes=400, **traits):
        """Start the habitat, after killing any that runs. `traits` are those of its `Life`."""
        if self.habitat:
            self.stop()
        pid = next(self._pids)
        self.habitat = self._processes[pid] = Process(pid, time.time())
        self._tree({f"proc/{pid}/cgroup": f"0::/{GROUP}"})
        self.use(mebibytes)
        self._end_file = ends.file_of(register("", pid, **traits))
        return self.habitat

    def use(self, mebibytes):
        self.habitat.memory = int(mebibytes * MIB)
        self._tree(cgroups.v2(GROUP, 4096, int(mebibytes)))

    def tell_to_stop(self):
        """As its signal handler would. It goes on running."""
        ends.note_stop(self._end_file)

    def terminate(self):
        self.tell_to_stop()
        self.stop()

    def crash(self, cause="crashed with KeyError: 'plan'"):
        ends.note_crash(self._end_file, cause)
        self.stop()

    def exit(self, status, last_words=""):
        """As its wrapper would record that."""
        ends.note_exit(self._end_file, status, last_words)
        self.stop()

    def boot(self):
        self.stop()
        self._boot_id, self._booted, self._asleep = self._boot_id + 1, time.time(), 0

    def has_slept(self, seconds):
        self._asleep += seconds

    def stop(self):
        """With no record, as SIGKILL does."""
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
