"""Ending holds: an operator's answer, a field that is set, or the user's reply."""

from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.progress import Evidence, StepStatus, Update
from bythebook.domain.run import guards, holds, proof, steps
from bythebook.domain.run.events import (
    Failed,
    FieldSet,
    GuidanceGiven,
    HoldAnswered,
    RerunAllowed,
    StepClosed,
    WakeWithheld,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import CHOICES, Hold, HoldKind, ProtocolRun


def answer(run: ProtocolRun, hold: Hold, choice: str | None, note: str, caller: Caller) -> Decision:
    _require_open(hold)
    if choice is None and note.strip():
        yield GuidanceGiven(**caller.metadata, hold_id=hold.id, note=note)
        return
    choice = _allowed(run, hold, choice, caller)
    # Consequences first: one of them may refuse, and then the hold must stay open.
    step = hold.step_id if hold.step_id and run.is_open(hold.step_id) else None
    words = (
        note
        if note.strip()
        else f"{caller.metadata['by']} answered {choice} to a {hold.kind} hold."
    )
    evidence = Evidence.CLAIMED
    if step and choice == "done":
        run.progress_of(step).require_settled()
        if hold.kind is HoldKind.MANUAL:
            Update(StepStatus.DONE, note).require_validation()
        if run.spec(step).check:
            if need := proof.missing(run, step, caller):
                yield need
                return
            evidence, ran = proof.require(run, step, caller, note)
            yield from ran

    yield HoldAnswered(**caller.metadata, hold_id=hold.id, choice=choice, note=note)
    if step and choice in ("done", "fail"):
        status = StepStatus.DONE if choice == "done" else StepStatus.FAILED
        yield StepClosed(
            **caller.metadata, step=step, status=status, evidence=evidence, validation=words
        )
    elif step and choice == "skip":
        yield steps.waived(step, words, caller)
    elif step and choice == "retry":
        yield RerunAllowed(**caller.metadata, step=step)
    if choice in ("reject", "fail"):
        yield Failed(**caller.metadata, reason=words)


def set_field(run: ProtocolRun, field: str, value: str, caller: Caller) -> Decision:
    """Moves no step, so it needs no lease: a field may be set while a worker drives the run."""
    guards.require_running(run)
    if not value.strip() or "\0" in value:
        raise Refused("invalid_argument", f"Give {field} a value: text that is not blank.")
    if run.fields.get(field) != value:
        if _has_approval_in_force(run):  # the field reaches the command that was approved
            steps.require_second_person(run, caller)
        yield FieldSet(**caller.metadata, field=field, value=value)


def wake(run: ProtocolRun, caller: Caller) -> Decision:
    """Releases the waits whose field is now set. Permission is never a matter of waiting."""
    for hold in run.holds:
        if hold.field not in run.fields:
            continue
        if hold.kind is HoldKind.WAITING:
            note = f"{hold.field} is set."
            yield HoldAnswered(**caller.metadata, hold_id=hold.id, choice="resolved", note=note)
        elif not hold.wake_withheld:
            yield WakeWithheld(**caller.metadata, hold_id=hold.id)


def hear_user(run: ProtocolRun, caller: Caller) -> Decision:
    """New human input answers the agent's own plain questions, and no other hold."""
    for hold in run.holds:
        if hold.asked_by_agent and hold.kind is HoldKind.WAITING and hold.field is None:
            note = "The user replied in the conversation."
            yield HoldAnswered(**caller.metadata, hold_id=hold.id, choice="resolved", note=note)


def _allowed(run: ProtocolRun, hold: Hold, choice: str | None, caller: Caller) -> str:
    if choice is None or choice not in CHOICES[hold.kind]:
        raise Refused(
            "unknown_choice",
            f"A {hold.kind} hold is answered with one of: {', '.join(CHOICES[hold.kind])}. "
            "A note with no choice is kept as guidance.",
        )
    if choice in ("approve", "skip") or (hold.kind, choice) == (HoldKind.INTERRUPTED, "done"):
        steps.require_second_person(run, caller)
    return choice


def _has_approval_in_force(run: ProtocolRun) -> bool:
    kinds = (HoldKind.CONFIRMATION, HoldKind.PERMISSION)
    return any(holds.passed(run, step, kind) for step in run.current for kind in kinds)


def _require_open(hold: Hold) -> None:
    if hold.answer:
        what = f"was already answered: {hold.answer.choice}, by {hold.answer.by}"
    elif hold.status != "open":
        what = "was withdrawn when its step or its run closed"
    else:
        return
    raise Refused("hold_closed", f"Hold {hold.id[:8]} {what}. There is nothing left to answer.")
