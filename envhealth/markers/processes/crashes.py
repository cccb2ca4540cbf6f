"""Recording the exception that ends a registered process."""

import os
import sys
import sysconfig
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import TracebackType

from django.utils import translation

from envhealth.conf import conf
from envhealth.core.text import one_line, shorten
from envhealth.infra.errors import summary
from envhealth.markers.processes import registration, sentences


@cache
def watch() -> None:
    """Chain `sys.excepthook`, once. The host's own hook is always called."""
    earlier = sys.excepthook

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        try:
            if not hasattr(sys, "ps1"):  # an interactive shell lives on
                with suppress(Exception):
                    registration.note_exit(os.getpid(), _cause(error, trace))
        finally:
            earlier(kind, error, trace)

    sys.excepthook = hook


def _cause(error: BaseException, trace: TracebackType | None) -> str:
    """Empty for Ctrl-C. The place is the innermost one in the host's own code, if there is one."""
    if isinstance(error, KeyboardInterrupt):
        return ""
    places = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(trace)]
    libraries = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), "<frozen")
    own = [place for place in places if not place[0].startswith(libraries)] or places
    place = one_line(f"{shorten(Path(own[-1][0]).name, 40)}:{own[-1][1]}") if own else ""
    with translation.override(conf.language):
        return sentences.of_crash(shorten(summary(error), 130), place)
