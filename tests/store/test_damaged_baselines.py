"""Whatever the baseline file holds, the tick reads it or names the fault, and goes on."""

import copy
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envhealth.api import environment_status, notification_context, system_prompt
from envhealth.store.baseline import NewerFormatError
from tests.support.generated import JSON
from tests.support.readings import tick

SAMPLE = json.loads((Path(__file__).parent / "released/baseline-with-pushes.json").read_text())


def paths(node, path=()):
    children = (
        node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    )
    for key in children:
        yield (*path, key)
        yield from paths(node[key], (*path, key))


@st.composite
def damaged(draw):
    document = copy.deepcopy(SAMPLE)
    *parents, last = draw(st.sampled_from(list(paths(SAMPLE))))
    node = document
    for key in parents:
        node = node[key]
    if draw(st.booleans()):
        node[last] = draw(JSON)
    else:
        del node[last]
    return document


DOCUMENTS = st.one_of(
    st.binary(max_size=40),
    st.just(b"[" * 20_000),
    st.one_of(
        damaged(), damaged(), JSON, st.dictionaries(st.sampled_from(list(SAMPLE["markers"])), JSON)
    )
    .map(json.dumps)
    .map(str.encode),
)


@pytest.mark.swallows("ValueError", "msgspec")
@pytest.mark.parametrize("examples", [15, pytest.param(200, marks=pytest.mark.long)])
def test_any_baseline_file(postgres, home, clock, examples):
    @settings(max_examples=examples)
    @given(DOCUMENTS)
    def check(data):
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        file = home / "env-health-baseline.json"
        file.write_bytes(data)
        assert "<env_health>" in system_prompt()
        assert len(notification_context().text) <= 4000
        try:
            result = tick(hub_version="new")
        except NewerFormatError:
            assert file.read_bytes() == data
            return
        problems = environment_status()["problems"]
        if set_aside := list(home.glob("*.corrupt-*")):
            assert "is corrupt (" in problems.pop()
            assert [aside.read_bytes() for aside in set_aside] == [data]
        assert (result.action != "held", problems) == (True, [])
        assert tick(hub_version="new").action == "quiet"

    check()
