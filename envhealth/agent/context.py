"""The context of a turn: what is wrong now, what is new since the prompt, and the time."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db import Error
from django.utils import translation

from envhealth.agent import messages as forms
from envhealth.agent import snapshots
from envhealth.agent.block import Block
from envhealth.agent.news import News
from envhealth.agent.sections import BASELINE, PUBLIC_BASELINE
from envhealth.agent.snapshots import ConversationKey
from envhealth.conf import conf
from envhealth.infra import clock, validate
from envhealth.infra.db import explain
from envhealth.infra.errors import describe
from envhealth.store.inbox import fetch_unread
from envhealth.store.status import Status, read_status, with_restarts
from envhealth.words import turn

TIME_HOLDS_FOR = 3600

logger = logging.getLogger("envhealth")


@dataclass(frozen=True)
class NotificationContext:
    """What the agent should know on one turn. `ids` are the notices that the text covers."""

    text: str
    ids: list[int]
    _block: Block = field(repr=False, compare=False)

    def attach(self, messages: Iterable[Any], *, time: bool = True) -> list[Any]:
        """Return a new list with what is new added to the newest message.

        Earlier messages are never changed. Keep the list as the conversation's history. With
        `time`, the time is added too if the agent has not been given it for an hour.
        """
        listed = forms.checked(messages)
        earlier, last_time = forms.visible(listed)
        with translation.override(conf.language):
            now = f"<now>{turn.now()}</now>" if time and self._needs_time(last_time) else ""
            block = self._block.missing_from(
                earlier, has_date=bool(now), is_for_user=forms.ends_with_user(listed)
            )
        if not (block or now):
            return listed
        if forms.goes_to_code(listed):  # the notices wait for the next message to the model
            self.ids.clear()
        elif extended := forms.append(listed, "\n".join(filter(None, [now, block]))):
            return extended
        elif block:
            logger.warning(
                "The context was not attached, and its notices stay unread: the messages do not "
                "end with one from the user or a tool, in a form that envhealth knows."
            )
            self.ids.clear()
        return listed

    def _needs_time(self, last_time: int | None) -> bool:
        """A time in the history counts before the prompt's, because the agent reads it later."""
        frozen = self._block.news.frozen
        given = frozen.at if last_time is None and frozen else last_time
        if given is None:
            return False
        is_today = clock.local(given).date() == clock.today()
        return abs(clock.now() - given) > TIME_HOLDS_FOR or not is_today


def notification_context(
    conversation: ConversationKey = None, *, public: bool = False
) -> NotificationContext:
    """What the agent should know on this turn. Nothing is marked as read.

    `public` gives text that is safe in a stranger's conversation, and no notices.
    """
    key, public = snapshots.key_of(conversation), validate.flag("public", public)
    return build(key, with_restarts(read_status(or_database=True)), public=public)


def build(key: str, status: Status, *, public: bool = False) -> NotificationContext:
    """Without the database the prompt is not frozen either, so it has the current values."""
    news = News(status, public=public)
    with translation.override(conf.language):
        error = "" if status.database_unreachable else _read(key, news)
        news.inbox_error = None if public else error
        text, ids = (block := Block(news)).full()
    return NotificationContext(text, list(ids), block)


def _read(key: str, news: News) -> str | None:
    """Add the frozen prompt's facts and the unread notices. Return why that failed, if it did."""
    try:
        has_unread = True
        if key:
            section = PUBLIC_BASELINE if news.public else BASELINE
            news.frozen, has_unread = snapshots.facts(key, section)
        if has_unread and not news.public:
            news.inbox = fetch_unread(news.status.last_notice_ref)
    except Error as error:
        logger.warning("Cannot read the inbox: %s", describe(error))
        return explain(error)
    return None
