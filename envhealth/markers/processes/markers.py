"""The markers of processes: when each one started, and whether restarts are frequent."""

import dataclasses

from django.utils.text import format_lazy
from django.utils.translation import gettext_lazy as _

from envhealth.core.marker import DERIVED, BuiltinProbe, Marker, builtin
from envhealth.core.phrases import Label
from envhealth.markers.processes import sentences
from envhealth.markers.scope import current_habitat

PROCESS = ".started_at"  # what follows the name in its key


def _process(key: str, label: Label, name: str) -> Marker:
    return builtin(
        key,
        label,
        BuiltinProbe(lambda: current_habitat().started_at(name)),
        level={"suspended": "critical"},
        advice=_("Start it again."),
        phrases=sentences.PROCESS,
        name=format_lazy(_("The process {}"), name) if name else _("The habitat"),
        is_process=True,
        has_kinds=True,
    )


HABITAT = _process("boot_started_at", _("Habitat"), "")
RESTARTS = builtin(
    "restarts",
    _("Restarts"),
    DERIVED,
    level={"frequent": "warning"},
    advice=_("Find out why it keeps stopping, and fix that."),
    phrases=sentences.RESTARTS,
)


def named_process(name: str) -> Marker:
    """The marker of a process that called `register_habitat(name)`."""
    return _process(name + PROCESS, name, name)


def as_machine(marker: Marker) -> Marker:
    """The habitat's marker, while the machine's boot stands in for its start."""
    label = _("Machine") if marker.label == HABITAT.label else marker.label
    return dataclasses.replace(marker, label=label, name=_("The machine"))


def of_key(key: str) -> Marker | None:
    return named_process(key.removesuffix(PROCESS)) if key.endswith(PROCESS) else None


def key_of(name: str) -> str:
    """The habitat's own name is empty."""
    return name + PROCESS if name else HABITAT.key


def process_name(key: str) -> str | None:
    """The name of the process whose start this marker gives. None for any other marker."""
    if key == HABITAT.key:
        return ""
    return key.removesuffix(PROCESS) if key.endswith(PROCESS) else None
