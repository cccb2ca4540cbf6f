"""What the buttons on the baselines page do. Each returns a message level and a message."""

import dataclasses
import re
from datetime import timedelta
from functools import partial
from typing import Any

from django import forms
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.admin.instances import Overview
from envhealth.conf import conf
from envhealth.infra.db import optional_query, run_query
from envhealth.infra.errors import InvalidInputError
from envhealth.models import Notification
from envhealth.store import silences
from envhealth.store.status import Status, read_status
from envhealth.tick.run import TickResult, tick_when_free

Reply = tuple[str, str]

JUST_NOW = timedelta(minutes=1)
MESSAGES = {
    "notified": _("Checked, and reported: %(title)s"),
    "deduped": _("Checked. This had been reported already: %(title)s"),
    "held": _("Checked. Held for now: %(title)s"),
}


class SilenceForm(forms.Form):
    duration = forms.CharField(label=_("Silence for"), initial="30m", max_length=40)
    key = forms.MultipleChoiceField(
        label=_("Markers"), required=False, widget=forms.CheckboxSelectMultiple
    )
    reason = forms.CharField(label=_("Reason"), required=False, max_length=silences.MAX_REASON)

    def __init__(self, status: Status, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        markers = [(key, status.registry.label(key)) for key in status.state.markers]
        self.fields["key"].choices = markers  # type: ignore[attr-defined]

    def clean_duration(self) -> float:
        try:
            return silences.parse_duration(self.cleaned_data["duration"])
        except InvalidInputError as error:
            raise forms.ValidationError(capfirst(str(error))) from None

    def start(self) -> Reply:
        minutes, keys, reason = (self.cleaned_data[name] for name in ("duration", "key", "reason"))
        return "success", str(silences.silence_once(minutes, keys or None, reason))


def check() -> Reply:
    result = tick_when_free()
    if result.unsaved:
        return "error", result.unsaved
    if result.action == "busy":
        return "warning", gettext("Another tick is running. Reload in a moment.")
    # An error in reading the outcome back is not something that the check has found.
    status = dataclasses.replace(read_status(or_database=True), errors=[])
    news = _news(result, status)
    if found := Overview(conf.instance, status).problems:
        problems = gettext("The check had a problem: %s") % gettext("; ").join(found)
        return "warning", " · ".join(filter(None, [news, problems]))
    if news:
        return "warning", news
    if result.action == "baseline_init":
        return "success", gettext("Checked. The current values are now the baseline.")
    return "success", gettext("Checked. There is nothing to report.")


def end_silence(serial: str) -> Reply:
    if re.fullmatch(r"[0-9]{1,30}", serial) and silences.end_one(int(serial)):
        if read_status().silences:
            return "success", gettext("That silence has ended. What another one covers stays held.")
        return "success", gettext("The silence has ended. The next tick reports anything it held.")
    return "warning", gettext("That silence had already ended. Nothing changed.")


def _news(result: TickResult, status: Status) -> str:
    if result.action in MESSAGES:
        return MESSAGES[result.action] % {"title": result.title}
    # After a double click, the browser shows the answer to the second.
    notices = Notification.objects.own().filter(source_kind="system").order_by("-id")
    latest = optional_query("read the inbox", partial(run_query, notices.first), None)
    if latest and timezone.now() - latest.created_at < JUST_NOW:
        return gettext("Checked. Reported a moment ago: %(title)s") % {"title": latest.title}
    if labels := gettext(", ").join(map(status.registry.label, status.conditions)):
        return gettext("Checked. Nothing is new, and these are still wrong: %s") % labels
    return ""
