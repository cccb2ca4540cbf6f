"""The state that a tick stores. These classes define the baseline's JSON format.

Where a field has `name=`, that is its key in the stored JSON, which must never change.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

from envhealth.core.fields import Count, Level, Number, Text, Time, Token, Value
from envhealth.core.lives import ProcessLog
from envhealth.core.silences import SilenceLog
from envhealth.core.tracked import Tracked

Severity = Literal["info", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
LEVELS: tuple[Level, ...] = get_args(Level)


FORMAT = 3
UNKNOWN = "unknown"
# The keys of the incidents that are about envhealth itself. They are not in the baseline.
INBOX, TICKS = "envhealth.inbox", "envhealth.ticks"

Range = tuple[Text, Text]  # the labels of the lowest and the highest band
Hosts = tuple[tuple[Value, Time], ...]
Problems = dict[Text, Text]  # what went wrong in a tick, as one message for each subject

MAX_STEPS = 8


def rank(grade: Severity | Level) -> int:
    """0 for `ok` and `info`, 1 for `warning`, 2 for `critical`."""
    return 0 if grade == "ok" else SEVERITIES.index(grade)


def worst(grades: Iterable[Severity | Level]) -> Severity:
    """The highest of these severities or levels, as a severity. `ok` counts as `info`."""
    return SEVERITIES[max(map(rank, grades), default=0)]


def make_id(*parts: object) -> str:
    """A short token that is the same whenever these parts are."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


# What a step says has happened.
Event = Literal[
    "moved",  # the value has changed, and no trouble has begun, worsened or ended
    "opened",  # trouble has begun, or has become another kind
    "worsened",
    "ended",
    "passed",  # trouble was over before the reader could hear of it
    "unreadable",  # the probe has failed, or has found nothing
    "failing",  # it has failed for 15 minutes
    "range",  # the marker's usual range is announced
    "unstable",
    "settled",
    "left",  # the marker is no longer configured
]


class Step(Struct, frozen=True, omit_defaults=True):
    """What happened to one marker at one tick. The first four fields are public, in a payload."""

    at: Time
    before: Value
    after: Value
    severity: Severity
    event: Event = "moved"
    incident: Text = ""  # the id of the incident that it opens, goes on with or ends
    earlier_incidents: tuple[Text, ...] = ()  # any others that ended at this tick
    level: Level = "ok"  # the marker's, after this step
    known: Value | None = None  # the last value that was really read, if that is not `before`
    reading: Number | None = None
    cause: Text = ""
    missing: tuple[Text, ...] = ()
    count: Count = 0
    lasted: Count | None = None  # the length of an incident that has ended, if it is known
    began_at: Time = 0  # that incident's start
    is_approximate: bool = False  # whether that is
    former_cause: Text = ""  # that incident's cause
    events: tuple[Time, Time] | None = None  # the first and the last of those that `count` counts
    refused: bool = False  # the server answers, but refuses writes
    range: Range | None = None
    silenced: bool = False

    @property
    def origin(self) -> Value:
        """The value that this step is compared with."""
        return self.before if self.known is None else self.known

    @property
    def incident_ids(self) -> tuple[str, ...]:
        return (*self.earlier_incidents, self.incident) if self.incident else ()

    @property
    def ends_trouble(self) -> bool:
        if self.event == "settled":
            return bool(self.incident) and self.level == "ok"
        return self.event in ("ended", "passed")


class Change(Struct, frozen=True, omit_defaults=True):
    """The steps of one marker that go into one notice. There are several if they were held."""

    key: Text
    steps: Annotated[tuple[Step, ...], Meta(min_length=1)]
    omitted: Count = 0  # how many steps were dropped to stay within MAX_STEPS
    silenced: bool = False  # held until a silence ends

    @property
    def severity(self) -> Severity:
        return worst(step.severity for step in self.steps)


class Notice(Struct, frozen=True):
    """The changes that are delivered together, as one inbox row for each recipient."""

    source_ref: Text
    changes: tuple[Change, ...]
    revision: Count


class Flap(Struct, frozen=True):
    """A marker's recent changes, and whether it has been reported as unstable."""

    recent: Annotated[tuple[tuple[Time, Severity], ...], Meta(min_length=1)]
    unstable: bool = False
    values: tuple[Value, ...] = ()  # those that it has moved to or from in these changes


class Condition(Struct, frozen=True, omit_defaults=True):
    """A marker whose level is not `ok`."""

    value: Value
    level: Level
    since: Time | None
    cause: Text = ""
    last_known: bool = False  # the marker cannot be read now, so `value` is an earlier one
    lasting_cause: Text | None = None  # what stays true of `cause`, if that is not all of it
    missing: tuple[Text, ...] = ()


class RangeStats(Struct, frozen=True, omit_defaults=True):
    """What a marker's usual range is learned from."""

    # When the marker was last in each band.
    last_seen: dict[Text, Time] = field(default={}, name="seen")
    # Whether a notice has announced the range.
    reported: bool = field(default=False, name="ranged")


