"""The block of text that a turn adds to a conversation: all the news, or what the history lacks.

The newest block gives all that is wrong now. Anything else is said once, and then stays true.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

from envhealth.agent.messages import Earlier
from envhealth.agent.news import Line, News
from envhealth.agent.reference import Reference, digest
from envhealth.agent.render import as_data, render, shown, tagged
from envhealth.infra import clock
from envhealth.models import Notification
from envhealth.store.inbox import MAX_COUNTED
from envhealth.words import amounts, states

MAX_MESSAGES = 20
MAX_IDS = 20  # that are listed
# In characters. What the lines leave of the first is for the messages.
MAX_BLOCK, MAX_LINES = 3700, 2600
IN_REFERENCE = 6  # the characters that each digest adds


@dataclass(frozen=True)
class _Content:
    lines: list[Line]
    messages: list[Notification]

    @property
    def reference(self) -> Reference:
        standing = sorted(line.standing.fact for line in self.lines if line.standing)
        told = [statement.fact for line in self.lines for statement in line.said_once]
        return Reference(
            wrong=digest(*standing) if standing else "",
            told=frozenset([*told, *map(_fact_of, self.messages)]),
            values={digest(line.key): line.value.fact for line in self.lines if line.value},
        )


@dataclass
class Block:
    """Use it in the language of the LANGUAGE setting."""

    news: News

    def full(self) -> tuple[str, list[int]]:
        """All the news, and the ids of the notices that this text covers."""
        if self.news.is_quiet():
            return "", []
        if not (self._all.lines or self._all.messages or self.ids or self._count_left_out()):
            return "", []
        return self._render(self._all), self.ids

    def missing_from(self, history: Sequence[Earlier], *, has_date: bool, is_for_user: bool) -> str:
        """What the blocks in the history do not say. Empty if they say it all.

        `is_for_user` is whether this block is for a user's message, and not for a tool's result.
        """
        references = [Reference.of(block.text) for block in history]
        content = self._as_shown(self._unsaid([known for known in references if known]))
        now = content.reference

        # The block that the model takes for the newest must say what is wrong now. A provider may
        # have cleared old tool results, and then that is the newest block outside them.
        newest = references[-1:] or [Reference()]
        if is_for_user:
            pairs = zip(references, history, strict=True)
            lasting = [known for known, block in pairs if not block.is_in_tool_result]
            newest += lasting[-1:] or [Reference()]
        is_outdated = any(known is None or known.wrong != now.wrong for known in newest)
        if not (now.wrong or self.news.status.state.markers):
            is_outdated = False  # with no baseline, nothing is known to be over

        if not (is_outdated or now.told or now.values):
            return ""
        return self._render(content, all_clear=is_outdated and not now.wrong, has_date=has_date)

    @cached_property
    def ids(self) -> list[int]:
        """A notice is left out if its news did not fit, or a host's template does not show it."""
        unsaid = {line.key for line in self._lines} - {line.key for line in self._all.lines}
        covered = [n for n, keys in self.news.keys_by_notice.items() if unsaid.isdisjoint(keys)]
        return sorted(notice.pk for notice in (*covered, *self._all.messages))

    def _unsaid(self, earlier: list[Reference]) -> _Content:
        told = {fact for reference in earlier for fact in reference.told}
        lines = {}
        for line in self._fitting.lines:
            ended = [statement for statement in line.ended if statement.fact not in told]
            is_told = line.event is not None and line.event.fact in told
            lines[line.key] = replace(line, ended=ended, event=None if is_told else line.event)

        # The last word on a marker's value must be true, even if the prompt has that value too.
        last_values = {key: fact for known in earlier for key, fact in known.values.items()}
        if last_values and not self.news.public:
            for key in {**self.news.status.state.markers, **lines}:
                if last := last_values.get(digest(key)):
                    value = self.news.value(key)
                    is_true = value is not None and value.fact == last
                    lines[key] = replace(
                        lines.get(key, Line(key)), value=None if is_true else value
                    )

        messages = [notice for notice in self._fitting.messages if _fact_of(notice) not in told]
        return _Content([line for line in lines.values() if line.text], messages)

    @cached_property
    def _lines(self) -> list[Line]:
        return [] if self.news.is_quiet() else self.news.lines(clock.today())

    @cached_property
    def _fitting(self) -> _Content:
        sizes = list(accumulate(map(_size_of_line, self._lines)))
        lines = self._lines[: bisect_right(sizes, MAX_LINES)]
        room = MAX_BLOCK - sum(map(_size_of_line, lines))
        notices = self.news.messages[:MAX_MESSAGES]
        sizes = list(accumulate(map(_size_of_message, notices)))
        return _Content(lines, notices[: bisect_right(sizes, room)])

    @cached_property
    def _all(self) -> _Content:
        return self._as_shown(self._fitting)

    def _as_shown(self, content: _Content) -> _Content:
        """Without what a host's template leaves out, which is neither said nor news."""
        if not (content.lines or content.messages):
            return content
        texts = [tagged(n, line.text) for n, line in enumerate(content.lines)]
        entries = [_entry(notice) for notice in content.messages]
        for number, entry in enumerate(entries, start=len(texts)):
            entry["title"] = tagged(number, entry["title"])
        numbers = shown(self._template, _lists(content.lines, texts, entries))
        return _Content(
            [line for n, line in enumerate(content.lines) if n in numbers],
            [notice for n, notice in enumerate(content.messages, len(texts)) if n in numbers],
        )

    @property
    def _template(self) -> str:
        return "public_context" if self.news.public else "context"

    def _count_left_out(self) -> int:
        notices = min(self.news.inbox.total, MAX_COUNTED) - len(self.ids)
        return max(notices, len(self._lines) - len(self._fitting.lines))

    def _render(self, content: _Content, *, all_clear: bool = False, has_date: bool = False) -> str:
        ids = [str(id_) for id_ in self.ids[-MAX_IDS:]]
        if len(self.ids) > MAX_IDS:
            ids.append("…")
        texts = [line.text for line in content.lines]
        variables = _lists(content.lines, texts, list(map(_entry, content.messages))) | {
            "today": "" if has_date else amounts.day(clock.today()),
            "all_clear": all_clear,
            "more": self._count_left_out(),
            "more_is_capped": self.news.inbox.total > MAX_COUNTED,
            "ids": ", ".join(ids),
        }
        return content.reference.add_to(render(self._template, variables))


