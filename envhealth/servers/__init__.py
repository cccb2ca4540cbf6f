"""Connections to the database and Redis, for use on days when they do not answer."""

from envhealth.infra.errors import EnvhealthError


class RefusesWritesError(EnvhealthError):
    """The server answered, so it can still be read."""