class Trend(Struct, frozen=True, omit_defaults=True):
    """A marker's best reading in each hour, from which `core.growth` sees it grow."""

    hour: Count = 0  # that of the last entry, counted from 1970
    lows: tuple[Number | None, ...] = ()  # None for an hour without a reading
    ended_at: Time = 0  # when it last stopped growing
    # The other fields are set while it is growing.
    base: Number | None = None  # where it began
    peak: Number = 0
    peak_at: Time = 0
    period: Count = 0  # in hours: the length of the periods in which it was found


class DiskSamples(Struct, frozen=True, omit_defaults=True):
    """Recent readings of free space, in bytes, from which the disk's outlook is forecast."""

    samples: tuple[tuple[Time, Number], ...] = ()
    lows: tuple[tuple[Time, Number], ...] = ()  # low points from which the disk has recovered
    trough: Number | None = None  # the lowest since the last recovery
    # The earlier samples were lost while the disk was filling, and there are not enough new ones.
    interrupted: bool = False


class MarkerState(Struct, frozen=True, omit_defaults=True):
    """What is stored about one marker besides its value."""

    reading: Number | None = None  # the number behind its band
    known: Value | None = None  # its last real value; set only while it cannot be read
    failing_since: Time | None = None
    probe_failed_too_long: bool = field(default=False, name="overdue")  # which is a warning
    condition: Condition | None = None
    ignored: bool = False
    range_stats: RangeStats | None = field(default=None, name="habit")


class IncidentState(Struct, frozen=True, omit_defaults=True):
    """A period of trouble with one marker. `level` and `value` are the worst that it reached."""

    id: Text
    key: Text
    level: Level
    value: Value
    started_at: Time
    ended_at: Time | None = None
    cause: Text = ""  # only what stays true when it is over
    missing: tuple[Text, ...] = ()  # every name that was missing at some time
    count: Count = 0  # of the events behind it, such as failed calls
    last_event_at: Time | None = None  # if it is known only from those events, it ends here
    is_approximate: bool = False  # it began only at about `started_at`
    recovered_at: Time | None = None  # when the first sign of its end came, if that was later
    before: Value | None = None  # the marker's value before it began
    occurrence: Count = 1  # 2 for the second of its kind in 30 days. Set when its row is written.
    # It needs no push: it was recorded already closed, or was seen only during a silence.
    quiet: bool = False
    # The end that it gets when it closes, which is when an unstable marker last became `ok`.
    ends_at: Time | None = field(default=None, name="ok_since")
    was_unstable: bool = False  # so the trouble was on and off
    is_pause: bool = False  # a gap such as a laptop's night, which must not crowd out real trouble
    # Another marker's incident counts this one, as a crash loop does its first restarts.
    is_counted_elsewhere: bool = field(default=False, name="in_crash_loop")
    absorbed: tuple[Text, ...] = ()  # earlier incidents that became part of this one
    recorded: bool = False  # whether its row in the database is up to date


class Alert(Struct, frozen=True):
    """A warning or critical change that opened no incident, and is pushed once."""

    id: Token
    at: Time
    step: Step


class Receipt(Struct, frozen=True, omit_defaults=True):
    """The last push about one marker to one target."""

    at: Time = 0
    # Orders two copies of a receipt. It follows the clock, but never goes back.
    serial: Count = 0
    level: Level | None = "ok"  # None if that is not known, so that the marker is pushed again
    value: Value | None = None
    incident: Text = ""


class TargetLog(Struct, frozen=True, omit_defaults=True):
    """What one push target has been sent."""

    receipts: dict[Text, Receipt] = {}  # by marker key
    # Incidents from before the target, or from a first baseline. They are pushed only while open.
    inherited: tuple[Text, ...] = ()
    # When it was sent each push that has no incident: an alert, or a host's notice. By their ids.
    sent: dict[Token, Time] = {}


class PushLog(Struct, frozen=True, omit_defaults=True):
    # By the digest of the target's URL. A target that has none starts from the one under `""`.
    targets: dict[Token, TargetLog] = {}
    alerts: dict[Text, Alert] = {}  # each marker's latest


class Observed(Struct, frozen=True, omit_defaults=True):
    """What the markers with derived readings need to remember between ticks."""

    processes: dict[Text, ProcessLog] = {}  # by marker key
    oom_kills: Count = 0
    trends: dict[Text, Trend] = {}  # by marker key
    disks: dict[Text, DiskSamples] = {}  # by the key of the outlook's marker
    mounts: dict[Text, tuple[Text, Text]] = {}  # each path in DISKS and its mount point, by key
    tracked: dict[Text, Tracked] = {}  # by name
    # What the processes have written to HOME, in case it is lost. See `markers.backup`.
    from_home: dict[Text, Text] = {}
    home_claimed_at: int = 0
    databases: Hosts = ()  # the last addresses at which a tick has found its database


