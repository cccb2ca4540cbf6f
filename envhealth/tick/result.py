"""What a tick gives back."""

from typing import Any, Self

from msgspec import Struct

from envhealth.core.changes import untold
from envhealth.core.decision import Action, Decision
from envhealth.core.state import Change, Value


class TickResult(Struct, frozen=True):
    action: Action
    markers: dict[str, Value] = {}
    changes: tuple[Change, ...] = ()
    source_ref: str = ""
    unsaved: str = ""  # why no copy of the baseline could be saved
    critical: dict[str, Value] = {}

    @classmethod
    def of(cls, plan: Decision, unsaved: str) -> Self:
        state, notice = plan.state, plan.notice
        found = {key: state.track(key).condition for key in state.markers}
        return cls(
            plan.action,
            state.markers,
            notice.changes if notice else untold(state),
            notice.source_ref if notice else "",
            unsaved,
            {key: c.value for key, c in found.items() if c and c.level == "critical"},
        )

    @property
    def changed_keys(self) -> list[str]:
        return [change.key for change in self.changes]

    def as_dict(self) -> dict[str, Any]:
        """Plain data, as `envhealth_tick --json` prints it."""
        return {
            "action": self.action,
            "changed_keys": self.changed_keys,
            "source_ref": self.source_ref,
            "markers": dict(self.markers),
        }
