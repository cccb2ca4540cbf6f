"""Each piece of work beside its yardstick. Both are checked to have done their job."""

import asyncio
import itertools
import json
import os
import statistics
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache, partial

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client, RequestFactory, override_settings
from health_check.views import HealthCheckView

from envhealth import api
from envhealth.activity.source import Counts
from envhealth.conf import conf
from envhealth.core.tracked import Tracked
from envhealth.infra import clock, masks, redis
from envhealth.infra.errors import mask
from envhealth.infra.wrapper.error_line import error_line
from envhealth.markers.calls import outcomes
from envhealth.models import Baseline, Conversation, Message, Snapshot
from envhealth.store import baseline
from tests.benchmarks import data
from tests.support import reader
from tests.support.site import ROOT


def compare(name, ours, theirs, runs, most):
    times = {ours: [], theirs: []}
    for run in range(runs + 2):
        for work, taken in times.items():
            began = time.perf_counter()
            work()
            if run >= 2:
                taken.append((time.perf_counter() - began) * 1000)
    mine, other = (statistics.median(taken) for taken in times.values())
    target = verdict(mine / other, most)
    return f"| {name} | {mine:.2f} ms | {other:.2f} ms | {mine / other:.2f} | {target} |"


def verdict(figure, most, unit=""):
    return f"≤ {most}{unit}: {'met' if figure <= most else 'MISSED'}"


TICK = [sys.executable, ROOT / "manage.py", "envhealth_tick"]


def site():
    return os.environ | {"DJANGO_SETTINGS_MODULE": "habitat_site.settings"}


def peak(command):
    """In MiB. A child's peak starts at its parent's size, so the parent is a small process."""
    code = (
        "import resource, subprocess, sys; subprocess.check_output(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    return float(subprocess.check_output([sys.executable, "-c", code, *command], env=site()))


def tick_process():
    bare = [sys.executable, ROOT / "tests/benchmarks/bare.py"]
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", "envhealth", "habitat_site"], cwd=ROOT
    )

    def ticking(command):
        assert subprocess.check_output(command, env=site()).startswith(b"quiet")

    api.run_tick()
    for name, ours, theirs in [
        ("habitat", TICK, [*bare, "--pause-gc"]),
        ("a host's manage.py", [*bare, "envhealth_tick"], bare),
    ]:
        pair = partial(ticking, ours), partial(subprocess.check_call, theirs)
        yield compare(f"Quiet tick, whole process, {name}", *pair, 30, 1.2)
    mine, other = peak(TICK), peak(bare)
    figures = f"{mine:.1f} MiB | {other:.1f} MiB | {mine / other:.2f}"
    yield f"| Quiet tick, peak memory | {figures} | {verdict(mine, 75, ' MiB')} |"


def expiry():
    api.run_tick()
    data.expired_snapshots(1_000_000)
    # The tick deletes once a day, so it is made to forget that it has.
    stored = json.loads(redis.client().get(baseline.KEY))
    stored |= {"tidied_on": "", "sequence": stored["sequence"] + 1}
    redis.client().set(baseline.KEY, json.dumps(stored))
    seconds, peaks = [], []
    while Snapshot.objects.filter(day__lt=clock.prompt_day()).exists():
        began = time.perf_counter()
        peaks.append(peak(TICK))
        seconds.append(time.perf_counter() - began)
        assert (api.environment_status()["problems"], len(seconds) < 50) == ([], True)
    name = f"Deleting 1,000,000 expired prompts, ticks: {len(seconds)}"
    budget = verdict(max(seconds), 4 * conf.timeout, " s")
    yield f"| {name}; the slowest | {max(seconds):.1f} s | | | {budget} |"
    most = max(peaks)
    yield f"| The same, peak memory | {most:.1f} MiB | | | {verdict(most, 100, ' MiB')} |"


