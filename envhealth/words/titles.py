"""The sentence that a step gets in a title. It is looked up by what the step says has happened."""

from collections.abc import Mapping

from django.utils.translation import gettext as _

from envhealth.core.fields import Value
from envhealth.core.marker import Marker
from envhealth.core.phrases import Label, Trouble
from envhealth.core.state import Change, Step
from envhealth.words import amounts, states


def headline(marker: Marker, change: Change, values: Mapping[str, Value]) -> states.Filled:
    """Of the change's last step. `values` is the baseline."""
    step = change.steps[-1]
    return states.fill(
        marker.phrases.title(step) or _usual(marker, change, values),
        marker,
        step.after,
        cause=step.cause or step.former_cause,
        missing=states.names(step.missing),
        duration=amounts.duration(step.lasted or 0),
        count=step.count,
        range=step.range and states.span(marker, step.range),
    )


def _usual(marker: Marker, change: Change, values: Mapping[str, Value]) -> Label:
    step = change.steps[-1]
    # The reader has heard of none of the steps, so compare with the value before the first.
    move = _direction(marker, change.steps[0].origin, step.after)
    match step.event:
        case "left":
            return _("%(label)s is no longer watched")
        case "unreadable":
            return _("%(label)s cannot be read")
        case "failing":
            return _("%(label)s could not be read for 15 minutes")
        case "range":
            return _("%(label)s varies %(range)s")
        case "unstable" if step.level == "ok":
            return _("%(label)s became unstable")
        case "unstable":
            return _("%(label)s became unstable, now at %(value)s")
        case "settled":
            return _("%(label)s settled at %(value)s")
        case "ended":
            return _end_of_growth(marker, step) or move
        case "passed":
            was = states.tenses(marker, Trouble(step.before, "warning"))[1]
            return _end_of_growth(marker, step) or was
        case "opened" | "worsened" | "moved":
            return _trouble(marker, step, values) or move


def _trouble(marker: Marker, step: Step, values: Mapping[str, Value]) -> Label | None:
    """None if nothing is wrong, or if the move from one value to another says it better."""
    if step.level == "ok":
        return None
    trouble = Trouble(step.after, step.level, step.cause, step.missing, values=values)
    if step.severity != "info" and states.is_growing(marker, trouble):
        return states.tenses(marker, trouble, public=True)[0]  # the body has the value
    has_own_sentence = marker.bands is None and marker.phrases.trouble(trouble) is not None
    if has_own_sentence or step.before == step.after:
        return states.tenses(marker, trouble)[0]
    return None


def _end_of_growth(marker: Marker, step: Step) -> str | None:
    if not states.is_growing(marker, Trouble(step.before, "warning")):
        return None
    if states.is_lower_worse(marker):
        return _("%(label)s has stopped falling")
    return _("%(label)s has stopped growing")


def _direction(marker: Marker, origin: Value, after: Value) -> str:
    if after == origin:
        return _("%(label)s went back to %(value)s")
    if type(origin) is int and type(after) is int:
        rise = after - origin
    else:
        rise = marker.bands.rise(origin, after) if marker.bands else 0
    if rise:
        return _("%(label)s rose to %(value)s") if rise > 0 else _("%(label)s fell to %(value)s")
    return _("%(label)s changed to %(value)s")
