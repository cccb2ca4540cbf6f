"""How near the habitat is to running out of memory: in its cgroup, an ancestor, or the machine."""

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
    """With no process to look at, this one's cgroup stands in, as it does in a container."""
    uses = [_machine(), *_cgroups(pid or "self")]
    return max(uses, key=lambda use: use.used / use.limit)


def _machine() -> Use:
    memory = psutil.virtual_memory()
    # ZFS gives its cache back under pressure, down to c_min, but Linux counts it as used.
    arc = _numbers(ROOT / "proc/spl/kstat/zfs/arcstats")
    cache = max(0, arc.get("size", 0) - arc.get("c_min", 0))
    return Use(max(0, memory.total - memory.available - cache), memory.total, None)


def _cgroups(pid: int | str) -> Iterator[Use]:
    for line in _lines(ROOT / f"proc/{pid}/cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            yield from _ancestry(PurePosixPath(path), "cgroup2", _V2)
        elif "memory" in controllers.split(","):
            yield from _ancestry(PurePosixPath(path), "cgroup", _V1)


def _ancestry(group: PurePosixPath, kind: str, files: _Files) -> Iterator[Use]:
    """The group and its ancestors, as far as they are mounted here and have a limit."""
    if ".." in group.parts:  # it lies outside our cgroup namespace
        return
    for top, folder in _mounts(kind):
        for member in (group, *group.parents):
            with suppress(OSError, ValueError):  # not under this mount, no controller, or `max`
                yield _use(folder / member.relative_to(top), files, str(member))


def _use(folder: Path, files: _Files, group: str) -> Use:
    limit, usage = (int((folder / name).read_text()) for name in (files.limit, files.usage))
    stat = _numbers(folder / "memory.stat")
    cache = sum(stat.get(name, 0) for name in files.cache)
    return Use(max(0, usage - cache), max(1, limit), group)


def _mounts(kind: str) -> Iterator[tuple[str, Path]]:
    """Each mount's top group, and where it is mounted."""
    for line in _lines(ROOT / "proc/self/mountinfo"):
        mount, _, source = line.partition(" - ")
        if source.startswith(f"{kind} ") and (
            kind == "cgroup2" or re.search(r"\bmemory\b", source)
        ):
            top, place = map(_unescaped, mount.split()[3:5])
            yield top, ROOT / place.lstrip("/")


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