def tick_warm():
    checks = ["Database", "Cache", "contrib.psutil.Disk", "contrib.psutil.Memory"]
    view = HealthCheckView.as_view(checks=[f"health_check.{name}" for name in checks])

    def ours():
        assert api.run_tick().action == "quiet"

    def theirs():
        response = runner.run(view(RequestFactory().get("/")))
        assert response.render().status_code == 200

    api.run_tick()
    with asyncio.Runner() as runner:
        yield compare("Quiet tick, warm process", ours, theirs, 300, 3)


def tick_with_jobs():
    """Each side is an instance of its own. A tenth of the jobs have run since the last tick."""
    jobs, turns = {f"job{n}": f"{n} * * * *" for n in range(20)}, itertools.cycle(range(20))

    def ticking(instance, **more):
        def run():
            with override_settings(ENVHEALTH=settings.ENVHEALTH | {"INSTANCE": instance} | more):
                for _ in range(len(more) * 2):
                    api.track(f"job{next(turns)}").record(None)
                assert api.run_tick().action in ("quiet", "baseline_init")

        return run

    pair = ticking("busy", JOBS=jobs), ticking("idle")
    yield compare("Quiet tick, warm process, 20 jobs against none", *pair, 200, 1.25)


def frozen_prompt():
    api.run_tick()
    text, key = api.system_prompt("bench"), Baseline.objects.latest("id").pk

    def ours():
        assert api.system_prompt("bench") == text

    yield compare("Frozen prompt", ours, lambda: Baseline.objects.get(pk=key), 2000, 1.5)


def quiet_turn():
    data.incidents("default", 100_000)
    for number in range(1, 61):  # so that the state has as many incidents as it keeps
        api.run_tick({"disk_free_band": 0 if number % 2 else 50 << 30})
        call_command("envhealth_tick", "--reset", verbosity=0)
    api.run_tick()
    assert len(api.environment_status()["incidents"]) >= 30
    api.mark_read([row.pk for row in api.list_notifications()])
    text, key = api.system_prompt("turn"), Baseline.objects.latest("id").pk

    def ours():
        assert (api.system_prompt("turn"), api.notification_context("turn").text) == (text, "")

    name = "Frozen prompt and context, quiet turn, 100,000 incidents"
    yield compare(name, ours, lambda: Baseline.objects.get(pk=key), 2000, 3)


def recording():
    api.run_tick()
    numbers, key = itertools.count(), Baseline.objects.latest("id").pk

    def ours():
        assert api.record_message("bench", "user", message_id=next(numbers))

    yield compare("Recording a message", ours, lambda: Baseline.objects.get(pk=key), 1000, 4)
    for model in (Message, Conversation):
        model.objects.all().delete()  # the activity benchmark fills these tables itself


def tracking():
    api.run_tick()
    key = Baseline.objects.latest("id").pk

    def succeeds():
        with api.track("bench"):
            pass

    def fails():
        with suppress(RuntimeError), api.track("bench"):
            raise RuntimeError("Error code: 429 - the key sk-abcdef123456 has hit its rate limit")

    for alias, where in [("default", "with Redis"), (None, "without Redis")]:
        settings.ENVHEALTH["CACHE"] = alias
        for ours in (succeeds, fails):
            name = f"track, a call that {ours.__name__}, {where}"
            yield compare(name, ours, lambda: Baseline.objects.get(pk=key), 1000, 2)
    del settings.ENVHEALTH["CACHE"]
    assert outcomes.after("bench", Tracked())[-1].error.startswith("RuntimeError")
    outcomes.forget("bench")


def masking():
    """Each text repeats the start of something that is masked, and never completes it."""
    pieces = ['N="v" ', "Command '", "Command 'a b", "://a:", "/-u", "mysql ", "token:", "a", " "]
    pieces += [
        "password='",
        "+ 'a ",
        "+",
        "line 1: 1 A",
        "' returned non-zero",
        "Command 'a b\n",
        "error ",
        "\n",
        "a-",
        "Command ['a', ",
        'Command "a ',
    ]

    def work(size):
        texts = [
            f"{start}{piece * (size // len(piece))}\nError: password=hunter2"
            for piece in pieces
            for start in ("", "Command '", "+ ")
        ]

        def run():
            for text in texts:
                assert masks.without_tokens(mask(text)).endswith("***")
                assert error_line(text).startswith("Error")

        return run

    yield compare(
        "Masking hostile texts, 20,000 characters against 2,000", work(20_000), work(2_000), 9, 12
    )


