"""What envhealth cannot see, although nothing has failed. Silence there is not health."""

from django.utils.translation import gettext as _

from envhealth.conf import parse
from envhealth.core import hosts
from envhealth.core.state import State
from envhealth.infra import clock
from envhealth.markers.habitat import Habitat


def warnings(state: State) -> list[str]:
    """Each names its remedy."""
    found = []
    if not Habitat().is_known():
        found.append(
            _(
                "No habitat is registered, so its memory and its death go unseen. "
                "Call register_habitat() in it, or set PIDFILE."
            )
        )
    if rivals := hosts.taking_turns(state.hosts, clock.now()):
        found.append(
            _(
                "The hosts %(one)s and %(other)s are taking turns under one instance. "
                "Give each its own INSTANCE."
            )
            % {"one": rivals[0], "other": rivals[1]}
        )
    found += [
        _("The cache %s looks like Redis, but is not used. Name it in CACHE, or set that to None.")
        % alias
        for alias in parse.unused_redis_aliases()
    ]
    return found
