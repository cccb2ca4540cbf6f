"""Ranges and the outlook through a whole tick, and memory against its limit."""

import os
from types import SimpleNamespace

import pytest

from envhealth.api import environment_status, run_tick
from envhealth.markers.memory import cgroups
from envhealth.models import Baseline
from tests.support.cgroups import OTHER, V1, V2, v1, v2
from tests.support.readings import GIB, MIB, STEADY, inbox, tick, titles

HIGH = {"sys/fs/cgroup/a/memory.high": 100 * MIB}
INHERITED = {"sys/fs/cgroup/mem ory/a/memory.stat": f"hierarchical_memory_limit {100 * MIB}"}
SIDECAR = {f"proc/7/root/{name}": text for name, text in v2("", 100, 99).items()}


def fullest(pid):
    return max(cgroups.uses(pid), key=lambda use: use.used / use.limit)


@pytest.mark.parametrize(
    ("mount", "membership", "files", "use"),
    [
        (V2.format(top="/"), "0::/a/b", v2("a/b", 100, 99), (99, 100, "/a/b")),
        (V2.format(top="/"), "0::/a/b", v2("a/b", 1000, 1000, 5), (990, 1000, "/a/b")),
        (V2.format(top="/"), "0::/a/b", v2("a/b", "max", 9) | v2("a", 100, 98), (98, 100, "/a")),
        (V2.format(top="/"), "0::/a/b", v2("a/b", 100, 9) | v2("a", 200, 198), (198, 200, "/a")),
        (V2.format(top="/"), "0::/", v2("", 100, 99), (99, 100, "/")),
        (V2.format(top="/"), "0::/../sibling", v2("", 100, 99), None),
        (V2.format(top="/"), "0::/a", v2("a", "max", 99), None),
        (V1.format(top="/"), "3:cpu,memory:/a:b\n0::/", v1("a:b", 100, 101, 1), (99, 100, "/a:b")),
        (V1.format(top="/pod"), "3:cpu,memory:/pod/c", v1("c", 100, 99), (99, 100, "/pod/c")),
        (V1.format(top="/"), "3:cpu,memory:/a", v1("a", 1 << 43, 99), None),
        (V1.format(top="/"), "4:pids:/a", v1("a", 100, 99), None),
        (V2.format(top="/"), "0::/a", v2("a", "max", 99) | HIGH, (99, 100, "/a")),
        (V1.format(top="/"), "3:cpu,memory:/a", v1("a", 1 << 43, 99) | INHERITED, (99, 100, "/a")),
        (V2.format(top="/"), "0::/../agent", SIDECAR, (99, 100, "agent")),
    ],
    ids=[
        "v2",
        "v2 less its cache",
        "v2 max under a limited parent",
        "v2 fuller parent",
        "private namespace",
        "outside the namespace",
        "v2 no limit",
        "v1 beside v2",
        "v1 mounted from a subgroup",
        "v1 no limit",
        "v1 no memory controller",
        "systemd's MemoryHigh",
        "ECS",
        "a sidecar",
    ],
)
def test_the_fullest_cgroup_is_found(tree, mount, membership, files, use):
    tree({"proc/self/mountinfo": f"{OTHER}\n{mount}", "proc/7/cgroup": membership} | files)
    found = fullest(7)
    assert (found.group and (found.used // MIB, found.limit // MIB, found.group)) == use


def test_the_cache_of_zfs_is_not_in_use(tree):
    tree({"proc/spl/kstat/zfs/arcstats": f"name type data\nc_min 4 {MIB}\nsize 4 {1 << 50}"})
    assert fullest(None).used == 0


def test_an_lxc_container_is_not_credited_with_its_hosts_cache(tree, monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=100, available=1))
    lxcfs = "40 20 0:41 /proc/meminfo /proc/meminfo rw - fuse.lxcfs lxcfs rw"
    tree({"proc/spl/kstat/zfs/arcstats": f"size 4 {6 * GIB}", "proc/self/mountinfo": lxcfs})
    assert fullest(None).used == 99


def test_the_kernels_caches_are_not_in_use_under_cgroup_v1(tree, monkeypatch):
    idle = SimpleNamespace(total=8 * GIB, available=8 * GIB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: idle)
    tree({"proc/self/mountinfo": V1.format(top="/"), "proc/7/cgroup": "3:cpu,memory:/a"})
    tree(v1("a", 512, 507) | {"sys/fs/cgroup/mem ory/a/memory.kmem.usage_in_bytes": 385 * MIB})
    assert fullest(7).used == 122 * MIB


def test_a_cgroup_that_cannot_be_reached_is_a_blind_spot(sqlite, tree, configure, tmp_path):
    (tmp_path / "pid").write_text(str(os.getpid()))
    configure(PIDFILE=tmp_path / "pid")
    tree({"proc/self/mountinfo": V2.format(top="/"), f"proc/{os.getpid()}/cgroup": "0::/../web"})
    run_tick()
    (warning,) = environment_status()["blindness"]
    assert "cannot see the habitat's cgroup" in warning


def test_a_habitat_at_its_limit_is_critical(sqlite, tree, configure, tmp_path):
    (tmp_path / "pid").write_text(str(os.getpid()))
    configure(PIDFILE=tmp_path / "pid")
    tree({"proc/self/mountinfo": V2.format(top="/"), f"proc/{os.getpid()}/cgroup": "0::/web"})
    for used in (300, 499, 480, 430):
        tree(v2("web", 512, used))
        run_tick({key: raw for key, raw in STEADY.items() if key != "memory_limit_band"})
    assert [(row.severity, row.title) for row in inbox()] == [
        ("critical", "Memory is about to run out"),
        ("info", "Memory is no longer nearly full"),
    ]
    assert "499 MiB of the 512 MiB allowed to the cgroup /web" in inbox()[0].body


def test_a_range_is_told_and_shown_and_its_moves_leave_no_history(database):
    for rss in (300, 1200, 300, 700):
        tick(rss_band=rss * MIB)
    rows = Baseline.objects.count()
    assert tick(rss_band=1200 * MIB).action == "quiet"

    assert titles()[-1] == "Memory (RSS) varies between 0 and 1536 MiB"
    ends = ["0-512MiB", "1024-1536MiB"]
    assert [row.payload["changes"][0].get("range") for row in inbox()] == [None, None, ends]
    status = environment_status()
    assert (status["ranges"], status["markers"]["rss_band"]) == ({"rss_band": ends}, ends[1])
    assert Baseline.objects.count() == rows


def test_a_filling_disk_is_told_with_its_rate_and_the_time_left(sqlite, clock):
    for number in range(7):
        clock.tick(300)
        tick(disk_free_band=(200 - 10 * number) * GIB)
    assert [(row.severity, row.title) for row in inbox()] == [("warning", "The disk is filling")]
    assert "120 GiB an hour, full in about 1 h 10 min" in inbox()[0].body
