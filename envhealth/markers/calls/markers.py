"""The markers `<name>.status`, of tracked calls and jobs."""

from functools import lru_cache

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from envhealth.core.marker import DERIVED, Marker, builtin
from envhealth.core.phrases import Label
from envhealth.core.tracked import Tracked
from envhealth.markers.calls import sentences

CALL = ".status"  # what follows the name in its key


@lru_cache(maxsize=256)  # every chat turn needs them, and they change only with a tick
def tracked_call(name: str, known: Tracked | None = None) -> Marker:
    """Without `known`, as for a retired name, it could be either a call or a job."""
    label: Label = name
    subject: Label = name
    advice: Label = sentences.JOB_ADVICE
    phrases = sentences.RETIRED
    if known and known.is_job:
        label = format_lazy(_("Job {name}"), name=name)
        subject = format_lazy(_("The job {name}"), name=name)
        phrases = sentences.of_job(name, known)
    elif known:
        label = format_lazy(_("Calls to {name}"), name=name)
        phrases, advice = sentences.of_calls(known), sentences.advice_on_calls(known)
    return builtin(
        name + CALL,
        label,
        DERIVED,
        level={"failing": "warning", "overdue": "warning"},
        advice=advice,
        phrases=phrases,
        name=subject,
        has_kinds=True,
    )


def of_key(key: str) -> Marker | None:
    return tracked_call(key.removesuffix(CALL)) if key.endswith(CALL) else None
