"""The baseline's history, as it waits in the state for the database."""

from msgspec.structs import replace

from envhealth.core.state import Revision, State, Value

MAX_UNRECORDED = 100


def add(
    state: State, values: dict[str, Value], now: int, identity: str, *, awaits_notice: bool
) -> State:
    """Make `values` the baseline, as its next revision."""
    was = state.markers
    moved = {key: (was.get(key), values.get(key)) for key in was | values} if was else {}
    changes = {key: pair for key, pair in moved.items() if pair[0] != pair[1]}
    number = state.revision + 1
    revision = Revision(identity, number, now, values, changes, None if awaits_notice else "")
    return replace(
        state,
        markers=values,
        identity=identity,
        revision=number,
        revision_identity=identity,
        unrecorded=(*state.unrecorded, revision)[-MAX_UNRECORDED:],
    )


def link(state: State, up_to: int, source_ref: str = "") -> State:
    """Link the revisions that await a notice to `source_ref`. An empty one means no notice."""
    unrecorded = tuple(
        replace(revision, source_ref=source_ref)
        if revision.source_ref is None and revision.number <= up_to
        else revision
        for revision in state.unrecorded
    )
    return replace(state, unrecorded=unrecorded)
