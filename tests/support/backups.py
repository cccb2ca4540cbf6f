"""Backups of the three stores, to be restored later."""

import os
import shutil

from django.db import transaction

from envhealth.conf import conf
from envhealth.infra import clock, files
from envhealth.models import Baseline, Incident, Notification, StoredState


def of_database():
    tables = {
        model: list(model.objects.all())
        for model in (Notification, Baseline, Incident, StoredState)
    }

    def restore():
        with transaction.atomic(conf.database):
            for model, rows in tables.items():
                model.objects.all().delete()
                model.objects.bulk_create(rows)

    return restore


def of_redis(server):
    keys = {key: server.call("GET", key) for key in server.call("KEYS", "*")}

    def restore():
        server.call("FLUSHALL")
        for key, value in keys.items():
            server.call("SET", key, value)

    return restore


def of_home(home):
    kept = {file: file.read_bytes() for file in home.glob("*.json")}

    def restore():
        wipe(home)
        home.mkdir()
        for file, data in kept.items():
            file.write_bytes(data)

    return restore


def wipe(home):
    shutil.rmtree(home, ignore_errors=True)


def renew_home():
    """As a deploy does. The new HOME dates from the tests' clock, and not from the kernel's."""
    wipe(conf.home)
    files.claim()
    for file in conf.home.iterdir():
        os.utime(file, (clock.now(), clock.now()))
