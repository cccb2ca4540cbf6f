"""A wrong setting stops neither the host nor, unless it locates the state, the monitoring."""

import pytest
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from django.template import engines

from envhealth import api
from envhealth.conf import KEYS, conf
from tests.support.project import Project
from tests.support.readings import tick, titles
from tests.support.servers import free_port
from tests.support.site import gunicorn, wait_for_http
from tests.support.wrong import WRONG

pytestmark = pytest.mark.swallows("SettingError")
LOCATING = ["HOME", "DATABASE", "CACHE", "INSTANCE"]


def start_and_take_a_turn():
    """All that a host calls. It returns what the model would be sent."""
    assert not [found for found in checks.run_checks(tags=["envhealth"]) if found.is_serious()]
    api.register_habitat()
    api.report_mcp(1, 1)
    context = api.notification_context("c")
    (message,) = context.attach([{"role": "user", "content": "Hi"}])
    prompt = engines["django"].from_string("{% load envhealth %}{% system_prompt 'c' %}").render()
    with api.track("model"):
        api.system_prompt("c", public=True)
    api.mark_read(context.ids)
    api.record_message("c", "user")
    api.notify("Look")
    return prompt, message["content"]


@pytest.mark.parametrize("key", [*(key for key in KEYS if key not in LOCATING), "TIMEZONE"])
def test_the_host_goes_on_and_a_critical_disk_is_pushed(sqlite, webhook, configure, key):
    tick()
    wrong = WRONG.get(key, "UTC")
    configure(**{key: [*wrong, webhook.url] if key == "NOTIFY_URLS" else wrong})
    tick(disk_free_band=0)
    assert "<1GiB" in webhook.lines[0]
    assert "The disk is almost full" in start_and_take_a_turn()[1]
    with pytest.raises(SystemCheckError, match=key):
        call_command("check", tags=["envhealth"])


@pytest.mark.parametrize("wrong", [*LOCATING, "ENVHEALTH", "USE_TZ"])
def test_without_its_state_the_agent_is_told_that_it_is_unknown(sqlite, configure, settings, wrong):
    tick()
    if wrong in LOCATING:
        configure(**{wrong: WRONG[wrong]})
    else:
        setattr(settings, wrong, False)
    for text in start_and_take_a_turn():
        assert "wrong setting, so the state of your environment is unknown" in text
    assert wrong in api.environment_status()["problems"][0]
    with pytest.raises(ImproperlyConfigured, match=wrong):
        tick()


def test_wrong_keys_are_one_warning_incident_until_they_are_put_right(sqlite, webhook, settings):
    right = settings.ENVHEALTH
    tick()
    settings.ENVHEALTH = right | {"LANGUAGE": "de", "TIMEZONE": "UTC", "MARKERS": "no.such"}
    tick(), tick()
    (incident,) = api.list_incidents()
    assert (incident.level, incident.cause) == ("warning", "TIMEZONE, LANGUAGE, MARKERS")
    settings.ENVHEALTH = right
    tick(), tick()
    assert (webhook.types, len(titles())) == (["warning", "success"], 2)
    assert api.list_incidents()[0].ended_at is not None


@pytest.mark.parametrize("empty", ["", " ", None])
def test_an_empty_value_is_unset(settings, home, empty):
    settings.ENVHEALTH = {"HOME": home}
    defaults = [getattr(conf, key.lower()) for key in KEYS]
    settings.ENVHEALTH = dict.fromkeys(KEYS, empty) | {"HOME": home}
    assert ([getattr(conf, key.lower()) for key in KEYS], conf.errors()) == (defaults, [])


@pytest.mark.parametrize(
    ("key", "given", "value"),
    [
        ("REMIND_AFTER", "24", 24),
        ("TIMEOUT", " 1.5\n", 1.5),
        ("DEV", "1", True),
        ("DEV", "False", False),
        ("NOTIFY_URLS", ["json://127.0.0.1", None, ""], ["json://127.0.0.1"]),
        ("IGNORE", "hostname", ["hostname"]),
        ("DISKS", {"media": None, "logs": "/var"}, {"logs": "/var"}),
        ("SECTIONS", [None], []),
    ],
)
def test_what_the_environment_gives_is_accepted(configure, key, given, value):
    configure(**{key: given})
    assert (getattr(conf, key.lower()), conf.errors()) == (value, [])


@pytest.mark.long
@pytest.mark.parametrize("server", ["gunicorn", "runserver"])
def test_a_real_server_starts_with_every_setting_wrong(home, server):
    wrong = WRONG | {"VERSION": "", "SECTIONS": 5}
    project, port = Project(home, "mysite", f"ENVHEALTH = {wrong}"), free_port()
    project.add("wsgi", "register_habitat(tick=True)")
    project.run("migrate")
    command = [*project.command, "runserver", "--noreload", str(port)]
    if server == "gunicorn":
        command = gunicorn(port, application="mysite.wsgi")
    with project.started(command) as process:
        wait_for_http(process, port)
    assert 'Cannot register the habitat in HOME: ENVHEALTH["' in process.log.read_text()
