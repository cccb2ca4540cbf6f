"""Loading and saving the baseline in a tick: in Redis, HOME and the database, as they work."""

from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core import restore
from envhealth.core.state import LastTick, Problems, State
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, files, redis
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget
from envhealth.markers.servers import REDIS
from envhealth.store import baseline
from envhealth.store.baseline import Copies, Kind
from envhealth.tick.collect import Readings
from envhealth.tick.database import TickDatabase


@dataclass
class BaselineStore:
    """One tick's access to the stored baseline. Failures are added to `problems`."""

    readings: Readings
    database: TickDatabase
    budget: Budget
    problems: Problems
    save_failed: bool = False  # a save was tried, and no copy could be written
    # The database's copy, or an empty state if it has none. None if it could not be read.
    in_database: State | None = None
    _copies: Copies = field(default_factory=Copies)
    _sequence: int = 0
    _has_saved: bool = False
    _writes_redis: bool = False

    def load(self, *, repair: bool) -> State:
        """Return the newest copy, or an empty state. With `repair`, corrupt files are set aside."""
        copies = self._copies
        self._writes_redis = conf.cache is not None and not self.readings.is_down(REDIS)
        copies.read_home(partial(self.budget.call, "home"))
        if conf.cache is not None and REDIS.key not in self.readings.unreachable:
            copies.read_redis(
                lambda work: self.budget.call("redis", lambda: work(redis.client())), claim=repair
            )
        if (row := self.database.read_state()) is not None:
            copies.add("database", row or None)
            self.in_database = copies.found.get("database") or State(markers={})
        if copies.refusal:
            raise copies.refusal

        corrupt = {kind: e for kind, e in copies.errors.items() if isinstance(e, ValueError)}
        for kind in copies.errors.keys() - corrupt.keys():
            self.problems[f"{kind} copy"] = problem = copies.describe_error(kind)
            if kind == "redis":
                self._writes_redis = False
            elif not copies.found:  # starting again would overwrite a baseline that may be intact
                raise EnvhealthError(_("%s; check that it is this user's.") % problem)
        for kind, error in corrupt.items():
            facts = {"place": self._copies.place(kind), "cause": shorten(one_line(str(error)), 200)}
            problem = _("The baseline in %(place)s is corrupt (%(cause)s)") % facts
            self.problems[f"{kind} copy"] = problem + (self._set_aside(kind) if repair else "")

        others = dict(copies.found)
        state = others.pop(copies.newest) if copies.newest else State(markers={}, sequence=0)
        self._sequence = state.sequence
        state = restore.reconcile(state, others.values(), self.in_database)
        return replace(state, silences=copies.silences.bounded(self.readings.now))

    def save(self, state: State, *, is_last: bool = False) -> None:
        """Write the mirror before Redis, so that it is never the older of the two."""
        self._sequence += 1
        state = replace(state, sequence=self._sequence)
        # A copy that could not be read may know more than we do, so it is left alone.
        in_row = self.in_database is not None and self.database.write_state(self._encode(state))
        if is_last:
            self.budget.extend_for_save()
        mirrored = self._writes_redis and self._write("mirror", state)
        in_redis = self._writes_redis and self._write("redis", state)
        in_file = not in_redis and self._write("file", state)
        self._writes_redis = in_redis
        self._has_saved |= in_row or mirrored or in_redis or in_file
        self.save_failed = not self._has_saved
        if in_redis:
            self._remove("file")
        elif in_file and conf.cache is None:
            self._remove("mirror")

    def _encode(self, state: State) -> bytes:
        """With the problems so far, which may include those of writing the other copies."""
        readings = self.readings
        last_tick = LastTick(readings.now, self.problems, readings.unreachable, readings.uptime)
        return baseline.encode(replace(state, last_tick=last_tick))

    def _write(self, kind: Kind, state: State) -> bool:
        data = self._encode(state)

        def write() -> None:
            if kind == "redis":
                redis.client().set(self._copies.key(), data)
            else:
                files.write(self._copies.path(kind), data)
                files.update_reserve()

        resource = "redis" if kind == "redis" else "home"
        try:
            self.budget.call(resource, write)
        except Exception as error:
            place = self._copies.place(kind) if kind == "redis" else conf.home
            facts = {"place": place, "cause": describe(error)}
            self.problems[resource] = _("Cannot write to %(place)s: %(cause)s") % facts
            return False
        return True

    def _set_aside(self, kind: Kind) -> str:
        if kind not in baseline.LOCAL:
            return _("; it is being rewritten")
        file = self._copies.path(kind)
        name = f"{file.name}.corrupt-{clock.today():%Y%m%d}-{uuid4().hex[:6]}"
        try:
            self.budget.call("home", partial(file.rename, file.with_name(name)))
        except (OSError, EnvhealthError) as error:
            return _("; it cannot be set aside: %s") % describe(error)
        return _("; it was set aside as %s") % name

    def _remove(self, kind: Kind) -> None:
        """Delete a copy that the save has replaced. One that could not be read is left."""
        if self._copies.found.pop(kind, None):
            try:
                self.budget.call("home", partial(self._copies.path(kind).unlink, missing_ok=True))
            except (OSError, EnvhealthError) as error:
                facts = {"place": conf.home, "cause": describe(error)}
                self.problems.setdefault("home", _("Cannot tidy %(place)s: %(cause)s") % facts)