def context():
    def read():
        assert len(api.notification_context().ids) >= 200

    # A tick's notices are covered only if the baseline has been through one.
    for readings in ({}, {"hub_version": "other"}, {}):
        api.run_tick(readings)
    many, few = _with_inbox(1_000_000, read), _with_inbox(1_000, read)
    yield compare("Notification context, 1,000,000 rows", many, few, 300, 1.5)


def week_of_context():
    """From the recording, which a test keeps equal to what the code says."""
    recording = ROOT / "tests/week/__snapshots__/test_week/test_every_word[en].txt"
    mine, first = reader.size_of_blocks(recording.read_text()), reader.FIRST_RECORDED
    figures = f"{mine:,} | {first:,} | {mine / first:.2f} | {verdict(mine / first, 0.5)}"
    yield f"| Characters that the recorded week adds to a conversation | {figures} |"


@cache
def _admin_client():
    client = Client()
    client.force_login(User.objects.create_superuser("bench"))
    return client


def admin_list():
    client = _admin_client()

    def read():
        assert client.get("/admin/envhealth/notification/").text.count("Redis is unreachable") >= 50

    many, few = _with_inbox(1_000_000, read), _with_inbox(10_000, read)
    yield compare("Notifications admin, 1,000,000 rows", many, few, 50, 2)


def admin_incidents():
    client = _admin_client()

    def read():
        page = client.get("/admin/envhealth/incident/").text
        assert (page.count("field-subject"), page.count("<rect") > 500) == (50, True)

    for size in (1_000_000, 10_000):
        data.incidents(data.inbox(size), size)
    many, few = _with_inbox(1_000_000, read), _with_inbox(10_000, read)
    yield compare("Incidents admin, 1,000,000 rows", many, few, 50, 2)


def activity():
    data.activity()
    spans = clock.window_spans(clock.today(), conf.time_zone)
    counts = """
        count(*) FILTER (WHERE at >= '{0}' AND at < '{1}' AND at = opened_at),
        count(DISTINCT id) FILTER (WHERE at >= '{0}' AND at < '{1}' AND opened_at < '{0}'),
        count(*) FILTER (WHERE at >= '{0}' AND at < '{1}')"""
    scan = f"""
        SELECT {",".join(counts.format(*span) for span in spans.values())}
        FROM message JOIN conversation ON conversation_id = id
        WHERE role = 'user' AND kind = 'chat' AND at >= '{spans["last_365d"][0]}'"""

    def theirs():
        with connection.cursor() as cursor:
            cursor.execute(scan)
            row = cursor.fetchone()
        return {name: Counts(*row[3 * n : 3 * n + 3]) for n, name in enumerate(spans)}

    def ours():
        return api.user_activity(fresh=True).windows

    with connection.cursor() as cursor:
        cursor.execute("SET jit = off")  # compiling only slows the scan down
    assert ours() == theirs()
    yield compare("Uncached activity panel, 2,000,000 messages", ours, theirs, 15, 1.5)


def _with_inbox(size, work):
    alias = data.inbox(size)

    def run():
        settings.ENVHEALTH["DATABASE"] = alias
        try:
            work()
        finally:
            del settings.ENVHEALTH["DATABASE"]

    return run


ALL = [
    tick_process,
    tick_warm,
    tick_with_jobs,
    frozen_prompt,
    quiet_turn,
    recording,
    tracking,
    masking,
    context,
    week_of_context,
    admin_list,
    admin_incidents,
    activity,
    expiry,
]
