"""What waits for a person, and their answers."""

from fastapi import APIRouter

from bythebook.adapters.server.access import AsOperator, AsReader
from bythebook.adapters.server.routes.common import Body, Page, RequestId
from bythebook.projections.views import Hold

router = APIRouter(prefix="/holds", tags=["holds"])


class Answer(Body):
    choice: str | None = None
    note: str | None = None


@router.get("")
def list_holds(engine: AsReader) -> Page[Hold]:
    return Page(items=engine.holds())


@router.post("/{hold_id}/answer")
def answer(engine: AsOperator, hold_id: str, given: Answer, request_id: RequestId = None) -> Hold:
    return engine.answer(hold_id, given.choice, note=given.note, request_id=request_id)
