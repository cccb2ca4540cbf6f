"""What the stored state has of each watched process. `markers.processes` has the rules."""

from msgspec import Struct

from envhealth.core.fields import Count, Text, Time, Value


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
