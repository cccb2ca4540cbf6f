from typing import Any

from django.core.management import CommandError, CommandParser
from django.utils.text import capfirst

from envhealth.core.state import undelivered
from envhealth.infra import clock, push_targets
from envhealth.management.base import EnvhealthCommand, marker_table
from envhealth.markers.builtin import POSTGRES
from envhealth.store.status import (
    Status,
    all_problems,
    blindness_warnings,
    read_status,
    status_as_dict,
    unsavable,
)
from envhealth.words import amounts, states
from envhealth.words.notices import Writer

_PLACES = {"redis": "the Redis key", "file": "the file", "mirror": "the local mirror"}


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
        if status.refusal:
            raise status.refusal
        if options["json"]:
            self.say_json(status_as_dict(status))
        elif options["verbosity"]:
            self.say("\n".join(_lines(status)))
        if options["check"] and (failure := _failure(status)):
            raise CommandError(failure)


def _lines(status: Status) -> list[str]:
    state = status.state
    if status.kind:
        lines = [f"Baseline, revision {state.revision}, in {_PLACES[status.kind]} {status.place}"]
        lines.append(marker_table(state.markers))
    else:
        lines = [
            "No baseline can be read." if status.errors else "No baseline yet: run envhealth_tick."
        ]
    if status.checked_at is not None:
        age = amounts.duration(clock.now() - status.checked_at)
        stale = " (stale: ticks have stopped)" if status.stale else ""
        lines.append(f"Last tick: {clock.stamp(status.checked_at)}, {age} ago{stale}")
    for key in status.troubled:
        lines.append(capfirst(status.trouble(key).text))
        lines += [f"  {row.advice}"] if (row := status.conditions.get(key)) and row.advice else []
    lines += [f"Job: {name}, {states.runs(job)}" for name, job in status.jobs.items()]
    lines += [f"Unstable: {key}" for key in state.unstable]
    lines += [f"Range: {key}, {states.span(ends)}" for key, ends in status.ranges.items()]
    lines += [f"Silence: {states.silence(each, status.registry)}" for each in status.silences]
    lines += [
        f"Incident: {states.past(status.registry[incident.key], incident).text}"
        for incident in status.incidents
        if incident.ended_at is not None
    ]
    held = Writer(status.registry, state.markers).body(undelivered(state))
    lines += [f"Held: {line}" for line in held.splitlines()]
    lines += [f"Blind: {warning}" for warning in blindness_warnings(state)]
    return lines + [
        f"Problem: {problem}" for problem in [*all_problems(status), *push_targets.unusable()]
    ]


def _failure(status: Status) -> str:
    if problem := unsavable(status):
        return problem
    if status.checked_at is None:
        return "No tick has run; run envhealth_tick, and schedule it with `crontab add` or --loop."
    if status.stale:
        return "The last tick is stale; check its schedule with `crontab show`, or start --loop."
    critical = ", ".join(f"{key} is {status.conditions[key].value}" for key in status.critical)
    if critical:
        return f"Critical: {critical}."
    if status.state.markers.get(POSTGRES.key) == POSTGRES.failed:  # even if it is ignored
        return "Notices cannot be delivered while PostgreSQL reads error."
    if trouble := status.state.last_tick and status.state.last_tick.problems.get("inbox"):
        return f"Notices may not be delivered. {trouble}"
    return ""
