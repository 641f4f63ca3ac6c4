"""What waits for a person, their answers, and the policies that decide what must ask."""

from fastapi import APIRouter

from bythebook.adapters.server.access import AsOperator, AsReader
from bythebook.adapters.server.routes.common import Body, Encoded, Page, Paging, RequestId, in_time
from bythebook.domain.roles import Policy
from bythebook.projections.views import Hold

router = APIRouter(tags=["holds"])


class Answering(Body):
    choice: str | None = None
    note: str | None = None


class NewPolicy(Body):
    policy: str


@router.get("/holds")
def list_holds(engine: AsReader, paging: Paging) -> Page[Hold]:
    """Those that are open, oldest first."""

    def key(hold: Hold) -> str:  # those that opened together go by their steps
        return in_time(hold.opened_at, f"{hold.run_id}{hold.step_id or '':>6}{hold.id}")

    return paging.of(engine.holds(), key)


@router.post("/holds/{hold_id}/answer")
def answer(
    engine: AsOperator, hold_id: Encoded, given: Answering, request_id: RequestId = None
) -> Hold:
    """A note with no choice is kept as guidance, and the hold stays open."""
    return engine.answer(hold_id, given.choice, note=given.note, request_id=request_id)


@router.post("/sweep")
def sweep(engine: AsOperator) -> dict[str, int]:
    """Releases the waits whose field is now set."""
    return {"released": engine.sweep()}


@router.get("/roles")
def list_roles(engine: AsReader) -> dict[str, Policy]:
    """Whether steps with each role may run commands."""
    return engine.roles()


@router.put("/roles/{role}", status_code=204)
def set_role(engine: AsOperator, role: Encoded, given: NewPolicy) -> None:
    engine.set_role(role, given.policy)
