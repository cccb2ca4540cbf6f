"""The buttons on the baselines page. Each returns a message level and a message."""

import time
from datetime import timedelta
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.conf import conf
from envhealth.markers import wording
from envhealth.markers.registry import Registry
from envhealth.models import Notification
from envhealth.store import silences, status
from envhealth.store.status import read_status
from envhealth.tick.run import TickResult, run_tick

Outcome = tuple[str, str]

JUST_NOW = timedelta(minutes=1)
MESSAGES = {
    "notified": _("Checked, and told: %(title)s"),
    "deduped": _("Checked. This had been told already: %(title)s"),
    "held": _("Checked. Held for now: %(title)s"),
}


class SilenceForm(forms.Form):
    duration = forms.CharField(label=_("Silence for"), initial="30m", max_length=40)
    key = forms.ChoiceField(label=_("Marker"), required=False)
    reason = forms.CharField(label=_("Reason"), required=False, max_length=silences.MAX_REASON)

    def __init__(self, status: status.Status, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        markers = [(key, status.registry.label(key)) for key in status.state.markers]
        self.fields["key"].choices = [("", gettext("All markers")), *markers]  # type: ignore[attr-defined]


def check(data: QueryDict) -> Outcome:
    result = _tick_when_free()
    if result.unsaved:
        return "error", result.unsaved
    if result.action == "busy":
        return "warning", gettext("Another tick is running. Reload in a moment.")
    if result.action in MESSAGES:
        return "warning", MESSAGES[result.action] % {
            "title": wording.title(result.changes, Registry())
        }
    # After a double click, the browser shows the answer to the second.
    latest = Notification.objects.own().filter(source_kind="system").order_by("-id").first()
    if latest and timezone.now() - latest.created_at < JUST_NOW:
        return "warning", gettext("Checked. Told a moment ago: %(title)s") % {"title": latest.title}
    status = read_status()
    if labels := gettext(", ").join(map(status.registry.label, status.conditions)):
        return "warning", gettext("Checked. Nothing is new, and these are still wrong: %s") % labels
    if result.action == "baseline_init":
        return "success", gettext("Checked. The present is now the baseline.")
    return "success", gettext("Checked. There is nothing to tell.")


def silence(data: QueryDict) -> Outcome:
    status = read_status(or_history=True)
    form = SilenceForm(status, data)
    if not form.is_valid():
        wrong = next(field for field in form if field.errors)
        return "error", gettext("%(label)s: %(value)s") % {
            "label": wrong.label,
            "value": wrong.errors[0],
        }
    duration, key, reason = (form.cleaned_data[name] for name in ("duration", "key", "reason"))
    started = silences.silence(silences.parse_duration(duration), key or None, reason)
    return "success", str(started)


def end_silence(data: QueryDict) -> Outcome:
    silences.end_silence()
    return "success", gettext("The silence has ended. The next tick tells what it has held.")


def _tick_when_free() -> TickResult:
    """Run a tick, after waiting for one that is already running, as after a double click."""
    for _attempt in range(int(3 * conf.timeout / 0.1)):
        if (result := run_tick()).action != "busy":
            return result
        time.sleep(0.1)
    return run_tick()
