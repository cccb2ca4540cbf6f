"""What tracked calls have left behind."""

from envhealth import api
from envhealth.core.tracked import Tracked
from envhealth.markers.calls import outcomes


def condition():
    return next(iter(api.environment_status()["conditions"]), {})


def errors(name="model"):
    return [outcome.error for outcome in outcomes.after(name, Tracked())]
