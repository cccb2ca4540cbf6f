"""Loading and saving the baseline in a tick: in Redis and HOME, or in whichever of them works."""

from functools import partial
from uuid import uuid4

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.silences import Silence
from envhealth.core.state import LastTick, Problems, State
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, files, redis
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget
from envhealth.markers.builtin import REDIS
from envhealth.store import baseline
from envhealth.store.baseline import Copies, Kind
from envhealth.tick.collect import Readings


class BaselineStore:
    """One tick's access to the stored baseline. Failures are added to `problems`."""

    def __init__(self, readings: Readings, budget: Budget, problems: Problems) -> None:
        self._readings = readings
        self._budget = budget
        self._problems = problems
        self._copies = Copies()
        self._sequence = 0
        self._saved = False
        self.writes_redis = conf.cache is not None and not readings.is_down(REDIS)

    @property
    def silences(self) -> list[Silence]:
        """The active silences, which `load` reads along with the baseline."""
        return self._copies.silences.active(self._readings.now)

    @property
    def failed(self) -> bool:
        """Whether a save was tried, and no copy could be written."""
        return not self._saved and "home" in self._problems

    @property
    def is_stuck(self) -> bool:
        """Whether the next tick will start from the same old copy again."""
        return self.failed and bool(self._copies.found)

    def load(self, *, repair: bool) -> State | None:
        """Return the newest copy. With `repair`, corrupt files are renamed out of the way."""
        copies = self._copies
        copies.read_home(partial(self._budget.call, "home"))
        if conf.cache is not None and REDIS.key not in self._readings.unreachable:
            copies.read_redis(
                lambda work: self._budget.call("redis", lambda: work(redis.client())), claim=repair
            )
        if copies.refusal:
            raise copies.refusal

        corrupt = {kind: e for kind, e in copies.errors.items() if isinstance(e, ValueError)}
        for kind in copies.errors.keys() - corrupt.keys():
            self._problems[f"{kind} copy"] = problem = copies.describe_error(kind)
            if kind == "redis":
                self.writes_redis = False
            elif not copies.found:  # starting again would overwrite a baseline that may be intact
                raise EnvhealthError(_("%s; check that it is this user's.") % problem)
        for kind, error in corrupt.items():
            facts = {"place": self._copies.place(kind), "cause": shorten(one_line(str(error)), 200)}
            problem = _("The baseline in %(place)s is corrupt (%(cause)s)") % facts
            self._problems[f"{kind} copy"] = problem + (self._set_aside(kind) if repair else "")

        if copies.newest is None:
            return None
        state = copies.found[copies.newest]
        self._sequence = state.sequence
        return state

    def save(self, state: State) -> None:
        """Write the mirror before Redis, so that it is never the older of the two."""
        self._sequence += 1
        state = replace(state, sequence=self._sequence)
        mirrored = self.writes_redis and self._write("mirror", state)
        in_redis = self.writes_redis and self._write("redis", state)
        in_file = not in_redis and self._write("file", state)
        self.writes_redis = in_redis
        self._saved |= mirrored or in_redis or in_file
        if in_redis:
            self._remove("file")
        elif in_file and conf.cache is None:
            self._remove("mirror")

    def _write(self, kind: Kind, state: State) -> bool:
        readings = self._readings
        last_tick = LastTick(readings.now, self._problems, readings.unreachable, readings.uptime)
        data = baseline.encode(replace(state, last_tick=last_tick))

        def write() -> None:
            if kind == "redis":
                redis.client().set(self._copies.key(), data)
            else:
                files.write(self._copies.path(kind), data)
                files.update_reserve()

        resource = "redis" if kind == "redis" else "home"
        try:
            self._budget.call(resource, write)
        except Exception as error:
            place = self._copies.place(kind) if kind == "redis" else conf.home
            facts = {"place": place, "cause": describe(error)}
            self._problems[resource] = _("Cannot write to %(place)s: %(cause)s") % facts
            return False
        return True

    def _set_aside(self, kind: Kind) -> str:
        if kind == "redis":
            return _("; it is being rewritten")
        file = self._copies.path(kind)
        name = f"{file.name}.corrupt-{clock.today():%Y%m%d}-{uuid4().hex[:6]}"
        try:
            self._budget.call("home", partial(file.rename, file.with_name(name)))
        except (OSError, EnvhealthError) as error:
            return _("; it cannot be set aside: %s") % describe(error)
        return _("; it was set aside as %s") % name

    def _remove(self, kind: Kind) -> None:
        """Delete a copy that the save has replaced. One that could not be read is left."""
        if self._copies.found.pop(kind, None):
            try:
                self._budget.call("home", partial(self._copies.path(kind).unlink, missing_ok=True))
            except (OSError, EnvhealthError) as error:
                facts = {"place": conf.home, "cause": describe(error)}
                self._problems.setdefault("home", _("Cannot tidy %(place)s: %(cause)s") % facts)
