"""The product catches many errors by design, which would also hide a bug or a broken test.

Each error that it catches passes through `describe`. A test fails on any that it did not expect,
either with `@pytest.mark.swallows("a pattern")` or by breaking one of the servers.
"""

import re
import sys
from contextlib import contextmanager
from unittest import mock

from envhealth.infra import errors
from tests.support.servers import Postgres, Redis

HANG = r"OverrunError|the tick ran out of time|RefusesWritesError"
OUTAGES = {
    Postgres: rf"^django\.db\.utils\.(Operational|Interface|Internal)Error|{HANG}",
    Redis: rf"^redis\.exceptions\.|^envhealth\.infra\.redis\.|{HANG}",
}
FAULTS = ["stop", "freeze", "read_only", "wrong_password", "inbox_locked", "out_of_memory"]


@contextmanager
def only(patterns):
    describe, caught, patterns = errors.describe, [], set(patterns)

    def spy(error):
        caught.append(f"{type(error).__module__}.{type(error).__name__}: {error}")
        return describe(error)

    def expecting(outage, fault):
        return lambda *arguments: patterns.add(outage) or fault(*arguments)

    patches = [
        mock.patch.object(server, name, expecting(outage, getattr(server, name)))
        for server, outage in OUTAGES.items()
        for name in FAULTS
        if hasattr(server, name)
    ]
    for patch in patches:
        patch.start()
    _replace_everywhere(describe, spy)
    try:
        yield
    finally:
        _replace_everywhere(spy, describe)
        for patch in patches:
            patch.stop()
    unexpected = {text for text in caught if not any(re.search(p, text) for p in patterns)}
    assert not unexpected, (
        f"The product swallowed errors that this test did not expect: {unexpected}"
    )


def _replace_everywhere(old, new):
    for name, module in list(sys.modules.items()):
        if name.startswith(("envhealth", "habitat_site")) and vars(module).get("describe") is old:
            module.describe = new
