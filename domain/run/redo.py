"""Going back: a closed step and those after it are done again, as new instances."""

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import SkipCause
from bythebook.domain.run import guards, holds
from bythebook.domain.run.effects import may_have_happened
from bythebook.domain.run.events import Redone
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import Instance, PointKind
from bythebook.domain.run.state import APPROVALS, HoldKind, ProtocolRun
from bythebook.domain.text import one_line
from bythebook.domain.validation import RUN_STEPS
from bythebook.domain.validation.references import tests_each_item

_ASKED_AGAIN = (*APPROVALS, HoldKind.MANUAL, HoldKind.QUESTION)  # so going back escapes none


def redo(run: ProtocolRun, step: str, reason: str, caller: Caller) -> Decision:
    guards.require_control(run, caller)
    guards.require_no_failure(run, caller)
    if not reason.strip():
        raise Refused("reason_required", "Going back needs a reason. Say what was wrong.")
    if any(hold.kind not in _ASKED_AGAIN for hold in run.holds):
        guards.require_no_hold(run, step, "redo", caller)
    _require_redoable(run, step, caller)
    redone = Redone(**caller.metadata, step=step, reason=reason)
    after = redone.mutate(run)
    if len(after.step_ids) > RUN_STEPS:
        raise Refused("too_large", f"That would take the run past its {RUN_STEPS:,} steps.")
    if not (effects := _repeated_effects(run, after)):
        yield redone
        return
    repeats = "; ".join(holds.named(run, each) for each in effects[:5])
    why = (
        f"Going back to {step} would repeat what these did: {repeats}. Why: {one_line(reason, 500)}"
    )
    request = holds.HoldRequest(HoldKind.REDO, step, why, claim=reason)
    raise Refused(
        "held",
        f"Going back would repeat a side effect ({repeats}), so the run is held until an operator "
        "approves. Tell the user and wait.",
    ).recording(holds.opened(run, [request], caller))


def _require_redoable(run: ProtocolRun, step: str, caller: Caller) -> None:
    progress = run.progress_of(step)
    if run.rollback:
        problem = "the run has failed, and is rolling back"
    elif run.is_open(step):
        problem = "it is still open"
    elif progress.skip_cause is SkipCause.ABANDONED:
        problem = "it was set aside"
    elif progress.skip_cause is SkipCause.NOT_APPLICABLE and not _deviated(run, step):
        problem = "a condition left it out. Go back to a step before it, to have that decided again"
    elif _is_ahead(run, step):
        problem = "the run has not come to it yet"
    elif not all(_was_chosen(run, each) for each in run.lineage(step)):
        problem = "it was waived before its condition held. Go back to a step before it"
    elif any(run.in_doubt(each) or run.progress_of(each).waits for each in run.current):
        problem = "the current step's work is still running"
    else:
        return
    raise Refused(
        "cannot_redo", f"You cannot go back to {guards.label(run, step, caller)}: {problem}."
    )


def _deviated(run: ProtocolRun, step: str) -> bool:
    return any(deviation.step_id == step for deviation in run.deviations)


def _was_chosen(run: ProtocolRun, instance: Instance) -> bool:
    """What led to a step is not decided again, so it must have been decided in its favour."""
    spec = run.definition_of(instance)
    has_if = spec.if_ is not None and tests_each_item(spec) == bool(instance.pass_number)
    answers = [
        ruling.holds
        for ruling in run.rulings
        if ruling.point.kind is PointKind.IF
        and run.instances[ruling.point.id].name == instance.name
    ]
    return answers[-1:] == [True] or not (has_if or instance.is_option)


def _is_ahead(run: ProtocolRun, step: str) -> bool:
    """Going back to a step that was closed out of turn would pass over the open ones before it."""
    if not run.agenda:
        return False
    kind, here = run.agenda[0]
    place, reached = run.place(step), run.place(here)
    is_of_the_pass_just_done = kind is PointKind.UNTIL and place[: len(reached)] == reached
    return place > reached and not is_of_the_pass_just_done


def _repeated_effects(run: ProtocolRun, after: ProtocolRun) -> list[str]:
    first = after.place(after.agenda[0].id)
    return [s for s in run.step_ids if may_have_happened(run, s) and run.place(s) >= first]
