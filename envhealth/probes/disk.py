"""The disk that holds HOME."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.reading import Reading

# Giving up the reserve file frees an inode, which must not read as a recovery.
SPARE_INODES = 4


def free() -> int:
    return psutil.disk_usage(str(_nearest())).free


def storage() -> Reading:
    """Whether HOME can take a new file. A lack of free space is the free disk's to tell."""
    folder = _nearest()
    system = os.statvfs(folder)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            fault = "read_only" if error.errno == errno.EROFS else "unwritable"
            return Reading(fault, f"{folder}: {error.strerror}")
    if system.f_files and system.f_favail < SPARE_INODES:  # some file systems count no inodes
        facts = {"free": system.f_favail, "all": system.f_files}
        return Reading("no_inodes", _("%(free)d of %(all)d inodes are free") % facts)
    return Reading("ok")


def why_unwritable() -> str:
    try:
        return storage().cause or ("" if free() else _("the disk is full"))
    except OSError as error:
        return f"{conf.home}: {error.strerror}"


def _nearest() -> Path:
    """HOME, or until it exists, the folder in which it would be made."""
    for folder in (conf.home, *conf.home.parents):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            folder.stat()
            break
    return folder
