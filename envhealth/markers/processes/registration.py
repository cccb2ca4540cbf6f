"""The lives that processes have registered in HOME, by name. The habitat's own name is empty."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.lives import Identity, Life
from envhealth.infra import clock, files
from envhealth.infra.errors import EnvhealthError
from envhealth.infra.validate import is_name
from envhealth.markers.processes import ends, system

FILE = "env-health-processes"
MAX_NAMES = 20
MAX_ENDED = 100  # lives under each name
NAME_LENGTH = 29  # with ".started_at", as long as a marker's key may be

Registrations = dict[str, list[Life]]  # oldest first
ProcessState = Life | Literal["stopped", "never seen", "unknown"]


class _Stored(Struct):
    processes: Registrations


def read() -> Registrations:
    stored = files.read_record(FILE, _Stored) or _Stored({})
    named = stored.processes.items()
    return {name: lives for name, lives in named if not name or is_name(name, NAME_LENGTH)}


def is_running(life: Life) -> bool:
    return life.identity is not None and not life.has_ended and system.is_running(life.identity)


def candidates(lives: list[Life]) -> list[Life]:
    """The lives that may be watched.

    A command under `envhealth_run --habitat` is the habitat, also while it is dead. Only a host's
    own process that registers after the command's end takes over from it.
    """
    commands = [n for n, life in enumerate(lives) if life.is_command]
    if not commands:
        return lives
    successors = [life for life in lives[commands[-1] + 1 :] if not life.stands_in]
    if all(life.is_beside_another for life in successors):
        successors = []
    return [*(lives[n] for n in commands), *successors]


def watched(lives: list[Life]) -> ProcessState:
    """Of the lives under one name, the oldest that still runs."""
    running = [life for life in candidates(lives) if is_running(life)]
    if running:
        return min(running, key=_age_order)
    return "stopped" if lives else "never seen"


def latest(lives: list[Life]) -> list[Life]:
    """Those that may still run, and the last candidate. They are enough to tell what is watched."""
    last = candidates(lives)[-1:]
    return [life for life in lives if not life.has_ended or life in last]


def new_life(identity: Identity, version: str) -> Life:
    return Life(
        identity,
        clock.iso(system.start_time(identity)),
        registered_at=clock.now(),
        version=version,
        interpreter=system.INTERPRETER if identity.pid == os.getpid() else "",
        is_dev=system.is_runserver(),
        keeps_record=True,
    )


def register(name: str, life: Life, is_silenced: Callable[[], bool]) -> Life:
    """Return the life as it is stored. `is_silenced` is asked only if it is new."""
    files.claim()
    known = _find(read().get(name, []), life)
    if known and _merged(known, life) == known:
        return known
    if known is None:
        life = replace(life, was_silenced=is_silenced())
    with _editing() as registrations:
        if name and len({*registrations, name} - {""}) > MAX_NAMES:
            raise EnvhealthError(
                f"{name} would be one more than the {MAX_NAMES} names allowed; "
                "`envhealth_tick --forget` forgets those that are gone"
            )
        earlier = registrations.get(name, [])
        if known := _find(earlier, life):
            life = _merged(known, life)
            registrations[name] = [life if other is known else other for other in earlier]
        else:
            registrations[name] = _with_new(earlier, life)
            life = registrations[name][-1]
    return life


def has_replaced_its_program(life: Life) -> bool:
    """Whether this process had registered as the habitat before an `os.execv`."""
    return any(_is_exec(other, life) and not other.has_ended for other in read().get("", []))


def add_lost(copy: Registrations) -> bool:
    """Put back the lives that HOME no longer has, and return whether there were any."""
    stored = read()
    if not any(_lost(lives, stored.get(name, [])) for name, lives in copy.items()):
        return False
    with _editing() as registrations:
        for name, lives in copy.items():
            present = registrations.get(name, [])
            # One that still runs can record its end after all.
            lost = [replace(life, keeps_record=is_running(life)) for life in _lost(lives, present)]
            registrations[name] = sorted([*lost, *present], key=lambda life: life.registered_at)
    return True


def forget_gone(names: Collection[str]) -> None:
    """Under those of these names whose process is gone, forget every life that has ended."""
    if not names:
        return
    with _editing() as registrations:
        for name in names:
            if watched(registrations.get(name, [])) != "stopped":
                continue
            # What a command had kept from being the habitat may still run.
            if running := list(filter(is_running, registrations.pop(name))):
                registrations[name] = running


def _age_order(life: Life) -> tuple[float, int]:
    return (life.identity.seconds_after_boot, life.identity.pid) if life.identity else (0, 0)


def _find(lives: list[Life], life: Life) -> Life | None:
    """The same life, as a worker, a wrapper or an earlier call has registered it."""
    same = (other for other in lives if other.identity == life.identity and not other.has_ended)
    return next((other for other in same if not _is_exec(other, life)), None)


def _is_exec(earlier: Life, later: Life) -> bool:
    """Whether one process has replaced its program between these two registrations."""
    interpreters = {earlier.interpreter, later.interpreter} - {""}
    return earlier.identity == later.identity and len(interpreters) == 2


def _merged(known: Life, again: Life) -> Life:
    return replace(
        known,
        ticks=known.ticks or again.ticks,
        is_command=known.is_command or again.is_command,
        newest_worker=again.newest_worker or known.newest_worker,
    )


def _with_new(earlier: list[Life], life: Life) -> list[Life]:
    if any(_is_exec(other, life) for other in earlier):
        life = replace(life, started_at=clock.iso(clock.now()))
    earlier = [
        replace(other, has_ended=other.identity == life.identity or not is_running(other))
        for other in earlier
    ]
    rivals = (
        [other for other in earlier if other.is_command] if life.is_command else candidates(earlier)
    )
    life = replace(life, is_beside_another=any(not other.has_ended for other in rivals))
    life = _with_own_start(life, earlier)
    surplus = [other for other in earlier if other.has_ended][:-MAX_ENDED]
    kept = [other for other in earlier if other not in surplus or other in latest(earlier)]
    return [*kept, life]


def _with_own_start(life: Life, earlier: list[Life]) -> Life:
    """Start times are whole seconds. Make sure that a quick restart gets a later one."""
    with suppress(ValueError):
        ours = datetime.fromisoformat(str(life.started_at)).timestamp()
        taken = [datetime.fromisoformat(str(other.started_at)).timestamp() for other in earlier]
        if too_late := [time for time in taken if 0 <= time - ours < 60]:
            return replace(life, started_at=clock.iso(max(too_late) + 1))
    return life


def _lost(lives: list[Life], present: list[Life]) -> list[Life]:
    return [life for life in lives if all(other.identity != life.identity for other in present)]


@contextmanager
def _editing() -> Iterator[Registrations]:
    with files.locked(files.path(FILE, ".json.lock"), wait=True):
        registrations = read()
        count = sum(map(len, registrations.values()))
        yield registrations
        files.write_record(FILE, _Stored(registrations))
        # While HOME has lost its lives, an end may be on record whose life the tick will put back.
        if count > MAX_ENDED or count > sum(map(len, registrations.values())):
            ends.keep_only(life for lives in registrations.values() for life in lives)
