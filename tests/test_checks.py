import pytest
from django.core import checks

from envhealth.api import ActivitySource, Marker
from envhealth.conf import KEYS, conf
from envhealth.models import Notification
from tests.support.wrong import WRONG


def findings():
    return [(message.id, message.msg) for message in checks.run_checks(tags=["envhealth"])]


def test_no_setting_is_needed(settings, monkeypatch, tmp_path):
    del settings.ENVHEALTH
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("FREEANIMA_HOME")
    monkeypatch.setenv("FREEANIMA_DEV_HABITAT", "1")
    settings.LANGUAGE_CODE = "zh-cn"
    assert findings() == []
    assert (conf.home, conf.dev, conf.language) == (tmp_path / ".anima", True, "zh-hans")


@pytest.mark.parametrize("key", KEYS)
def test_every_setting_is_checked(configure, key):
    configure(**{key: WRONG[key]})
    ((code, text),) = findings()
    assert code.startswith("envhealth.E")
    assert text.startswith(f'ENVHEALTH["{key}"]')
    assert "s3cret" not in text


def test_a_misspelt_key_gets_a_suggestion(configure):
    configure(TIMEZONE="UTC")
    assert findings() == [
        ("envhealth.E001", 'ENVHEALTH["TIMEZONE"] is not a setting; the closest is TIME_ZONE.')
    ]


def test_a_hosts_objects_are_checked(configure, publish):
    configure(
        MARKERS=[publish(Marker("mine", "Taken", int)) for _ in range(2)],
        SECTIONS=[("env-health-baseline", 1, print), ("mine", 1, "no.such.function")],
        ACTIVITY_SOURCE=publish(ActivitySource(Notification.objects.all(), "thread")),
    )
    assert [code for code, _ in findings()] == [f"envhealth.E00{n}" for n in (1, 2, 3, 4)]


@pytest.mark.swallows("does not accept its URL")
def test_warnings(configure, settings, home):
    home.write_text("a file")
    configure(NOTIFY_URLS=["nonsense://s3cret"], API_TOKEN="short", LANGUAGE="zh-hans")
    settings.USE_I18N = False
    settings.INSTALLED_APPS = ["django_crontab", "envhealth"]
    assert [code for code, _ in findings()] == [
        "envhealth.E005",
        *(f"envhealth.W00{n}" for n in range(2, 6)),
    ]
    assert "s3cret" not in str(findings())


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("127.0.0.1/s3cret", "must start with http"),
        ("https:///s3cret", "host or port"),
        ("https://127.0.0.1:s3cret/", "host or port"),
        ("https://[s3cret/", "host or port"),
        ("https://127.0.0.1/s3cret x", "without spaces"),
        (b"https://127.0.0.1/s3cret", "text"),
    ],
)
def test_a_wrong_heartbeat_url_is_explained_and_never_quoted(configure, url, cause):
    configure(HEARTBEAT_URL=url)
    ((_, text),) = findings()
    assert cause in text
    assert "s3cret" not in text


def test_a_host_on_psycopg2_is_told_that_django_has_moved(postgres, tmp_path, monkeypatch):
    assert findings() == []
    (tmp_path / "psycopg2.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    ((code, text),) = findings()
    assert (code, "now uses psycopg 3" in text) == ("envhealth.W008", True)


def test_an_unknown_key_to_ignore_is_named_but_a_process_may_register_later(configure):
    configure(IGNORE=["rss_band", "worker.started_at", "rss_bnd"])
    ((code, text),) = findings()
    assert code == "envhealth.W009"
    assert text.endswith("'rss_bnd', which is no marker's key; the closest is rss_band.")


def test_a_misspelt_name_for_the_whole_dict_is_noticed(settings):
    settings.ENV_HEALTH = {"VERSION": "1"}
    assert findings() == [("envhealth.W010", "envhealth does not read the setting ENV_HEALTH.")]
