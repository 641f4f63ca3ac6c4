"""Runs, in every session. An agent sees its own person's, and learns nothing of the others."""

from fastapi import APIRouter

from bythebook.adapters.server.access import (
    READERS,
    AsAnybody,
    AsOperator,
    Bearer,
    Principal,
)
from bythebook.adapters.server.routes.common import Body, Encoded, RequestId
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.projections.views import Run

router = APIRouter(prefix="/runs", tags=["runs"])


class Waiver(Body):
    step: str | int
    reason: str


class Destination(Body):
    session: str
    user: str | None = None
    scratchpad: bool = False


class FieldValue(Body):
    value: str


def visible_run(engine: Engine, principal: Principal, run_id: str) -> Run:
    if principal.role in READERS:
        return engine.run(run_id)
    try:
        if (run := engine.run(run_id)).user == principal.person:
            return run
    except Refused:
        pass
    raise Refused("no_such_run", f"There is no run {run_id!r:.60}. `bythebook runs` lists them.")


@router.get("/{run_id}")
def get_run(engine: AsAnybody, principal: Bearer, run_id: Encoded) -> Run:
    return visible_run(engine, principal, run_id)


@router.post("/{run_id}/waive")
def waive(engine: AsOperator, run_id: Encoded, given: Waiver, request_id: RequestId = None) -> Run:
    """Excuses a step (2 or "s2") or a post-check ("p1")."""
    return engine.waive(run_id, given.step, given.reason, request_id=request_id)


@router.post("/{run_id}/hand-over")
def hand_over(
    engine: AsOperator, run_id: Encoded, given: Destination, request_id: RequestId = None
) -> Run:
    """Moves an open run to a session of `user`, or of whoever has it now."""
    return engine.hand_over(
        run_id, given.session, user=given.user, scratchpad=given.scratchpad, request_id=request_id
    )


@router.put("/{run_id}/fields/{field}", status_code=204)
def set_field(engine: AsOperator, run_id: Encoded, field: Encoded, given: FieldValue) -> None:
    """Gives a run a value that it waits for. The next sweep wakes it."""
    engine.set_field(run_id, field, given.value)
