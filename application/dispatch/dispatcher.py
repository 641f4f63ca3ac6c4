"""The dispatcher handles operations against the store. A command takes the same steps each time."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import count
from typing import Annotated, Any, ClassVar, Self

from bythebook.catalog.finding import UnknownName
from bythebook.dispatch import consequences
from bythebook.dispatch.operation import Id, Name, Operation, marks_of
from bythebook.dispatch.policy import CallerPolicy
from bythebook.dispatch.transport import Decided, Handled, R, Transport, needs_database
from bythebook.domain import documents, sub_agents
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.errors import Refused
from bythebook.domain.events import (
    Acknowledged,
    CheckNeeded,
    Event,
    EventMetadata,
    derived_id,
)
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run import execution
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.guards import Caller, Leased, Result
from bythebook.domain.run.state import RUN, Lease, ProtocolRun, StepRef
from bythebook.domain.sub_agents import SUB_AGENTS, sub_agents_id
from bythebook.logs import log, may_be_heard
from bythebook.persistence.repository import Repository
from bythebook.persistence.requests import Request, request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.tables import RunRow
from bythebook.runs import lookup, orders, reports, step_runner

Checks = dict[CheckNeeded, Result | None]


class Transaction:
    """What a command's `decide` and `reply` work with."""

    def __init__(self, dispatcher: "Dispatcher", uow: UnitOfWork, caller: Caller, seed: str = ""):
        self.dispatcher, self.session = dispatcher, dispatcher.session
        self.uow, self.caller, self.metadata = uow, caller, caller.metadata
        self.seed = seed  # the same in every attempt at one command
        self.outcome: Any = None  # what `decide` returned

    @property
    def state(self) -> SessionState:
        return self.session.state(self.uow)

    @property
    def run(self) -> ProtocolRun:
        """The run that the command acts on, with all that has been recorded so far."""
        return rules.require_run(self.uow.get(RUN, self.uow.subject) if self.uow.subject else None)

    def record(self, decision: Iterable[Event | CheckNeeded]) -> ProtocolRun:
        return self.uow.record(RUN, self.run.id, decision)

    @property
    def approver(self) -> Caller:
        """The caller with their groups, which only an answer or a waiver needs."""
        return self.caller._replace(groups=self.uow.get(GROUPS, GROUPS_ID).of(self.metadata["by"]))

    def new_run_id(self) -> str:
        """It is the same when the command is decided again with the result of a check."""
        ids = (derived_id("run", self.seed, str(number)) for number in count())
        return next(each for each in ids if self.uow.find(RUN, each) is None)


class Command(Operation):
    """An operation that records events, in one commit."""

    WORKS: ClassVar[bool] = False  # its sender does the run, so conditions are checked for them
    ACKNOWLEDGED: ClassVar[bool] = True  # its request id is kept even if it records nothing

    def handle(self, dispatcher: "Dispatcher") -> Any:
        command = self.prepare(dispatcher)
        return command.reply(dispatcher.commit(command))

    def prepare(self, dispatcher: "Dispatcher") -> Self:
        """Does what must be done only once, such as finding a whole id or reading a file."""
        return self

    def target(self, tx: Transaction) -> str | None:
        """The id of the run that it acts on: unless it says otherwise, its session's."""
        return tx.state.plan.run_id if tx.session else None

    def protocols(self, tx: Transaction) -> list[documents.Protocol]:
        """Whose secret parameters must be kept out of the store."""
        return tx.run.protocols if tx.uow.subject else []

    def decide(self, tx: Transaction) -> object:
        """Records what the rules decide. It may be called again, so it does nothing else."""
        raise NotImplementedError

    def reply(self, tx: Transaction) -> Any:
        return None

    def request(self, sender: Transport) -> Request | None:
        if (request_id := vars(self).get("request_id")) is None:
            return None
        scope = sender.session.plan_id if sender.session else sender.user
        return request(request_id, scope, type(self).__name__, Operation.given(self))


class RunCommand(Command):
    """Acts on the run that it names, whichever session that is in."""

    run_id: Id

    def prepare(self, dispatcher: "Dispatcher") -> Self:
        return self.model_copy(update={"run_id": dispatcher.run_id(self.run_id)})

    def target(self, tx: Transaction) -> str:
        return self.run_id


