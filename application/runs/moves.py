"""Applying a rule to a run, along with what that means for the streams around it."""

from collections.abc import Iterable

from bythebook.domain import interlock
from bythebook.domain.events import Event
from bythebook.domain.interlock import INTERLOCK, interlock_id
from bythebook.domain.plan.events import RunEnded
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.roles import NO_ROLES, ROLES, ROLES_ID, Roles
from bythebook.domain.run import holds
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.ledger.change import Change


def move(
    change: Change, run: ProtocolRun, decision: Iterable[Event], caller: Caller
) -> ProtocolRun:
    """Opens the holds of the step that is reached, or frees the session if the run has ended."""
    change.subject = run.id
    moved = change.decide(RUN, run.id, decision)
    if moved.running:
        return change.decide(RUN, run.id, holds.due(moved, roles_for(change, moved), caller))
    if run.running:
        ended = RunEnded(**caller.act, reached=moved.reached)
        change.decide(PLAN, plan_id(run.user, run.session), [ended])
        if run.protocol.exclusive or interlock.doubts_left_by(moved):
            lock_id = interlock_id(run.protocol_id)
            lock = change.get(INTERLOCK, lock_id)
            change.decide(INTERLOCK, lock_id, interlock.leave(lock, moved, caller.act))
    return moved


def roles_for(change: Change, run: ProtocolRun) -> Roles:
    """The policies are read only when a current step has a role."""
    if any(run.spec(step).role for step in run.current):
        return change.get(ROLES, ROLES_ID)
    return NO_ROLES


def in_plan(change: Change, run: ProtocolRun, caller: Caller) -> Caller:
    """The caller, with the position that the run's steps have in its session's plan."""
    plan = change.get(PLAN, plan_id(run.user, run.session))
    return caller._replace(position=plan.run_position) if plan.run_id == run.id else caller
