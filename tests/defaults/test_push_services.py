"""Services that do not fail in the way that Apprise expects. They stand on loopback here."""

import json

import pytest
from apprise.plugins.dingtalk import NotifyDingTalk
from apprise.plugins.lark import NotifyLark
from apprise.plugins.wecombot import NotifyWeComBot
from django.core.management import CommandError, call_command

from envhealth import api
from tests.support.readings import tick

TELEGRAM = "tgram://123456789:abcdefg_hijklmnop"


@pytest.mark.swallows("it refused the message")
@pytest.mark.parametrize(
    ("service", "url", "code", "message"),
    [
        (NotifyDingTalk, "dingtalk://abcdef0123", "errcode", "errmsg"),
        (NotifyWeComBot, "wecombot://abcdef0123", "errcode", "errmsg"),
        (NotifyLark, "lark://abcdef0123", "code", "msg"),
    ],
)
def test_an_error_code_in_a_reply_of_200_is_refused_shown_and_retried(
    sqlite, webhook, configure, monkeypatch, service, url, code, message
):
    monkeypatch.setattr(service, "notify_url", f"http://127.0.0.1:{webhook.server_port}/")
    configure(NOTIFY_URLS=[url])
    tick()
    webhook.reply = json.dumps({code: 310000, message: "keywords not in content"}).encode()
    tick(disk_free_band=0)
    (problem,) = api.environment_status()["problems"]
    assert problem.endswith("it refused the message: 310000 keywords not in content")
    webhook.reply = json.dumps({code: 0, message: "ok"}).encode()
    tick(disk_free_band=0), tick(disk_free_band=0)
    assert (len(webhook.messages), api.environment_status()["problems"]) == (2, [])


@pytest.mark.swallows("the chat's id")
def test_a_telegram_url_needs_its_chat(configure):
    configure(NOTIFY_URLS=[f"{TELEGRAM}/12345"])
    call_command("check", tags=["envhealth"], verbosity=0)
    configure(NOTIFY_URLS=[TELEGRAM])
    with pytest.raises(CommandError, match="needs the chat's id"):
        call_command("check", tags=["envhealth"])
