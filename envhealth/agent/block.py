"""The block of text that a turn adds to a conversation: all the news, or what the history lacks.

The newest block gives all that is wrong now. Anything else is said once, and then stays true.
"""

import re
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate
from typing import Any

from envhealth.agent.messages import CLOSING, OPENING, Earlier
from envhealth.agent.news import Line, News
from envhealth.agent.render import as_data, render
from envhealth.infra import clock
from envhealth.models import Notification
from envhealth.store.inbox import MAX_COUNTED
from envhealth.words import amounts, states, turn
from envhealth.words.grammar import tidy

MAX_MESSAGES = 20
MAX_IDS = 20  # that are listed
# In characters. What the lines leave of the first is for the messages.
MAX_BLOCK, MAX_LINES = 3700, 2600
_MESSAGE = re.compile(r"^\W*\[id:\d+\].*", re.MULTILINE)


@dataclass
class Block:
    """Use it in the language of the LANGUAGE setting."""

    news: News

    def full(self) -> tuple[str, list[int]]:
        """All the news, and the ids of the notices that this text covers."""
        if self.news.is_quiet():
            return "", []
        return self._render(self._lines, self._messages), self.ids

    def missing_from(self, history: Sequence[Earlier], *, has_date: bool) -> str:
        """What the blocks in the history do not say, in its tags. Empty if they say it all."""
        # A host's message may quote anything, so it is no evidence of what was said.
        said = [replace(block, text=_MESSAGE.sub("", block.text)) for block in history]
        given = [line for block in history for line in _MESSAGE.findall(block.text)]
        messages = [notice for notice in self._messages if not _is_among(notice, given)]

        lines, is_same = self._unsaid(said)
        was_wrong = turn.count_standing(said[-1].text) if said else 0
        is_wrong = sum(bool(line.standing) for line in lines)
        if not (self.news.status.state.markers or is_wrong):  # with no baseline, nothing is known
            was_wrong = 0
        has_more = messages or any(len(line.sentences) > bool(line.standing) for line in lines)
        if is_same and was_wrong == is_wrong and not has_more:
            return ""
        all_clear = bool(was_wrong and not is_wrong)
        text = self._render(lines, messages, all_clear=all_clear, has_date=has_date)
        # A host's template may omit the tags, but the next call finds the block by them.
        return text if not text or OPENING in text else f"{OPENING}{text}{CLOSING}"

    @cached_property
    def ids(self) -> list[int]:
        """A notice is left out if its news did not fit, or a host's template does not show it."""
        text = self._render(self._lines, self._messages, ids=[])
        shown = {line.key for line in self._lines if all(s.gist in text for s in line.sentences)}
        unsaid = {line.key for line in self._all_lines} - shown
        covered = [n for n, keys in self.news.keys_by_notice.items() if unsaid.isdisjoint(keys)]
        covered += [notice for notice in self._messages if _title(notice) in text]
        return sorted(notice.pk for notice in covered)

    def _unsaid(self, said: Sequence[Earlier]) -> tuple[list[Line], bool]:
        """The lines without what has been said, and whether the newest block has each trouble."""
        as_of = cache(lambda day: {line.key: line for line in self.news.lines(day)})
        # An earlier block gave its times as of its own day.
        recent = [(b.text, as_of(b.day)) for b in said[-50:]] if self._lines else []
        everything = "\n".join(block.text for block in said)
        lines, is_same = {}, True
        for line in self._lines:
            forms = [(text, then.get(line.key, line)) for text, then in recent]
            if line.standing:
                newest = forms[-1:]
                is_same &= any(then.standing and then.standing.gist in t for t, then in newest)
            ended = [
                sentence
                for n, sentence in enumerate(line.ended)
                if not any(then.ended[n].gist in text for text, then in forms)
            ]
            is_told = any(then.event and then.event.gist in text for text, then in forms)
            lines[line.key] = replace(line, ended=ended, event=None if is_told else line.event)

        # The last word on a marker's value must be true, even if the prompt has that value too.
        has_values = said and not self.news.public
        for key in {**self.news.status.state.markers, **lines} if has_values else ():
            if (last := turn.last_value(self.news.status.registry[key], everything)) is not None:
                value = self.news.value(key)
                is_true = value and re.match(rf"{re.escape(value.gist)}(?<!\.(?=\S))", last)
                lines[key] = replace(lines.get(key, Line(key)), value=None if is_true else value)
        return [line for line in lines.values() if line.sentences], is_same

    @cached_property
    def _all_lines(self) -> list[Line]:
        return [] if self.news.is_quiet() else self.news.lines(clock.today())

    @cached_property
    def _lines(self) -> list[Line]:
        """As many as fit."""
        sizes = accumulate(map(_size, self._all_lines))
        return self._all_lines[: bisect_right(list(sizes), MAX_LINES)]

    @cached_property
    def _messages(self) -> list[Notification]:
        room = MAX_BLOCK - sum(map(_size, self._lines))
        notices = self.news.messages[:MAX_MESSAGES]
        sizes = accumulate(sum(len(str(part)) for part in _entry(n).values()) for n in notices)
        return notices[: bisect_right(list(sizes), room)]

    def _render(
        self,
        lines: list[Line],
        messages: list[Notification],
        *,
        ids: list[int] | None = None,
        all_clear: bool = False,
        has_date: bool = False,
    ) -> str:
        ids, total = self.ids if ids is None else ids, self.news.inbox.total
        left_out = len(self._all_lines) - len(self._lines)
        variables: dict[str, Any] = {
            "all_clear": all_clear,
            "conditions": [_text(line) for line in lines if line.standing],
            "ended": [_text(line) for line in lines if line.ended and not line.standing],
            "changes": [_text(line) for line in lines if not (line.standing or line.ended)],
            "notices": list(map(_entry, messages)),
            "more": max(min(total, MAX_COUNTED) - len(ids), left_out),
            "more_is_capped": total > MAX_COUNTED,
            "ids": ", ".join([*map(str, ids[-MAX_IDS:]), *["…"] * (len(ids) > MAX_IDS)]),
        }
        if not any(variables.values()):
            return ""
        if not has_date and re.search(r"(?<![\d-] )\b\d\d:\d\d\b", str(variables)):
            variables["today"] = amounts.day(clock.today())
        return render("public_context" if self.news.public else "context", variables)


def _is_among(notice: Notification, lines: list[str]) -> bool:
    """An id alone could be from a block that someone has quoted."""
    parts = f"[id:{notice.pk}]", _title(notice)
    return any(all(part in line for part in parts) for line in lines)


def _text(line: Line) -> str:
    return tidy(" ".join(sentence.text for sentence in line.sentences))


def _size(line: Line) -> int:
    """With the dash, the space and the line break that the template adds."""
    return len(_text(line)) + 3


def _title(notice: Notification) -> str:
    return as_data(notice.title, 200)


def _entry(notice: Notification) -> dict[str, Any]:
    severity = as_data(notice.severity, 16)
    return {
        "id": notice.pk,
        "severity": severity,
        "severity_label": states.level(severity).lower(),
        "at": amounts.moment(notice.created_at, clock.today()),
        "title": _title(notice),
        "body": as_data(notice.body, 1000),
    }
