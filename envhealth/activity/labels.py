from django.utils.translation import gettext_lazy as _

from envhealth.activity.counts import Counts
from envhealth.activity.panel import Activity

WINDOWS = {
    "today": _("Today"),
    "yesterday": _("Yesterday"),
    "day_before_yesterday": _("Day before yesterday"),
    "last_7d": _("Last 7 days"),
    "last_30d": _("Last 30 days"),
    "last_90d": _("Last 90 days"),
    "last_365d": _("Last 365 days"),
}


def labelled(activity: Activity) -> list[tuple[str, Counts]]:
    return [(str(label), activity.windows[name]) for name, label in WINDOWS.items()]
