"""Markers. A marker is one named fact about the environment, with its rules."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from typing import Any

from envhealth.core.bands import Bands
from envhealth.core.fields import Level, Value
from envhealth.core.phrases import USUAL, Label, Phrases
from envhealth.core.state import LEVELS, SEVERITIES, UNKNOWN, Severity, rank, worst
from envhealth.core.text import one_line

KEY_PATTERN = r"[A-Za-z][A-Za-z0-9_.-]{0,39}"
ALWAYS_CRITICAL = ("error", "stopped")  # unless `level` says otherwise
MAX_VALUE = 500
MAX_NUMBER = 1 << 60


def plain(raw: object) -> object:
    """Convert a NumPy number or a Decimal to int or float, so that it can be stored as JSON."""
    if isinstance(raw, bool) or not isinstance(raw, Real | Decimal):
        return raw
    return int(raw) if isinstance(raw, Integral) else float(raw)


@dataclass(frozen=True)
class BuiltinProbe:
    """One of envhealth's own probes. Only these are trusted to quote no unknown secret."""

    read: Callable[[], object]
    is_instant: bool = False  # it cannot hang, so it needs no thread

    def __call__(self) -> object:
        return self.read()


# The probe of a marker whose reading is computed later in the tick.
DERIVED = BuiltinProbe(lambda: None, is_instant=True)


