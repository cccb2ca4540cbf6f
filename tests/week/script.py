"""One ordinary week of a personal agent in Berlin, and all that envhealth says during it.

The user chats a few times a day, through the manual's chat view. The agent also calls its model
every half hour, and a backup runs at 03:00. Cron ticks every 5 minutes. To keep the test short,
only every third tick is played while nothing is happening.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from zoneinfo import ZoneInfo

from django.apps import apps
from django.core.management.color import no_style
from django.db import connections

from envhealth import api
from envhealth.conf import conf
from envhealth.models import Notification
from tests.support.backups import wipe

ZONE = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2027, 1, 4, tzinfo=ZONE)
MINUTE = timedelta(minutes=1)
DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]
CHAT_TIMES = ["08:32", "12:47", "18:21", "22:13"]
SERVERS = ["calendar", "github", "mail"]


def at(when):
    """`Tue 09:00` as a datetime."""
    day, hour, minute = re.split("[ :]", when)
    return MONDAY + timedelta(days=DAYS.index(day), hours=int(hour), minutes=int(minute))


def every(minutes, first, last):
    steps = (at(last) - at(first)) // timedelta(minutes=minutes)
    return [at(first) + timedelta(minutes=minutes * n) for n in range(steps + 1)]


class OverloadedError(Exception):
    status_code = 529


@dataclass
class Entry:
    """One thing that envhealth said. `kind` is notice, push, prompt or turn."""

    time: datetime
    kind: str
    heading: str
    text: str


@dataclass
class Week:
    clock: object
    machine: object
    webhook: object
    configure: object
    redis: object = None
    before_tick: object = lambda: None
    after_tick: object = lambda: None
    entries: list = field(default_factory=list)
    requests: dict = field(default_factory=dict)  # what the model was sent, by time

    def play(self):
        self._history, self._prompt, self._seen, self._provider_is_down = [], "", 0, False
        self._leak_began = None
        connection = connections[conf.database]
        sequence = {"table": Notification._meta.db_table, "column": "id"}
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_by_name_sql(no_style(), [sequence]):
                cursor.execute(statement)
        for time, actions in sorted(self._plan().items()):
            self._now = time
            self.clock.move_to(time.astimezone(UTC))
            for action in actions:
                action()
                self._collect()
        return self

    def forget(self):
        """Make ready to play the week again."""
        self.machine.reset()
        self.entries = []
        self.clock.move_to(MONDAY.astimezone(UTC))
        wipe(conf.home)
        for model in apps.get_app_config("envhealth").get_models():
            model.objects.all().delete()

    @property
    def transcript(self):
        return "\n".join(
            f"=== {entry.time:%a %H:%M} {entry.heading}\n{entry.text}\n" for entry in self.entries
        )

    def _plan(self):
        plan = defaultdict(list)
        events = {
            "Mon 06:58": partial(self._deploy, "1.0"),
            "Mon 14:02": partial(self._deploy, "1.1"),
            "Tue 08:58": partial(self._connect, missing=["github"]),
            "Tue 10:58": self._connect,
            "Tue 15:08": self.redis.stop if self.redis else lambda: None,
            "Tue 15:43": self.redis.start if self.redis else lambda: None,
            "Wed 09:31": self._begin_leak,
            "Thu 02:13": self._die,
            "Thu 05:12": self._start,
            "Thu 10:03": partial(self._deploy, "1.2"),
            "Fri 09:37": self._restart,
            "Fri 12:41": partial(setattr, self, "_provider_is_down", True),
            "Fri 14:52": partial(setattr, self, "_provider_is_down", False),
            "Sat 14:27": self._start,  # after kill -9
            "Sun 09:11": self._report_expiry,
            "Sun 16:32": partial(self._deploy, "1.3"),
        }
        for when, action in events.items():
            plan[at(when)].append(action)
        # On Sunday evening, one server comes and goes for an hour.
        for n, time in enumerate(every(5, "Sun 19:03", "Sun 19:58")):
            plan[time].append(partial(self._connect, missing=[] if n % 2 else ["mail"]))
        eventful = list(plan)

        for day in DAYS[1:]:
            if day != "Sat":  # that night, the backup does not start
                plan[at(f"{day} 03:00")].append(self._back_up)
        for time in every(30, "Mon 07:09", "Sun 23:39"):
            plan[time].append(self._work)
        extra_turns = [
            *("Mon 14:03", "Mon 14:11", "Tue 09:16", "Tue 09:22", "Tue 15:21", "Tue 15:27"),
            *("Thu 01:02", "Thu 05:13", "Fri 12:48", "Fri 12:49", "Fri 14:16", "Fri 15:31"),
            *("Sun 19:06", "Sun 19:11", "Sun 19:21", "Sun 19:26", "Sun 19:31", "Sun 19:46"),
        ]
        for when in [*(f"{day} {time}" for day in DAYS for time in CHAT_TIMES), *extra_turns]:
            plan[at(when)].append(self._chat)
        for time in every(5, "Mon 07:00", "Sun 23:55"):
            is_eventful = any(-10 <= (time - event) / MINUTE <= 45 for event in eventful)
            if is_eventful or time.minute % 15 == 0:
                plan[time].append(self._tick)
        return plan

    def _deploy(self, version):
        self.configure(VERSION=version)
        self._restart()

    def _restart(self):
        if self.machine.habitat:
            self.machine.terminate()
        self._start()

    def _start(self):
        self.machine.start()
        self._connect()

    def _connect(self, missing=()):
        api.report_mcp(len(SERVERS) - len(missing), len(SERVERS), missing=missing)

    def _begin_leak(self):
        self._leak_began = self._now

    def _die(self):
        self._leak_began = None
        self.machine.run_out_of_memory()

    def _back_up(self):
        with api.track("backup", every=timedelta(days=1)):
            pass

    def _report_expiry(self):
        body = "The login for the calendar expires on Wednesday."
        api.notify("Renew the calendar's token", body, severity="warning", push=True)

    def _call_model(self):
        with api.track("model"):
            if self._provider_is_down:
                raise OverloadedError("Error code: 529 - Overloaded")

    def _work(self):
        if self.machine.habitat.is_alive:
            with suppress(OverloadedError):
                self._call_model()

    def _chat(self):
        context = api.notification_context("main")
        messages = context.attach([*self._history, {"role": "user", "content": "Hello"}])
        prompt = api.system_prompt("main")
        if prompt != self._prompt:
            self._add("prompt", "prompt", prompt)
        self._prompt, self.requests[self._now] = prompt, (prompt, messages)
        self._add("turn", "turn", messages[-1]["content"])
        with suppress(OverloadedError):
            self._call_model()
            self._history = [*messages, {"role": "assistant", "content": "Hi"}]
            api.mark_read(context.ids)
            api.record_message("main", "user")

    def _tick(self):
        if self._leak_began:
            self.machine.use(400 + 220 * (self._now - self._leak_began) / timedelta(hours=1))
        self.before_tick()
        api.run_tick({"os": "linux 6.1.0"})
        self.after_tick()

    def _collect(self):
        for row in Notification.objects.filter(recipient_kind="agent", id__gt=self._seen):
            self._add("notice", f"notice {row.id}, {row.severity}", f"{row.title}\n{row.body}")
            self._seen = row.id
        while self.webhook.messages:
            push = self.webhook.messages.pop(0)
            self._add("push", f"push, {push['type']}", f"{push['title']}\n{push['message']}")

    def _add(self, kind, heading, text):
        text = text.replace(str(conf.home), "~/.anima")
        self.entries.append(Entry(self._now, kind, heading, text))
