"""The operations on a session's run."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, StrictBool

from bythebook.catalog import versions
from bythebook.catalog.finding import find
from bythebook.dispatch.dispatcher import Command, Dispatcher, GoOn, Transaction
from bythebook.dispatch.operation import Id, Name, Operation, RequestId, Text, Verbatim
from bythebook.domain import limits, parameters, protocol_lock
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.run import carrying, ending, flow, holds, redo, starting
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.state import RUN
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Hold, Run, hold_view, run_view
from bythebook.runs import attention, lookup
from bythebook.runs.orders import secrets_of
from bythebook.sessions.planning import Index, Position, step_at


def _params(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise Refused("invalid_argument", "Parameters are a mapping of names to values.")
    return {str(name): value for name, value in (given or {}).items()}


Params = Annotated[
    Mapping[str, Any] | None, BeforeValidator(_params), Verbatim(code="invalid_parameter")
]


def running_view(now: SessionState) -> Run | None:
    return run_view(now.run, now.plan.positions_of(now.run.id)) if now.run else None


class Status(Operation):
    """The running run, if there is one."""

    def handle(self, dispatcher: Dispatcher) -> Run | None:
        return running_view(attention.look(dispatcher))


class Proceed(Operation):
    """The running run, once the conditions that it has come to have been checked."""

    def handle(self, dispatcher: Dispatcher) -> Run | None:
        return running_view(self.state(dispatcher))

    def state(self, dispatcher: Dispatcher) -> SessionState:
        now = attention.look(dispatcher)
        if now.run and next_action(now.run).kind is ActionKind.DECIDE:
            return dispatcher.commit(GoOn(run_id=now.run.id)).state
        return now


class SessionRuns(Operation):
    """The session's newest runs."""

    limit: int = lookup.DEFAULT_PAGE

    def handle(self, dispatcher: Dispatcher) -> list[Run]:
        where = ("session_id = ? AND user_name = ?", dispatcher.session.id, dispatcher.session.user)
        return lookup.newest(dispatcher.repository, [where], self.limit)


class MainAgentCommand(Command):
    request_id: RequestId = None

    def target(self, tx: Transaction) -> str | None:
        tx.session.require_main_agent()
        return super().target(tx)


class RunChange(MainAgentCommand):
    def reply(self, tx: Transaction) -> Run:
        return lookup.view_of(tx.uow, tx.run.id)


class Start(RunChange):
    """Starts a protocol, by name or id, and puts its steps in the plan."""

    WORKS = True
    name: Annotated[str, Name("name or id")]
    params: Params = None
    after: Position | None = None
    from_run: Id | None = None
    requested_by: Annotated[str | None, Name("requester's name")] = None

    def prepare(self, dispatcher: Dispatcher) -> Self:
        earlier = dispatcher.run_id(self.from_run) if self.from_run else None
        return self.model_copy(update={"params": self.params or {}, "from_run": earlier})

    def protocols(self, tx: Transaction) -> list[Protocol]:
        rules.require_no_run(tx.state.run)
        return [starting.runnable(find(tx.uow, self.name, tx.session.user))]

    def decide(self, tx: Transaction) -> None:
        uow, caller, (plan, running) = tx.uow, tx.caller, tx.state
        rules.require_no_run(running)
        entry, folder = find(uow, self.name, tx.session.user), _folder(tx.session.folder)
        earlier = uow.get(RUN, self.from_run) if self.from_run else None
        uow.subject = id_ = tx.new_run_id()
        began = starting.start(
            id_,
            entry,
            tx.session.id,
            self.params or {},
            folder,
            earlier,
            caller,
            used=versions.used_by(tx.dispatcher.repository, uow, entry),
            requested_by=self.requested_by,
            watched=tx.session.watched,
        )
        run = uow.record(RUN, id_, began)
        if tx.dispatcher.runs_commands_of(run):
            parameters.secrets(secrets_of(*run.protocols), os.environ)
        uow.record(PLAN, tx.session.plan_id, rules.insert(plan, run, self.after, tx.metadata))
        lock = uow.get(PROTOCOL_LOCK, lock_id := lock_id_of(entry.id))
        uow.record(PROTOCOL_LOCK, lock_id, protocol_lock.enter(lock, run, tx.metadata))
        if earlier:
            tx.record(carrying.carry_over(run, earlier, caller))
        interrupted = [(uow.get(RUN, ref.run_id), ref.step_id) for ref in lock.interrupted_steps]
        if run.declared.has_effects:
            interrupted += attention.interrupted_in_open_runs(tx, entry.id)
        tx.record(carrying.inherit(tx.run, interrupted, caller))


class Decide(RunChange):
    """Answers the condition in words that the run has come to."""

    WORKS = True
    answer: StrictBool
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(flow.decide(tx.run, self.answer, self.reason, tx.caller))


class Redo(RunChange):
    """Has a closed step, and those after it, done again as new instances."""

    WORKS = True
    index: Index
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        run, place = tx.run, step_at(tx, self.index)
        if isinstance(place, int) or place[0].id != run.id:
            raise Refused("cannot_redo", f"Step {self.index} is no step of the running run.")
        tx.record(redo.redo(*place, self.reason, tx.caller))


class Pause(RunChange):
    """The user has said to wait. The turn may end, and locked calls stay locked."""

    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(starting.pause(tx.run, self.reason, tx.caller))


class Resume(RunChange):
    WORKS = True

    def decide(self, tx: Transaction) -> None:
        tx.record(starting.resume(tx.run, tx.caller))


class Finish(RunChange):
    WORKS = True
    report: Annotated[str, Text("report")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.finish(tx.run, self.report, tx.caller))


class Cancel(RunChange):
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.cancel(tx.run, self.reason, tx.caller))


class Fail(RunChange):
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.fail(tx.run, self.reason, tx.caller))


class Ask(MainAgentCommand):
    """Holds the run until the user replies, a field is set, or an operator reviews the step."""

    question: Annotated[str, Text("question")]
    field: str | None = None
    review: bool = False

    def decide(self, tx: Transaction) -> None:
        tx.record(holds.ask(tx.run, self.question, self.field, self.review, tx.caller))

    def reply(self, tx: Transaction) -> Hold:
        return hold_view(tx.run, holds.asked(tx.run, self.field, self.review))


def _folder(given: str | None) -> str:
    if given == "":  # a remote caller named none, and the server's own would mislead
        return ""
    try:
        return limits.note(str(Path(given or "").absolute()), "working folder")
    except FileNotFoundError:
        raise Refused(
            "invalid_argument", "The working folder is gone. Change to one that exists."
        ) from None
