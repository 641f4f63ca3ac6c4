"""Approvals: who may give one, what it covers, and when it lapses."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Literal

from bythebook.domain import four_eyes
from bythebook.domain.documents import Approval
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Decision
from bythebook.domain.progress import Outcome
from bythebook.domain.roles import RolePolicy, Roles
from bythebook.domain.run import guards
from bythebook.domain.run.events import ApprovalVoided, HoldWithdrawn
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.holds import HoldRequest, named
from bythebook.domain.run.state import APPROVALS, Answer, Hold, HoldKind, HoldStatus, ProtocolRun

_ANYBODY = Approval()


def terms(run: ProtocolRun, step: str | None) -> Approval:
    approval = run.spec(step).approval if step else False
    return approval if isinstance(approval, Approval) else _ANYBODY


def needed(run: ProtocolRun, hold: Hold) -> int:
    """How many people must approve."""
    return terms(run, hold.step_id).count or 1 if hold.kind is HoldKind.CONFIRMATION else 1


def asked_for(run: ProtocolRun, step: str, roles: Roles, caller: Caller) -> Iterator[HoldRequest]:
    spec, rules = run.spec(step), terms(run, step)
    if spec.approval and not run.is_granted(step, HoldKind.CONFIRMATION):
        reason, pins = f"{named(run, step)} needs approval.", _pins(run, step, caller)
        if rules.pins and pins is None:
            reason += " Its pinned files cannot be read here, so this does not cover them."
        lasts = timedelta(seconds=rules.expires) if rules.expires else None
        expires_at = caller.metadata["at"] + lasts if lasts else None
        # Only whoever does the run has its files, so anybody else leaves the asking to them.
        if not rules.pins or _pins_of(run, step) in caller.checks:
            yield HoldRequest(HoldKind.CONFIRMATION, step, reason, pins=pins, expires_at=expires_at)
    if roles.policy_for(spec) is RolePolicy.ASK and not run.is_granted(step, HoldKind.PERMISSION):
        reason = f"{named(run, step)} runs a command, and its role, {spec.role}, must ask first."
        yield HoldRequest(HoldKind.PERMISSION, step, reason, spec.wait_for)


def lapse(run: ProtocolRun, caller: Caller) -> Decision:
    """An approval covers what was shown. If that changes before the step has run, ask again."""
    steps = [step for step in run.current if _has_yet_to_run(run, step)]
    if guards.is_at_work(run, caller):
        unread = (_pins_of(run, step) for step in steps if terms(run, step).pins)
        if need := next((need for need in unread if need not in caller.checks), None):
            yield need
            return
    for hold in run.holds:
        if cause := _change_under(run, hold, caller):
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause=cause)
    for step in steps:
        for hold in run.granted.get(step, ()):
            if cause := _change_under(run, hold, caller):
                yield ApprovalVoided(**caller.metadata, hold_id=hold.id, step=step, cause=cause)


def expired(run: ProtocolRun, caller: Caller) -> Hold | None:
    now = caller.metadata["at"]
    return next((hold for hold in run.holds if hold.expires_at and hold.expires_at <= now), None)


def require_approver(run: ProtocolRun, step: str | None, caller: Caller) -> None:
    """Whoever may not approve a step may not reject, skip or waive it either."""
    workers = (*run.worked_on_by, run.user)
    four_eyes.require_other(caller, "started this run or has worked on it", *workers)
    four_eyes.require_other(caller, "requested this run", *filter(None, [run.requested_by]))
    askers = [run.users[0], run.requested_by or ""]
    require_entitled(terms(run, step), askers, "started or requested this run", caller)


def require_entitled(approval: Approval, askers: list[str], did: str, caller: Caller) -> None:
    """An approval that names people, or a number of them, is never given by whoever asks for it."""
    person = caller.metadata["by"]
    if (approval.by or approval.count) and person.casefold() in map(str.casefold, askers):
        raise Refused("four_eyes", f"{person} {did}, so somebody else must answer.")
    if not caller.is_among(approval.by):
        raise Refused(
            "not_an_approver",
            f"{person} may not approve, reject, skip or waive this. These may: "
            f"{', '.join(approval.by)}.",
        )


def is_asked_about(run: ProtocolRun, caller: Caller) -> bool:
    """A hold that names nobody asks everybody. Whoever has answered one can look back at it."""
    steps = (hold.step_id if hold.kind is HoldKind.CONFIRMATION else None for hold in run.holds)
    answers = (each for hold in run.past_holds for each in (*hold.approvals, hold.answer) if each)
    has_answered = any(caller.is_among([each.by]) for each in answers)
    return has_answered or any(caller.is_among(terms(run, step).by) for step in steps)


def require_new_approver(approvals: Iterable[Answer], caller: Caller) -> None:
    person = caller.metadata["by"]
    if person.casefold() in (each.by.casefold() for each in approvals):
        raise Refused(
            "already_approved", f"{person} has already approved this. It needs another person."
        )


def require_open(hold_id: str, status: HoldStatus, answer: Answer | None, expired: bool) -> None:
    if answer:
        what = f"was already answered: {answer.choice}, by {answer.by}"
    elif expired:
        what = "expired before it was approved"
    elif status is not HoldStatus.OPEN:
        what = "was withdrawn, as what it showed has changed, or its step or its run has closed"
    else:
        return
    raise Refused("hold_closed", f"Hold {hold_id[:8]} {what}. There is nothing left to answer.")


def _has_yet_to_run(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    return execution is None or execution.outcome in (Outcome.FAILED, Outcome.NOT_BEGUN)


def _change_under(
    run: ProtocolRun, hold: Hold, caller: Caller
) -> Literal["fields", "folder", "pins"] | None:
    if hold.kind not in APPROVALS or hold.step_id is None:
        return None
    if hold.fields != run.fields:
        return "fields"
    if hold.folder != run.folder:
        return "folder"
    was_read = hold.kind is HoldKind.CONFIRMATION and _pins_of(run, hold.step_id) in caller.checks
    return "pins" if was_read and hold.pins != _pins(run, hold.step_id, caller) else None


def _pins_of(run: ProtocolRun, step: str) -> CheckNeeded:
    return CheckNeeded(run.id, step, "pins")


def _pins(run: ProtocolRun, step: str, caller: Caller) -> str | None:
    result = caller.checks.get(_pins_of(run, step))
    return result.output if result and result.outcome is Outcome.SUCCEEDED else None
