"""The state that a tick stores. These classes define the baseline's JSON format.

Where a field has `name=`, that is its key in the stored JSON, which must never change.
"""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct, field

from envhealth.core.fields import Count, Number, Text, Time, Token, Value
from envhealth.core.silences import SilenceLog

Severity = Literal["info", "warning", "critical"]
Level = Literal["ok", "warning", "critical"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
LEVELS: tuple[Level, ...] = get_args(Level)


FORMAT = 2
UNKNOWN, UNMOUNTED = "unknown", "unmounted"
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


# Why there is a step, where a move from one value to another does not say it.
Reason = Literal[
    "",
    "joined",  # the marker is in trouble, and has not moved to get there
    "worsened",  # its trouble has become more severe
    "returned",  # its trouble has ended, which its value alone does not show
    "failing",  # its probe has failed for 15 minutes
    "range",  # its usual range is announced
    "missed",  # in a push: its trouble is over, and the target never heard of it
    "left",  # it is no longer configured
    "unplanned",  # its process restarted, and nobody had planned that
    "stayed",  # only in what version 0.2 stored
]


class Step(Struct, frozen=True, omit_defaults=True):
    """One change of one marker's value, at one tick."""

    at: Time
    before: Value
    after: Value
    severity: Severity
    stability: Literal["", "unstable", "settled"] = field(default="", name="note")
    lasted: Count | None = None  # the length of the incident that this step ends, if it is known
    reason: Reason = field(default="", name="kind")
    known: Value | None = None  # the last value that was really read, if that is not `before`
    reading: Number | None = None
    cause: Text = ""
    former_cause: Text = ""  # that incident's cause
    incident: Text = ""  # that incident's id
    level: Level = "ok"  # the marker's, after this step
    refused: bool = False  # the server answers, but refuses writes
    range: Range | None = None
    silenced: bool = False
    restarts: Count = 0  # how often the process has started since the tick before

    @property
    def origin(self) -> Value:
        """The value that this step is compared with."""
        return self.before if self.known is None else self.known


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
    cause: Text = ""
    before: Value | None = None  # the marker's value before it began
    occurrence: Count = 1  # 2 for the second of its kind in 30 days. Set when its row is written.
    # It needs no push: it was recorded already closed, or was seen only during a silence.
    quiet: bool = False
    # The end that it gets when it closes: when an unstable marker became `ok`, or a restart's time.
    ends_at: Time | None = field(default=None, name="ok_since")
    was_unstable: bool = False  # so the trouble was on and off
    in_crash_loop: bool = False  # it is one of the restarts that made a crash loop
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


class CrashLoop(Struct, frozen=True):
    """A run of unplanned restarts, which makes the marker `restarts` read `frequent`."""

    since: Time
    count: Count
    longest_gap: Count
    cause: Text = ""  # of the latest restart that had one


class OomCounts(Struct, frozen=True):
    """The kernel's counts of processes that it has killed for lack of memory."""

    on_machine: Count = 0
    in_cgroup: Count = 0
    cgroup_file: Text = ""  # where `in_cgroup` was read


class ProcessLog(Struct, frozen=True, omit_defaults=True):
    """What the last tick knew about the habitat, or about one named process."""

    running_as: Value | None = None  # its marker's value when it was last seen running
    version: Value | None = None  # `hub_version` when it last started
    last_start_id: Text = ""  # the last start in HOME's list that has been counted
    last_start_at: Time = 0
    unplanned: tuple[Time, ...] = ()  # its latest unplanned restarts
    crash_loop: CrashLoop | None = None
    stop_cause: Text = ""  # while it is stopped. See `restarts.Cause`.
    ticks_itself: bool = False
    is_machine: bool = False  # no habitat is known, so the machine's boot stands in for its start
    oom: OomCounts | None = None
    is_cgroup_hidden: bool = False


class Tracked(Struct, frozen=True, omit_defaults=True):
    """A name that reports its outcomes: a call, or a job. See `core.calls`."""

    read_up_to: Text = ""  # the id of the last outcome that was read from HOME
    last_at: Time = 0  # when a call or a run last began or ended
    recent: tuple[tuple[Time, bool], ...] = ()  # each one's end, and whether it failed
    failing_since: Time | None = None  # the first failure since the last success
    error: Text = ""  # of the latest failure
    http_status: Count = 0  # of the latest failure
    level: Level = "ok"
    # The other fields are for jobs.
    every: Count = 0
    schedule: Text = ""  # with its zone, so that a change to either is noticed
    due_at: Time | None = None  # the first scheduled time that no run has answered
    next_at: Time | None = None
    running_since: Time | None = None
    process: Text = ""  # of the latest run that has no outcome yet
    resumed_at: Time = 0  # the end of a pause in the ticks that covered `due_at`
    pause_reason: Text = ""
    is_removed: bool = False  # by `crontab remove`
    has_runs: bool = False  # it reports its starts too, as `envhealth_run` does

    @property
    def is_job(self) -> bool:
        return bool(self.every or self.schedule or self.has_runs)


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
