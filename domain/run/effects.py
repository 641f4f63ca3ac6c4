"""Effects on the world. One that may have happened, and was not undone, is not repeated unasked."""

from collections.abc import Iterator

from bythebook.domain.calls.patterns import is_about_files
from bythebook.domain.events import Event
from bythebook.domain.progress import Outcome, SkipCause, StepStatus
from bythebook.domain.run import execution, marks, rollback
from bythebook.domain.run.events import EffectsInherited
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.holds import HoldRequest, named
from bythebook.domain.run.instances import PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun, StepRef

_IN_A_COPY = (
    " This store is a copy, and it may have been done since that was made."
    " Answer retry only if the work had got no further."
)


def is_possible(run: ProtocolRun, step: str) -> bool:
    """Whether doing the step again could do harm. Editing files again cannot."""
    spec = run.spec(step)
    return bool(spec.run and not spec.idempotent) or not all(map(is_about_files, run.unlocks(step)))


def may_have_happened(run: ProtocolRun, step: str) -> bool:
    spec, progress = run.spec(step), run.progress_of(step)
    if not is_possible(run, step):
        return False
    if progress.carried:
        return progress.skip_cause is not SkipCause.NOT_APPLICABLE
    if progress.execution and progress.status is not StepStatus.DONE:
        is_plain = progress.execution.outcome in (Outcome.FAILED, Outcome.NOT_BEGUN)
        return progress.execution.cut_short or not is_plain
    if progress.status is StepStatus.DONE and (spec.run or spec.done_by):
        return True
    # A host that reports no calls may have made the one that the step unlocks.
    is_unseen = progress.begun and not (run.watched or spec.run)
    return bool(is_unseen or run.unlocked_calls.get(step) or step in run.called_early)


def left_by(earlier: ProtocolRun, run: ProtocolRun, caller: Caller) -> Iterator[Event]:
    """What the run that this one continues has left, but for the steps that are carried over."""
    carried = carried_into(run)
    undone, keys = rollback.reversed_steps(earlier), dict(earlier.execution_ids)
    for step in earlier.step_ids:
        if step in undone:  # with its old key, doing it again would do nothing
            keys |= dict.fromkeys(marks.of_key(earlier, step), "")
        elif attempt := earlier.progress_of(step).execution:
            keys |= dict.fromkeys(marks.of_key(earlier, step), attempt.id)
            keys |= marks.keyed_values(earlier, step, attempt.id)
    spent = {marks.key_kept(earlier, step) for step in undone}
    keys |= {mark: "" for mark, key in keys.items() if key in spent}  # under its other marks
    taken_as_done = (step for step in undone if _was_taken_as_done(earlier, step))
    settled = {marks.origin(earlier, step) for step in taken_as_done}
    marked = {mark: first for mark, first in earlier.effects.items() if first not in settled}
    for step, first in standing(earlier):
        if first not in carried:
            marked |= dict.fromkeys(marks.left(earlier, step), first)
    marked |= _answers_acted_on(earlier)
    undos = (*rollback.still_inherited(earlier), *rollback.bequeathed(earlier))
    if marked or keys or undos:
        yield EffectsInherited(**caller.metadata, effects=marked, execution_ids=keys, undos=undos)


def carried_into(run: ProtocolRun) -> set[StepRef]:
    return {StepRef(p.carried.run_id, p.carried.step) for p in run.progress.values() if p.carried}


def standing(run: ProtocolRun) -> Iterator[tuple[str, StepRef]]:
    """The steps whose effect was not undone, those by hand too, and where each was really done."""
    undone = rollback.reversed_steps(run)
    for step in run.step_ids:
        progress = run.progress_of(step)
        is_done = progress.status == "done" or progress.skip_cause is SkipCause.ALREADY_DONE
        by_hand = is_done and not run.spec(step).run
        if step not in undone and (by_hand or may_have_happened(run, step)):
            first = progress.carried
            yield step, StepRef(first.run_id, first.step) if first else StepRef(run.id, step)


def doubt(run: ProtocolRun, step: str) -> str:
    """Why the step might repeat an effect, unless somebody has been asked about that."""
    is_open_to_doubt = (run.effects or run.restored) and is_possible(run, step)
    if not is_open_to_doubt or execution.has_succeeded(run, step):
        return ""
    if _was_asked(run, step, marks.origin(run, step)):
        return ""
    return (marks.done_before(run, step) + _IN_A_COPY * run.restored).strip()


def asked_for(run: ProtocolRun, step: str) -> Iterator[HoldRequest]:
    is_early = step in run.called_early and run.spec(step).done_by and is_possible(run, step)
    early = is_early and not _was_asked(run, step, None) and "Its call was made ahead of its lock."
    if why := doubt(run, step) or early:
        reason = f"{named(run, step)} may be a repeat. {why} Answer done to go on without it."
        yield HoldRequest(HoldKind.REPEAT, step, reason)


def _answers_acted_on(run: ProtocolRun) -> dict[str, StepRef]:
    """A run's own work may change what a condition says, and a refusal must not lapse with it."""
    was_refused = any(hold.answer and hold.answer.choice == "reject" for hold in run.past_holds)
    undone = rollback.reversed_steps(run)
    begun = (step for step, each in run.progress.items() if each.begun or each.status == "done")
    if not (was_refused or any(step not in undone for step in begun) or any(standing(run))):
        return {}
    return {
        mark: StepRef(run.id, each.point.id)
        for n, each in enumerate(run.rulings)
        if n not in run.reopened and not run.instances[each.point.id].in_rollback
        if each.holds or each.point.kind is PointKind.IF
        for mark in marks.of_answer(run, each.point, each.holds)
    }


def _was_taken_as_done(run: ProtocolRun, step: str) -> bool:
    """Somebody said that an earlier run's effect stands for it, so its undo reverses that one."""
    answers = (hold.answer for hold in run.granted.get(step, ()) if hold.kind is HoldKind.REPEAT)
    return any(answer and answer.choice == "done" for answer in answers)


def _was_asked(run: ProtocolRun, step: str, origin: StepRef | None) -> bool:
    """If an inherited hold was answered done and the step is still open, that is asked again."""
    holds = (*run.holds, *run.past_holds)
    for hold in (each for each in holds if origin and each.inherited_from == origin):
        is_done = hold.answer is not None and hold.answer.choice == "done"
        if hold.step_id in (step, None) and not is_done:
            return True
    own = (*run.holds, *run.granted.get(step, ()))
    return any((hold.kind, hold.step_id) == (HoldKind.REPEAT, step) for hold in own)
