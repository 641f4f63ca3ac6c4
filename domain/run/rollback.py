"""What a run that stops still owes: the undos of what it began, and its `on_failure`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from bythebook.domain.errors import Refused
from bythebook.domain.progress import SkipCause, StepStatus
from bythebook.domain.run import marks
from bythebook.domain.run.events import StepMarked
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import InstanceKind
from bythebook.domain.run.state import HoldKind, ProtocolRun, UndoOwed

_AS_GOOD_AS_DONE = (SkipCause.ALREADY_DONE, SkipCause.NOT_APPLICABLE)


def undos_owed(run: ProtocolRun) -> tuple[str, ...]:
    """The instances to undo, the last that was begun first. A heading follows all inside it."""
    begun = sorted((each.begun, step) for step, each in run.progress.items() if each.begun)
    in_hand = [step for step in run.current if _seems_begun(run, step)]
    owed = {
        each.id: None
        for step in [*(step for _, step in begun), *in_hand]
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


def left(run: ProtocolRun) -> tuple[str, ...]:
    """All of the rollback that was not done, unless a condition left it out."""
    missed = {*run.left, *(each.step_id for each in run.deviations if each.kind != "extra_pass")}
    for step in run.step_ids:
        progress = run.progress_of(step)
        if progress.status is not StepStatus.DONE and progress.skip_cause not in _AS_GOOD_AS_DONE:
            missed.add(step)
    headings = (each for each in run.instances if each not in run.numbers)
    return tuple(
        s for s in (*run.step_ids, *headings) if s in missed and run.instances[s].in_rollback
    )


def undone(run: ProtocolRun) -> set[str]:
    """The instances whose undo was begun, whatever came of it."""
    return _undone_by(run, (s for s, each in run.progress.items() if each.begun or each.evidence))


def reversed_steps(run: ProtocolRun) -> set[str]:
    """The steps whose nearest undo was wholly done, and that undo's own: the two cancel out."""
    done = (
        s for s, p in run.progress.items() if p.status == "done" or p.skip_cause == "already_done"
    )
    whole = _undone_by(run, done) - _undone_by(run, left(run))
    return {step for step in run.step_ids if whole and _undone_with(run, step) in whole}


def bequeathed(run: ProtocolRun) -> Iterator[UndoOwed]:
    """The undos that a run which has ended did not do."""
    owed = _undone_by(run, run.left) if run.rollback else set(run.left)
    for step in filter(owed.__contains__, run.instances):
        if undo := run.spec(step).undo:
            title = f"{run.fill(undo.title, step)} (of run {run.id[:8]})"
            yield UndoOwed(title, tuple(marks.likely(run, step)))


def still_inherited(run: ProtocolRun) -> list[UndoOwed]:
    """The undos that earlier runs left, but for those of steps that this one came to owe itself."""
    if not run.undos_inherited:
        return []
    own = _undone_by(run, run.instances) if run.rollback else run.left
    taken_on = {mark for step in own for mark in marks.likely(run, step)}
    return [each for each in run.undos_inherited if taken_on.isdisjoint(each.marks)]


def _undone_with(run: ProtocolRun, step: str) -> str | None:
    """Nothing undoes a step of `on_failure`."""
    for each in run.lineage(step):
        if each.begins_rollback:
            return each.parent if each.is_undo else None
        if run.definition_of(each).undo:
            return each.id
    return None


def _undone_by(run: ProtocolRun, steps: Iterable[str]) -> set[str]:
    return {each.parent or "" for step in steps for each in run.lineage(step) if each.is_undo}


def _seems_begun(run: ProtocolRun, step: str) -> bool:
    """Few say that they have begun a step by hand, so any sign of it will do."""
    progress = run.progress_of(step)
    was_asked_for = any((h.kind, h.step_id) == (HoldKind.MANUAL, step) for h in run.holds)
    has_traces = progress.note or progress.summary or progress.artifacts or progress.waits
    return not run.spec(step).run and bool(was_asked_for or has_traces or run.called_at == step)
