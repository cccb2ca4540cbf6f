"""Trouble with envhealth itself: its settings, its inbox, and pauses between its ticks."""

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from envhealth.core import state
from envhealth.core.inputs import Pause
from envhealth.core.marker import DERIVED, builtin
from envhealth.core.phrases import Phrases
from envhealth.words.phrases import trouble_phrases

# It joins the baseline when a setting is first wrong.
SETTINGS = builtin(
    "envhealth.settings",
    _("envhealth's settings"),
    DERIVED,
    level={"wrong": "warning"},
    advice=_("Run the command `check`, which says what is wrong with each."),
    phrases=trouble_phrases(
        _("A setting of envhealth is wrong"),
        _("A setting of envhealth was wrong"),
        _("The settings of envhealth are right again"),
    ),
    initial="ok",
)
# These two are never in the baseline. They only give their incidents a wording.
INBOX = builtin(
    state.INBOX,
    _("Inbox"),
    DERIVED,
    advice=_("Check that the database has disk space, is migrated and is not locked."),
    phrases=trouble_phrases(
        _("Notices cannot be delivered"),
        _("Notices could not be delivered"),
        _("Notices are delivered again"),
    ),
)
TICKS = builtin(
    state.TICKS,
    _("Monitoring"),
    DERIVED,
    phrases=Phrases(lambda trouble: (_("Nothing is monitored"), _("Nothing was monitored"))),
)


def cause_of_pause(pause: Pause) -> str:
    causes = {
        "rebooted": gettext("the machine was off or rebooting"),
        "slept": gettext("the machine was asleep"),
    }
    return causes.get(pause.reason, "")