class WorkerCommand(RunCommand):
    """Once the worker has lost the lease that it names, it can record nothing."""

    lease_id: str | None = None

    def prepare(self, dispatcher: "Dispatcher") -> Self:
        """A worker gives the whole id, so only a server has to look it up."""
        return super().prepare(dispatcher) if dispatcher.policy.remote else self


class CatchUp(WorkerCommand):
    """Decides nothing. Like any command, it records what the passing of time has brought."""

    def decide(self, tx: Transaction) -> None:
        pass


class GoOn(CatchUp):
    """Also checks the conditions and reads the pinned files that the run has come to."""

    WORKS = True


@dataclass(frozen=True, eq=False, kw_only=True)
class Dispatcher(Transport):
    repository: Repository
    opened_at: datetime  # when the sender's own engine was
    policy: CallerPolicy = CallerPolicy()  # noqa: RUF009 (it is a tuple)

    def send(self, operation: Decided[R] | Handled[R], by: str | None = None) -> R:
        handled: Any = operation
        reply: R = handled.handle(self.acting_as(by))
        return reply

    def close(self) -> None:
        self.repository.store.close()

    def commit(self, command: Command, checks: Checks | None = None) -> Transaction:
        """Commits a prepared command, and then checks any condition that it has led to.

        That comes second, so that a crash in a slow check cannot lose what the command recorded.
        """
        tx = self._commit(command, checks)
        run = tx.run if command.WORKS and tx.uow.subject else None
        if not run or run.declared.is_plain or next_action(run).kind is not ActionKind.DECIDE:
            return tx
        if self.policy.reports is not None and command.request(self) is None:
            return tx  # a client that is ordered to run a check would have the command done twice
        try:
            tx.uow = self._commit(GoOn(run_id=run.id, lease_id=vars(command).get("lease_id"))).uow
        except reports.CheckOrdered:
            raise
        except Refused:  # as for a missing secret. The command stands, and the next is told
            pass
        return tx

    def _commit(self, command: Command, checks: Checks | None = None) -> Transaction:
        """Decides a command until it lacks no check, and commits what it decided."""
        checks, asked = dict(checks or {}), command.request(self)
        attempts: list[Transaction] = []
        decide = partial(self._decide, command, checks, asked, attempts)
        while True:
            try:
                uow = self.repository.transact(decide, asked)
            except Leased as leased:
                self.take_over(leased)
                continue
            except Refused as refusal:
                log("refused", session=self.session.id, code=refusal.code)
                if isinstance(refusal, UnknownName):
                    raise refusal.with_advice(self.repository) from None
                raise
            if uow.awaited is None:
                break
            need, run = uow.awaited
            assert need not in checks, "A rule asked again for a result that it was given."
            checks[need] = self.check(run, need)
        if may_be_heard():
            _log(uow)
        return Transaction(self, uow, attempts[-1].caller) if uow.repeated else attempts[-1]

    def _decide(
        self,
        command: Command,
        checks: Checks,
        asked: Request | None,
        attempts: list[Transaction],
        uow: UnitOfWork,
    ) -> None:
        seed = attempts[0].seed if attempts else asked.key if asked else ""
        caller = Caller(self.metadata(), 1, checks, None, self.policy.four_eyes)
        attempts.append(tx := Transaction(self, uow, caller, seed or os.urandom(16).hex()))

        # Time has passed since the last command. What follows from that stands, come what may.
        if target := command.target(tx):
            uow.subject = target
            tx.caller = self._caller_in(tx, command)
            need = consequences.follow_run(uow, target, tx.run, tx.caller)
            uow.keep()
            if need:
                tx.record([need])
                return

        if marks_of(type(command)):
            command = command.masked(step_runner.mask_for(*command.protocols(tx)))
        before = dict(uow.states)
        tx.outcome = command.decide(tx)
        caller = tx.caller._replace(works=False)
        for run in uow.changed(RUN):
            consequences.follow_run(uow, run.id, before.get(run.id, run.state), caller)
        for entry in uow.changed(ENTRY):
            consequences.follow_entry(uow, entry.state, entry.id, tx.metadata)

        if self.session and asked and not uow.events and command.ACKNOWLEDGED:
            uow.record(PLAN, self.session.plan_id, [Acknowledged(**tx.metadata)])
        if self.session.sub_agent and uow.events:
            id_ = sub_agents_id(self.session.user, self.session.id)
            joined = sub_agents.join(uow.get(SUB_AGENTS, id_), self.session.sub_agent, tx.metadata)
            uow.record(SUB_AGENTS, id_, joined)

    def _caller_in(self, tx: Transaction, command: Command) -> Caller:
        """With the run's place in its plan, for messages, and the epoch of a worker's lease."""
        run, epoch = tx.run, None
        if lease_id := vars(command).get("lease_id"):
            epoch = run.epoch_of(lease_id)
        id_ = self.session.plan_id if self.session else plan_id(run.user, run.session)
        plan = tx.uow.get(PLAN, id_)
        position = plan.run_position if plan.run_id == run.id else 1
        checks, four_eyes = tx.caller.checks, self.policy.four_eyes
        return Caller(tx.metadata, position, checks, epoch, four_eyes, works=command.WORKS)

    def take_over(self, leased: Leased) -> None:
        """Ends the lease of a worker that is gone. One that lives is not disturbed."""
        run, lease = leased.run, leased.run.lease
        assert lease
        if not self.is_deserted(lease):
            raise Refused(leased.code, leased.message) from None
        in_doubt = {step: [StepRef(run.id, step)] for step in run.current if run.in_doubt(step)}
        self.send(EndLease(run_id=run.id, ended=lease.id, survivors=self.steps.survivors(in_doubt)))

    def is_deserted(self, lease: Lease) -> bool:
        beats = self.repository.store.heartbeats
        return self.steps.has_left(lease) or not beats.is_beating(lease.id)

    # For handlers

    def metadata(self) -> EventMetadata:
        return EventMetadata(at=self.clock.now(), by=self.user, via=self.channel)

    def look(self) -> SessionState:
        """The session as it is now, once any wait or approval whose time is up has ended."""
        now = self.repository.view(self.session.state)
        if now.run and (due_at := now.run.due_at) and due_at <= self.clock.now():
            return self.commit(CatchUp(run_id=now.run.id)).state
        return now

    def read_run(self, run_id: str) -> ProtocolRun:
        return self.repository.read(RUN, run_id)

    def visible_runs(self) -> list[tuple[str, str]]:
        return [] if self.policy.sees_all_runs else [("user_name = ?", self.user)]

    def run_id(self, given: str) -> str:
        """The whole id of a run that the sender may see."""
        return lookup.by_id(self.repository, RunRow, given, "run", where=self.visible_runs()).id

    def runs_commands_of(self, run: ProtocolRun) -> bool:
        return self.steps.runner is not None and self.policy.allows_commands_in(run.folder)

    def executes(self, now: SessionState) -> bool:
        """Whether the sender's `execute` would run a command, here or on its own machine."""
        return self.policy.may_execute or now.run is None or self.runs_commands_of(now.run)

    def check(self, run: ProtocolRun, need: CheckNeeded) -> Result | None:
        """The result of a check, or None if nobody may run it."""
        order = orders.check_order(run, need)
        if self.runs_commands_of(run):
            return self.steps.check(order, self.cancel)
        return None if self.policy.reports is None else reports.reported(order, self.policy.reports)


