"""What a run that stops still owes: the undos of what it began, and its `on_failure`."""

from collections.abc import Iterator
from contextlib import contextmanager

from bythebook.domain.errors import Refused
from bythebook.domain.progress import StepStatus
from bythebook.domain.run.events import StepMarked
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import InstanceKind
from bythebook.domain.run.state import ProtocolRun


def undos_owed(run: ProtocolRun) -> tuple[str, ...]:
    """The instances to undo, the last that was begun first. A heading follows all inside it."""
    begun = sorted((each.begun, step) for step, each in run.progress.items() if each.begun)
    owed = {
        each.id: None
        for _, step in begun
        for each in reversed(list(run.lineage(step)))
        if each.kind is not InstanceKind.LOOP and run.definition_of(each).undo
    }
    return tuple(reversed(owed))


@contextmanager
def claiming(run: ProtocolRun, step: str, caller: Caller) -> Iterator[None]:
    """Whoever says that a step is done has begun it. Its undo is owed even if they are refused."""
    try:
        yield
    except Refused as refusal:
        has_undo = any(run.definition_of(each).undo for each in run.lineage(step))
        if has_undo and not (run.progress_of(step).begun or run.instances[step].in_rollback):
            began = StepMarked(**caller.metadata, step=step, status=StepStatus.IN_PROGRESS)
            refusal.recording([began, *refusal.events])
        raise


def frames_to_recover(run: ProtocolRun) -> tuple[str, ...]:
    """The used protocols that the run is in the middle of, and that say what to do on failure."""
    place = run.failed_step or next((point.id for point in run.agenda), None)
    return tuple(
        each.id
        for each in (run.lineage(place) if place else ())
        if each.id in run.arguments
        if run.used[run.definition_of(each).uses or ""].protocol.on_failure
    )


def undone(run: ProtocolRun) -> set[str]:
    """The instances whose undo was begun, whatever came of it."""
    begun = (step for step, each in run.progress.items() if each.begun or each.evidence)
    return {each.parent or "" for step in begun for each in run.lineage(step) if each.is_undo}
