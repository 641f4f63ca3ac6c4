"""Approvals: who may give one, what it covers, and when it lapses."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Literal

from bythebook.domain import four_eyes
from bythebook.domain.checkouts import HEAD
from bythebook.domain.documents import Approval
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Decision, Event
from bythebook.domain.progress import Outcome
from bythebook.domain.roles import RolePolicy, Roles
from bythebook.domain.run import contents, effects, guards, outputs
from bythebook.domain.run.events import ApprovalVoided, HoldWithdrawn, WaiverGiven
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.holds import HoldRequest, named
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import APPROVALS, Answer, Hold, HoldKind, HoldStatus, ProtocolRun

_ANYBODY = Approval()
_AFTER_APPROVAL = (HoldKind.MANUAL, HoldKind.REPEAT)  # as an answer of done closes their step
_UNREAD = ""  # the pins of a hold that waits until they can be read


def terms(run: ProtocolRun, step: str | None) -> Approval:
    approval = run.spec(step).approval if step else False
    return approval if isinstance(approval, Approval) else _ANYBODY


def patterns(run: ProtocolRun, step: str) -> tuple[str, ...]:
    """Its pins, filled in. The brackets match the file HEAD, and show it by the same name."""
    filled = (run.fill(pattern, step) for pattern in terms(run, step).pins)
    return tuple("[H]EAD" if run.head_is_a_file and each == HEAD else each for each in filled)


def needed(run: ProtocolRun, hold: Hold) -> int:
    """How many people must approve."""
    return terms(run, hold.step_id).count or 1 if hold.kind is HoldKind.CONFIRMATION else 1


def asked_for(
    run: ProtocolRun, step: str, is_asked: bool, roles: Roles, caller: Caller
) -> Iterator[HoldRequest]:
    spec = run.spec(step)
    if spec.approval and not (is_asked or run.is_granted(step, HoldKind.CONFIRMATION)):
        is_urgent = caller.hurried and _was_asked(run, step)  # a refused call must say why
        looks = (need for need in _looks_at(run, step) if need.of == "pins" or not is_urgent)
        if any(need not in caller.checks for need in looks):
            return  # only whoever does the run has its files, so the asking is left to them
        yield _request(run, step, caller)
    if roles.policy_for(spec) is RolePolicy.ASK and not run.is_granted(step, HoldKind.PERMISSION):
        reason = f"{named(run, step)} runs a command, and its role, {spec.role}, must ask first."
        yield HoldRequest(HoldKind.PERMISSION, step, reason, spec.wait_for)


def lapse(run: ProtocolRun, caller: Caller) -> Decision:
    """An approval covers what was shown. If that changes before the step has run, ask again."""
    steps = [step for step in run.current if _has_yet_to_run(run, step)]
    if guards.is_at_work(run, caller):
        looks = (need for step in steps for need in _looks_at(run, step))
        for need in (each for each in looks if each.of == "pins" or not caller.hurried):
            if need not in caller.checks:
                yield need
                return
    for hold in run.holds:
        if cause := _change_under(run, hold, caller):
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause=cause)
    for step in steps:
        for hold in run.granted.get(step, ()):
            if cause := _change_under(run, hold, caller):
                yield ApprovalVoided(**caller.metadata, hold_id=hold.id, step=step, cause=cause)
                yield from (
                    HoldWithdrawn(**caller.metadata, hold_id=each.id, cause=cause)
                    for each in run.holds
                    if each.step_id == step and each.kind in _AFTER_APPROVAL
                )


def pins_to_read(run: ProtocolRun, step: str, caller: Caller) -> CheckNeeded | None:
    """Before a person closes a step. Once they are read, `lapse` sees to any change."""
    is_pinned = terms(run, step).pins and run.is_granted(step, HoldKind.CONFIRMATION)
    if not (is_pinned and _has_yet_to_run(run, step)):
        return None
    if (need := _pins_of(run, step)) not in caller.checks:
        return need
    if _pins(run, step, caller) is None:
        raise Refused(
            "held",
            f"The pins of {guards.label(run, step, caller)} cannot be read here, so its approval "
            "may no longer stand. Answer on the machine that has them, or waive the step.",
        )
    return None


def renewed(run: ProtocolRun, step: str, caller: Caller) -> Iterator[Event]:
    """One person cannot have a step made again that took several to approve."""
    for hold in run.granted.get(step, ()):
        if needed(run, hold) > 1:
            yield ApprovalVoided(**caller.metadata, hold_id=hold.id, step=step, cause="retry")


def checked_ahead(run: ProtocolRun, step: str, caller: Caller) -> Result | None:
    """The step's check, if it passes before anybody has been asked to approve the step."""
    need = CheckNeeded(run.id, step)
    result = caller.checks.get(need) if need in _looks_at(run, step) else None
    return result if result and result.outcome is Outcome.SUCCEEDED else None


