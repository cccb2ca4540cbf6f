"""Probes of the machine: its name, OS and time zone, and the disk that holds HOME."""

import errno
import os
import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from django.utils import timezone
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.marker import Reading

# Deleting the reserve file frees an inode, which must not look like a recovery.
SPARE_INODES = 4


def hostname() -> str:
    return socket.gethostname()


def version() -> str:
    return conf.version or "not_configured"


def operating_system() -> str:
    return f"{sys.platform} {os.uname().release}"


def time_zone() -> str:
    offset = timezone.localtime(timezone=timezone.get_default_timezone()).strftime("%z")
    return f"{conf.time_zone.key} (local UTC{offset[:3]}:{offset[3:5]})"


def home_storage() -> Reading:
    """Whether a file can be created in HOME. A lack of space is left to the free-disk marker."""
    folder = nearest_folder()
    system = os.statvfs(folder)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            fault = "read_only" if error.errno == errno.EROFS else "unwritable"
            return Reading(fault, f"{folder}: {error.strerror}")
    # Some file systems count no inodes, and CephFS gives -1 as the number that are free.
    if system.f_files and 0 <= system.f_favail < SPARE_INODES:
        facts = {"free": system.f_favail, "all": system.f_files}
        return Reading("no_inodes", _("%(free)d of %(all)d inodes are free") % facts)
    return Reading("ok")


def why_unwritable() -> str:
    try:
        is_full = not psutil.disk_usage(str(nearest_folder())).free
        return home_storage().detail or (_("the disk is full") if is_full else "")
    except OSError as error:
        return f"{conf.home}: {error.strerror}"


def nearest_folder() -> Path:
    """HOME or, if it does not exist yet, its nearest ancestor that does."""
    for folder in (conf.home, *conf.home.parents):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            folder.stat()
            break
    return folder
