"""The dispatcher runs operations against the store. Every change takes the same steps."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bythebook import lookup
from bythebook.commands import orders
from bythebook.dispatch.arguments import without_secrets
from bythebook.dispatch.change import Change, Checks
from bythebook.dispatch.declaration import Arguments, Operation
from bythebook.dispatch.policy import CallerPolicy
from bythebook.dispatch.transaction import Transaction
from bythebook.dispatch.transport import Transport, needs_database
from bythebook.domain.errors import Refused
from bythebook.domain.events import (
    CheckNeeded,
    EventMetadata,
)
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.run import execution
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.advance import is_at_rest
from bythebook.domain.run.guards import Caller, Leased, Result
from bythebook.domain.run.state import RUN, Lease, ProtocolRun, StepRef
from bythebook.domain.tokens import Role
from bythebook.logs import log, may_be_heard
from bythebook.persistence.repository import Repository
from bythebook.persistence.requests import Request, request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.tables import RunRow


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
        change = Change(self.session, self.metadata, self.policy, decide, request_id, **how)
        tx = self._commit(change)
        run = tx.run if change.works and tx.uow.subject and not change.hurried else None
        if not run or is_at_rest(run) or next_action(run).kind is not ActionKind.DECIDE:
            return tx
        if self.policy.reports is not None and request_id is None:
            return tx  # a client that is ordered to run a check would have the command done twice
        with suppress(Refused):  # as for a missing secret. The command stands, and the next is told
            go_on = replace(change, decide=_nothing, request=None, run_id=run.id, checks={})
            tx.uow = self._commit(go_on).uow
        return tx

    def catch_up(self, run_id: str, **how: Any) -> Transaction:
        """Records what time has brought. If it `works`, conditions and pinned files are checked."""
        return self.commit(_nothing, run_id=run_id, **how)

    def _commit(self, change: Change) -> Transaction:
        """Decides a change until it lacks no check, and commits what it decided."""
        while True:
            try:
                uow = self.repository.transact(change.attempt, change.request)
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
            assert need not in change.checks, "A rule asked again for a result that it was given."
            for each in (need, *need.more):
                change.checks[each._replace(more=())] = self.check(run, each)
        if may_be_heard():
            _log(uow)
        return Transaction(self.session, uow, change.tx.caller) if uow.repeated else change.tx

    def take_over(self, leased: Leased) -> None:
        """Ends the lease of a worker that is gone. One that lives is not disturbed."""
        run, lease = leased.run, leased.run.lease
        assert lease
        if not self.is_deserted(lease):
            raise Refused(leased.code, leased.message) from None
        in_doubt = {step: [StepRef(run.id, step)] for step in run.current if run.in_doubt(step)}
        # The sender's own command is under way, so they are ordered to run no check for advice.
        here = replace(self, policy=self.policy._replace(reports=None))
        here.end_lease(run.id, lease.id, self.steps.survivors(in_doubt))

    def end_lease(
        self, run_id: str, ended: str, survivors: dict[str, list[int]], lease_id: str | None = None
    ) -> None:
        """Holds the run if a command was left in doubt. With no `lease_id`, the lease lapsed."""
        run = self.read_run(run_id)
        if run.lease and run.lease.id == ended:
            advice: Checks = {}
            for step in filter(run.in_doubt, run.current):
                if run.spec(step).check and not run.spec(step).idempotent:
                    need = CheckNeeded(run.id, step)
                    with suppress(Refused):  # as when a secret is missing: then there is no advice
                        advice[need] = self.check(run, need)
            if self.policy.reports and self.policy.reports.wanted:
                return  # the request comes again, with that report
            self.commit(
                lambda tx: tx.record(execution.end_lease(tx.run, ended, survivors, tx.caller)),
                run_id=run_id,
                lease_id=lease_id,
                checks=advice,
            )
        self.repository.store.forget_beats(ended)

    def is_deserted(self, lease: Lease) -> bool:
        return self.steps.has_left(lease) or not self.repository.store.is_beating(lease.id)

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
        if self.policy.role is Role.APPROVER:
            return lookup.asked_about(self.repository, given, self.approver())
        return lookup.by_id(self.repository, RunRow, given, "run", where=self.visible_runs()).id

    def approver(self) -> Caller:
        """The sender as the rules see them, for questions that record nothing."""
        groups = self.policy.groups | self.repository.read(GROUPS, GROUPS_ID).of(self.user)
        return Caller(self.metadata(), four_eyes=self.policy.four_eyes, groups=groups)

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
