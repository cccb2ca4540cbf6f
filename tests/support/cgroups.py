"""Files that stand in for /proc and /sys. Write them with the `tree` fixture."""

from tests.support.readings import MIB

V2 = "30 20 0:26 {top} /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate"
V1 = "31 20 0:27 {top} /sys/fs/cgroup/mem\\040ory rw shared:9 - cgroup cgroup rw,cpu,memory"
OTHER = "32 20 0:28 / /sys/fs/cgroup/pids rw - cgroup cgroup rw,pids"


def v2(folder, limit, used, cache=0):
    stat = f"anon 1\nfile {cache * 3 * MIB}\nactive_file {cache * MIB}\ninactive_file {cache * MIB}"
    files = {"max": limit if limit == "max" else limit * MIB, "current": used * MIB, "stat": stat}
    return {f"sys/fs/cgroup/{folder}/memory.{name}": text for name, text in files.items()}


def v1(folder, limit, used, cache=0):
    stat = f"inactive_file 1\ntotal_inactive_file {cache * MIB}\ntotal_active_file {cache * MIB}"
    files = {"limit_in_bytes": limit * MIB, "usage_in_bytes": used * MIB, "stat": stat}
    return {f"sys/fs/cgroup/mem ory/{folder}/memory.{name}": text for name, text in files.items()}
