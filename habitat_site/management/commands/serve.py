import errno
import re
import secrets
import signal
import socket
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, CommandParser
from django.core.wsgi import get_wsgi_application
from django.db import Error, connections
from waitress.server import create_server

from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import spawn
from envhealth.management.base import EnvhealthCommand, marker_table, tick_line
from envhealth.markers.processes import hooks
from envhealth.tick import schedule, startup
from envhealth.tick.register import register_this_process
from envhealth.tick.run import Tick, TickResult, logged
from habitat_site import embedded
from habitat_site.cli import command_line

MAX_REQUEST = 8 << 20


class Command(EnvhealthCommand):
    help = "Serve the admin and the API, and tick every 5 minutes, in one process."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("address", nargs="?", default="127.0.0.1:8000", metavar="ADDR:PORT")
        parser.add_argument(
            "--create-admin",
            action="store_true",
            help="If there is no superuser, create one and show its password once.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        # Listen first, so that a second `serve` fails before it registers as the habitat.
        with _listen(options["address"]) as listener, schedule.until_interrupted():
            if signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # its terminal was closed
                signal.signal(signal.SIGHUP, signal.default_int_handler)
            register_this_process("", is_server=True, ticks=True, stands_in=True)
            begin = partial(self._begin, create_admin=options["create_admin"])
            if must_wait := startup.is_starting():
                self.say(
                    "The database or Redis does not answer. The first tick waits for a minute."
                )
            else:
                begin()
            server = create_server(
                get_wsgi_application(),
                sockets=[listener],
                threads=8,
                max_request_body_size=MAX_REQUEST,
                # Otherwise the proxy's X-Forwarded-Proto would never reach Django.
                clear_untrusted_proxy_headers=not settings.SECURE_PROXY_SSL_HEADER,
            )
            spawn("loop", partial(self._loop, begin if must_wait else None))
            host, port = listener.getsockname()[:2]
            host = f"[{host}]" if ":" in host else host
            self.say(
                f"Serving http://{host}:{port}/admin/ and ticking every 5 minutes. Ctrl-C stops."
            )
            server.run()
        hooks.note_stop()  # SIGHUP ends it too
        self.say("Stopped.")

    def _begin(self, *, create_admin: bool) -> None:
        if startup.awaits_command():  # as each morning on a laptop, when it is started next
            self.say("The wrapped agent is not running. The first tick waits 5 minutes for it.")
        else:
            first = logged(Tick().run())
            self.say(f"{tick_line(first)}\n{marker_table(first.markers)}")
        self._offer_admin(create=create_admin)

    def _loop(self, begin: Callable[[], None] | None) -> None:
        """`begin` is given if the first tick had to wait. Requests are served meanwhile."""
        if begin:
            startup.wait_for_servers(since=time.monotonic())
            try:
                begin()
            except EnvhealthError as error:
                self.stderr.write(describe(error))
        schedule.run_loop(schedule.TickSchedule.after_first_tick(), self._tick)

    def _tick(self) -> None:
        embedded.prepare()  # if HOME was wiped, so was the site's own database
        schedule.tick_once(self._report)

    def _report(self, result: TickResult) -> None:
        if result.action != "quiet":
            self.say(tick_line(result))

    def _offer_admin(self, *, create: bool) -> None:
        try:
            if User.objects.filter(is_superuser=True).exists():
                return
            if not create or User.objects.filter(username="admin").exists():
                self.say(f"There is no admin yet; run `{command_line()} createsuperuser`.")
                return
            password = secrets.token_urlsafe(15)
            User.objects.create_superuser("admin", password=password)
            self.say(f"Log in as admin with the password {password} (shown only this once).")
        except Error as error:
            self.stderr.write(
                f"The admin needs its database running and migrated: {describe(error)}"
            )
        finally:
            connections.close_all()


def _listen(address: str) -> socket.socket:
    match = re.fullmatch(r"(?:\[(.+)\]:|([^:\s]*):)?([0-9]{1,5})", address)
    if not match or int(match[3]) > 65535:
        raise CommandError(f"{address!r} is not an address; give one such as 127.0.0.1:8000.")
    family = socket.AF_INET6 if match[1] else socket.AF_INET
    try:
        return socket.create_server(
            (match[1] or match[2] or "127.0.0.1", int(match[3])), family=family
        )
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise CommandError(
                f"Port {match[3]} is already in use. Stop what listens there, or choose another "
                "port: `habitat serve 127.0.0.1:PORT`, or `make run ADDRESS=127.0.0.1:PORT`."
            ) from None
        raise CommandError(f"Cannot listen on {address}: {describe(error)}.") from None
