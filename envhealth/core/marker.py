"""A marker: one named fact about the environment, and the rules for reading it."""

import math
import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

from envhealth.core.bands import Bands
from envhealth.core.severity import CRITICAL_VALUES, SEVERITIES, Severity
from envhealth.core.state import MAX_VALUE, Value
from envhealth.core.text import one_line, storable

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

MAX_NUMBER = 1 << 60


@dataclass(frozen=True)
class Marker:
    """`probe()` gives a reading, which `bands`, if any, turn into the marker's value.

    `severity` is a function of the values before and after, or one severity: that of every move to
    a worse band, or, without bands, of every change but a recovery.
    """

    key: str
    label: "StrOrPromise"
    probe: Callable[[], object]
    bands: Bands | None = None
    severity: Severity | Callable[[Any, Any], Severity] = "info"
    _: KW_ONLY
    fallback: str | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,39}", self.key):
            raise ValueError(
                f"Marker key {self.key!r} must be a letter and up to 39 letters, digits, _ . or -."
            )
        if not callable(self.probe):
            raise ValueError(f"Marker {self.key!r} needs a callable probe.")
        if not isinstance(self.bands, Bands | None):
            raise ValueError(f"Marker {self.key!r} needs a Bands object as its bands.")
        if not callable(self.severity) and self.severity not in SEVERITIES:
            raise ValueError(f"Marker {self.key!r} has the unknown severity {self.severity!r}.")

    @property
    def failed(self) -> str:
        """The value when the probe raises or overruns."""
        return self.fallback or ("unknown" if self.bands else "error")

    def value(self, reading: object, previous: Value | None = None) -> Value:
        """Raise ValueError for a reading that cannot be one of this marker."""
        if reading is None or (isinstance(reading, str) and reading == "unknown"):
            return "unknown"
        if isinstance(reading, int | float):
            if abs(reading) > MAX_NUMBER or math.isnan(reading):
                raise ValueError("the reading is NaN or out of range")
            return self.bands.band(reading, previous) if self.bands else reading
        if self.bands or not isinstance(reading, str):
            wanted = "a number" if self.bands else "text or a number"
            raise ValueError(f"the reading must be {wanted}, not {type(reading).__name__}")
        if len(reading) > MAX_VALUE:
            raise ValueError(f"the reading is longer than {MAX_VALUE} characters")
        return one_line(storable(reading))

    def severity_of(self, before: Value, after: Value) -> Severity:
        if after in CRITICAL_VALUES:
            return "critical"
        if callable(self.severity):
            try:
                severity = self.severity(before, after)
            except Exception:
                # A host's rule that trips over "unknown" must not cost the notice.
                return "warning"
            return severity if severity in SEVERITIES else "warning"
        if self.bands:
            return self.severity if self.bands.trend(before, after) > 0 else "info"
        return "info" if before in CRITICAL_VALUES else self.severity
