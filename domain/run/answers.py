"""Ending holds: an operator's answer, a field that is set, or the user's reply."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

from bythebook.domain import parameters
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, Event
from bythebook.domain.progress import Evidence, StepStatus, Update
from bythebook.domain.run import (
    approvals,
    ending,
    execution,
    flow,
    guards,
    marks,
    outputs,
    proof,
    rollback,
    steps,
)
from bythebook.domain.run.events import (
    ApprovalGiven,
    EffectsInherited,
    FieldSet,
    FolderSet,
    GuidanceGiven,
    HoldAnswered,
    OutputSupplied,
    Redone,
    RerunAllowed,
    StepClosed,
    Unblocked,
    WakeWithheld,
)
from bythebook.domain.run.events.flow import ruled_out
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import APPROVALS, Hold, HoldKind, ProtocolRun

_ABOUT_A_POINT = (HoldKind.QUESTION, HoldKind.CONDITION, HoldKind.BLOCKED)
_OVERRIDES = (  # of something that the engine would otherwise prove
    (HoldKind.INTERRUPTED, "done"),
    (HoldKind.REPEAT, "done"),
    (HoldKind.REPEAT, "retry"),
    (HoldKind.CONDITION, "yes"),
    (HoldKind.CONDITION, "no"),
)


def answer(
    run: ProtocolRun,
    hold: Hold,
    choice: str | None,
    note: str,
    caller: Caller,
    outputs_given: Mapping[str, object] = {},
) -> Decision:
    approvals.require_standing(run, hold, caller)
    approvals.require_open(hold.id, hold.status, hold.answer, hold.expired)
    if choice is None and note.strip():
        yield GuidanceGiven(**caller.metadata, hold_id=hold.id, note=note)
        return
    choice = allowed(run, hold, choice, caller)
    if choice == "approve" and len(hold.approvals) + 1 < approvals.needed(run, hold):
        yield ApprovalGiven(**caller.metadata, hold_id=hold.id, note=note)
        return
    words = (
        note
        if note.strip()
        else f"{caller.metadata['by']} answered {choice} to a {hold.kind} hold."
    )
    answered = HoldAnswered(**caller.metadata, hold_id=hold.id, choice=choice, note=note)
    step = hold.step_id if hold.step_id and run.can_close(hold.step_id) else None
    if step and hold.inherited_from and (step not in run.current or run.lacks_approval(step)):
        # The answer is about the earlier run. This step still needs its turn and its approval.
        if choice == "done":
            marked = dict.fromkeys(marks.left(run, step), hold.inherited_from)
            yield EffectsInherited(**caller.metadata, effects=marked)
        step = None
    if short := approvals.waivers_short(run, _got_past(run, hold, choice), words, caller):
        yield from short
    elif hold.kind in (HoldKind.DEVIATION, HoldKind.REDO):
        yield answered
        yield from _grant(hold, caller) if choice == "approve" else ()
    elif hold.kind in _ABOUT_A_POINT and run.undecided and choice != "fail":
        yield answered
        yield from _decide(run, run.undecided, hold, choice, words, caller)
    elif step and choice == "done":
        with rollback.claiming(run, step, caller):
            yield from _close(run, step, hold, answered, words, outputs_given, caller)
    else:
        yield from _settle(
            run, step if hold.kind not in _ABOUT_A_POINT else None, hold, answered, words, caller
        )


def set_field(run: ProtocolRun, field: str, value: str, caller: Caller) -> Decision:
    """Moves no step, so it needs no lease: a field may be set while a worker drives the run."""
    guards.require_running(run)
    if not value.strip() or "\0" in value:
        raise Refused("invalid_argument", f"Give {field} a value: text that is not blank.")
    for hold in run.holds:
        if hold.field == field and (step := _lacking_output(run, hold)):
            spec = run.declared.outputs[run.instances[step].source][field]
            value = parameters.checked(field, spec, value)
            yield OutputSupplied(**caller.metadata, step=step, name=field, value=value)
            yield _resolved(hold, f"{field} is set.", caller)
            return
    if run.fields.get(field) != value:
        if _has_approval_in_force(run):  # the field reaches the command that was approved
            approvals.require_approver(run, None, caller)
        yield FieldSet(**caller.metadata, field=field, value=value)
    for hold in run.holds:
        if hold.field == field and hold.kind is HoldKind.WAITING:
            yield _resolved(hold, f"{field} is set.", caller)


def move(run: ProtocolRun, folder: str, caller: Caller) -> Decision:
    """An operator names the folder that commands run in from now on."""
    guards.require_control(run, caller)
    if folder != run.folder:
        yield FolderSet(**caller.metadata, folder=folder)
    for hold in run.holds:
        if hold.step_id and execution.could_not_begin(run, hold):
            yield _resolved(hold, "The folder is named.", caller)
            yield RerunAllowed(**caller.metadata, step=hold.step_id)


def wake(run: ProtocolRun, caller: Caller) -> Decision:
    """Releases the waits whose field an earlier release set. Permission is not waited for."""
    for hold in run.holds:
        if hold.field not in run.fields or _lacking_output(run, hold):
            continue
        if hold.kind is HoldKind.WAITING:
            yield _resolved(hold, f"{hold.field} is set.", caller)
        elif not hold.wake_withheld:
            yield WakeWithheld(**caller.metadata, hold_id=hold.id)


def hear_user(run: ProtocolRun, caller: Caller) -> Decision:
    """New human input answers the agent's own plain questions, and no other hold."""
    for hold in run.holds:
        if hold.asked_by_agent and hold.kind is HoldKind.WAITING and hold.field is None:
            yield _resolved(hold, "The user replied in the conversation.", caller)


