"""What every change to the store goes through, in each attempt at it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field

from bythebook.dispatch.policy import CallerPolicy
from bythebook.dispatch.transaction import Transaction, follow_entry, follow_run
from bythebook.dispatch.transport import SessionContext
from bythebook.domain import sub_agents
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.events import (
    Acknowledged,
    CheckNeeded,
    EventMetadata,
    by_the_system,
)
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.domain.sub_agents import SUB_AGENTS, sub_agents_id
from bythebook.persistence.requests import Request
from bythebook.persistence.unit_of_work import UnitOfWork

Checks = dict[CheckNeeded, Result | None]


@dataclass
class Change:
    session: SessionContext
    metadata: Callable[[], EventMetadata]
    policy: CallerPolicy
    decide: Callable[[Transaction], object]
    request: Request | None = None
    run_id: str | None = None  # the run that it acts on, if not that of the plan
    plan_id: str | None = None  # that plan, if not the session's
    lease_id: str | None = None  # a worker that has lost this lease can record nothing
    works: bool = False  # its sender does the run, so conditions are checked for them
    hurried: bool = False  # a host waits for it, so it runs no command
    acknowledged: bool = True  # its request id is kept even if it records nothing
    checks: Checks = field(default_factory=dict)  # the results that are at hand so far
    seed: str = field(default_factory=lambda: os.urandom(16).hex())  # of the ids that it makes
    tx: Transaction = field(init=False)  # the latest attempt

    def attempt(self, uow: UnitOfWork) -> None:
        session, (run, caller) = self.session, self._run_and_caller(uow)
        self.tx = tx = Transaction(
            session, uow, caller, self.request.key if self.request else self.seed
        )

        # Time has passed since the last change. What follows from that stands, come what may.
        if run:
            uow.subject = run.id
            if (due_at := run.due_at) and due_at <= (now := caller.metadata["at"]):
                follow_run(uow, run.id, run, Caller(by_the_system(now)))
            need = follow_run(uow, run.id, uow.get(RUN, run.id), caller)
            uow.keep()
            if need:
                tx.record([need])
                return

        before = dict(uow.states)
        tx.outcome = self.decide(tx)
        caller = caller._replace(works=False)
        for each in uow.changed(RUN):
            follow_run(uow, each.id, before.get(each.id, each.state), caller)
        for entry in uow.changed(ENTRY):
            follow_entry(uow, entry.state, entry.id, tx.metadata)

        if self.request and session and not uow.events and self.acknowledged:
            uow.record(PLAN, session.plan_id, [Acknowledged(**tx.metadata)])
        if session.sub_agent and uow.events:
            id_ = sub_agents_id(session.user, session.id)
            joined = sub_agents.join(uow.get(SUB_AGENTS, id_), session.sub_agent, tx.metadata)
            uow.record(SUB_AGENTS, id_, joined)

    def _run_and_caller(self, uow: UnitOfWork) -> tuple[ProtocolRun | None, Caller]:
        """The caller has the run's place in its plan, for messages, and the epoch of its lease."""
        metadata, checks, four_eyes = self.metadata(), self.checks, self.policy.four_eyes
        groups = self.policy.groups
        id_ = self.plan_id or (self.session.plan_id if self.session else None)
        plan = uow.get(PLAN, id_) if id_ else None
        if not (run_id := self.run_id or (plan and plan.run_id)):
            return None, Caller(metadata, 1, checks, None, four_eyes, groups)
        run = uow.get(RUN, run_id)
        plan = plan or uow.get(PLAN, plan_id(run.user, run.session))
        position = plan.run_position if plan.run_id == run_id else 1
        epoch = run.epoch_of(self.lease_id) if self.lease_id else None
        return run, Caller(
            metadata, position, checks, epoch, four_eyes, groups, self.works, self.hurried
        )
