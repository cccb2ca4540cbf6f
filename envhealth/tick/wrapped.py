"""The life of a command under `envhealth_run --habitat`, as its wrapper records it."""

import os
import signal

from envhealth.conf import sandbox
from envhealth.core.lives import End, Life
from envhealth.core.observation import as_cause
from envhealth.markers.processes import ends, rules
from envhealth.tick.register import register
from envhealth.tick.run import tick_when_free
from envhealth.tick.schedule import tick_in_background


class WrappedLife:
    """If the command could not be registered, nothing else is recorded."""

    def __init__(self) -> None:
        self._life: Life | None = None

    def begin(self, pid: int) -> None:
        self._life = register("", pid, ticks=True, is_command=True)
        tick_in_background(pid)

    def fail_to_start(self) -> None:
        """There is no process, so the wrapper's own stands for a life that is over at once."""
        self._life = register("", os.getpid(), ticks=True, is_command=True, has_ended=True)

    def note_stop(self) -> None:
        if self._life:
            ends.note_stop(ends.file_of(self._life))

    def note_exit(self, status: int, last_words: str) -> None:
        if status == -signal.SIGHUP:  # as when its terminal is closed
            self.note_stop()
        if self._life:
            ends.note_exit(ends.file_of(self._life), status, as_cause(last_words))

    def report_death(self) -> None:
        """The ticks end with the command, so run one more, unless it was told to stop."""
        if self._life is None or sandbox.current():
            return
        if rules.ending(ends.read(self._life, End())) == "told":
            return
        # A first baseline makes no push, but the tick after it does.
        if tick_when_free().action == "baseline_init":
            tick_when_free()
