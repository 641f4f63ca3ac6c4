"""Moving an open run to another session, with its progress. An operator's act."""

from bythebook.domain import limits, scratchpad
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import RunMovedAway
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.run import starting
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.persistence.requests import request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.views import Run
from bythebook.runs import lookup
from bythebook.runtime import Actor, Runtime


def hand_over(
    runtime: Runtime,
    actor: Actor,
    run_id: str,
    session: str,
    user: str | None,
    with_scratchpad: bool,
    request_id: str | None,
) -> Run:
    limits.name(session, "session id")
    if user is not None:
        limits.name(user, "user")
    run_id = lookup.run_id(runtime.repository, run_id)

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        uow.subject, run = run_id, uow.get(RUN, run_id)
        moved = uow.record(RUN, run_id, starting.hand_over(run, user or run.user, session, caller))
        old, new = plan_id(run.user, run.session), plan_id(moved.user, session)
        plan = uow.get(PLAN, new)
        rules.require_no_run(
            uow.get(RUN, plan.run_id) if plan.run_id else None, f"Session {session}"
        )
        uow.record(PLAN, old, [RunMovedAway(**caller.metadata)])
        uow.record(PLAN, new, rules.insert(plan, moved, None, caller.metadata))
        if with_scratchpad:
            theirs, ours = (uow.get(SCRATCHPAD, scratchpad_id(id_)) for id_ in (new, old))
            text = "\n".join(filter(None, [theirs.text, ours.text]))
            uow.record(
                SCRATCHPAD, scratchpad_id(new), scratchpad.write(theirs, text, caller.metadata)
            )

    asked = request(request_id, actor.name, "hand over", run_id, session, user, with_scratchpad)
    return lookup.view_of(runtime.command(actor, decide, asked), run_id)
