"""How close a process is to a memory limit, and the kernel's counts of out-of-memory kills."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

from envhealth.core.lives import OomCounts

ROOT = Path("/")
_INHERITED_LIMIT = "hierarchical_memory_limit"


@dataclass(frozen=True)
class Use:
    used: int
    limit: int
    group: str | None  # None for the machine


@dataclass(frozen=True)
class _Files:
    limits: tuple[str, ...]
    usage: str
    cache: tuple[str, ...]  # lines of memory.stat that the kernel can reclaim
    oom: str  # has the line `oom_kill`


_V2 = _Files(
    ("memory.max", "memory.high"),
    "memory.current",
    ("active_file", "inactive_file", "slab_reclaimable"),
    "memory.events",
)
_V1 = _Files(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
    "memory.oom_control",
)


def uses(pid: int | None) -> list[Use]:
    """How much is in use of each limit. Without a pid, look at this process."""
    machine = _machine()
    found = [machine]
    for folder, files, group in _cgroups(pid or "self"):
        stat = _numbers(folder / "memory.stat")
        # On ECS, the limit is on an ancestor that is not mounted, and shows only in memory.stat.
        limits = [*(_number(folder / name) for name in files.limits), stat.get(_INHERITED_LIMIT)]
        limit = min((each for each in limits if each is not None), default=machine.limit)
        if limit < machine.limit and (usage := _number(folder / files.usage)) is not None:
            # cgroup v1 does not say how much of the kernel's memory is cache, but most of it is.
            kernel = _number(folder / "memory.kmem.usage_in_bytes") or 0
            cache = kernel + sum(stat.get(name, 0) for name in files.cache)
            found.append(Use(max(0, usage - cache), max(1, limit), group))
    return found


def oom_file(pid: int) -> str:
    """The file that counts the kills in the process's cgroup. Empty if there is none."""
    found = (folder / files.oom for folder, files, _group in _cgroups(pid))
    return next((str(file) for file in found if "oom_kill" in _numbers(file)), "")


def oom_counts(cgroup_file: str) -> OomCounts:
    """A cgroup that has gone counts 0."""
    in_cgroup = _numbers(Path(cgroup_file)).get("oom_kill", 0) if cgroup_file else 0
    return OomCounts(_numbers(ROOT / "proc/vmstat").get("oom_kill", 0), in_cgroup, cgroup_file)


def is_hidden(pid: int) -> bool:
    """Whether the process is in a cgroup that cannot be read from here."""
    is_outside = any(".." in group.parts for group in _memberships(pid).values())
    return is_outside and not any(_cgroups(pid))


def _machine() -> Use:
    memory = psutil.virtual_memory()
    # ZFS gives its cache back under pressure, down to c_min, but Linux counts it as used.
    arc = _numbers(ROOT / "proc/spl/kstat/zfs/arcstats")
    cache = max(0, arc.get("size", 0) - arc.get("c_min", 0))
    # In an LXC container, meminfo is the container's own, while that cache is the host's.
    if cache and any(" /proc/meminfo " in line for line in _lines(ROOT / "proc/self/mountinfo")):
        cache = 0
    return Use(max(0, memory.total - memory.available - cache), memory.total, None)


def _cgroups(pid: int | str) -> Iterator[tuple[Path, _Files, str]]:
    """The process's groups and their ancestors, as far as they can be reached from here."""
    groups = _memberships(pid)
    for files, top, folder in _mounts():
        if (group := groups.get(files)) is None:
            continue
        if ".." in group.parts:
            # It is outside our cgroup namespace, as in another container. That one's own mount
            # shows its group at the top.
            own = ROOT / f"proc/{pid}/root" / folder.relative_to(ROOT)
            if _number(own / files.usage) is not None:
                yield own, files, group.name
        else:
            for member in (group, *group.parents):
                if member.is_relative_to(top):
                    yield folder / member.relative_to(top), files, str(member)


def _memberships(pid: int | str) -> dict[_Files, PurePosixPath]:
    groups = {}
    for line in _lines(ROOT / f"proc/{pid}/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups[_V1 if controllers else _V2] = PurePosixPath(path)
    return groups


def _mounts() -> Iterator[tuple[_Files, str, Path]]:
    """Each mount that may have the memory controller: its version, top group and folder."""
    for line in _lines(ROOT / "proc/self/mountinfo"):
        mount, _, source = line.partition(" - ")
        if re.match(r"cgroup2 |cgroup .*\bmemory\b", source):
            top, place = map(_unescaped, mount.split()[3:5])
            yield _V2 if source.startswith("cgroup2") else _V1, top, ROOT / place.lstrip("/")


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _number(file: Path) -> int | None:
    """None if the file is missing, or says `max`."""
    return next((int(line) for line in _lines(file) if line.isdecimal()), None)


def _numbers(file: Path) -> dict[str, int]:
    rows = (line.split() for line in _lines(file))
    return {row[0]: int(row[-1]) for row in rows if row and row[-1].isdecimal()}


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
