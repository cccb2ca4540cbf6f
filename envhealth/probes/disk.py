"""The disk that holds HOME."""

from contextlib import suppress

import psutil

from envhealth.conf import conf


def free() -> int | None:
    for folder in (conf.home, *conf.home.parents):
        with suppress(FileNotFoundError, NotADirectoryError):
            return psutil.disk_usage(str(folder)).free
    return None
