"""The dispatcher runs operations against the store. Every change takes the same steps."""

import logging
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from bythebook import lookup
from bythebook.commands import orders
from bythebook.dispatch.arguments import without_secrets
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.dispatch.policy import CallerPolicy
from bythebook.dispatch.transaction import Transaction, follow_entry, follow_run
from bythebook.dispatch.transport import Transport, needs_database
from bythebook.domain import sub_agents
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.errors import Refused
from bythebook.domain.events import (
    Acknowledged,
    CheckNeeded,
    EventMetadata,
)
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run import execution
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.advance import is_at_rest
from bythebook.domain.run.guards import Caller, Leased, Result
from bythebook.domain.run.state import RUN, Lease, ProtocolRun, StepRef
from bythebook.domain.sub_agents import SUB_AGENTS, sub_agents_id
from bythebook.logs import log, may_be_heard
from bythebook.persistence.repository import Repository
from bythebook.persistence.requests import Request, request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.tables import RunRow

Checks = dict[CheckNeeded, Result | None]


class Change(NamedTuple):
    """What `commit` is asked for."""

    decide: Callable[[Transaction], object]
    request: Request | None = None
    run_id: str | None = None  # the run that it acts on, if not that of the plan
    plan_id: str | None = None  # that plan, if not the session's
    lease_id: str | None = None  # a worker that has lost this lease can record nothing
    works: bool = False  # its sender does the run, so conditions are checked for them
    hurried: bool = False  # a host waits for it, so it runs no command
    acknowledged: bool = True  # its request id is kept even if it records nothing
    checks: Checks | None = None  # results that are already at hand


