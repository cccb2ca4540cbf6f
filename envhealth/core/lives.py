"""What is stored of each watched process. `markers.processes` has the rules."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from envhealth.core.fields import Count, Text, Time, Value

MAX_PID = 1 << 31


class Identity(Struct, frozen=True):
    """Distinguishes a process from a later one with the same pid.

    Clock changes do not affect it.
    """

    pid: Annotated[int, Meta(ge=0, lt=MAX_PID)]
    seconds_after_boot: float
    boot_id: str


class End(Struct, frozen=True, omit_defaults=True):
    """All that is known of how a life ended."""

    # What the process recorded, or a worker of it, or its wrapper.
    crash: Text = ""  # the cause, for an uncaught exception
    told_at: Time | None = None  # when it was last told to stop
    status: int | None = None  # what `envhealth_run` saw. It is negative for a signal.
    last_words: Text = ""  # the error in its stderr
    ended_at: Time | None = None
    is_lost: bool = False  # if it did record anything, that cannot be read

    # What the ticks saw.
    seen_at: Time = 0  # the last tick at which it ran, or else its start
    found_gone_at: Time | None = None
    memory: Literal["", "probably", "certainly"] = ""  # whether it was killed for lack of that
    booted_at: Time | None = None  # set if the machine has rebooted since `seen_at`
    has_slept: bool = False  # the machine has, since `seen_at`


class Life(Struct, frozen=True, omit_defaults=True):
    """One run of a process, from its start to its end."""

    identity: Identity | None  # None if only a reading that was given shows it
    # Its marker's value. It is computed once, because the system's own moves with the clock.
    started_at: Value
    registered_at: Time = 0  # 0 if it is known in another way, as by its pid file
    pidfile_written: int = 0
    version: Text = ""
    interpreter: Text = ""  # see `system.INTERPRETER`. Empty if another process registered it.
    newest_worker: int = 0  # the pid of the last worker that registered it

    is_dev: bool = False  # it is `runserver`
    ticks: bool = False  # the ticks run in it, and so end with it
    is_command: bool = False  # `envhealth_run --habitat` has started it
    stands_in: bool = False  # it is the ready site, which is the habitat only if no command is
    is_beside_another: bool = False  # so its start is a restart only once it takes that one's place
    was_silenced: bool = False  # when it started
    has_ended: bool = False  # a later registration found that
    keeps_record: bool = False  # of its end. False if HOME has lost that, or 0.3 registered it.
    end: End | None = None  # only in the tick's own copy. HOME has it in `ends`.

    # Only in what version 0.3 stored.
    stopped_on_purpose: bool = False
    exit_cause: Text = ""


class CrashLoop(Struct, frozen=True):
    """A run of restarts that makes the marker `restarts` read `frequent`."""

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

    life: Life | None = None  # the one that it watched. It has an `end` if it was gone.
    seen_at: Time = 0  # the last tick at which that one ran
    version: Value | None = None  # `hub_version` when it last started
    last_start_at: Time = 0
    # The times of its latest restarts: those that were not asked for, and those that were.
    failures: tuple[Time, ...] = field(default=(), name="unplanned")
    stops: tuple[Time, ...] = ()
    crash_loop: CrashLoop | None = None
    is_machine: bool = False  # no habitat is known, so the machine's boot stands in for its start
    oom: OomCounts | None = None
    is_cgroup_hidden: bool = False
