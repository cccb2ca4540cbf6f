"""Ranges and the outlook through a whole tick, and memory against its limit."""

import os

import pytest

from envhealth.api import environment_status, run_tick
from envhealth.markers import memory
from envhealth.models import Baseline
from tests.support.readings import GIB, MIB, STEADY, inbox, tick, titles

V2 = "30 20 0:26 {top} /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate"
V1 = "31 20 0:27 {top} /sys/fs/cgroup/mem\\040ory rw shared:9 - cgroup cgroup rw,cpu,memory"
OTHER = "32 20 0:28 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids"


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """Writes files under a scratch root, which stands in for /proc and /sys."""
    monkeypatch.setattr(memory, "ROOT", tmp_path)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return write


def v2(folder, limit, used, cache=0):
    stat = f"anon 1\nfile {cache * 3 * MIB}\nactive_file {cache * MIB}\ninactive_file {cache * MIB}"
    files = {"max": limit if limit == "max" else limit * MIB, "current": used * MIB, "stat": stat}
    return {f"sys/fs/cgroup/{folder}/memory.{name}": text for name, text in files.items()}


def v1(folder, limit, used, cache=0):
    stat = f"inactive_file 1\ntotal_inactive_file {cache * MIB}\ntotal_active_file {cache * MIB}"
    files = {"limit_in_bytes": limit * MIB, "usage_in_bytes": used * MIB, "stat": stat}
    return {f"sys/fs/cgroup/mem ory/{folder}/memory.{name}": text for name, text in files.items()}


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
    ],
)
def test_the_fullest_cgroup_is_found(tree, mount, membership, files, use):
    tree({"proc/self/mountinfo": f"{OTHER}\n{mount}", "proc/7/cgroup": membership} | files)
    found = memory.fullest(7)
    assert (found.group and (found.used // MIB, found.limit // MIB, found.group)) == use


def test_the_cache_of_zfs_is_not_in_use(tree):
    tree({"proc/spl/kstat/zfs/arcstats": f"name type data\nc_min 4 {MIB}\nsize 4 {1 << 50}"})
    assert memory.fullest(None).used == 0


def test_a_habitat_at_its_limit_is_critical(sqlite, tree, configure, tmp_path):
    (tmp_path / "pid").write_text(str(os.getpid()))
    configure(PIDFILE=tmp_path / "pid")
    tree({"proc/self/mountinfo": V2.format(top="/"), f"proc/{os.getpid()}/cgroup": "0::/web"})
    for used in (300, 499, 480, 430):
        tree(v2("web", 512, used))
        run_tick({key: raw for key, raw in STEADY.items() if key != "memory_limit_band"})
    assert [(row.severity, row.title) for row in inbox()] == [
        ("critical", "Memory limit in use rose to ≥97% (97.4%)"),
        ("info", "Memory limit in use fell to <90% (83.9%)"),
    ]
    assert "499 MiB of the 512 MiB allowed to the cgroup /web" in inbox()[0].body


def test_a_range_is_told_and_shown_and_its_moves_leave_no_history(database):
    for rss in (300, 1200, 300, 700):
        tick(rss_band=rss * MIB)
    rows = Baseline.objects.count()
    assert tick(rss_band=1200 * MIB).action == "quiet"

    assert (
        titles()[-1] == "Memory varies between 0 and 1536 MiB; moves within that will not be told"
    )
    ends = ["0-512MiB", "1024-1536MiB"]
    assert [row.payload["changes"][0].get("range") for row in inbox()] == [None, None, ends]
    status = environment_status()
    assert (status["ranges"], status["markers"]["rss_band"]) == ({"rss_band": ends}, ends[1])
    assert Baseline.objects.count() == rows


def test_a_filling_disk_is_told_with_its_rate_and_the_time_left(sqlite, clock):
    for number in range(7):
        clock.tick(300)
        tick(disk_free_band=(200 - 10 * number) * GIB)
    assert [(row.severity, row.title) for row in inbox()] == [
        ("warning", "The disk is filling: 120 GiB an hour, full in about 1 h 10 min")
    ]
