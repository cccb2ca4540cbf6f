"""The recipes for watching and showing things, run as they are written."""

import logging.config
import shlex
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import suppress
from types import ModuleType, SimpleNamespace
from unittest import mock

from django.urls import include, path

from envhealth import api
from tests.support.docs import example, run
from tests.support.readings import MIB, tick, titles

RECIPES = "docs/recipes.md"


def test_the_model_provider(sqlite, webhook):
    complete, client = run(example(RECIPES, "def complete")).complete, mock.Mock()
    tick()
    for outcomes in ("X.........", "XXXXX", "....."):
        for outcome in outcomes:
            client.chat.completions.create.side_effect = (
                TimeoutError("slow") if outcome == "X" else None
            )
            with suppress(TimeoutError):
                complete(client, "any", [])
        tick()
    assert titles() == ["Calls to model are failing", "Calls to model work again"]
    assert (webhook.types, "TimeoutError: slow" in webhook.lines[0]) == (
        ["warning", "success"],
        True,
    )


def test_the_nightly_job(sqlite, clock, monkeypatch):
    monkeypatch.setitem(sys.modules, "myapp.backups", SimpleNamespace(make_backup=list))
    run(example(RECIPES, "nightly_backup")).nightly_backup()
    statuses = []
    for _ in range(27 * 4):
        clock.tick(900)
        statuses.append(tick().markers["backup.status"])
    assert statuses == ["ok"] * 105 + ["overdue"] * 3


def test_the_certificate(sqlite, add, program, tmp_path, monkeypatch):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = shlex.split("req -x509 -newkey rsa:2048 -nodes -days 10 -subj /CN=localhost")
    command = [program("openssl", "openssl"), *options, "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def shake_hands():
        with suppress(OSError), server.accept()[0] as plain:
            context.wrap_socket(plain, server_side=True).close()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=shake_hands, daemon=True).start()
        address = f'"localhost", {server.getsockname()[1]}'
        add(run(example(RECIPES, "days_left").replace('"example.com", 443', address)).certificate)
        tick()
    assert "): 10 days left; localhost" in (api.notification_context().text)


def test_logging(sqlite, tmp_path, monkeypatch):
    logger = logging.getLogger("envhealth.changes")
    for name, value in {"handlers": [], "level": 0, "propagate": True}.items():
        monkeypatch.setattr(logger, name, value)
    logging.config.dictConfig(run(example(RECIPES, "LOGGING"), BASE_DIR=tmp_path).LOGGING)
    tick()
    tick(disk_free_band=712 * MIB, hub_version="2")
    logger.handlers[0].close()
    logger.setLevel(0)
    disk, version = (line[24:] for line in (tmp_path / "changes.log").read_text().splitlines())
    assert disk.startswith("CRITICAL disk_free_band Free disk: 4-8GiB → <1GiB (712 MiB left")
    assert version == "INFO hub_version Version: 1.0.0 → 2"


def test_notices_in_ones_own_pages(sqlite, settings, tmp_path, client, admin_client):
    (tmp_path / "notices.html").write_text(example(RECIPES, "notices.html", "django"))
    settings.TEMPLATES = [settings.TEMPLATES[0] | {"DIRS": [tmp_path]}]
    settings.ROOT_URLCONF = ModuleType("urls")
    view = run(example(RECIPES, "def notices")).notices
    settings.ROOT_URLCONF.urlpatterns = [path("n/", view), path("", include("habitat_site.urls"))]
    own, agents = api.notify("<b>Backup</b>", severity="warning")

    assert client.get("/n/").status_code == 302
    assert "Warning: &lt;b&gt;Backup" in admin_client.get("/n/").text
    assert "Backup" not in admin_client.post("/n/", {"id": [own.pk, agents.pk]}, follow=True).text
    assert api.list_notifications("agent") == [agents]
