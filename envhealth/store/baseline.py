"""The stored baseline: where its copies are, how they are read, and how they are encoded."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, get_args

import msgspec
from django.core.exceptions import SynchronousOnlyOperation
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import text
from envhealth.core.silences import SilenceLog
from envhealth.core.state import FORMAT, State
from envhealth.infra import files, redis
from envhealth.infra.db import run_query
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.models import StoredState
from envhealth.store import upgrade

# Where a copy is. `mirror` is a local copy of what Redis holds. `file` is used instead of both
# when Redis is not configured or cannot be written.
Kind = Literal["file", "redis", "mirror", "database"]
Caller = Callable[[Callable[..., Any]], Any]

KEY = "anima:kv:env-health-baseline"
SILENCE_KEY = "anima:kv:env-health-silence"
SILENCE_FILE = "env-health-silence"
LOCAL: tuple[Kind, ...] = ("file", "mirror")


class NewerFormatError(EnvhealthError):
    pass


class Copies:
    """Reads the baseline and the silences from each store, and picks the newest.

    Reading never raises. `errors` has the exception for each copy that could not be used, which is
    a ValueError if the copy is corrupt.
    """

    def __init__(self) -> None:
        self.found: dict[Kind, State] = {}
        self.errors: dict[Kind, Exception] = {}
        self.silences = SilenceLog()
        # The project's suffix on the names in each store, once that store has been read.
        self._file_suffix = self._key_suffix = ""

    def path(self, kind: Kind) -> Path:
        name = "env-health-baseline" if kind == "file" else "env-health-mirror"
        return files.path(name, suffix=self._file_suffix)

    def key(self, name: str = KEY) -> str:
        return redis.key(name, self._key_suffix)

    def place(self, kind: Kind) -> str:
        if kind == "database":
            return StoredState._meta.db_table
        return self.key() if kind == "redis" else str(self.path(kind))

    def read_home(self, call: Caller = operator.call) -> None:
        """`call(work)` runs `work()`. The tick passes one with a timeout."""
        read = Copies()  # work that has timed out may go on, and must not change this object
        try:
            call(read._read_files)
        except EnvhealthError as error:
            self.errors |= {kind: error for kind in LOCAL if kind not in read.found}
        self._file_suffix = self._key_suffix = read._file_suffix
        self.found |= read.found
        self.errors |= read.errors
        self.silences = self.silences.merged(read.silences)

    def read_redis(self, call: Caller, *, claim: bool = False) -> None:
        """`call(work)` runs `work(client)` with a timeout. Pass `claim` before writing to Redis."""
        get = partial(redis.get, names=(KEY, SILENCE_KEY), suffix=self._file_suffix, claim=claim)
        with self._recording_errors("redis"):
            self._key_suffix, values = call(get)
            self._add_silence(values[1])
            self.add("redis", values[0])

    def read_database(self, call: Caller = run_query) -> None:
        """`call(work)` runs `work()` on a connection."""
        with self._recording_errors("database"):
            self.add("database", call(read_row))

    @property
    def newest(self) -> Kind | None:
        """On a tie the file wins, because it is waiting to move to Redis. Then Redis wins."""
        kinds = [kind for kind in get_args(Kind) if kind in self.found]
        return max(kinds, key=lambda kind: self.found[kind].sequence, default=None)

    @property
    def refusal(self) -> NewerFormatError | None:
        """Set if a newer version of envhealth wrote one of the copies."""
        newer = (kind for kind, e in self.errors.items() if isinstance(e, NewerFormatError))
        return next((NewerFormatError(self.describe_error(kind)) for kind in newer), None)

    def describe_error(self, kind: Kind) -> str:
        facts = {"place": self.place(kind), "cause": describe(self.errors[kind])}
        return _("Cannot read %(place)s: %(cause)s") % facts

    def _read_files(self) -> None:
        self._file_suffix = files.project_suffix()
        for kind in LOCAL:
            with self._recording_errors(kind):
                self.add(kind, files.read(self.path(kind)))
        with suppress(OSError, ValueError, EnvhealthError):  # the baseline's errors cover HOME
            self._add_silence(files.read(files.path(SILENCE_FILE, suffix=self._file_suffix)))

    def add(self, kind: Kind, data: bytes | None) -> None:
        if data is not None:
            with self._recording_errors(kind):
                self.found[kind] = state = decode(data)
                self.silences = self.silences.merged(state.silences)

    def _add_silence(self, data: bytes | None) -> None:
        if data:
            with suppress(ValueError, RecursionError):  # a damaged record is no silence
                self.silences = self.silences.merged(SilenceLog.decode(data))

    @contextmanager
    def _recording_errors(self, kind: Kind) -> Iterator[None]:
        try:
            yield
        except SynchronousOnlyOperation:
            raise  # the caller's mistake: it needs the async form
        except Exception as error:
            self.errors[kind] = error


def read_row() -> bytes | None:
    document = StoredState.objects.own().values_list("document", flat=True).first()
    return None if document is None else document.encode()


def write_row(data: bytes) -> None:
    if not StoredState.objects.own().update(document=data.decode()):
        StoredState.objects.create(instance=conf.instance, document=data.decode())


def encode(state: State) -> bytes:
    """Stay within the size that can be read back, by dropping the oldest queued history."""
    data = msgspec.json.encode(state)
    while len(data) > files.MAX_SIZE and state.unrecorded:
        state = replace(state, unrecorded=state.unrecorded[len(state.unrecorded) // 4 + 1 :])
        data = msgspec.json.encode(state)
    return data


@lru_cache(maxsize=4)  # every chat turn decodes the same document until the next tick
def decode(data: bytes) -> State:
    """Raise ValueError, with the cause, for a corrupt document."""
    source = text.decode(data)
    if not source.strip():
        raise ValueError(_("it is empty"))
    try:
        document = msgspec.json.decode(source)
    except RecursionError:
        raise ValueError(_("it is nested too deeply")) from None
    if not isinstance(document, dict):
        raise ValueError(_("it is not a JSON object"))

    number = document.get("format")
    if type(number) is int and number > FORMAT:
        raise NewerFormatError(
            _("it has format %(found)d, and this version reads up to %(known)d; upgrade envhealth")
            % {"found": number, "known": FORMAT}
        )
    if "markers" not in document:
        state = upgrade.from_freeanima(document)
    elif number == 1:
        state = upgrade.from_format_1(document)
    elif number == 2:
        state = upgrade.from_format_2(document)
    elif number == FORMAT:
        state = msgspec.convert(document, State)
    else:
        raise ValueError(_("it has no known format number"))
    if not state.markers:
        raise ValueError(_("it holds no markers"))
    return state
