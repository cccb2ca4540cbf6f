"""`envhealth_tick --loop` for 10,000 ticks, through every fault."""

import gc
import itertools
import signal
import threading
from collections import Counter
from contextlib import ExitStack

import psutil
import pytest
from django.core.management import call_command

from envhealth.api import register_habitat
from envhealth.management.commands.envhealth_tick import Command
from envhealth.tick import schedule
from tests.support.servers import wait_until

TICKS = 10_000
ROUND = 2_000


@pytest.mark.long
def test_threads_connections_files_and_memory_stay_flat(
    postgres, redis, configure, monkeypatch, home
):
    faults = itertools.cycle(
        [postgres.stopped, postgres.frozen, postgres.read_only, postgres.wrong_password]
        + [postgres.inbox_locked] * 2
        + [redis.stopped, redis.frozen, redis.read_only, redis.out_of_memory]
    )
    process, actions, samples = psutil.Process(), Counter(), []

    earlier_threads = set(threading.enumerate())

    def sample():
        wait_until(lambda: set(threading.enumerate()) <= earlier_threads)
        backends = "SELECT 1 FROM pg_stat_activity WHERE datname = 'habitat'"
        wait_until(lambda: len(postgres.sql(backends)) <= 1)
        gc.collect()
        return {
            "threads": process.num_threads(),
            "descriptors": process.num_fds(),
            "files": len(list(home.iterdir())),
            "redis clients": len(redis.call("CLIENT LIST")),
            "objects": len(gc.get_objects()),
            "rss": process.memory_info().rss,
        }

    def after_each_tick(command, result):
        actions[result.action] += 1
        number = actions.total()
        if number > TICKS:  # first, since the loop outlives any error below
            raise KeyboardInterrupt
        if number % 200 == 100:
            configure(TIMEOUT=0.25, VERSION=str(number))
            fault.enter_context(next(faults)())
        elif number % 200 == 103:
            fault.close()
            configure(TIMEOUT=5)
        if number % ROUND == 0:
            samples.append(sample())

    monkeypatch.setattr(schedule, "INTERVAL", 0)
    monkeypatch.setattr(Command, "_report", after_each_tick)
    for limit in ("CHANGES", "CHANGES_WITHOUT_RETURN"):  # weeks pass in minutes here
        monkeypatch.setattr(f"envhealth.core.flapping.{limit}", TICKS)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    register_habitat()
    with ExitStack() as fault:
        call_command("envhealth_tick", "--loop")

    assert (actions.total(), len(samples)) == (TICKS + 1, TICKS // ROUND)
    assert actions["held"] >= 90
    assert actions["notified"] >= 70
    first, last = samples[0], samples[-1]
    growth = {name: last[name] - first[name] for name in first}
    print(actions, growth)
    assert growth.pop("rss") < 8 << 20
    assert growth.pop("objects") < 4000
    assert max(growth.values()) <= 0