def reason_of(run: ProtocolRun, hold: Hold) -> str:
    """A host may make a locked call at any time, also while its approver is being asked."""
    is_late = hold.kind is HoldKind.CONFIRMATION and hold.step_id in run.called_early
    return hold.reason + " Its call has already been made, in spite of its lock." * is_late


def expired(run: ProtocolRun, caller: Caller) -> Hold | None:
    now = caller.metadata["at"]
    return next((hold for hold in run.holds if hold.expires_at and hold.expires_at <= now), None)


def require_approver(run: ProtocolRun, step: str | None, caller: Caller) -> None:
    """Whoever may not approve a step may not reject, skip or waive it either."""
    require_entitled(terms(run, step), run.askers, run.involved, caller)


def require_entitled(
    approval: Approval, askers: Iterable[str], involved: Iterable[str], caller: Caller
) -> None:
    """An approval that names people, or a number of them, is never given by whoever asks for it."""
    person = caller.metadata["by"]
    four_eyes.require_other(caller, "started, requested or took part in this work", *involved)
    if (approval.by or approval.count) and four_eyes.is_one_of(person, askers):
        raise Refused(
            "four_eyes", f"{person} started or requested this work, so somebody else must answer."
        )
    if not caller.is_among(approval.by):
        raise Refused(
            "not_an_approver",
            f"{person} may not approve, reject, skip, waive or retry this. These may: "
            f"{', '.join(approval.by)}.",
        )


def is_asked_about(run: ProtocolRun, caller: Caller) -> bool:
    """A hold that names nobody asks everybody. Whoever has answered one can look back at it."""
    steps = (hold.step_id if hold.kind is HoldKind.CONFIRMATION else None for hold in run.holds)
    answers = (each for hold in run.past_holds for each in (*hold.approvals, hold.answer) if each)
    has_answered = any(caller.is_among([each.by]) for each in answers)
    return has_answered or any(caller.is_among(terms(run, step).by) for step in steps)


def waivers_short(
    run: ProtocolRun, steps: Iterable[str], reason: str, caller: Caller
) -> list[Event]:
    """Getting past steps takes the people who would approve them. None if the caller is last."""
    lacking = {
        step: more
        for step in steps
        if run.spec(step).approval
        if (more := (terms(run, step).count or 1) - len(_waived_by(run, step))) > 0
    }
    given, refusals = list[Event](), []
    for step in lacking:
        try:
            require_approver(run, step, caller)
            _require_new_waiver(run, step, caller)
            given.append(WaiverGiven(**caller.metadata, step=step, reason=reason))
        except Refused as refusal:
            refusals.append(refusal)
    if refusals and not given:
        raise refusals[0]
    return given if refusals or any(more > 1 for more in lacking.values()) else []


def require_new_approver(approvals: Iterable[Answer], caller: Caller) -> None:
    person = caller.metadata["by"]
    if four_eyes.is_one_of(person, (each.by for each in approvals)):
        raise Refused(
            "already_approved", f"{person} has already approved this. It needs another person."
        )


