"""A run waits for a person or a field, and is released."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Annotated, Any, Literal

from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.run.state import Answer, Hold, HoldKind, HoldStatus, ProtocolRun, StepRef


class HoldOpened(Event, topic="ProtocolRun.HoldOpened"):
    """The run waits for a person. That ends the lease too, as nobody drives a held run."""

    hold_id: str
    kind: HoldKind
    step: str | None
    field: str | None = None
    asked_by_agent: bool = False
    inherited_from: StepRef | None = None
    reason: FreeText
    pins: Annotated[str | None, Erasable()] = None
    expires_at: datetime | None = None
    claim: Annotated[str, Erasable("")] = ""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        hold = Hold(
            self.hold_id,
            self.kind,
            self.step,
            self.reason,
            self.at,
            self.field,
            self.asked_by_agent,
            self.inherited_from,
            fields=run.fields,
            folder=run.folder,
            pins=self.pins,
            expires_at=self.expires_at,
            claim=self.claim,
        )
        return run._replace(holds=(*run.holds, hold), lease=None)


class HoldAnswered(Event, topic="ProtocolRun.HoldAnswered"):
    """A person has answered the hold, which closes it."""

    hold_id: str
    choice: str
    note: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        answer = Answer(self.choice, self.note, self.by, self.via, self.at)
        answered = [
            hold._replace(status=HoldStatus.ANSWERED, answer=answer)
            for hold in run.holds
            if hold.id == self.hold_id
        ]
        for hold in answered:
            if hold.step_id and not hold.asked_by_agent:
                granted = (*run.granted.get(hold.step_id, ()), hold)
                run = run._replace(granted={**run.granted, hold.step_id: granted})
            if (hold.kind, self.choice) == (HoldKind.MANUAL, "done"):
                run = run.with_worker(self.by)
            if (hold.kind, self.choice) == (HoldKind.REPEAT, "retry"):
                run = run._replace(restored=False)  # the work had got no further
        return _retire(run, answered)


class ApprovalGiven(Event, topic="ProtocolRun.ApprovalGiven"):
    """A person gave one of several approvals. The last one is a `HoldAnswered` instead."""

    hold_id: str
    note: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        given = Answer("approve", self.note, self.by, self.via, self.at)
        return _amend(run, self.hold_id, lambda h: h._replace(approvals=(*h.approvals, given)))


class WaiverGiven(Event, topic="ProtocolRun.WaiverGiven"):
    """One of several people agreed to go on without a step. The last one closes it instead."""

    step: str
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        said = Answer(None, f"Would waive it: {self.reason}", self.by, self.via, self.at)
        run = with_guidance(run, self.step, said)
        return run._replace(waivers=(*run.waivers, (self.step, self.by)))


class HoldWithdrawn(Event, topic="ProtocolRun.HoldWithdrawn"):
    """The hold was closed with no answer."""

    hold_id: str
    cause: Literal["fields", "folder", "pins", "expired", "watched", "ended"]

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        closed = (hold for hold in run.holds if hold.id == self.hold_id)
        return withdraw(run, [hold._replace(expired=self.cause == "expired") for hold in closed])


class ApprovalVoided(Event, topic="ProtocolRun.ApprovalVoided"):
    """What the approval covered has changed before the step ran, or it is to run again."""

    hold_id: str
    step: str
    cause: Literal["fields", "folder", "pins", "retry"]

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        rest = tuple(hold for hold in run.granted.get(self.step, ()) if hold.id != self.hold_id)
        return run._replace(granted={**run.granted, self.step: rest})


class GuidanceGiven(Event, topic="ProtocolRun.GuidanceGiven"):
    """A person wrote a note on a hold, and left it open."""

    hold_id: str
    note: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        given = Answer(None, self.note, self.by, self.via, self.at)
        return _amend(run, self.hold_id, lambda h: h._replace(guidance=(*h.guidance, given)))


class FieldSet(Event, topic="ProtocolRun.FieldSet"):
    """An operator has given the run a value that it waits for."""

    SCHEMA_VERSION = 2

    field: str
    value: FreeText
    shown_in_open_holds: bool = False  # as in 0.1.0, whose holds showed the latest values

    @classmethod
    def upcast(cls, fields: dict[str, Any], schema_version: int) -> dict[str, Any]:
        return fields | {"shown_in_open_holds": True}

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        run = run.with_worker(self.by)._replace(fields={**run.fields, self.field: self.value})
        if not self.shown_in_open_holds:
            return run
        return run._replace(holds=tuple(hold._replace(fields=run.fields) for hold in run.holds))


class WakeWithheld(Event, topic="ProtocolRun.WakeWithheld"):
    """A sweep found the hold's field set, but only a person gives permission."""

    hold_id: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return _amend(run, self.hold_id, lambda h: h._replace(wake_withheld=True))


def withdraw(run: ProtocolRun, holds: Iterable[Hold]) -> ProtocolRun:
    return _retire(run, [hold._replace(status=HoldStatus.WITHDRAWN) for hold in holds])


def with_guidance(run: ProtocolRun, step: str, said: Answer) -> ProtocolRun:
    over_several = (HoldKind.CONDITION, HoldKind.BLOCKED)
    about_it = (h.id for h in run.holds if h.step_id == step or h.kind in over_several)
    for hold_id in about_it:
        run = _amend(run, hold_id, lambda h: h._replace(guidance=(*h.guidance, said)))
    return run


def _amend(run: ProtocolRun, hold_id: str, change: Callable[[Hold], Hold]) -> ProtocolRun:
    return run._replace(holds=tuple(change(h) if h.id == hold_id else h for h in run.holds))


def _retire(run: ProtocolRun, holds: list[Hold]) -> ProtocolRun:
    if not holds:
        return run
    ids = {hold.id for hold in holds}
    return run._replace(
        holds=tuple(hold for hold in run.holds if hold.id not in ids),
        past_holds=(*run.past_holds, *holds),
    )
