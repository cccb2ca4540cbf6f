"""One process at one tick: its lives and restarts since the last tick, and its new log."""

from msgspec import Struct
from msgspec.structs import replace

from envhealth.core.fields import Value
from envhealth.core.inputs import TickInput
from envhealth.core.lives import End, Life, ProcessLog
from envhealth.core.observation import NOT_MEASURED
from envhealth.core.state import UNKNOWN, State
from envhealth.markers import machine
from envhealth.markers.memory import cgroups
from envhealth.markers.memory.markers import LIMIT as MEMORY_LIMIT
from envhealth.markers.processes import rules, sentences, succession
from envhealth.markers.processes.habitat import Habitat
from envhealth.markers.processes.rules import Restart
from envhealth.markers.processes.succession import Interval, Succession


class Review(Struct, frozen=True, kw_only=True):
    key: str
    before: Value | None  # its marker's value at the last tick
    value: Value
    interval: Interval
    lives: Succession
    restarts: list[Restart]
    in_crash_loop: list[Restart]  # those that came when a loop had been found already
    gone: tuple[Life, End] | None  # the last life, if nothing has followed it
    earlier: ProcessLog
    log: ProcessLog

    @property
    def has_just_gone(self) -> bool:
        """Whether this tick is the first to find that life gone."""
        return self.gone is not None and self.lives.ended[-1][1].found_gone_at is None


def review(key: str, name: str, state: State, inputs: TickInput, habitat: Habitat) -> Review:
    value, before = (
        inputs.markers[key].value(inputs.observations[key].value),
        state.markers.get(key),
    )
    earlier = _earlier_log(state, key, name, habitat)
    interval = _interval(state, earlier, inputs)

    # 1. Find the lives. Of a process that is new to the baseline, only the last one counts.
    lives = Succession([], None)
    if value != UNKNOWN:
        lives = succession.find(earlier, name, value, habitat, interval)
    if before is None:
        lives = Succession([] if lives.running else lives.ended[-1:], lives.running)
    gone = None
    if value == "stopped" and lives.ended:
        life, end = lives.ended[-1]
        gone = life, replace(end, found_gone_at=end.found_gone_at or inputs.now)

    # 2. Judge each restart.
    found = inputs.observations.get(machine.VERSION.key, NOT_MEASURED).value
    version = str(machine.version_of(lives.lives[-1] if lives.lives else None, found))
    stop = state.open_incidents.get(key)
    is_muted = bool(inputs.muting(key)) or (stop is not None and stop.quiet)
    has_new_version = earlier.version not in (None, version)
    restarts = _judge(lives, interval, has_new_version=has_new_version, is_muted=is_muted)

    # 3. Count them, and note what the next tick needs.
    log, in_crash_loop = earlier, []
    for restart in restarts:
        loop, log = log.crash_loop, rules.count(log, restart, sentences.of_ending(restart.end))
        if loop and log.crash_loop != loop:
            in_crash_loop.append(restart)
    if restarts or earlier.life is None or earlier.version is None:
        log = replace(log, version=version)
    if gone:
        log = replace(log, life=replace(gone[0], end=gone[1]))
    elif lives.running:
        log = replace(log, life=replace(lives.running, end=None), seen_at=inputs.now)
    if lives.running and value != "suspended":
        log = rules.calm_down(log, inputs.now)
    is_unknown = habitat.process_state(name) == "never seen"
    log = replace(log, is_machine=is_unknown and value == habitat.machine_started_at())
    return Review(
        key=key,
        before=before,
        value=value,
        interval=interval,
        lives=lives,
        restarts=restarts,
        in_crash_loop=in_crash_loop,
        gone=gone,
        earlier=earlier,
        log=_with_cgroup(log, name, habitat),
    )


def _judge(
    lives: Succession, interval: Interval, *, has_new_version: bool, is_muted: bool
) -> list[Restart]:
    pairs = list(zip(lives.ended, lives.lives[1:], strict=False))
    is_new = [_is_new_version(life, successor) for (life, _end), successor in pairs]
    # A new version that no process has recorded accounts for one of the restarts.
    if is_new and has_new_version and not any(is_new):
        is_new[0] = True
    return [
        rules.judge(
            life,
            end,
            successor,
            interval.start_of(successor),
            last_tick_at=interval.began,
            is_new_version=is_new_version,
            is_muted=is_muted,
        )
        for ((life, end), successor), is_new_version in zip(pairs, is_new, strict=True)
    ]


def _earlier_log(state: State, key: str, name: str, habitat: Habitat) -> ProcessLog:
    log = state.observed.processes.get(key) if key in state.markers else None
    if log is None:
        return ProcessLog()
    # A habitat's first start is not a restart, though the machine's boot stood in for it.
    if log.is_machine and habitat.process_state(name) != "never seen":
        return replace(log, life=None)
    return log


def _interval(state: State, log: ProcessLog, inputs: TickInput) -> Interval:
    now, last, uptime = inputs.now, state.last_tick, inputs.uptime
    has_rebooted = bool(last and uptime and uptime.has_rebooted(last, now))
    in_cgroup = on_machine = 0
    if log.oom and not has_rebooted:
        counts = cgroups.oom_counts(log.oom.cgroup_file)
        in_cgroup = max(0, counts.in_cgroup - log.oom.in_cgroup)
        on_machine = counts.on_machine - log.oom.on_machine
    limit = state.marker_state(MEMORY_LIMIT.key).condition
    return Interval(
        began=min(last.at, now) if last else now,
        now=now,
        booted_at=now - uptime.total if uptime and has_rebooted else None,
        has_slept=inputs.pause is not None and inputs.pause.reason == "slept",
        kills_in_cgroup=in_cgroup,
        is_memory_suspected=on_machine > 0 or (limit is not None and limit.level == "critical"),
    )


def _with_cgroup(log: ProcessLog, name: str, habitat: Habitat) -> ProcessLog:
    """Note the counts of kills for the next tick. A stopped process has no cgroup."""
    life = habitat.process_state(name)
    if not isinstance(life, Life) or life.identity is None:
        return replace(log, oom=cgroups.oom_counts(""), is_cgroup_hidden=False)
    file = cgroups.oom_file(life.identity.pid)
    is_hidden = not file and cgroups.is_hidden(life.identity.pid)
    return replace(log, oom=cgroups.oom_counts(file), is_cgroup_hidden=is_hidden)


def _is_new_version(life: Life, successor: Life) -> bool:
    has_versions = life.registered_at > 0 and successor.registered_at > 0
    return has_versions and life.version != successor.version
