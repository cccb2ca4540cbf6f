"""What the stored state has of each tracked call or job. `markers.calls` has the rules."""

from msgspec import Struct

from envhealth.core.fields import Count, Level, Text, Time


class Tracked(Struct, frozen=True, omit_defaults=True):
    """A name that reports its outcomes: a call, or a job."""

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
