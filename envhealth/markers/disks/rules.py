"""The disk's outlook: whether it will be full within a day at the rate at which it is filling."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from envhealth.core.bands import GIB
from envhealth.core.state import DiskSamples

Sample = tuple[int, float]  # a time, and the bytes that were free

HORIZON = 24 * 3600
SHORTEST_FALL = 30 * 60
EXTRAPOLATION = 8  # forecast at most this many times as far ahead as the fall has lasted
WELL_BELOW = 0.75  # warn only below this share of a low that the disk has recovered from
LOWS_KEPT_FOR = 8 * 86400
MAX_LOWS = 32
MIN_SPACING = 4 * 60
MAX_GAP = 30 * 60
JITTER = 60  # ticks are not exactly five minutes apart


def forecast(
    history: DiskSamples, now: int, free: float, capacity: int, *, filling: bool
) -> tuple[DiskSamples, bool, float | None]:
    """Return the new samples, whether the disk is filling, and the bytes lost each second if known.

    `filling` is the last outlook. `capacity` is 0 if it is not known.
    """
    little = min(GIB, capacity / 10) if capacity else GIB
    history = observe(history, now, free, little)
    sampled_for = now - history.samples[0][0]
    is_interrupted = filling and (history.interrupted or sampled_for == 0)
    history = replace(history, interrupted=is_interrupted and sampled_for < HORIZON / EXTRAPOLATION)

    speed = rate(history, filling=filling)
    if history.interrupted and not speed and sampled_for >= SHORTEST_FALL:
        # So few samples could not have raised the warning, so they need only bear it out.
        average = _speed(history.samples[0], history.samples[-1])
        speed = average if average > 0 and free / average <= 2 * HORIZON else None
    # It stays `filling` if the fall stopped only because it is full, or there are too few samples.
    stands = filling and (free < little or sampled_for < SHORTEST_FALL)
    return history, bool(speed) or stands, speed


def observe(history: DiskSamples, now: int, free: float, little: float = GIB) -> DiskSamples:
    """Add a reading. After a gap in the ticks or a clock change, start the samples again.

    `little` is an amount of space that is small for this disk.
    """
    samples = history.samples
    if samples and not 0 <= now - samples[-1][0] <= MAX_GAP:
        samples = ()
    if not samples or now - samples[-1][0] >= MIN_SPACING:
        recent = (s for s in samples if now - s[0] <= HORIZON // EXTRAPOLATION + MAX_GAP)
        samples = (*recent, (now, free))

    lows = tuple((min(at, now), low) for at, low in history.lows if now - at <= LOWS_KEPT_FOR)
    trough = free if history.trough is None else min(history.trough, free)
    if free - little >= trough and free * WELL_BELOW >= trough:  # the disk has recovered
        if trough >= 2 * little:  # a lower point was trouble, and is not remembered as normal
            lower = [entry for entry in lows if entry[1] < trough]
            lows = (*lower[: MAX_LOWS - 1], (now, trough))
        trough = free
    return replace(history, samples=samples, lows=lows, trough=trough)


def rate(history: DiskSamples, *, filling: bool) -> float | None:
    """Bytes lost per second if the disk is filling, else None. `filling` is the last outlook."""
    if not history.samples:
        return None
    now, free = history.samples[-1]
    if not filling and any(free > WELL_BELOW * low for _, low in history.lows):
        return None
    # Once reported, the limits are twice as lenient, so that the warning does not flap.
    slack = 2 if filling else 1
    for start in reversed(range(len(history.samples))):
        fall = history.samples[start:]
        lasted = now - fall[0][0]
        speed = _steady_speed(fall, slack) if lasted >= SHORTEST_FALL - JITTER else None
        if speed and free / speed <= slack * min(HORIZON, EXTRAPOLATION * lasted):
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