@dataclass(frozen=True, eq=False, kw_only=True)
class Dispatcher(Transport):
    repository: Repository
    opened_at: datetime  # when the sender's own engine was
    policy: CallerPolicy = CallerPolicy()  # noqa: RUF009 (it is a tuple)

    def send(self, operation: Operation, receiver: Any, given: Arguments) -> Any:
        if "by" in given:
            other = self.acting_as(given.pop("by"))
            return other.send(operation, receiver._over(other), given)
        if "request_id" in given:
            scope, stated = self.session.plan_id if self.session else self.user, operation.stated
            given["request_id"] = request(given["request_id"], scope, operation.name, stated(given))
        if not given.keys().isdisjoint(operation.texts):
            given = without_secrets(operation.texts, given, self.steps.secrets.now())
        return operation.function(receiver, **given)

    def close(self) -> None:
        self.repository.store.close()

    def commit(
        self, decide: Callable[[Transaction], object], request_id: str | None = None, **how: Any
    ) -> Transaction:
        """Commits what `decide` records. It may be called again, so it must do nothing else.

        A condition that this leads to is checked afterwards, so that a crash in a slow check
        cannot lose what was decided. `how` is the rest of a `Change`.
        """
        assert request_id is None or isinstance(request_id, Request)
        change = Change(decide, request_id, **how)
        tx = self._commit(change)
        run = tx.run if change.works and tx.uow.subject and not change.hurried else None
        if not run or is_at_rest(run) or next_action(run).kind is not ActionKind.DECIDE:
            return tx
        if self.policy.reports is not None and request_id is None:
            return tx  # a client that is ordered to run a check would have the command done twice
        with suppress(Refused):  # as for a missing secret. The command stands, and the next is told
            go_on = Change(_nothing, run_id=run.id, lease_id=change.lease_id, works=True)
            tx.uow = self._commit(go_on).uow
        return tx

    def catch_up(self, run_id: str, **how: Any) -> Transaction:
        """Records what time has brought. If it `works`, conditions and pinned files are checked."""
        return self.commit(_nothing, run_id=run_id, **how)

    def _commit(self, change: Change) -> Transaction:
        """Decides a change until it lacks no check, and commits what it decided."""
        checks = dict(change.checks or {})
        attempts: list[Transaction] = []
        decide = partial(self._decide, change, checks, attempts)
        while True:
            try:
                uow = self.repository.transact(decide, change.request)
            except Leased as leased:
                self.take_over(leased)
                continue
            except Refused as refusal:
                log("refused", session=self.session.id, code=refusal.code)
                if isinstance(refusal, lookup.UnknownName):
                    raise refusal.with_advice(self.repository) from None
                raise
            if uow.awaited is None:
                break
            need, run = uow.awaited
            assert need not in checks, "A rule asked again for a result that it was given."
            checks[need] = self.check(run, need)
        if may_be_heard():
            _log(uow)
        return Transaction(self.session, uow, attempts[-1].caller) if uow.repeated else attempts[-1]

    def _decide(
        self, change: Change, checks: Checks, attempts: list[Transaction], uow: UnitOfWork
    ) -> None:
        session, asked = self.session, change.request
        seed = attempts[0].seed if attempts else asked.key if asked else os.urandom(16).hex()
        run, caller = self._run_and_caller(change, checks, uow)
        attempts.append(tx := Transaction(session, uow, caller, seed))

        # Time has passed since the last change. What follows from that stands, come what may.
        if run:
            uow.subject = run.id
            need = follow_run(uow, run.id, run, caller)
            uow.keep()
            if need:
                tx.record([need])
                return

        before = dict(uow.states)
        tx.outcome = change.decide(tx)
        caller = caller._replace(works=False)
        for each in uow.changed(RUN):
            follow_run(uow, each.id, before.get(each.id, each.state), caller)
        for entry in uow.changed(ENTRY):
            follow_entry(uow, entry.state, entry.id, tx.metadata)

        if asked and session and not uow.events and change.acknowledged:
            uow.record(PLAN, session.plan_id, [Acknowledged(**tx.metadata)])
        if session.sub_agent and uow.events:
            id_ = sub_agents_id(session.user, session.id)
            joined = sub_agents.join(uow.get(SUB_AGENTS, id_), session.sub_agent, tx.metadata)
            uow.record(SUB_AGENTS, id_, joined)

    def _run_and_caller(
        self, change: Change, checks: Checks, uow: UnitOfWork
    ) -> tuple[ProtocolRun | None, Caller]:
        """The caller has the run's place in its plan, for messages, and the epoch of its lease."""
        metadata, four_eyes = self.metadata(), self.policy.four_eyes
        plan_id_ = change.plan_id or (self.session.plan_id if self.session else None)
        plan = uow.get(PLAN, plan_id_) if plan_id_ else None
        if not (run_id := change.run_id or (plan and plan.run_id)):
            return None, Caller(metadata, 1, checks, None, four_eyes)
        run = uow.get(RUN, run_id)
        plan = plan or uow.get(PLAN, plan_id(run.user, run.session))
        position = plan.run_position if plan.run_id == run_id else 1
        epoch = run.epoch_of(change.lease_id) if change.lease_id else None
        works, hurried = change.works, change.hurried
        return run, Caller(
            metadata, position, checks, epoch, four_eyes, works=works, hurried=hurried
        )

    def take_over(self, leased: Leased) -> None:
        """Ends the lease of a worker that is gone. One that lives is not disturbed."""
        run, lease = leased.run, leased.run.lease
        assert lease
        if not self.is_deserted(lease):
            raise Refused(leased.code, leased.message) from None
        in_doubt = {step: [StepRef(run.id, step)] for step in run.current if run.in_doubt(step)}
        self.end_lease(run.id, lease.id, self.steps.survivors(in_doubt))

    def end_lease(
        self, run_id: str, ended: str, survivors: dict[str, list[int]], lease_id: str | None = None
    ) -> None:
        """Holds the run if a command was left in doubt. With no `lease_id`, the lease lapsed."""
        run = self.read_run(run_id)
        if run.lease and run.lease.id == ended:
            advice: Checks = {}
            for step in filter(run.in_doubt, run.current):
                spec = run.spec(step)
                if spec.check and not spec.idempotent and self.runs_commands_of(run):
                    need = CheckNeeded(run.id, step)
                    with suppress(Refused):  # as when a secret is missing: then there is no advice
                        advice[need] = self.check(run, need)
            self.commit(
                lambda tx: tx.record(execution.end_lease(tx.run, ended, survivors, tx.caller)),
                run_id=run_id,
                lease_id=lease_id,
                checks=advice,
            )
        self.repository.store.heartbeats.forget(ended)

    def is_deserted(self, lease: Lease) -> bool:
        beats = self.repository.store.heartbeats
        return self.steps.has_left(lease) or not beats.is_beating(lease.id)

    # For the bodies of operations

    def metadata(self) -> EventMetadata:
        return EventMetadata(at=self.clock.now(), by=self.user, via=self.channel)

    def look(self) -> SessionState:
        """The session as it is now, once any wait or approval whose time is up has ended."""
        now = self.repository.view(self.session.state)
        if now.run and (due_at := now.run.due_at) and due_at <= self.clock.now():
            return self.catch_up(now.run.id).state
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
        return None if self.policy.reports is None else self.policy.reports.result_of(order)


def _nothing(_: Transaction) -> None:
    pass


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
