"""Effects on the world. One that may have happened, and was not undone, is not repeated unasked."""

from collections.abc import Iterator

from bythebook.domain.calls.patterns import is_about_files
from bythebook.domain.events import Event, derived_id
from bythebook.domain.progress import Outcome, SkipCause, StepStatus
from bythebook.domain.run import execution, rollback
from bythebook.domain.run.events import EffectsInherited
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.holds import HoldRequest, named
from bythebook.domain.run.state import HoldKind, ProtocolRun, StepRef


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
        return progress.execution.outcome not in (Outcome.FAILED, Outcome.NOT_BEGUN)
    if progress.status is StepStatus.DONE and (spec.run or spec.done_by):
        return True
    # A host that reports no calls may have made the one that the step unlocks.
    is_unseen = progress.begun and not (run.watched or spec.run)
    return bool(is_unseen or run.unlocked_calls.get(step) or step in run.called_early)


def left_by(earlier: ProtocolRun, run: ProtocolRun, caller: Caller) -> Iterator[Event]:
    """Those of the run that this one continues, but for the steps that it has carried over."""
    carried = {(p.carried.run_id, p.carried.step) for p in run.progress.values() if p.carried}
    undone, marked = rollback.wholly_undone(earlier), dict(earlier.effects)
    for step in earlier.step_ids:
        first = earlier.progress_of(step).carried
        origin = StepRef(first.run_id, first.step) if first else StepRef(earlier.id, step)
        is_settled = any(each.in_rollback or each.id in undone for each in earlier.lineage(step))
        if not is_settled and origin not in carried and may_have_happened(earlier, step):
            marked |= dict.fromkeys(marks(earlier, step), origin)
    if marked:
        yield EffectsInherited(**caller.metadata, effects=marked)


def marks(run: ProtocolRun, step: str) -> list[str]:
    """A step is known again by its title, its command or its calls, with the items of its loops."""
    spec = run.spec(step)
    items = [each.item for each in run.lineage(step) if each.item is not None]
    return [derived_id(ascii([it, items])) for it in (spec.title, spec.run, spec.unlocks) if it]


def doubt(run: ProtocolRun, step: str) -> str:
    """Why the step might repeat an effect, unless somebody has been asked about that."""
    is_open_to_doubt = (run.effects or run.restored) and is_possible(run, step)
    if not is_open_to_doubt or execution.has_succeeded(run, step):
        return ""
    is_forward = not run.instances[step].in_rollback
    origin = (
        next(filter(None, map(run.effects.get, marks(run, step))), None) if is_forward else None
    )
    if _was_asked(run, step, origin):
        return ""
    if origin:
        return f"It was done in run {origin.run_id[:8]}, or may have been, and was not undone."
    return "This store is a copy, and it may have been done since that was made." * run.restored


def asked_for(run: ProtocolRun, step: str) -> Iterator[HoldRequest]:
    is_early = step in run.called_early and run.spec(step).done_by and is_possible(run, step)
    early = is_early and not _was_asked(run, step, None) and "Its call was made ahead of its lock."
    if why := doubt(run, step) or early:
        reason = f"{named(run, step)} may be a repeat. {why} Answer done to go on without it."
        yield HoldRequest(HoldKind.REPEAT, step, reason)


def _was_asked(run: ProtocolRun, step: str, origin: StepRef | None) -> bool:
    """An inherited hold that matched no step closed none, so its answer of done is asked again."""
    holds = (*run.holds, *run.past_holds)
    for hold in (each for each in holds if origin and each.inherited_from == origin):
        is_done = hold.answer is not None and hold.answer.choice == "done"
        if hold.step_id == step or not (hold.step_id or is_done):
            return True
    own = (*run.holds, *run.granted.get(step, ()))
    return any((hold.kind, hold.step_id) == (HoldKind.REPEAT, step) for hold in own)
