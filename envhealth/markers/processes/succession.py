"""Which lives of one process have followed each other since the last tick, and how each ended."""

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.lives import End, Life, ProcessLog
from envhealth.markers.processes import ends, registration, rules
from envhealth.markers.processes.habitat import Habitat
from envhealth.words import amounts


class Interval(Struct, frozen=True, kw_only=True):
    """What is known of the time from the last tick to this one."""

    began: int
    now: int
    booted_at: int | None  # set if the machine has rebooted
    has_slept: bool
    kills_in_cgroup: int  # for lack of memory
    is_memory_suspected: bool

    def start_of(self, life: Life) -> int:
        """A start outside the interval has only now made a difference."""
        at = life.registered_at or amounts.start_time(life.started_at)
        return at if at is not None and self.began <= at <= self.now else self.now


class Succession(Struct, frozen=True):
    ended: list[tuple[Life, End]]  # oldest first. The first may have been found gone already.
    running: Life | None

    @property
    def lives(self) -> list[Life]:
        ended = [life for life, _end in self.ended]
        return [*ended, self.running] if self.running else ended


def find(
    log: ProcessLog, name: str, value: Value, habitat: Habitat, interval: Interval
) -> Succession:
    """`value` is the marker's: a start time, `stopped` or `suspended`."""
    registered = habitat.lives(name)
    previous = log.life and _as_registered(log.life, registered)
    running = None if value == "stopped" else _running(value, name, habitat, previous)
    if previous and running and previous.started_at == running.started_at:
        return Succession([], running)

    lives = _ended_after(previous, running, registered, interval)
    # One that still runs has only made way, as `serve` does for a command.
    if previous and not registration.is_running(previous):
        lives.insert(0, previous)
    if not lives and running is None:  # it was gone before a tick first looked
        lives = [
            life
            for life in registration.candidates(registered)[-1:]
            if not registration.is_running(life)
        ]

    found = [_end_of(life, life is previous, log, interval) for life in lives]
    successors = [*lives[1:], running]
    found = [_with_reboot(end, successors[n], interval) for n, end in enumerate(found)]
    earlier = [end for end in found if end.found_gone_at]
    new = rules.with_memory(
        found[len(earlier) :], interval.kills_in_cgroup, interval.is_memory_suspected
    )
    return Succession(list(zip(lives, [*earlier, *new], strict=True)), running)


def _as_registered(life: Life, registered: list[Life]) -> Life:
    """HOME's record of a life that an earlier tick saw, since workers keep that up to date."""
    for other in registered:
        if other.started_at == life.started_at:
            return replace(other, end=life.end)
    return replace(life, keeps_record=False) if life.registered_at else life


def _running(value: Value, name: str, habitat: Habitat, previous: Life | None) -> Life | None:
    watched = habitat.process_state(name)
    if value == "suspended":
        if not isinstance(watched, Life):  # the reading was given
            return previous
        value = watched.started_at
    is_watched = isinstance(watched, Life) and watched.started_at == value
    identity = watched.identity if isinstance(watched, Life) and is_watched else None
    return _as_registered(Life(identity, value, keeps_record=True), habitat.lives(name))


def _ended_after(
    previous: Life | None, running: Life | None, registered: list[Life], interval: Interval
) -> list[Life]:
    """The lives that began and ended between these two, and so were seen by no tick."""
    starts = [life.started_at for life in registered]
    if previous and previous.started_at in starts:
        later = registered[starts.index(previous.started_at) + 1 :]
    else:
        later = [life for life in registered if life.registered_at >= interval.began]
    candidates, found = registration.candidates(registered), []
    for life in later:
        if running and life.started_at == running.started_at:
            break
        is_own_life = life in candidates and not life.is_beside_another
        if is_own_life and not registration.is_running(life):
            found.append(life)
    return found


def _end_of(life: Life, is_previous: bool, log: ProcessLog, interval: Interval) -> End:
    known = life.end or End(
        is_lost=not life.keeps_record,
        seen_at=log.seen_at if is_previous else interval.start_of(life),
        has_slept=interval.has_slept,
    )
    # It is read again at each tick, since a wrapper may record an end after a tick has found it.
    return ends.read(life, known)


def _with_reboot(end: End, successor: Life | None, interval: Interval) -> End:
    """A reboot has ended the life that ran before it and was followed only after it."""
    booted_at = interval.booted_at
    if booted_at is None or end.found_gone_at or end.seen_at > booted_at:
        return end
    if successor and interval.start_of(successor) < booted_at:
        return end
    return replace(end, booted_at=booted_at)
