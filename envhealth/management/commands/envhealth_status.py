from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils import translation
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from envhealth.conf import conf
from envhealth.core.state import undelivered
from envhealth.infra import clock, push_targets
from envhealth.management.base import EnvhealthCommand, marker_table
from envhealth.markers.calls.sentences import runs
from envhealth.markers.servers import POSTGRES
from envhealth.store.report import all_problems, blindness_warnings, status_as_dict, unsavable
from envhealth.store.status import Status, read_status
from envhealth.words import amounts, states
from envhealth.words.grammar import annotated, clauses, explained, sentence, tidy
from envhealth.words.notices import Writer


class Command(EnvhealthCommand):
    help = "Show the stored baseline and the last tick's findings. Needs no database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the status as JSON.")
        parser.add_argument(
            "--check",
            action="store_true",
            help="Exit with 1 when critical, stale, or unable to report or save.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        status = read_status()
        if status.copies.refusal:
            raise status.copies.refusal
        if options["json"]:
            self.say_json(status_as_dict(status))
        elif options["verbosity"]:
            with translation.override(conf.language):
                self.say("\n".join(_lines(status)))
        if options["check"] and (failure := _failure(status)):
            raise CommandError(failure)


def _lines(status: Status) -> list[str]:
    state, registry = status.state, status.registry
    lines = [_heading(status), *filter(None, [marker_table(state.markers)])]
    if (at := status.checked_at) is not None:
        facts = {"time": clock.stamp(at), "age": amounts.duration(clock.now() - at)}
        stale = _("stale: ticks have stopped") if status.stale else ""
        lines.append(tidy(annotated(_("Last tick: %(time)s, %(age)s ago") % facts, [stale])))
    for key in status.troubled:
        lines.append(capfirst(status.say_trouble(key)))
        lines += [f"  {row.advice}"] if (row := status.conditions.get(key)) and row.advice else []
    closed = [incident for incident in status.incidents if incident.ended_at is not None]
    lists = {
        _("Job"): [annotated(name, [runs(job)]) for name, job in status.jobs.items()],
        _("Unstable"): state.unstable,
        _("Range"): [
            annotated(key, [states.span(registry[key], ends)])
            for key, ends in status.ranges.items()
        ],
        _("Silence"): [states.silence(each, registry) for each in status.silences],
        _("Incident"): [states.past(registry[each.key], each).text for each in closed],
        _("Held"): Writer(registry, state.markers).body(undelivered(state)).splitlines(),
        _("Blind"): blindness_warnings(state),
        _("Problem"): [*all_problems(status), *push_targets.unusable()],
    }
    return lines + [explained(kind, text) for kind, texts in lists.items() for text in texts]


def _heading(status: Status) -> str:
    if status.kind is None and status.errors:
        return _("No baseline can be read.")
    if status.kind is None:
        return _("No baseline yet: run envhealth_tick.")
    headings = {
        "redis": _("Baseline, revision %(number)d, in the Redis key %(place)s"),
        "file": _("Baseline, revision %(number)d, in the file %(place)s"),
        "mirror": _("Baseline, revision %(number)d, in the local mirror %(place)s"),
    }
    return headings[status.kind] % {"number": status.state.revision, "place": status.place}


def _failure(status: Status) -> str:
    if problem := unsavable(status):
        return problem
    if status.checked_at is None:
        return "No tick has run; run envhealth_tick, and schedule it with `crontab add` or --loop."
    if status.stale:
        return "The last tick is stale; check its schedule with `crontab show`, or start --loop."
    if status.critical:
        with translation.override(conf.language):
            found = [
                states.headline(status.registry[k], status.conditions[k]) for k in status.critical
            ]
            return sentence(explained(states.level("critical"), clauses(*found)))
    if status.state.markers.get(POSTGRES.key) == POSTGRES.failed:  # even if it is ignored
        return "Notices cannot be delivered while PostgreSQL reads error."
    if trouble := status.state.last_tick and status.state.last_tick.problems.get("inbox"):
        return f"Notices may not be delivered. {trouble}"
    return ""
