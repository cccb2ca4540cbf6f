import socket
from functools import partial
from typing import Any

from django.core.management import CommandError
from django.utils import translation
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.infra import push_targets, threads
from envhealth.management.base import EnvhealthCommand


class Command(EnvhealthCommand):
    help = "Send a test message to each of NOTIFY_URLS."

    def handle(self, *args: Any, **options: Any) -> None:
        targets = push_targets.targets()
        if not targets:
            raise CommandError("There is nowhere to push to; set NOTIFY_URLS.")
        with translation.override(conf.language):
            title = push_targets.sender(socket.gethostname()) + " " + _("Test message")
            body = _("Warnings from envhealth will arrive here.")

        def send(target: push_targets.Target) -> None:
            target.check()
            target.send(title, body, "info")

        seconds = threads.Budget().left  # the longest that a tick would wait
        futures = {
            target: threads.spawn_exclusive(str(target), partial(send, target), seconds)
            for target in targets
        }
        failures = threads.failures(futures, seconds)
        for target in targets:
            if target not in failures:
                self.say(f"Sent to {target}.")
        if failures:
            raise CommandError("; ".join(target.failure(e) for target, e in failures.items()))
