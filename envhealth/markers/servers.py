"""PostgreSQL and Redis."""

from django.utils.translation import gettext_lazy as _

from envhealth.core.fields import Value
from envhealth.core.marker import BuiltinProbe, Marker, builtin
from envhealth.core.phrases import Label, Phrases, Tenses, Trouble
from envhealth.core.state import Severity, Step
from envhealth.infra import redis
from envhealth.markers.machine import title_if_unconfigured
from envhealth.markers.scope import current_connection

DOWN = "error"


def _probe_database() -> str:
    with current_connection() as connection:
        return connection.probe()


def _severity(before: Value, after: Value) -> Severity:
    return "warning" if after == "not_configured" else "info"


def _trouble(trouble: Trouble) -> Tenses:
    return _("%(label)s is unavailable"), _("%(label)s was unavailable")


def _title(step: Step) -> Label | None:
    if step.event in ("unstable", "settled") and not step.ends_trouble:
        return None
    if step.after == DOWN:
        return _("%(label)s refuses writes") if step.refused else _("%(label)s is unreachable")
    if step.after != "connected":
        return title_if_unconfigured(step)
    if step.lasted is not None:
        return _("%(label)s is back after %(duration)s")
    return _("%(label)s is back") if step.ends_trouble else _("%(label)s is connected")


def _server(key: str, label: str, probe: BuiltinProbe, advice: Label) -> Marker:
    phrases = Phrases(_trouble, _title)
    return builtin(
        key, label, probe, severity=_severity, fallback=DOWN, advice=advice, phrases=phrases
    )


POSTGRES = _server(
    "postgres",
    "PostgreSQL",
    BuiltinProbe(_probe_database),
    _("Check that the server runs, has disk space and accepts this login."),
)
REDIS = _server(
    "redis",
    "Redis",
    BuiltinProbe(redis.probe),
    _("Check that the server runs, has memory and accepts this login."),
)
