"""Registering a process as the habitat, or under a name."""

import logging
import os
from functools import partial
from typing import Any

import psutil
from msgspec.structs import replace

from envhealth.conf import SettingError, conf, sandbox
from envhealth.core.lives import Life
from envhealth.infra import validate
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.markers import mcp
from envhealth.markers.processes import hooks, registration, system
from envhealth.markers.processes.markers import key_of
from envhealth.store.status import read_status
from envhealth.tick.schedule import tick_in_background

logger = logging.getLogger("envhealth")


def register_habitat(name: str | None = None, *, tick: bool = False) -> None:
    """Register this process, or its server if it is a worker, as the habitat or a named process.

    With `tick`, also tick every five minutes on a background thread.
    """
    name = "" if name is None else validate.name(name, registration.NAME_LENGTH)
    validate.flag("tick", tick)
    register_this_process(name, ticks=tick)
    if tick:
        tick_in_background(system.root_pid())


def register_this_process(name: str, *, is_server: bool = False, **traits: Any) -> None:
    """Also record how it ends. `is_server` is that of `hooks.watch`."""
    pid = system.root_pid()
    life = register(name, pid, newest_worker=0 if pid == os.getpid() else os.getpid(), **traits)
    if life and not sandbox.current():
        hooks.watch(life, is_server=is_server)


def register(name: str, pid: int, **traits: Any) -> Life | None:
    """`traits` are fields of `Life`. A failure is logged, so that the habitat still starts."""
    try:
        if (identity := system.identify(pid, even_if_ended=True)) is None:
            return None
        life = replace(registration.new_life(identity, conf.version), **traits)
        if life.is_command and conf.is_default_version:
            life = replace(life, version="")
        if not name and registration.has_replaced_its_program(life):
            mcp.forget_connections()
        return registration.register(name, life, partial(_is_muted, name))
    except (OSError, psutil.Error, EnvhealthError, SettingError) as error:
        logger.warning("Cannot register the habitat in HOME: %s", describe(error))
        return None


def _is_muted(name: str) -> bool:
    """Whether DEV or a silence covers a restart at this moment."""
    return conf.dev or any(silence.covers(key_of(name)) for silence in read_status().silences)
