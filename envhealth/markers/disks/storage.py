"""Whether a file can be created in HOME."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.observation import Observation

# Deleting the reserve file frees an inode, which must not look like a recovery.
SPARE_INODES = 4


def probe() -> Observation:
    """Whether a file can be created in HOME. A lack of space is left to the free-disk marker."""
    folder = nearest_folder()
    system = os.statvfs(folder)
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        if error.errno != errno.ENOSPC:
            fault = "read_only" if error.errno == errno.EROFS else "unwritable"
            return Observation(fault, f"{folder}: {error.strerror}")
    # Some file systems count no inodes, and CephFS gives -1 as the number that are free.
    if system.f_files and 0 <= system.f_favail < SPARE_INODES:
        facts = {"free": system.f_favail, "all": system.f_files}
        return Observation("no_inodes", _("%(free)d of %(all)d inodes are free") % facts)
    return Observation("ok")


def why_unwritable() -> str:
    try:
        is_full = not psutil.disk_usage(str(nearest_folder())).free
        return probe().cause or (_("the disk is full") if is_full else "")
    except OSError as error:
        return f"{conf.home}: {error.strerror}"


def nearest_folder() -> Path:
    """HOME or, if it does not exist yet, its nearest ancestor that does."""
    for folder in (conf.home, *conf.home.parents):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            folder.stat()
            break
    return folder
