"""What follows from whatever happens to a run: for the run itself, its plan and its protocol."""

from bythebook.domain import protocol_lock
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.protocol_lock import PROTOCOL_LOCK, lock_id_of
from bythebook.domain.roles import NO_ROLES, ROLES, ROLES_ID, Roles
from bythebook.domain.run.advance import advance, needs_roles
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.unit_of_work import UnitOfWork


def follow(uow: UnitOfWork, run_id: str, before: ProtocolRun | None, caller: Caller) -> None:
    """Advances a run as far as it goes by itself. `before` is the run as the others know it."""
    run = uow.get(RUN, run_id)
    while run.running:
        count = len(uow.events)
        run = uow.record(RUN, run_id, advance(run, roles_for(uow, run), caller))
        if len(uow.events) == count:
            break
    if run is before:
        return
    if rules.must_follow(before, run):
        id_ = plan_id(run.user, run.session)
        uow.record(PLAN, id_, rules.follow(uow.get(PLAN, id_), run, caller.metadata))
    if protocol_lock.must_follow(before, run):
        id_ = lock_id_of(run.protocol_id)
        lock = uow.get(PROTOCOL_LOCK, id_)
        uow.record(PROTOCOL_LOCK, id_, protocol_lock.follow(lock, run, caller.metadata))


def roles_for(uow: UnitOfWork, run: ProtocolRun) -> Roles:
    """The policies are read only when they matter, so that most runs do not depend on them."""
    return uow.get(ROLES, ROLES_ID) if needs_roles(run) else NO_ROLES