class Revision(Struct, frozen=True):
    """A history entry that waits to be written to the database.

    `source_ref` has one line for each notice that reports it, because a silence can split its
    changes between notices. It is None while the first is awaited, and empty if there is none.
    """

    identity: Token
    number: Count
    at: Time
    markers: dict[Text, Value]
    changes: dict[Text, tuple[Value | None, Value | None]]
    source_ref: Text | None
    unreported: tuple[Text, ...] = ()  # the markers whose change has not reached the inbox yet

    @property
    def awaits_notice(self) -> bool:
        return self.source_ref is None or bool(self.unreported)


class Uptime(Struct, frozen=True):
    """The machine's boot, and for how many seconds since then it has been up and asleep."""

    boot_id: Text
    total: Count
    asleep: Count

    def has_rebooted(self, last: "LastTick", now: int) -> bool:
        """If another boot has been up since before that tick, it is another machine's."""
        is_other_boot = last.uptime is not None and self.boot_id != last.uptime.boot_id
        return is_other_boot and self.total <= now - last.at


class LastTick(Struct, frozen=True):
    """When the last tick ran, what went wrong in it, and which servers it could not reach."""

    at: Time
    problems: Problems = {}
    unreachable: tuple[Text, ...] = ()
    uptime: Uptime | None = None


class State(Struct, frozen=True, kw_only=True):
    """Everything that one tick passes on to the next. `markers` is the baseline itself."""

    format: int = FORMAT
    markers: dict[Text, Value]
    # Counts saves, so that copies are ordered without a clock. FreeAnima's baseline has 0.
    sequence: Count = 1
    # A nonce in `source_ref`, renewed with each change and each notice, so that a repeat of an
    # earlier change is not deduplicated.
    identity: Token = ""
    revision: Count = 0
    revision_identity: Token = ""
    since: dict[Text, Time] = {}  # when each marker got its current value
    marker_states: dict[Text, MarkerState] = field(default={}, name="tracks")
    held: tuple[Change, ...] = ()  # waiting for the database, or for a silence to end
    pending: Notice | None = None  # saved, but not yet known to be delivered
    # The `source_ref` of the last notice delivered. If the inbox ends with another, one of the
    # stores was restored. None skips that check once.
    last_notice_ref: Text | None = field(default=None, name="last_told")
    hosts: Hosts = ()
    flaps: dict[Text, Flap] = {}
    incidents: tuple[IncidentState, ...] = ()  # the open and the recent ones, oldest first
    inbox_failures: Count = 0  # at how many ticks in a row the inbox could not be written
    inbox_condition: Condition | None = None  # set from the second
    pushes: PushLog = PushLog()
    observed: Observed = Observed()
    silences: SilenceLog = SilenceLog()  # as the tick read them, in case HOME is lost
    unrecorded: tuple[Revision, ...] = ()
    # The day on which expired frozen prompts were last deleted.
    prompts_expired_on: Text = field(default="", name="tidied_on")
    last_tick: LastTick | None = None

    @property
    def unstable(self) -> list[str]:
        return [key for key, flap in self.flaps.items() if flap.unstable and key in self.markers]

    @property
    def open_incidents(self) -> dict[str, IncidentState]:
        return {incident.key: incident for incident in self.incidents if incident.ended_at is None}

    def marker_state(self, key: str) -> MarkerState:
        return self.marker_states.get(key) or MarkerState()

    def known(self, key: str) -> Value:
        """The marker's last value that was really read, else its current value, else `unknown`."""
        known = self.marker_state(key).known
        return self.markers.get(key, UNKNOWN) if known is None else known


Changes = tuple[Change, ...]


def join_changes(*groups: Iterable[Change]) -> Changes:
    """Merge groups of changes, oldest first, into one change for each marker, sorted by key."""
    joined: dict[str, Change] = {}
    for group in groups:
        for change in group:
            earlier = joined.get(change.key)
            joined[change.key] = _append_steps(earlier, change) if earlier else change
    return tuple(joined[key] for key in sorted(joined))


def undelivered(state: State) -> Changes:
    """The pending and the held changes: all that may be missing from the inbox."""
    return join_changes(state.pending.changes if state.pending else (), state.held)


def _append_steps(earlier: Change, later: Change) -> Change:
    """Keep at most MAX_STEPS: the first, the last, and then the most severe and the longest."""
    steps = [*earlier.steps, *later.steps]
    excess = max(0, len(steps) - MAX_STEPS)
    middle = sorted(
        range(1, len(steps) - 1), key=lambda n: (rank(steps[n].severity), steps[n].lasted or 0)
    )
    kept = tuple(step for n, step in enumerate(steps) if n not in middle[:excess])
    omitted = earlier.omitted + later.omitted + excess
    return Change(earlier.key, kept, omitted, earlier.silenced or later.silenced)
