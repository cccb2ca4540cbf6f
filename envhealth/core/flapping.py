"""Flap damping: a marker that keeps changing is reported once as unstable, and once as settled."""

from msgspec.structs import replace

from envhealth.core.state import Flap, Step, rank, worst

CHANGES = 4  # this many changes within WINDOW make a marker unstable
CHANGES_WITHOUT_RETURN = 8  # or this many, if each is to new text, as in a run of deploys
WINDOW = 3600
STILL = 1800  # it has settled after this long without a change


def damp(flap: Flap | None, step: Step) -> tuple[Flap, Step | None]:
    """Record a step. Return the new record, and the step to report, or None to suppress it."""
    if flap and flap.unstable and not has_settled(flap, step.at):
        reported = worst(severity for _, severity in flap.recent)
        is_worse = rank(step.severity) > rank(reported)
        flap = Flap(((step.at, worst([reported, step.severity])),), unstable=True)
        return flap, replace(step, event="unstable") if is_worse else None

    earlier = flap.recent if flap and not flap.unstable else ()
    recent = (*(e for e in earlier if step.at - e[0] <= WINDOW), (step.at, step.severity))
    seen = flap.values if flap and earlier else (step.before,)
    values = (*seen[-len(recent) :], step.after)
    is_progress = isinstance(step.after, str) and len(set(values)) == len(values)
    if len(recent) < (CHANGES_WITHOUT_RETURN if is_progress else CHANGES):
        return Flap(recent, values=values), step
    step = replace(step, event="unstable", severity=worst([step.severity, "warning"]))
    reported = worst([step.severity, *(severity for _, severity in recent)])
    return Flap(((step.at, reported),), unstable=True), step


def has_settled(flap: Flap, now: int) -> bool:
    return flap.unstable and now - flap.recent[-1][0] >= STILL


def age(flap: Flap | None, now: int) -> Flap | None:
    """Drop an expired record. If the clock was set back, move future times to now."""
    if flap is None or (not flap.unstable and now - flap.recent[-1][0] > WINDOW):
        return None
    return replace(flap, recent=tuple((min(at, now), severity) for at, severity in flap.recent))
