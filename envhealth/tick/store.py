"""One tick's access to the baseline: load the newest copy, repair, and save wherever possible."""

from functools import partial
from uuid import uuid4

from msgspec.structs import replace

from envhealth import clock, home
from envhealth.baseline import codec, copies
from envhealth.baseline.copies import Copy, Kind
from envhealth.conf import conf
from envhealth.core.state import State
from envhealth.core.text import one_line, shorten, storable
from envhealth.deadline import Budget
from envhealth.errors import EnvhealthError, describe
from envhealth.probes.collect import Readings
from envhealth.servers import redis


class Store:
    def __init__(self, budget: Budget, readings: Readings, problems: dict[str, str]) -> None:
        self._budget = budget
        self._problems = problems
        self._reads_redis = conf.cache is not None and "redis" not in readings.unreachable
        self._writes_redis = self._reads_redis and not readings.failed("redis")
        self._found: dict[Kind, Copy] = {}
        self._corrupt: dict[Kind, str] = {}
        self._unreadable: dict[Kind, str] = {}
        self._sequence = 0
        self.saved = False

    def load(self, *, repair: bool) -> State | None:
        kinds = (*copies.LOCAL, "redis") if self._reads_redis else copies.LOCAL
        self._found = {kind: copy for kind in kinds if (copy := self._read(kind))}
        copy = copies.newest(self._found.values())
        if copy is None:
            # Starting afresh would overwrite a baseline that may be sound.
            for kind in self._unreadable.keys() & copies.LOCAL:
                raise EnvhealthError(f"{self._unreadable[kind]}; check that it is this user's.")
        self._problems.update({f"{kind} copy": text for kind, text in self._unreadable.items()})
        for kind, cause in self._corrupt.items():
            outcome = self._set_aside(kind) if repair else ""
            self._problems[f"{kind} copy"] = (
                f"The baseline in {copies.place(kind)} is corrupt ({cause}){outcome}"
            )
        self._sequence = copy.state.sequence if copy else 0
        return copy.state if copy else None

    def save(self, state: State) -> None:
        """The local copy goes first: whatever Redis has, the next tick finds it without Redis."""
        self._sequence += 1
        state = replace(state, sequence=self._sequence)
        mirrored = self._writes_redis and self._write("mirror", state)
        in_redis = self._writes_redis and self._write("redis", state)
        in_file = not in_redis and self._write("file", state)
        self._writes_redis = in_redis
        self.saved |= mirrored or in_redis or in_file
        if in_redis:
            self._remove("file")
        elif in_file and conf.cache is None:
            self._remove("mirror")

    def _read(self, kind: Kind) -> Copy | None:
        try:
            return self._budget.call(_resource(kind), partial(copies.read, kind))
        except codec.NewerFormatError:
            raise
        except ValueError as error:
            self._corrupt[kind] = shorten(one_line(storable(str(error))), 200)
        except Exception as error:
            self._unreadable[kind] = f"Cannot read {copies.place(kind)}: {describe(error)}"
            if kind == "redis":
                self._writes_redis = False
        return None

    def _set_aside(self, kind: Kind) -> str:
        if kind == "redis":
            return "; it is being rewritten"
        file = copies.path(kind)
        name = f"{file.name}.corrupt-{clock.today():%Y%m%d}-{uuid4().hex[:6]}"
        try:
            self._budget.call("home", partial(file.rename, file.with_name(name)))
        except (OSError, EnvhealthError) as error:
            return f" and cannot be set aside: {describe(error)}"
        return f"; it was set aside as {name}"

    def _write(self, kind: Kind, state: State) -> bool:
        if state.last_tick:
            state = replace(state, last_tick=replace(state.last_tick, problems=self._problems))
        data = codec.encode(state)

        def write() -> None:
            if kind == "redis":
                redis.client().set(redis.key(copies.KEY), data)
            else:
                home.write(copies.path(kind), data)
                home.tend_reserve()

        try:
            self._budget.call(_resource(kind), write)
        except Exception as error:
            where = copies.place(kind) if kind == "redis" else conf.home
            self._problems[_resource(kind)] = f"Cannot write to {where}: {describe(error)}"
            return False
        return True

    def _remove(self, kind: Kind) -> None:
        """Only a copy that was read, and so has been superseded."""
        if self._found.pop(kind, None):
            try:
                self._budget.call("home", partial(copies.path(kind).unlink, missing_ok=True))
            except (OSError, EnvhealthError) as error:
                self._problems.setdefault("home", f"Cannot tidy {conf.home}: {describe(error)}")


def _resource(kind: Kind) -> str:
    return "redis" if kind == "redis" else "home"
