"""What a silence does to flapping, to earlier trouble, and under a wrong clock."""

from envhealth.core.silences import Silence
from tests.support.life import Life


def test_a_silenced_step_ends_a_markers_being_unstable():
    life = Life()
    for version in "2345":
        life.decide(hub_version=version)
    life.options["silences"] = [Silence(1, 0)]
    life.decide(hub_version="6")
    life.options["silences"] = []
    assert [life.told(), life.told(hub_version="7")] == [["6 info"], ["7 info"]]


def test_trouble_from_before_the_silence_keeps_its_severity():
    life = Life()
    life.decide(postgres="error")
    life.options["silences"] = [Silence(1, 0)]
    life.decide(postgres="connected")
    life.options["silences"] = []
    assert life.told() == ["error critical", "connected info"]


def test_a_clock_set_far_back_does_not_make_it_last_for_ever():
    silence = Silence(1, until=100 * 86400)
    assert [silence.is_active(day * 86400) for day in (0, 93, 100)] == [False, True, False]
