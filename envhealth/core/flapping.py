"""Flap damping: a marker that keeps changing is told once as unstable, and once as settled."""

from msgspec.structs import replace

from envhealth.core.state import Flap, Step, rank, worst

WINDOW = 3600
CHANGES = 4
STILL = 1800


def damp(flap: Flap | None, step: Step) -> tuple[Flap, Step | None]:
    """Note a step, and return what is to be told of it."""
    if flap and flap.unstable and not has_settled(flap, step.at):
        told = worst(severity for _, severity in flap.recent)
        louder = rank(step.severity) > rank(told)
        flap = Flap(((step.at, worst([told, step.severity])),), unstable=True)
        return flap, replace(step, note="unstable") if louder else None

    earlier = flap.recent if flap and not flap.unstable else ()
    recent = (
        *(entry for entry in earlier if step.at - entry[0] <= WINDOW),
        (step.at, step.severity),
    )
    if len(recent) < CHANGES:
        return Flap(recent), step
    step = replace(step, note="unstable", severity=worst([step.severity, "warning"]))
    told = worst([step.severity, *(severity for _, severity in recent)])
    return Flap(((step.at, told),), unstable=True), step


def has_settled(flap: Flap, now: int) -> bool:
    return flap.unstable and now - flap.recent[-1][0] >= STILL


def age(flap: Flap | None, now: int) -> Flap | None:
    """Forget old changes, and pull back any that a clock step has left in the future."""
    if flap is None or (not flap.unstable and now - flap.recent[-1][0] > WINDOW):
        return None
    return replace(flap, recent=tuple((min(at, now), severity) for at, severity in flap.recent))
