"""Noticing that two machines tick under one instance: a host comes back after another."""

from envhealth.core.state import Hosts, Value

WITHIN = 3600


def note(hosts: Hosts, before: Value | None, after: Value | None, now: int) -> Hosts:
    """Keep the last three hosts, each with the time at which it took over."""
    for host in (before, after):
        if host is not None and (not hosts or hosts[-1][0] != host):
            hosts = (*hosts, (host, now))
    return hosts[-3:]


def taking_turns(hosts: Hosts, now: int) -> tuple[Value, Value] | None:
    match hosts:
        case ((first, _), (second, at), (third, _)) if first == third and abs(now - at) <= WITHIN:
            return first, second
    return None
