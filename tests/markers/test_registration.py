"""Several processes under one habitat: by name, and side by side under one name."""

import os
from types import SimpleNamespace

import psutil
import pytest

from envhealth.api import builtin_marker, register_habitat
from envhealth.markers.processes import registration
from envhealth.markers.processes.habitat import Habitat
from tests.support.servers import end


def test_each_name_is_watched_and_only_gone_names_are_forgotten(start):
    assert not Habitat().is_known()
    web, worker, beat = start(), start("worker"), start("beat")
    end(worker)
    habitat = Habitat()
    assert (habitat.is_known(), habitat.names()) == (True, ["beat", "worker"])
    assert (habitat.pid(), habitat.started_at("worker")) == (web.pid, "stopped")
    assert habitat.started_at("beat")[:2] == "20"

    end(web)
    (dry_run := Habitat()).forget_gone()
    assert (dry_run.names(), Habitat().names()) == (["beat"], ["beat", "worker"])
    Habitat(remember=True).forget_gone()
    habitat = Habitat()
    assert (habitat.names(), habitat.started_at(), habitat.pid()) == (["beat"], "stopped", beat.pid)


def test_the_oldest_that_runs_counts_whatever_the_order_of_registering(start):
    first, second, third = start(), start(), start()
    end(second)
    assert Habitat().pid() == first.pid
    end(first)
    assert Habitat().pid() == third.pid
    register_habitat()
    assert Habitat().pid() == os.getpid()


def test_memory_adds_up_over_names_and_counts_no_process_twice(start, monkeypatch):
    for name in ("memory_info", "memory_full_info"):
        monkeypatch.setattr(psutil.Process, name, lambda self: SimpleNamespace(rss=1, pss=1))
    start("worker"), start("beat")
    assert builtin_marker("rss_band").probe().value == 2
    register_habitat()
    assert builtin_marker("rss_band").probe().value == 1 + len(
        psutil.Process().children(recursive=True)
    )


@pytest.mark.parametrize("name", ["", "1st", "a b", "../up", "w" * 30, "工人", "w\n", 5, True])
def test_a_wrong_name_is_refused_and_shown(name):
    with pytest.raises(ValueError, match=r"^name must be") as error:
        register_habitat(name)
    assert repr(name) in str(error.value)


@pytest.mark.swallows("names allowed")
def test_a_name_past_the_limit_is_logged_and_the_others_stay(caplog):
    for number in range(registration.MAX_NAMES + 1):
        register_habitat(f"{'w' * 27}{number}")
    assert len(Habitat().names()) == registration.MAX_NAMES
    (line,) = caplog.messages
    assert "w20 would be one more" in line


def test_tick_must_be_a_flag():
    with pytest.raises(ValueError, match=r"^tick must be True or False"):
        register_habitat(tick="0")
