"""The operations on a session's run."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator

from bythebook.catalog.finding import find
from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Id, Name, Operation, RequestId, Text, Verbatim
from bythebook.domain import limits, parameters, protocol_lock
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.events import Event
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.run import ending, holds, starting
from bythebook.domain.run.events import CommandEnded, LeaseTaken
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.requests import request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.views import Hold, Run, hold_view, run_view
from bythebook.runs import lookup
from bythebook.runs.step_runner import commands_off
from bythebook.sessions.planning import Index


def _params(given: object) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise Refused("invalid_argument", "Parameters are a mapping of names to values.")
    return {str(name): value for name, value in (given or {}).items()}


Params = Annotated[
    Mapping[str, Any] | None, BeforeValidator(_params), Verbatim(code="invalid_parameter")
]


class Status(Operation):
    """The running run, if there is one."""

    def handle(self, dispatcher: Dispatcher) -> Run | None:
        plan, run = dispatcher.look()
        return run_view(run, plan.positions_of(run.id)) if run else None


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

    DIGEST = "start", "name", "params", "after", "from_run"
    name: Annotated[str, Name("name or id")]
    params: Params = None
    after: Index | None = None
    from_run: Id | None = None

    def prepare(self, dispatcher: Dispatcher) -> Self:
        earlier = dispatcher.run_id(self.from_run) if self.from_run else None
        return self.model_copy(update={"params": self.params or {}, "from_run": earlier})

    def protocol(self, tx: Transaction) -> Protocol:
        rules.require_no_run(tx.state.run)
        return starting.runnable(find(tx.uow, self.name, tx.session.user))

    def decide(self, tx: Transaction) -> None:
        uow, caller, (plan, running) = tx.uow, tx.caller, tx.state
        rules.require_no_run(running)
        entry, folder = find(uow, self.name, tx.session.user), _folder(tx.session.folder)
        earlier = uow.get(RUN, self.from_run) if self.from_run else None
        uow.subject = id_ = tx.new_run_id()
        began = starting.start(
            id_, entry, tx.session.id, self.params or {}, folder, earlier, caller
        )
        run = uow.record(RUN, id_, began)
        if tx.dispatcher.runs_commands_of(run):
            parameters.secrets(run.protocol.params, os.environ)
        uow.record(PLAN, tx.session.plan_id, rules.insert(plan, run, self.after, tx.metadata))
        lock = uow.get(PROTOCOL_LOCK, lock_id := lock_id_of(entry.id))
        uow.record(PROTOCOL_LOCK, lock_id, protocol_lock.enter(lock, run, tx.metadata))
        if earlier:
            tx.record(starting.carry_over(run, earlier, caller))
        interrupted = [(uow.get(RUN, ref.run_id), ref.step_id) for ref in lock.interrupted_steps]
        tx.record(starting.inherit(tx.run, interrupted, caller))


class Finish(RunChange):
    DIGEST = "finish", "report"
    report: Annotated[str, Text("report")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.finish(tx.run, self.report, tx.caller))


class Cancel(RunChange):
    DIGEST = "cancel", "reason"
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.cancel(tx.run, self.reason, tx.caller))


class Fail(RunChange):
    DIGEST = "fail", "reason"
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.fail(tx.run, self.reason, tx.caller))


class Ask(MainAgentCommand):
    """Holds the run until the user replies, a field is set, or an operator reviews the step."""

    DIGEST = "ask", "question", "field", "review"
    question: Annotated[str, Text("question")]
    field: str | None = None
    review: bool = False

    def decide(self, tx: Transaction) -> None:
        tx.record(holds.ask(tx.run, self.question, self.field, self.review, tx.caller))

    def reply(self, tx: Transaction) -> Hold:
        return hold_view(tx.run, holds.asked(tx.run, self.field, self.review))


class Execute(Operation):
    """Has the engine run the current step's command. A server must have that allowed."""

    request_id: RequestId = None

    def handle(self, dispatcher: Dispatcher) -> Run:
        uow, _ = self.attempts(dispatcher)
        assert uow.subject
        return lookup.view_of(uow, uow.subject)

    def attempts(self, dispatcher: Dispatcher) -> tuple[UnitOfWork, list[CommandEnded]]:
        """The session as it was when the worker let go, and how each attempt ended."""
        dispatcher.session.require_main_agent()
        repository = dispatcher.repository
        asked = request(self.request_id, dispatcher.session.plan_id, "execute")
        uow = (asked and repository.first_result(asked)) or self._work(dispatcher)
        assert uow.subject
        run = uow.get(RUN, uow.subject)
        events = list(_under_lease(run, repository.streams.history(run.id, uow.versions()[run.id])))
        uow.record(RUN, run.id, events)
        return uow, [event for event in events if isinstance(event, CommandEnded)]

    def _work(self, dispatcher: Dispatcher) -> UnitOfWork:
        from bythebook.runs import work, worker  # threads are slow to import

        run = rules.require_run(dispatcher.look().run)
        driver = worker.Worker(dispatcher, run.id, worker.Watcher())
        driver.recover()
        secrets = driver.send(work.RequireCommand).secrets
        if dispatcher.policy.remote and not dispatcher.runs_commands_of(run):
            raise commands_off("the server runs none for this run")
        dispatcher.steps.require_ready(secrets)
        with driver.lease(self.request_id) as taken:
            if not taken.repeated and taken.standing.action == "execute":
                driver.execute(taken.standing)
        return dispatcher.repository.as_of(taken.versions, run.id)


def _under_lease(run: ProtocolRun, history: Iterable[Recorded]) -> Iterator[Event]:
    """To the end of the commit that ended the lease, so that a repeat hears of nothing later."""
    ended_at = None
    for event, _ in history:
        if ended_at and (event.at != ended_at or isinstance(event, LeaseTaken)):
            return
        yield event
        run = event.mutate(run)
        ended_at = None if run.lease else event.at


def _folder(given: str | None) -> str:
    if given == "":  # a remote caller named none, and the server's own would mislead
        return ""
    try:
        return limits.note(str(Path(given or "").absolute()), "working folder")
    except FileNotFoundError:
        raise Refused(
            "invalid_argument", "The working folder is gone. Change to one that exists."
        ) from None
