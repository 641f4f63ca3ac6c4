"""Applying a rule to a run, along with what that means for the streams around it."""

from collections.abc import Iterable

from bythebook.domain import protocol_lock
from bythebook.domain.events import Event
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.roles import NO_ROLES, ROLES, ROLES_ID, Roles
from bythebook.domain.run.advance import advance
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.unit_of_work import UnitOfWork


def move(
    uow: UnitOfWork, run: ProtocolRun, decision: Iterable[Event], caller: Caller
) -> ProtocolRun:
    """Opens the holds of the step that is reached, or frees the session if the run has ended."""
    uow.subject = run.id
    moved = uow.record(RUN, run.id, decision)
    if moved.running:
        moved = uow.record(RUN, run.id, advance(moved, roles_for(uow, moved), caller))
    if rules.must_follow(run, moved):
        id_ = plan_id(run.user, run.session)
        uow.record(PLAN, id_, rules.follow(uow.get(PLAN, id_), moved, caller.metadata))
    if protocol_lock.must_follow(run, moved):
        id_ = lock_id_of(run.protocol_id)
        lock = uow.get(PROTOCOL_LOCK, id_)
        uow.record(PROTOCOL_LOCK, id_, protocol_lock.follow(lock, moved, caller.metadata))
    return moved


def roles_for(uow: UnitOfWork, run: ProtocolRun) -> Roles:
    """The policies are read only when a current step has a role."""
    if any(run.spec(step).role for step in run.current):
        return uow.get(ROLES, ROLES_ID)
    return NO_ROLES


def in_plan(uow: UnitOfWork, run: ProtocolRun, caller: Caller) -> Caller:
    """The caller, with the position that the run's steps have in its session's plan."""
    plan = uow.get(PLAN, plan_id(run.user, run.session))
    return caller._replace(position=plan.run_position) if plan.run_id == run.id else caller
