"""One attempt at a change, and what follows from it for the run and for other streams."""

from collections.abc import Iterable
from itertools import count
from typing import Any

from bythebook import lookup
from bythebook.dispatch.transport import SessionContext
from bythebook.domain import four_eyes, protocol_lock
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.events import CheckNeeded, Event, EventMetadata, derived_id
from bythebook.domain.four_eyes import ACT, ACTS_ID
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.guard import keeping, standing
from bythebook.domain.guard.memory import MEMORY, opening
from bythebook.domain.guard.standing import STANDING
from bythebook.domain.ids import STANDING_LOCKS_ID, memory_id
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.roles import NO_ROLES, ROLES, ROLES_ID, Roles
from bythebook.domain.run import carrying
from bythebook.domain.run.advance import advance, is_at_rest, needs_roles
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Run


class Transaction:
    """What a change is decided in. Once it is committed, the reply is read from it."""

    def __init__(self, session: SessionContext, uow: UnitOfWork, caller: Caller, seed: str = ""):
        self.session = session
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

    def run_view(self) -> Run:
        return lookup.view_of(self.uow, self.run.id)

    def record(self, decision: Iterable[Event | CheckNeeded]) -> ProtocolRun:
        return self.uow.record(RUN, self.run.id, decision)

    @property
    def approver(self) -> Caller:
        """The caller with their groups, which only an answer or a waiver needs."""
        kept = self.uow.get(GROUPS, GROUPS_ID).of(self.metadata["by"])
        return self.caller._replace(groups=self.caller.groups | kept)

    def require_second(self, act: str, about: str = "") -> None:
        """For whatever weakens a control. `act` says all that two people must agree on.

        A person has one request at a time `about` a thing that can be changed in several ways.
        """
        if self.caller.four_eyes:
            self.uow.apply(ACT, ACTS_ID, four_eyes.second, act, about or act, self.caller)

    def withdraw_request(self, about: str) -> None:
        self.uow.apply(ACT, ACTS_ID, four_eyes.withdraw, about, self.caller)

    def new_run_id(self) -> str:
        """It is the same when the command is decided again with the result of a check."""
        ids = (derived_id("run", self.seed, str(number)) for number in count())
        return next(each for each in ids if self.uow.find(RUN, each) is None)


def follow_run(
    uow: UnitOfWork, run_id: str, before: ProtocolRun | None, caller: Caller
) -> CheckNeeded | None:
    """Advances a run as far as it goes by itself, and returns the check that it stopped for.

    `before` is the run as the other streams know it.
    """
    run, need = uow.get(RUN, run_id), None
    while not (uow.awaited or is_at_rest(run)):
        if not (due := advance(run, roles_for(uow, run), caller)):
            break
        if isinstance(due[-1], CheckNeeded):
            need = due[-1]
            break
        run = uow.record(RUN, run_id, due)
    if run is not before:
        _tell_the_others(uow, before, run, caller)
    return need


def follow_entry(uow: UnitOfWork, before: Entry | None, id_: str, metadata: EventMetadata) -> None:
    if changed := list(standing.follow(before, uow.states[id_], metadata)):
        uow.record(STANDING, STANDING_LOCKS_ID, changed)


def roles_for(uow: UnitOfWork, run: ProtocolRun) -> Roles:
    """The policies are read only when they matter, so that most runs do not depend on them."""
    return uow.get(ROLES, ROLES_ID) if needs_roles(run) else NO_ROLES


def _tell_the_others(
    uow: UnitOfWork, before: ProtocolRun | None, run: ProtocolRun, caller: Caller
) -> None:
    if rules.must_follow(before, run):
        id_ = plan_id(run.user, run.session)
        uow.record(PLAN, id_, rules.follow(uow.get(PLAN, id_), run, caller.metadata))
    if before and keeping.must_follow(before, run):
        memory = uow.get(MEMORY, id_ := memory_id(before.user, before.session))
        if kept := list(keeping.follow(memory, before, run, caller.metadata)):
            first = opening(memory, before.user, before.session, caller.metadata)
            uow.record(MEMORY, id_, [*first, *kept])
    if before and protocol_lock.must_follow(before, run):
        protocols = run.protocol_ids
        for hold in protocol_lock.newly_reconciled(before, run):
            assert hold.inherited_from
            earlier = uow.get(RUN, hold.inherited_from.run_id)
            uow.record(RUN, earlier.id, carrying.report_back(earlier, run, hold, caller))
            protocols += earlier.protocol_ids
        for id_ in map(lock_id_of, dict.fromkeys(protocols)):
            lock = uow.get(PROTOCOL_LOCK, id_)
            uow.record(PROTOCOL_LOCK, id_, protocol_lock.follow(lock, run, caller.metadata))
