"""The disk's outlook: whether, at the rate of its recent fall, it is full within a day."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from envhealth.core.bands import GIB
from envhealth.core.state import Trail

Sample = tuple[int, float]  # a time, and the bytes that were free

HORIZON = 24 * 3600
SHORTEST_FALL = 30 * 60
TRUST = 8  # a fall is trusted this many times as far ahead as it has lasted
WELL_BELOW = 0.75
INCIDENT = 2 * GIB
MEMORY = 8 * 86400
MAX_LOWS = 32
MIN_SPACING = 4 * 60
MAX_GAP = 30 * 60
JITTER = 60  # ticks are not exactly five minutes apart


def observe(trail: Trail, now: int, free: float) -> Trail:
    """Add a reading. A gap in the ticks, or a clock step, starts the samples afresh."""
    samples = trail.samples
    if samples and not 0 <= now - samples[-1][0] <= MAX_GAP:
        samples = ()
    if not samples or now - samples[-1][0] >= MIN_SPACING:
        recent = (s for s in samples if now - s[0] <= HORIZON // TRUST + MAX_GAP)
        samples = (*recent, (now, free))

    lows = tuple((min(at, now), low) for at, low in trail.lows if now - at <= MEMORY)
    trough = free if trail.trough is None else min(trail.trough, free)
    if free - GIB >= trough and free * WELL_BELOW >= trough:  # the disk has recovered
        if trough >= INCIDENT:
            lower = [entry for entry in lows if entry[1] < trough]
            lows = (*lower[: MAX_LOWS - 1], (now, trough))
        trough = free
    return replace(trail, samples=samples, lows=lows, trough=trough)


def rate(trail: Trail, *, filling: bool) -> float | None:
    """Bytes lost per second if the disk is filling, else None. `filling` is the last outlook."""
    if not trail.samples:
        return None
    now, free = trail.samples[-1]
    if not filling and any(free > WELL_BELOW * low for _, low in trail.lows):
        return None
    # Once told, a forecast is kept until it is wrong by half, so that it does not come and go.
    slack = 2 if filling else 1
    for start in reversed(range(len(trail.samples))):
        fall = trail.samples[start:]
        lasted = now - fall[0][0]
        speed = _steady_speed(fall, slack) if lasted >= SHORTEST_FALL - JITTER else None
        if speed and free / speed <= slack * min(HORIZON, TRUST * lasted):
            return speed
    return None


def _steady_speed(fall: Sequence[Sample], slack: int) -> float | None:
    """A fall is steady if each third of it is at least two thirds as fast as the whole."""
    if len(fall) < 4:
        return None
    marks = [fall[round((len(fall) - 1) * n / 3)] for n in range(4)]
    whole = _speed(fall[0], fall[-1])
    slowest = min(_speed(*pair) for pair in pairwise(marks))
    return whole if whole > 0 and slowest * 1.5 * slack >= whole else None


def _speed(first: Sample, last: Sample) -> float:
    return (first[1] - last[1]) / max(1, last[0] - first[0])
