"""How close the habitat is to a memory limit: that of its cgroup, an ancestor, or the machine."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import psutil

ROOT = Path("/")


@dataclass(frozen=True)
class Use:
    used: int
    limit: int
    group: str | None  # None for the machine


@dataclass(frozen=True)
class _Files:
    limit: str
    usage: str
    cache: tuple[str, ...]  # lines of memory.stat that the kernel can reclaim


_V2 = _Files("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable"))
_V1 = _Files(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)


def fullest(pid: int | None) -> Use:
    """The limit of which the largest share is in use. Without a pid, look at this process."""
    machine = _machine()
    uses = [machine]
    for folder, files, group in _cgroups(pid or "self"):
        with suppress(OSError, ValueError):  # it has no memory controller, or its limit is `max`
            if (limit := int((folder / files.limit).read_bytes())) < machine.limit:
                stat = _numbers(folder / "memory.stat")
                cache = sum(stat.get(name, 0) for name in files.cache)
                used = int((folder / files.usage).read_bytes()) - cache
                uses.append(Use(max(0, used), max(1, limit), group))
    return max(uses, key=lambda use: use.used / use.limit)


def _machine() -> Use:
    memory = psutil.virtual_memory()
    # ZFS gives its cache back under pressure, down to c_min, but Linux counts it as used.
    arc = _numbers(ROOT / "proc/spl/kstat/zfs/arcstats")
    cache = max(0, arc.get("size", 0) - arc.get("c_min", 0))
    return Use(max(0, memory.total - memory.available - cache), memory.total, None)


def _cgroups(pid: int | str) -> Iterator[tuple[Path, _Files, str]]:
    """The process's groups and their ancestors, as far as they are mounted here."""
    groups = {}
    for line in _lines(ROOT / f"proc/{pid}/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            groups[_V1 if controllers else _V2] = PurePosixPath(path)
    for files, top, folder in _mounts():
        # A path with .. in it lies outside our cgroup namespace.
        if (group := groups.get(files)) and ".." not in group.parts:
            for member in (group, *group.parents):
                if member.is_relative_to(top):
                    yield folder / member.relative_to(top), files, str(member)


def _mounts() -> Iterator[tuple[_Files, str, Path]]:
    """Each mount that may have the memory controller: its version, top group and folder."""
    for line in _lines(ROOT / "proc/self/mountinfo"):
        mount, _, source = line.partition(" - ")
        if re.match(r"cgroup2 |cgroup .*\bmemory\b", source):
            top, place = map(_unescaped, mount.split()[3:5])
            yield _V2 if source.startswith("cgroup2") else _V1, top, ROOT / place.lstrip("/")


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _numbers(file: Path) -> dict[str, int]:
    rows = (line.split() for line in _lines(file))
    return {row[0]: int(row[-1]) for row in rows if row and row[-1].isdecimal()}


def _lines(file: Path) -> list[str]:
    try:
        return file.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
