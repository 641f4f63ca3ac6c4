"""The approval of one exact call. Each hold is a stream of its own."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple

from bythebook.domain.calls.record import Arguments, RuleId
from bythebook.domain.documents import Approval
from bythebook.domain.errors import Refused
from bythebook.domain.events import (
    Aggregate,
    Decision,
    Erasable,
    Event,
    EventMetadata,
    FreeText,
    by_the_system,
)
from bythebook.domain.run import approvals
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import CHOICES, Answer, HoldKind, HoldStatus

_REJECTED_FOR = 24 * 60 * 60  # seconds, at most. Some hosts never tell that the user has written


class CallHold(NamedTuple):
    id: str
    user: str
    session: str
    run_id: str | None
    rule: RuleId
    terms: Approval | Literal["user"]
    tool: str
    summary: str
    args: dict[str, Any]
    folder: str
    pins: str | None
    askers: tuple[str, ...]  # these two are its user, and its run's when it opened
    involved: tuple[str, ...]
    opened_at: datetime
    status: HoldStatus = HoldStatus.OPEN
    guidance: tuple[Answer, ...] = ()
    approvals: tuple[Answer, ...] = ()  # those before the last that was needed
    answer: Answer | None = None
    used: bool = False

    @property
    def approval(self) -> Approval:
        return Approval() if self.terms == "user" else self.terms

    @property
    def expires_at(self) -> datetime | None:
        """Once it is approved, the call has as long again in which to be made."""
        since = self.answer.at if self.answer else self.opened_at
        seconds = self.approval.expires or _REJECTED_FOR * self.is_rejected
        return since + timedelta(seconds=seconds) if seconds else None

    @property
    def is_rejected(self) -> bool:
        return self.answer is not None and self.answer.choice == "reject"

    @property
    def approvers(self) -> tuple[str, ...]:
        answers = (*self.approvals, self.answer)
        return tuple(each.by for each in answers if each and each.choice == "approve")

    def is_spent(self, now: datetime) -> bool:
        """The same call needs another hold."""
        has_lapsed = self.expires_at is not None and self.expires_at <= now
        return self.used or self.status is HoldStatus.WITHDRAWN or has_lapsed


CALL_HOLD = Aggregate("CallHold", CallHold)


class Opened(Event, topic="CallHold.Opened"):
    """A call waits for approval."""

    hold_id: str
    user: str
    session: str
    run_id: str | None = None
    rule: RuleId
    terms: Approval | Literal["user"]
    tool: str
    summary: FreeText
    args: Arguments
    folder: FreeText
    pins: Annotated[str | None, Erasable()] = None
    run_askers: tuple[str, ...] = ()
    run_involved: tuple[str, ...] = ()

    def mutate(self, _: None) -> CallHold:
        shown = {name: getattr(self, name) for name in CallHold._fields[1:11]}
        return CallHold(
            self.hold_id,
            **shown,
            askers=tuple(dict.fromkeys([self.user, *self.run_askers])),
            involved=(self.user, *self.run_involved),
            opened_at=self.at,
        )


class Answered(Event, topic="CallHold.Answered"):
    """A person has approved or rejected the call or, with no choice, written a note on it."""

    choice: Literal["approve", "reject"] | None
    note: FreeText
    closes: bool = False

    def mutate(self, hold: CallHold) -> CallHold:
        given = Answer(self.choice, self.note, self.by, self.via, self.at)
        if self.closes:
            return hold._replace(status=HoldStatus.ANSWERED, answer=given)
        if self.choice:
            return hold._replace(approvals=(*hold.approvals, given))
        return hold._replace(guidance=(*hold.guidance, given))


class Expired(Event, topic="CallHold.Expired"):
    """Nobody answered in time."""

    def mutate(self, hold: CallHold) -> CallHold:
        return hold._replace(status=HoldStatus.WITHDRAWN)


class Used(Event, topic="CallHold.Used"):
    """The approved call has been let through, which it is only once."""

    given_back: bool = False  # its host has since said that it never began

    def mutate(self, hold: CallHold) -> CallHold:
        return hold._replace(used=not self.given_back)


def expire(hold: CallHold, metadata: EventMetadata) -> Decision:
    if hold.status is HoldStatus.OPEN and hold.is_spent(metadata["at"]):
        yield Expired(**by_the_system(metadata["at"]))


def answer(hold: CallHold, choice: str | None, note: str, caller: Caller) -> Decision:
    approvals.require_open(hold.id, hold.status, hold.answer, hold.status is HoldStatus.WITHDRAWN)
    if choice is None and note.strip():
        yield Answered(**caller.metadata, choice=None, note=note)
        return
    allowed(hold, choice, caller)
    closes = choice == "reject" or len(hold.approvals) + 1 >= (hold.approval.count or 1)
    chosen: Any = choice
    yield Answered(**caller.metadata, choice=chosen, note=note, closes=closes)


def allowed(hold: CallHold, choice: str | None, caller: Caller) -> None:
    if choice not in CHOICES[HoldKind.CALL]:
        raise Refused("unknown_choice", "A call's hold is answered with approve or reject.")
    if hold.terms != "user":
        approvals.require_entitled(hold.terms, hold.askers, hold.involved, caller)
    if choice == "approve":
        approvals.require_new_approver(hold.approvals, caller)


def is_asked(hold: CallHold, caller: Caller) -> bool:
    return caller.is_among([hold.user] if hold.terms == "user" else hold.terms.by)