class EndLease(WorkerCommand):
    """Holds the run if a command was left in doubt. With no `lease_id`, the lease has lapsed."""

    ended: Annotated[str, Name("lease's id")]
    survivors: dict[str, list[int]]

    def handle(self, dispatcher: Dispatcher) -> None:
        command = self.prepare(dispatcher)
        run = dispatcher.read_run(command.run_id)
        if run.lease and run.lease.id == self.ended:
            advice: Checks = {}
            for step in filter(run.in_doubt, run.current):
                if run.spec(step).check and not run.spec(step).idempotent:
                    need = CheckNeeded(run.id, step)
                    with suppress(Refused):  # as when a secret is missing: then there is no advice
                        advice[need] = dispatcher.check(run, need)
            dispatcher.commit(command, advice)
        dispatcher.repository.store.heartbeats.forget(self.ended)

    def decide(self, tx: Transaction) -> None:
        tx.record(execution.end_lease(tx.run, self.ended, self.survivors, tx.caller))


def local(transport: Transport) -> Dispatcher:
    """For work that takes the database itself."""
    if not isinstance(transport, Dispatcher):
        raise needs_database()
    return transport


def _log(uow: UnitOfWork) -> None:
    run = uow.states.get(uow.subject or "")
    about = (
        {"session": run.session, "run": run.id, "version": run.version}
        if isinstance(run, ProtocolRun)
        else {}
    )
    for stream_id, event in uow.events:
        log(event.TOPIC, logging.INFO, stream=stream_id, **about)