def _lacking_output(run: ProtocolRun, hold: Hold) -> str | None:
    """The step of a hold whose `field` is the name of an output."""
    return None if hold.asked_by_agent or hold.field in run.declared.fields else hold.step_id


def _resolved(hold: Hold, note: str, caller: Caller) -> Event:
    return HoldAnswered(**caller.metadata, hold_id=hold.id, choice="resolved", note=note)


def allowed(run: ProtocolRun, hold: Hold, choice: str | None, caller: Caller) -> str:
    choices = run.choices(hold)
    if choice is None or choice not in choices:
        raise Refused(
            "unknown_choice",
            f"A {hold.kind} hold is answered with one of: {', '.join(choices)}. "
            "A note with no choice is kept as guidance.",
        )
    may_repeat = choice == "retry" and hold.kind is HoldKind.INTERRUPTED
    reuses_approval = may_repeat and hold.step_id and run.spec(hold.step_id).approval
    if choice == "skip" or hold.kind is HoldKind.CONFIRMATION or reuses_approval:
        approvals.require_approver(run, hold.step_id, caller)
    elif choice in ("approve", "reject") or (hold.kind, choice) in _OVERRIDES:
        approvals.require_approver(run, None, caller)
    if choice == "approve":
        approvals.require_new_approver(hold.approvals, caller)
    approvals.waivers_short(run, _got_past(run, hold, choice), "", caller)
    return choice


def _got_past(run: ProtocolRun, hold: Hold, choice: str) -> list[str]:
    """The steps that this answer would have the run go on without."""
    if hold.kind is HoldKind.CONDITION and run.undecided and choice in ("yes", "no"):
        left_out = ruled_out(run, run.undecided, choice == "yes")
        return [step for kind, step in left_out if kind is PointKind.DO]
    step = hold.step_id
    if step and choice == "skip" and run.undecided == Point(PointKind.NO_OPTION, step):
        return [each for each in run.step_ids if run.is_within(each, step)]
    return [step] if choice == "skip" and step and run.can_close(step) else []


def _grant(hold: Hold, caller: Caller) -> Decision:
    if hold.kind is HoldKind.REDO:
        yield Redone(**caller.metadata, step=hold.step_id or "", reason=hold.claim)
    else:
        yield steps.not_applicable(hold.step_id or "", hold.claim, caller)


def _decide(
    run: ProtocolRun, point: Point, hold: Hold, choice: str, words: str, caller: Caller
) -> Decision:
    """A condition that is retried needs no event: it is tested again, as it is still undecided."""
    if hold.kind is HoldKind.BLOCKED:
        at_point: Any = point.kind.value
        again = choice == "retry"
        yield Unblocked(
            **caller.metadata, step=point.id, at_point=at_point, again=again, reason=words
        )
    elif choice != "retry":
        rule = flow.found if hold.kind is HoldKind.QUESTION else flow.decided
        yield from rule(run, point, choice == "yes", Evidence.CLAIMED, words, caller)


def _close(
    run: ProtocolRun,
    step: str,
    hold: Hold,
    answered: HoldAnswered,
    words: str,
    given: Mapping[str, object],
    caller: Caller,
) -> Decision:
    """The proof comes first, as it may refuse, and then the hold must stay open."""
    run.progress_of(step).require_settled()
    if hold.kind is HoldKind.MANUAL:
        Update(StepStatus.DONE, answered.note).require_validation()
    else:
        outputs.require_stated(run, step, given, caller)
    needs_outputs = given or hold.kind is HoldKind.MANUAL or run.spec(step).check
    values = (
        outputs.required(run, step, given, caller) if needs_outputs else outputs.written(run, step)
    )
    evidence = Evidence.CLAIMED
    if not _is_given_up(run, step) and (
        need := proof.missing(run, step, caller, values)
        or approvals.pins_to_read(run, step, caller)
    ):
        yield need
        return
    if run.spec(step).check and not _is_given_up(run, step):
        evidence, ran = proof.require(run, step, caller, answered.note, values)
        yield from ran
    yield answered
    yield StepClosed(
        **caller.metadata,
        step=step,
        status=StepStatus.DONE,
        evidence=evidence,
        validation=words,
        outputs=values,
    )


def _settle(
    run: ProtocolRun,
    step: str | None,
    hold: Hold,
    answered: HoldAnswered,
    words: str,
    caller: Caller,
) -> Decision:
    choice, events = answered.choice, list[Event]([answered])
    if step and choice == "fail":
        was_reached = hold.kind not in (HoldKind.WAITING, HoldKind.REPEAT) or hold.asked_by_agent
        events.append(
            StepClosed(
                **caller.metadata,
                step=step,
                status=StepStatus.FAILED,
                evidence=Evidence.CLAIMED,
                validation=words,
                outputs=outputs.written(run, step),
                untouched=not was_reached or hold.inherited_from is not None,
            )
        )
    elif step and choice == "skip":
        events.append(steps.waived(step, words, caller))
    elif step and (choice == "retry" or execution.could_not_begin(run, hold)):
        events.append(RerunAllowed(**caller.metadata, step=step))
        events += approvals.renewed(run, step, caller) if hold.kind is HoldKind.INTERRUPTED else ()
    yield from events
    if choice in ("reject", "fail") and not (step and _is_given_up(run, step)):
        after = reduce(lambda run, event: event.mutate(run), events, run)
        yield ending.failure(after, hold.step_id, words, caller)


def _is_given_up(run: ProtocolRun, step: str) -> bool:
    """The run has failed, and this step is open only to be reconciled before it is undone."""
    return bool(run.rollback) and not run.instances[step].in_rollback


def _has_approval_in_force(run: ProtocolRun) -> bool:
    return any(run.is_granted(step, kind) for step in run.current for kind in APPROVALS)
