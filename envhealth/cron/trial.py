"""A trial run of the tick's line in cron's empty environment, before it is installed."""

import hashlib
import json
import os
import pwd
import subprocess
from contextlib import suppress
from typing import Any

import psutil
from django.conf import settings
from django.db import connections

from envhealth.conf import NETWORK, SETTINGS, conf
from envhealth.cron import table
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.markers.calls import jobs
from envhealth.markers.calls.zones import CRON_DAEMONS

FLAG = "--describe"

_ESSENTIAL = ("database", "Redis", "HOME", "INSTANCE")

_LIBPQ = ("PGHOST", "PGHOSTADDR", "PGPORT", "PGDATABASE", "PGUSER", "PGPASSWORD", "PGSERVICE")


def fingerprints() -> dict[str, str]:
    """A digest of each setting that the tick uses, so that they can be compared without secrets."""
    database = connections[conf.database].settings_dict
    place = [database[part] for part in ("ENGINE", "NAME", "USER", "PASSWORD", "HOST", "PORT")]
    if connections[conf.database].vendor == "sqlite":
        place[1] = os.path.realpath(place[1])
    else:
        place += [os.environ.get(name) for name in _LIBPQ]
    cache: dict[str, Any] = settings.CACHES[conf.cache] if conf.cache else {}
    facts = {
        "database": place,
        "Redis": [cache.get("LOCATION"), cache.get("OPTIONS", {}).get("PASSWORD")],
    }
    facts |= {s.key: [getattr(conf, s.key.lower())] for s in SETTINGS if s.affects_tick}
    if conf.notify_urls or conf.heartbeat_url:
        facts |= {name: [os.environ.get(name.lower()) or os.environ.get(name)] for name in NETWORK}
    return {name: hashlib.sha256(ascii(fact).encode()).hexdigest() for name, fact in facts.items()}


def run(command: str, variables: dict[str, str]) -> list[str]:
    """Raise if the job would fail or use other stores.

    Return warnings about smaller differences, and about schedules that cannot be watched.
    """
    theirs = _describe_job(command, variables)
    different = [name for name, digest in fingerprints().items() if theirs.get(name) != digest]
    remedy = getattr(settings, "CRONTAB_ENVIRONMENT_HINT", "your settings module")
    if essential := [name for name in different if name in _ESSENTIAL]:
        raise EnvhealthError(
            f"Under cron the tick would see another {' and '.join(essential)} than this shell "
            f"does, as cron passes on no environment. Put those settings in {remedy} and try again."
        )
    warnings = [f"Under cron the tick will see another {n}; set it in {remedy}." for n in different]
    warnings += [str(problem) for problem in jobs.declared().problems]
    if not any(process.info["name"] in CRON_DAEMONS for process in psutil.process_iter(["name"])):
        warnings.append("No cron daemon seems to be running, and the tick needs one.")
    return warnings


def _describe_job(command: str, variables: dict[str, str]) -> dict[str, str]:
    try:
        user = pwd.getpwuid(os.getuid())
        bare = {"HOME": user.pw_dir, "LOGNAME": user.pw_name, "PATH": "/usr/bin:/bin"}
        environment = {"SHELL": "/bin/sh"} | bare | variables
        result = subprocess.run(
            [environment["SHELL"], "-c", command],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env=environment,
            timeout=120,
        )
    except (KeyError, OSError, subprocess.TimeoutExpired) as error:
        cause = describe(error)
    else:
        with suppress(ValueError, IndexError, TypeError):
            return dict(json.loads(result.stdout.splitlines()[-1]))
        cause = describe(EnvhealthError(table.cause(result, lines=1)))
    raise EnvhealthError(
        f"The tick fails in cron's bare environment ({cause}). Give it what it lacks in your "
        "settings or CRONTAB_COMMAND_PREFIX, and try again."
    )