def _lists(lines: list[Line], texts: list[str], entries: list[dict[str, Any]]) -> dict[str, Any]:
    """The template's variables that hold the news."""
    found: dict[str, Any] = {"conditions": [], "ended": [], "changes": [], "notices": entries}
    for line, text in zip(lines, texts, strict=True):
        if line.standing:
            found["conditions"].append(text)
        elif line.ended:
            found["ended"].append(text)
        else:
            found["changes"].append(text)
    return found


def _size_of_line(line: Line) -> int:
    """With the dash, the space and the line break that the template adds."""
    digests = len(line.said_once) + (2 if line.value else 0)
    return len(line.text) + 3 + digests * IN_REFERENCE


def _size_of_message(notice: Notification) -> int:
    return sum(len(str(part)) for part in _entry(notice).values()) + IN_REFERENCE


def _fact_of(notice: Notification) -> str:
    """An id alone could be from another instance, or from before a restore."""
    return digest(notice.pk, int(notice.created_at.timestamp()))


def _entry(notice: Notification) -> dict[str, Any]:
    severity = as_data(notice.severity, 16)
    return {
        "id": notice.pk,
        "severity": severity,
        "severity_label": states.level(severity).lower(),
        "at": amounts.moment(notice.created_at, clock.today()),
        "title": as_data(notice.title, 200),
        "body": as_data(notice.body, 1000),
    }
