"""What is said of memory."""

from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from envhealth.core.phrases import Label, Phrases
from envhealth.core.state import Step
from envhealth.words import amounts
from envhealth.words.grammar import clauses
from envhealth.words.phrases import trouble_phrases

LIMIT = trouble_phrases(
    _("Memory is nearly full"),
    _("Memory was nearly full"),
    _("Memory is no longer nearly full"),
    critical=_("Memory is about to run out"),
)
_KILLS = (
    _("Processes keep being killed for lack of memory"),
    _("Processes kept being killed for lack of memory"),
)


def _title_of_kills(step: Step) -> Label | None:
    if step.event == "settled" or step.ends_trouble:
        return _("Processes are no longer being killed for lack of memory")
    if step.event == "unstable" or step.level != "ok":
        return _KILLS[0]
    if not (isinstance(step.origin, int) and isinstance(step.after, int)):
        return None
    count = step.after - step.origin
    text = ngettext(
        "%d process was killed for lack of memory",
        "%d processes were killed for lack of memory",
        count,
    )
    return text % count if count > 0 else None


KILLS = Phrases(lambda trouble: _KILLS, _title_of_kills)


def of_use(used: int, limit: int, cgroup: str | None) -> str:
    facts = {"used": amounts.size(used), "limit": amounts.size(limit), "group": cgroup}
    if cgroup is None:
        return gettext("%(used)s of the machine's %(limit)s") % facts
    return gettext("%(used)s of the %(limit)s allowed to the cgroup %(group)s") % facts


def of_growth(rate: str, largest: str, full_at: int | None) -> tuple[str, str]:
    """The cause while memory grows, and what stays true of that."""
    now, lasting = [rate], [rate]
    if largest:
        now.append(gettext("the largest process is %s") % largest)
        lasting.append(gettext("the largest process was %s") % largest)
    if full_at:
        now.append(gettext("on course for the memory limit at %s") % amounts.moment(full_at))
    return clauses(*now), clauses(*lasting)
