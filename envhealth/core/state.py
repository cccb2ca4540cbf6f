"""What a tick stores. These classes are the baseline's format, field for field."""

from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

Severity = Literal["info", "warning", "critical"]
Level = Literal["ok", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
LEVELS: tuple[Level, ...] = get_args(Level)


FORMAT = 1
MAX_VALUE = 500
UNKNOWN = "unknown"

# The constraints keep a damaged document from reaching the database or the calendar.
Text = Annotated[str, Meta(pattern=r"^[^\x00]*\Z")]
Token = Annotated[str, Meta(pattern=r"^[0-9a-f]{0,32}\Z")]
Count = Annotated[int, Meta(ge=0, lt=1 << 53)]
Time = Annotated[int, Meta(ge=0, lt=1 << 37)]  # Unix seconds
Number = Annotated[int, Meta(ge=-(1 << 60), le=1 << 60)] | Annotated[float, Meta(ge=-2e18, le=2e18)]
Value = Text | bool | int | float
Range = tuple[Text, Text]  # the labels of its end bands, the lower first
Hosts = tuple[tuple[Value, Time], ...]

MAX_STEPS = 8


def rank(grade: Severity | Level) -> int:
    return 0 if grade == "ok" else SEVERITIES.index(grade)


def worst(grades: Iterable[Severity | Level]) -> Severity:
    """A level counts as the severity of its name, and `ok` as `info`."""
    return SEVERITIES[max(map(rank, grades), default=0)]


class Step(Struct, frozen=True, omit_defaults=True):
    """One move of a marker. `lasted` is set on a recovery: the seconds that `before` stood."""

    at: Time
    before: Value
    after: Value
    severity: Severity
    note: Literal["", "unstable", "settled"] = ""
    lasted: Count | None = None
    kind: Literal["", "joined", "failing", "range", "stayed", "returned", "left"] = ""
    known: Value | None = None  # the last known value, where that is not `before`
    reading: Number | None = None
    cause: Text = ""
    former_cause: Text = ""  # of the condition that this step ends
    refused: bool = False
    range: Range | None = None
    silenced: bool = False

    @property
    def origin(self) -> Value:
        return self.before if self.known is None else self.known


class Change(Struct, frozen=True, omit_defaults=True):
    """What there is to tell of one marker: a single step, or several if it had to wait."""

    key: Text
    steps: Annotated[tuple[Step, ...], Meta(min_length=1)]
    omitted: Count = 0
    silenced: bool = False  # it waits for a silence to end

    @property
    def severity(self) -> Severity:
        return worst(step.severity for step in self.steps)


class Notice(Struct, frozen=True):
    source_ref: Text
    changes: tuple[Change, ...]
    revision: Count


class Flap(Struct, frozen=True):
    """A marker's recent changes, and whether it has been told as unstable."""

    recent: Annotated[tuple[tuple[Time, Severity], ...], Meta(min_length=1)]
    unstable: bool = False


class Condition(Struct, frozen=True, omit_defaults=True):
    value: Value
    level: Level
    since: Time | None
    cause: Text = ""
    last_known: bool = False  # the marker cannot be read now


class Habit(Struct, frozen=True, omit_defaults=True):
    """What a marker's range is learned from. Each dict is by band."""

    seen: dict[Text, Time] = {}  # when the marker was last in it
    stayed: dict[Text, Time] = {}  # when it last ended a full hour in it, or worse
    climb: dict[Text, Time] = {}  # since when it has been in it, or worse
    ranged: bool = False  # the range has been told
    strayed: Text | None = None  # the worst usual hour, while a worse one is told and not over


class Trail(Struct, frozen=True, omit_defaults=True):
    """What the disk's outlook is drawn from, in bytes free."""

    samples: tuple[tuple[Time, Number], ...] = ()
    lows: tuple[tuple[Time, Number], ...] = ()  # from which the disk has recovered
    trough: Number | None = None  # the lowest since the last recovery


class Track(Struct, frozen=True, omit_defaults=True):
    """What is kept of one marker besides its value."""

    reading: Number | None = None  # the number behind its band
    known: Value | None = None  # its last real value, while it cannot be read
    failing_since: Time | None = None
    overdue: bool = False  # its probe has failed for long enough to be a warning
    condition: Condition | None = None
    ignored: bool = False
    habit: Habit | None = None
    trail: Trail | None = None


class Push(Struct, frozen=True):
    """A message that some push target has yet to take. Targets are named by a digest."""

    at: Time
    changes: Annotated[tuple[Change, ...], Meta(min_length=1)]
    sent_to: tuple[Token, ...] = ()
    # Failed sends that may have reached some of a target's recipients: how many, and the last.
    tries: dict[Token, tuple[Count, Time]] = {}


class Revision(Struct, frozen=True):
    """A history entry. `source_ref` is None until the notice that tells of it is delivered."""

    identity: Token
    number: Count
    at: Time
    markers: dict[Text, Value]
    changes: dict[Text, tuple[Value | None, Value | None]]
    source_ref: Text | None


class LastTick(Struct, frozen=True):
    at: Time
    problems: dict[Text, Text] = {}
    unreachable: tuple[Text, ...] = ()


class State(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    markers: dict[Text, Value]
    # Counts saves, so that copies are ordered without a clock. FreeAnima's form has 0.
    sequence: Count = 1
    # Random, and renewed with each change and each notice: what makes a recurrence news.
    identity: Token = ""
    revision: Count = 0
    revision_identity: Token = ""
    since: dict[Text, Time] = {}
    tracks: dict[Text, Track] = {}
    held: tuple[Change, ...] = ()
    pending: Notice | None = None
    # The source_ref of the last notice delivered, and the identity of the last history row. They
    # show whether the database is as we left it. None asks to take the inbox as it is.
    last_told: Text | None = None
    last_recorded: Token = ""
    hosts: Hosts = ()
    flaps: dict[Text, Flap] = {}
    # For each marker with a pushed problem, its value before that problem.
    alarms: dict[Text, Value] = {}
    outbox: tuple[Push, ...] = ()
    unrecorded: tuple[Revision, ...] = ()
    # The day on which expired snapshots were last deleted.
    tidied_on: Text = ""
    last_tick: LastTick | None = None

    @property
    def unstable(self) -> list[str]:
        return [key for key, flap in self.flaps.items() if flap.unstable and key in self.markers]

    def track(self, key: str) -> Track:
        return self.tracks.get(key) or Track()

    def known(self, key: str) -> Value:
        """The marker's last real value, else its value, else unknown."""
        known = self.track(key).known
        return self.markers.get(key, UNKNOWN) if known is None else known


Changes = tuple[Change, ...]


def join_changes(*groups: Iterable[Change]) -> Changes:
    """Join groups of changes, oldest first, into one change per marker, sorted by key."""
    joined: dict[str, Change] = {}
    for group in groups:
        for change in group:
            earlier = joined.get(change.key)
            joined[change.key] = _append_steps(earlier, change) if earlier else change
    return tuple(joined[key] for key in sorted(joined))


def undelivered(state: State) -> Changes:
    """Everything that the inbox is not known to have."""
    return join_changes(state.pending.changes if state.pending else (), state.held)


def _append_steps(earlier: Change, later: Change) -> Change:
    """Keep the first step and the last, and of the others the worst and the longest outages."""
    steps = [*earlier.steps, *later.steps]
    excess = max(0, len(steps) - MAX_STEPS)
    middle = sorted(
        range(1, len(steps) - 1), key=lambda n: (rank(steps[n].severity), steps[n].lasted or 0)
    )
    kept = tuple(step for n, step in enumerate(steps) if n not in middle[:excess])
    omitted = earlier.omitted + later.omitted + excess
    return Change(earlier.key, kept, omitted, earlier.silenced or later.silenced)
