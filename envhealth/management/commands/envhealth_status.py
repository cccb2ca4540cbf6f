from typing import Any

from django.core.management import CommandError, CommandParser

from envhealth.core.state import undelivered
from envhealth.infra import clock, push_targets
from envhealth.management.base import EnvhealthCommand, marker_table
from envhealth.markers import wording
from envhealth.markers.builtin import POSTGRES
from envhealth.store import status
from envhealth.store.status import Status, blindness_warnings, read_status

_PLACES = {"redis": "the Redis key", "file": "the file", "mirror": "the local mirror"}


class Command(EnvhealthCommand):
    help = "Show the stored baseline and the last tick's findings. Needs no database."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print the status as JSON.")
        parser.add_argument(
            "--check",
            action="store_true",
            help="Exit with 1 when critical, stale, or unable to tell or save.",
        )

    def handle(self, *args: Any, **options: Any) -> None:
        known = read_status()
        if known.refusal:
            raise known.refusal
        if options["json"]:
            self.say_json(status.status_as_dict(known))
        elif options["verbosity"]:
            self.say("\n".join(_lines(known)))
        if options["check"] and (failure := _failure(known)):
            raise CommandError(failure)


def _lines(known: Status) -> list[str]:
    state = known.state
    if known.kind:
        lines = [f"Baseline, revision {state.revision}, in {_PLACES[known.kind]} {known.place}"]
        lines.append(marker_table(state.markers))
    else:
        lines = [
            "No baseline can be read." if known.errors else "No baseline yet: run envhealth_tick."
        ]
    if known.checked_at is not None:
        age = clock.duration(clock.now() - known.checked_at)
        stale = " (stale: ticks have stopped)" if known.stale else ""
        lines.append(f"Last tick: {clock.stamp(known.checked_at)}, {age} ago{stale}")
    for key, found in known.conditions.items():
        text = wording.condition(known.registry[key], found, state.track(key).reading)
        lines.append(f"{found.level.capitalize()}: {text}")
    lines += [f"Unstable: {key}" for key in state.unstable]
    lines += [f"Range: {key}, {wording.span(ends)}" for key, ends in known.ranges.items()]
    lines += [f"Silence: {wording.silence(known.silence, known.registry)}"] if known.silence else []
    held = wording.body(undelivered(state), known.registry)
    lines += [f"Held: {line}" for line in held.splitlines()]
    lines += [f"Blind: {warning}" for warning in blindness_warnings(state)]
    return lines + [
        f"Problem: {problem}" for problem in [*status.all_problems(known), *push_targets.unusable()]
    ]


def _failure(known: Status) -> str:
    if problem := status.unsavable(known):
        return problem
    if known.checked_at is None:
        return "No tick has run; run envhealth_tick, and schedule it with `crontab add` or --loop."
    if known.stale:
        return "The last tick is stale; check its schedule with `crontab show`, or start --loop."
    critical = ", ".join(f"{key} is {known.conditions[key].value}" for key in known.critical)
    if critical:
        return f"Critical: {critical}."
    if known.state.markers.get(POSTGRES.key) == POSTGRES.failed:  # even if it is ignored
        return "Notices cannot be delivered while PostgreSQL reads error."
    if trouble := known.state.last_tick and known.state.last_tick.problems.get("inbox"):
        return f"Notices may not be delivered. {trouble}"
    return ""
