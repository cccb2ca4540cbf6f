"""One tick's access to the baseline: load the newest copy, repair, and save wherever possible."""

from contextlib import suppress
from functools import partial
from uuid import uuid4

from django.utils.translation import gettext as _
from msgspec.structs import replace

from envhealth.conf import conf
from envhealth.core.inputs import Silence
from envhealth.core.state import State
from envhealth.core.text import one_line, shorten
from envhealth.infra import clock, files, redis
from envhealth.infra.errors import EnvhealthError, describe
from envhealth.infra.threads import Budget
from envhealth.markers.builtin import REDIS
from envhealth.store import baseline, silences
from envhealth.store.baseline import Copy, Kind
from envhealth.tick.collect import Survey


class Store:
    def __init__(self, budget: Budget, survey: Survey) -> None:
        self._budget = budget
        self._reads_redis = conf.cache is not None and REDIS.key not in survey.unreachable
        self.uses_redis = self._reads_redis and not survey.is_down(REDIS)
        self._found: dict[Kind, Copy] = {}
        self._corrupt: dict[Kind, str] = {}
        self._unreadable: dict[Kind, str] = {}
        self._sequence = 0
        self._saved = False
        self.problems: dict[str, str] = {}

    @property
    def failure(self) -> str:
        """Why no copy could be saved, once that has been tried."""
        if self._saved or "home" not in self.problems:
            return ""
        return _(
            "The baseline was not saved. %(problem)s; "
            "make that folder writable, free some space, or choose another HOME."
        ) % {"problem": self.problems["home"]}

    @property
    def is_stuck(self) -> bool:
        """Whether the next tick will start from the same copy again."""
        return bool(self.failure and self._found)

    def silence(self) -> Silence | None:
        """A place that cannot be read has already been reported, with its copy of the baseline."""
        found = []
        with suppress(OSError, EnvhealthError):
            found.append(self._budget.call("home", silences.in_home))
        if self._reads_redis and "redis" not in self._unreadable:
            try:
                found.append(self._budget.call("redis", lambda: silences.in_redis(redis.client())))
            except Exception as error:
                self.problems["silence"] = _("Cannot read the silence: %s") % describe(error)
        return silences.active(found)

    def load(self, *, repair: bool) -> State | None:
        kinds = (*baseline.LOCAL, "redis") if self._reads_redis else baseline.LOCAL
        self._found = {kind: copy for kind in kinds if (copy := self._read(kind))}
        copy = baseline.newest(self._found.values())
        if copy is None:
            # Starting afresh would overwrite a baseline that may be sound.
            for kind in self._unreadable.keys() & baseline.LOCAL:
                raise EnvhealthError(
                    _("%s; check that it is this user's.") % self._unreadable[kind]
                )
        self.problems.update({f"{kind} copy": text for kind, text in self._unreadable.items()})
        for kind, cause in self._corrupt.items():
            facts = {"place": baseline.place(kind), "cause": cause}
            problem = _("The baseline in %(place)s is corrupt (%(cause)s)") % facts
            self.problems[f"{kind} copy"] = problem + (self._set_aside(kind) if repair else "")
        self._sequence = copy.state.sequence if copy else 0
        return copy.state if copy else None

    def save(self, state: State) -> None:
        """The local copy goes first: whatever Redis has, the next tick finds it without Redis."""
        self._sequence += 1
        state = replace(state, sequence=self._sequence)
        mirrored = self.uses_redis and self._write("mirror", state)
        in_redis = self.uses_redis and self._write("redis", state)
        in_file = not in_redis and self._write("file", state)
        self.uses_redis = in_redis
        self._saved |= mirrored or in_redis or in_file
        if in_redis:
            self._remove("file")
        elif in_file and conf.cache is None:
            self._remove("mirror")

    def _with_problems(self, state: State) -> State:
        if not (last := state.last_tick):
            return state
        return replace(state, last_tick=replace(last, problems=last.problems | self.problems))

    def _read(self, kind: Kind) -> Copy | None:
        try:
            return self._budget.call(_resource(kind), partial(baseline.read, kind))
        except baseline.NewerFormatError:
            raise
        except ValueError as error:
            self._corrupt[kind] = shorten(one_line(str(error)), 200)
        except Exception as error:
            self._unreadable[kind] = _("Cannot read %(place)s: %(cause)s") % {
                "place": baseline.place(kind),
                "cause": describe(error),
            }
            if kind == "redis":
                self.uses_redis = False
        return None

    def _set_aside(self, kind: Kind) -> str:
        if kind == "redis":
            return _("; it is being rewritten")
        file = baseline.path(kind)
        name = f"{file.name}.corrupt-{clock.today():%Y%m%d}-{uuid4().hex[:6]}"
        try:
            self._budget.call("home", partial(file.rename, file.with_name(name)))
        except (OSError, EnvhealthError) as error:
            return _("; it cannot be set aside: %s") % describe(error)
        return _("; it was set aside as %s") % name

    def _write(self, kind: Kind, state: State) -> bool:
        data = baseline.encode(self._with_problems(state))

        def write() -> None:
            if kind == "redis":
                redis.client().set(redis.key(baseline.KEY), data)
            else:
                files.write(baseline.path(kind), data)
                files.tend_reserve()

        try:
            self._budget.call(_resource(kind), write)
        except Exception as error:
            where = baseline.place(kind) if kind == "redis" else conf.home
            self.problems[_resource(kind)] = _("Cannot write to %(place)s: %(cause)s") % {
                "place": where,
                "cause": describe(error),
            }
            return False
        return True

    def _remove(self, kind: Kind) -> None:
        """Only a copy that was read, and so has been superseded."""
        if self._found.pop(kind, None):
            try:
                self._budget.call("home", partial(baseline.path(kind).unlink, missing_ok=True))
            except (OSError, EnvhealthError) as error:
                facts = {"place": conf.home, "cause": describe(error)}
                self.problems.setdefault("home", _("Cannot tidy %(place)s: %(cause)s") % facts)


def _resource(kind: Kind) -> str:
    return "redis" if kind == "redis" else "home"
