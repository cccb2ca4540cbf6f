"""The block of text that one turn adds to a conversation, and when it is worth adding."""

import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.agent.messages import CLOSING, OPENING, append, checked, newest_block
from envhealth.conf import conf

logger = logging.getLogger("envhealth")

# Control characters, which `as_data` removes from all outside text.
_START, _END = "\x02", "\x03"
_DRIFTING = re.compile(f"{_START}[^{_START}{_END}]*{_END}")
_MARKS = re.compile(f"[{_START}{_END}]")
_ANY_DRIFTING = ".{0,300}"  # longer than any text that the context passes to `drifting`


def drifting(text: str) -> str:
    """Mark a reading, a cause or a duration. A change in it alone is not worth a new block."""
    return text and f"{_START}{text}{_END}"


@dataclass(frozen=True)
class NotificationContext:
    """What the agent should know on one turn. `ids` are the notices that the text covers."""

    text: str = ""
    ids: list[int] = field(default_factory=list)
    # The text with its drifting parts still marked.
    _marked: str = field(default="", repr=False, compare=False)
    # False if there is no baseline, so that empty text does not mean that all is well.
    _has_baseline: bool = field(default=True, repr=False, compare=False)

    @classmethod
    def of(cls, marked: str, ids: Iterable[int] = (), *, has_baseline: bool = True) -> Self:
        return cls(_MARKS.sub("", marked), list(ids), marked, has_baseline)

    def attach(self, messages: Iterable[Any]) -> list[Any]:
        """Return a new list with the text added to the newest message, if it says anything new.

        Earlier messages are never changed. Keep the list as the conversation's history.
        """
        listed = checked(messages)
        previous = newest_block(listed)
        if self.text:
            block = _wrapped(self._marked or self.text)
        elif previous and self._has_baseline:
            block = _wrapped(_all_clear())
        else:
            return listed
        if previous and _says_the_same(block, previous):
            return listed
        if extended := append(listed, _MARKS.sub("", block)):
            return extended
        logger.warning(
            "The context was not attached, and its notices stay unread: the messages do not end "
            "with one from the user or a tool, in a form that envhealth knows."
        )
        self.ids.clear()
        return listed


def _all_clear() -> str:
    """It speaks only of the checks. What a host's own notice reported may still be true."""
    with translation.override(conf.language):
        return _("All clear from the checks: they find nothing wrong now. Nothing is unread.")


def _wrapped(text: str) -> str:
    """A host's template may omit the tags, but the next call finds the block by them."""
    return text if newest_block([text]) else f"{OPENING}{text}{CLOSING}"


def _says_the_same(marked: str, previous: str) -> bool:
    # Compare like with like: a host's template may have text outside the tags.
    fixed_parts = _DRIFTING.split(newest_block([marked]) or marked)
    return bool(re.fullmatch(_ANY_DRIFTING.join(map(re.escape, fixed_parts)), previous))