def require_standing(run: ProtocolRun, hold: Hold, caller: Caller) -> None:
    """Says why the hold of a person's step has gone, if that is for want of an approval."""
    step = hold.step_id
    if hold.kind is HoldKind.MANUAL and step in run.current and run.lacks_approval(step):
        raise Refused(
            "hold_closed",
            f"The approval of {guards.label(run, step, caller)} is void, as what it covers has "
            "changed. The step must be approved again. Resume the run to see its hold.",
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


def _waived_by(run: ProtocolRun, step: str) -> list[str]:
    return [by for each, by in run.waivers if each == step]


def _require_new_waiver(run: ProtocolRun, step: str, caller: Caller) -> None:
    if four_eyes.is_one_of(person := caller.metadata["by"], _waived_by(run, step)):
        raise Refused("already_approved", f"{person} has already agreed. It needs another person.")


def _is_unasked(run: ProtocolRun, step: str) -> bool:
    is_held = any((hold.kind, hold.step_id) == (HoldKind.CONFIRMATION, step) for hold in run.holds)
    return run.lacks_approval(step) and not is_held


def _was_asked(run: ProtocolRun, step: str) -> bool:
    return any((h.kind, h.step_id) == (HoldKind.CONFIRMATION, step) for h in run.past_holds)


def _looks_at(run: ProtocolRun, step: str) -> Iterator[CheckNeeded]:
    """What an approver is told of. A check cannot be run while a value that it reads is unset."""
    if terms(run, step).pins:
        yield _pins_of(run, step)
    spec, unset = run.spec(step), outputs.holds_for_unset(run, Point(PointKind.DO, step))
    if spec.check and _is_unasked(run, step) and not (spec.outputs or any(unset)):
        yield CheckNeeded(run.id, step)


def _request(run: ProtocolRun, step: str, caller: Caller) -> HoldRequest:
    rules, pins = terms(run, step), _pins(run, step, caller)
    if rules.pins and pins is None:
        why = (
            "each pattern must match a file that can be read"
            if caller.checks[_pins_of(run, step)]
            else "nobody here may read them, which takes a token made with --commands"
        )
        reason = (
            f"{named(run, step)} cannot be put to an approver until its pins can be read "
            f"({run.fill(', '.join(rules.pins), step)}): {why}. Answer resolved to try again."
        )
        return HoldRequest(HoldKind.WAITING, step, reason, pins=_UNREAD)
    again = " again, as the last one no longer covers it" * _was_asked(run, step)
    reason = f"{named(run, step)} needs approval{again}."
    if any(need not in caller.checks for need in _looks_at(run, step)):
        reason += " Its check was not run, so it may have been done already."
    if checked_ahead(run, step, caller):
        reason += " Its check already passes, so it may have been done without one."
    read = caller.checks.get(_pins_of(run, step))
    stale = contents.warning(run, read.content if read else None)
    reason = " ".join(filter(None, [reason, effects.doubt(run, step), stale]))
    expires_at = caller.metadata["at"] + timedelta(seconds=rules.expires) if rules.expires else None
    return HoldRequest(HoldKind.CONFIRMATION, step, reason, pins=pins, expires_at=expires_at)


def _has_yet_to_run(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    return execution is None or execution.outcome in (Outcome.FAILED, Outcome.NOT_BEGUN)


def _change_under(
    run: ProtocolRun, hold: Hold, caller: Caller
) -> Literal["fields", "folder", "pins"] | None:
    if hold.pins == _UNREAD and hold.step_id:
        return "pins" if _pins(run, hold.step_id, caller) else None
    if hold.kind not in APPROVALS or hold.step_id is None:
        return None
    if hold.fields != run.fields:
        return "fields"
    if hold.folder != run.folder:
        return "folder"
    if hold.kind is not HoldKind.CONFIRMATION or _pins_of(run, hold.step_id) not in caller.checks:
        return None
    pins = _pins(run, hold.step_id, caller)
    if pins is None and not caller.works:
        return None  # whoever answers a hold may be on another machine
    return "pins" if hold.pins != (pins or _UNREAD) else None


def _pins_of(run: ProtocolRun, step: str) -> CheckNeeded:
    return CheckNeeded(run.id, step, "pins")


def _pins(run: ProtocolRun, step: str, caller: Caller) -> str | None:
    result = caller.checks.get(_pins_of(run, step))
    return result.output if result and result.outcome is Outcome.SUCCEEDED else None