@dataclass(frozen=True)
class Marker:
    """`probe()` returns a reading. `bands`, if given, turn the reading into the marker's value.

    `level` is a dict or a function that maps a value to `ok`, `warning` or `critical`. `format`
    turns a numeric reading into text, and `advice` says what to do when the level is not `ok`.

    `severity` grades a change: it is a function of the values before and after, or a constant. A
    constant applies to every move to a worse band or, without bands, to every change that is not a
    recovery.
    """

    key: str
    label: Label
    probe: Callable[[], object]
    bands: Bands | None = None
    severity: Severity | Callable[[Any, Any], Severity] = "info"
    _: KW_ONLY
    fallback: str | None = None
    level: Mapping[Any, Level] | Callable[[Any], Level] | None = None
    learn_range: bool = False
    format: Callable[[Any], str] | None = None
    advice: Label = ""
    # The fields below are private, and are for the built-in markers.
    phrases: Phrases = USUAL
    name: Label = ""  # how those phrases refer to it
    is_builtin: bool = False  # its values are envhealth's own words, and so are translated
    is_process: bool = False  # its value is a start time, and DEV hides it
    follows_process: bool = False  # it moves whenever the habitat stops or starts
    keeps_last_value: bool = True  # a reading of None is a gap, and not news
    fewer_is_worse: bool = False  # for a count, which has no bands to say so
    has_kinds: bool = False  # each bad value is another kind of trouble, with its own incident
    other_values: tuple[str, ...] = ()  # the words that it may read instead of a band
    initial: Value | None = None  # its value before it first has a reading

    def __post_init__(self) -> None:
        if not re.fullmatch(KEY_PATTERN, self.key):
            raise ValueError(
                f"Marker key {self.key!r} must be a letter and up to 39 letters, digits, _ . or -."
            )
        if problem := next(self._problems(), None):
            raise ValueError(f"Marker {self.key!r} {problem}.")

    def _problems(self) -> Iterator[str]:
        if not callable(self.probe):
            yield "needs a callable probe"
        if not isinstance(self.bands, Bands | None):
            yield "needs a Bands object as its bands"
        if not callable(self.severity) and self.severity not in SEVERITIES:
            yield f"has the unknown severity {self.severity!r}"
        if not isinstance(self.fallback, str | int | float | None):
            yield "needs plain text as its fallback, not lazy text"
        if not (self.format is None or callable(self.format)):
            yield "needs a function of the reading as its format"
        if not hasattr(self.advice, "format"):  # a lazy string is no `str`, but has its methods
            yield "needs text as its advice"
        if not (isinstance(self.level, Mapping | None) or callable(self.level)):
            yield "needs a dict or a function as its level"
        if self.learn_range and self.bands is None:
            yield "needs bands to learn a range"
        for value, level in self.level.items() if isinstance(self.level, Mapping) else ():
            if level not in LEVELS:
                yield f"has the level {level!r}; use ok, warning or critical"
            if (
                self.bands
                and value not in self.bands
                and value not in (self.failed, *self.other_values)
            ):
                yield f"has a level for {value!r}, which is no band; give `level` with new bands"

    @property
    def has_builtin_probe(self) -> bool:
        return isinstance(self.probe, BuiltinProbe)

    @property
    def failed(self) -> str:
        """The marker's value when its probe raises or times out."""
        return self.fallback or (UNKNOWN if self.bands else "error")

    @property
    def is_counter(self) -> bool:
        """Whether it counts events, so that it is unstable while they go on."""
        return self.initial == 0

    @property
    def may_grow(self) -> bool:
        """Whether it is a warning while it grows. Its moves among `ok` bands are then `info`."""
        return self.learn_range and self.severity in ("warning", "critical")

    def value(self, reading: object, previous: Value | None = None) -> Value:
        """Turn a reading into the marker's value. Raise ValueError if it does not fit."""
        if reading is None:
            return UNKNOWN
        if isinstance(reading, str) and reading in (UNKNOWN, *self.other_values):
            return reading
        if isinstance(reading, int | float):
            if abs(reading) > MAX_NUMBER or math.isnan(reading):
                raise ValueError("the reading is NaN or out of range")
            return self.bands.band(reading, previous) if self.bands else reading
        if self.bands or not isinstance(reading, str):
            wanted = "a number" if self.bands else "text or a number"
            raise ValueError(f"the reading must be {wanted}, not {type(reading).__name__}")
        if len(reading) > MAX_VALUE:
            raise ValueError(f"the reading is longer than {MAX_VALUE} characters")
        return one_line(reading)

    def level_of(self, value: Value) -> Level:
        """The level of a value. If the host's `level` function fails, the default rule applies."""
        try:
            return self.checked_level(value)
        except Exception:
            return self._default_level(value)

    def checked_level(self, value: Value) -> Level:
        """Like `level_of`, but raise if the host's `level` function fails."""
        if self.level is None or value == UNKNOWN:
            return self._default_level(value)
        if isinstance(self.level, Mapping):
            return self.level.get(value, "critical" if value in ALWAYS_CRITICAL else "ok")
        if (level := self.level(value)) not in LEVELS:
            raise ValueError(f"it returned {level!r}, not ok, warning or critical")
        return level

    def severity_of(self, before: Value, after: Value) -> Severity:
        """The severity of a change. It is at least that of a worse level that the change enters."""
        was, now = self.level_of(before), self.level_of(after)
        # Going from one bad value to another, such as `stopped` to `error`, is a new fault.
        new_fault = now == was and isinstance(after, str) and not self.bands
        entered = now if rank(now) > rank(was) or new_fault else "ok"
        return worst([entered, self._own_severity(before, after, rank(now) < rank(was))])

    def trend(self, before: object, after: object) -> int:
        """Positive if `after` is the worse value, and 0 if they have no order."""
        if self.fewer_is_worse and isinstance(before, int) and isinstance(after, int):
            return before - after
        return self.bands.trend(before, after) if self.bands else 0

    def _default_level(self, value: Value) -> Level:
        if value in ALWAYS_CRITICAL:
            return "critical"
        is_worst = self.bands is not None and self.bands.is_worst(value)
        return self.severity if is_worst and self.severity in ("warning", "critical") else "ok"

    def _own_severity(self, before: Value, after: Value, recovers: bool) -> Severity:
        if callable(self.severity):
            try:
                severity = self.severity(before, after)
            except Exception:
                # The host's function may fail on "unknown". Report the change anyway.
                return "warning"
            return severity if severity in SEVERITIES else "warning"
        worsens = self.trend(before, after) > 0 if self.bands else not recovers
        is_ordinary = self.may_grow and self.level_of(after) == "ok"
        return self.severity if worsens and not is_ordinary else "info"


# Declares a built-in marker. It reads `unknown` when its probe fails, unless told otherwise.
builtin = partial(Marker, is_builtin=True, keeps_last_value=False, fallback=UNKNOWN)
