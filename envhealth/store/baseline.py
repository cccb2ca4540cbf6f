"""The stored baseline: where its copies are, how they are read, and how they are encoded.

Besides our own format, FreeAnima's flat object of markers can be read.
"""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta, timezone
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal

import msgspec
from django.core.exceptions import SynchronousOnlyOperation
from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.core import restore, text
from envhealth.core.silences import SilenceLog
from envhealth.core.state import FORMAT, State, Value
from envhealth.infra import clock, files, redis
from envhealth.infra.db import run_query
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.models import Baseline
from envhealth.store import history, incidents

# Where a copy is. `mirror` is a local copy of what Redis holds. `file` is used instead of both
# when Redis is not configured or cannot be written.
Kind = Literal["file", "redis", "mirror", "history"]
Caller = Callable[[Callable[..., Any]], Any]

KEY = "anima:kv:env-health-baseline"
SILENCE_KEY = "anima:kv:env-health-silence"
SILENCE_FILE = "env-health-silence"
LOCAL: tuple[Kind, ...] = ("file", "mirror")

FREEANIMA_ZONE = timezone(timedelta(hours=8))  # its start time has no offset
FREEANIMA_KEYS = (
    "hostname",
    "os",
    "timezone",
    "hub_version",
    "boot_started_at",
    "postgres",
    "redis",
    "rss_band",
    "mcp_connected",
    "mcp_servers",
    "disk_free_band",
)


class NewerFormatError(EnvhealthError):
    pass


class Copies:
    """Reads the baseline and the silences from HOME and from Redis, and picks the newest.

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
        if kind == "history":
            return Baseline._meta.db_table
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
            self.add_from_redis(*values)

    def add_from_redis(self, data: bytes | None, silence: bytes | None) -> None:
        with self._recording_errors("redis"):
            self._add_silence(silence)
            self._add("redis", data)

    def read_history(self) -> None:
        """Use the latest history row. It has the values, and the incidents are added."""
        with self._recording_errors("history"):
            if state := run_query(history.latest):
                checkpoint, rows = run_query(incidents.own_checkpoint), run_query(incidents.latest)
                self.found["history"] = restore.for_reading(state, checkpoint, rows)

    @property
    def newest(self) -> Kind | None:
        """On a tie the file wins, because it is waiting to move to Redis. Then Redis wins."""
        return max(
            self.found,
            key=lambda kind: (self.found[kind].sequence, kind == "file", kind == "redis"),
            default=None,
        )

    @property
    def refusal(self) -> NewerFormatError | None:
        """Set if a newer version of envhealth wrote one of the copies."""
        return next((e for e in self.errors.values() if isinstance(e, NewerFormatError)), None)

    def describe_error(self, kind: Kind) -> str:
        if isinstance(error := self.errors[kind], NewerFormatError):
            return str(error)
        facts = {"place": self.place(kind), "cause": describe(error)}
        return _("Cannot read %(place)s: %(cause)s") % facts

    def _read_files(self) -> None:
        self._file_suffix = files.project_suffix()
        for kind in LOCAL:
            with self._recording_errors(kind):
                self._add(kind, files.read(self.path(kind)))
        with suppress(OSError, ValueError, EnvhealthError):  # the baseline's errors cover HOME
            self._add_silence(files.read(files.path(SILENCE_FILE, suffix=self._file_suffix)))

    def _add(self, kind: Kind, data: bytes | None) -> None:
        if data is not None:
            self.found[kind] = decode(data, self.place(kind))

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


def encode(state: State) -> bytes:
    """Stay within the size that can be read back, by dropping the oldest queued history."""
    data = msgspec.json.encode(state)
    while len(data) > files.MAX_SIZE and state.unrecorded:
        state = replace(state, unrecorded=state.unrecorded[len(state.unrecorded) // 4 + 1 :])
        data = msgspec.json.encode(state)
    return data


@lru_cache(maxsize=4)  # every chat turn decodes the same document until the next tick
def decode(data: bytes, location: str) -> State:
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
            _(
                "The baseline in %(place)s has format %(found)d, and this version reads format "
                "%(known)d; upgrade envhealth. Nothing was changed."
            )
            % {"place": location, "found": number, "known": FORMAT}
        )
    if "markers" not in document:
        state = _from_freeanima(document)
    elif number == FORMAT:
        state = msgspec.convert(document, State)
    else:
        raise ValueError(_("it has no known format number"))
    if not state.markers:
        raise ValueError(_("it holds no markers"))
    return state


def _from_freeanima(document: dict[str, object]) -> State:
    markers = {}
    for key in FREEANIMA_KEYS:
        with suppress(msgspec.ValidationError):
            markers[key] = msgspec.convert(document.get(key), Value)
    with suppress(KeyError, ValueError, OverflowError):
        started = datetime.fromisoformat(str(markers["boot_started_at"]))
        markers["boot_started_at"] = clock.iso(
            started.replace(tzinfo=started.tzinfo or FREEANIMA_ZONE)
        )
    return State(markers=markers, sequence=0)
