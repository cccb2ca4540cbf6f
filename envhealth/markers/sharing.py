"""Signs that two habitats share one instance: its ticks alternate between hosts or databases."""

import os
from collections.abc import Mapping

from django.db import connections
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.fields import Value
from envhealth.core.observation import NOT_MEASURED, Observation, as_cause
from envhealth.core.state import Hosts, State
from envhealth.core.text import one_line
from envhealth.markers.machine import HOST

WINDOW = 3600


def note(state: State, found: Mapping[str, Observation], now: int) -> State:
    """Record where this tick runs, and where its database is."""
    hosts = _with(state.hosts, state.markers.get(HOST.key), now)
    if isinstance(host := found.get(HOST.key, NOT_MEASURED).value, str):
        hosts = _with(hosts, one_line(host), now)
    databases = _with(state.observed.databases, _database_address(), now)
    return replace(state, hosts=hosts, observed=replace(state.observed, databases=databases))


def warnings(state: State, now: int) -> list[str]:
    found = []
    if pair := _alternating(state.hosts, now):
        text = _(
            "The hosts %(one)s and %(other)s are taking turns under one instance. "
            "Give each its own INSTANCE."
        )
        found.append(text % pair)
    if pair := _alternating(state.observed.databases, now):
        text = _(
            "The ticks alternate between the databases %(one)s and %(other)s. "
            "If those are not the same, give each habitat its own INSTANCE."
        )
        found.append(text % pair)
    return found


def _database_address() -> str:
    connection = connections[conf.database]
    given = connection.settings_dict
    if connection.vendor == "sqlite":
        return as_cause(os.path.realpath(given["NAME"]))
    options = given["OPTIONS"]
    host = given["HOST"] or options.get("host") or options.get("service") or os.getenv("PGHOST")
    port = given["PORT"] or options.get("port") or os.getenv("PGPORT")
    return as_cause(f"{host or 'localhost'}:{port or 5432}/{given['NAME']}")


def _with(places: Hosts, place: Value | None, now: int) -> Hosts:
    """Keep the last three, each with the time at which it first appeared."""
    if place is None or (places and places[-1][0] == place):
        return places
    return (*places, (place, now))[-3:]


def _alternating(places: Hosts, now: int) -> dict[str, Value] | None:
    """The two places, if they went A, B, A within an hour."""
    match places:
        case ((first, _), (second, at), (third, _)) if first == third and abs(now - at) <= WINDOW:
            return {"one": first, "other": second}
    return None
