"""A session's step context, scratchpad and background tasks."""

from functools import reduce

from fastapi import APIRouter
from pydantic import BaseModel, Field

from bythebook.adapters.server.access import AsOperator, Bearer
from bythebook.adapters.server.routes.common import Body, Encoded, Page, RequestId, Text
from bythebook.adapters.server.routes.seat import Child, Seat
from bythebook.domain.tasks.reports import TaskReport
from bythebook.projections.context import Work
from bythebook.projections.tasks import Manifest, Task
from bythebook.projections.views import Step
from bythebook.sessions.session import Session

router = APIRouter(prefix="/sessions/{session_id}", tags=["long work"])


class Content(Body):
    content: str


class Feedback(Body):
    index: int
    text: str
    user: str | None = Field(default=None, description="Whose session it is, if not the caller's.")


class TaskNews(Body):
    host: str
    reports: list[TaskReport]
    recovered: bool = False


class TurnEnd(Body):
    host: str
    transcript: str | None = None
    running: list[str] | None = None


class Readings(Body):
    found: dict[str, list[TaskReport]] = Field(default={}, description="By transcript.")


class Settled(BaseModel):
    items: list[Manifest]
    unread: dict[str, str] = Field(description="Transcripts worth reading, each with its host.")


@router.get("/context")
def context(seat: Seat) -> Text:
    """All that a model with no history needs for the current step."""
    return Text(text=seat.session().context())


@router.get("/work")
def work(seat: Seat) -> Work:
    """The phase, goal, steps and scratchpad, as data."""
    return seat.session().work()


@router.post("/feedback")
def give_feedback(
    engine: AsOperator, principal: Bearer, session_id: Encoded, given: Feedback, child: Child = ()
) -> Step:
    """An operator's words on a step, shown when it is current."""
    session = reduce(Session.child, child, engine.session(session_id, given.user))
    return session.give_feedback(given.index, given.text, by=principal.person)


@router.get("/scratchpad")
def read_scratchpad(seat: Seat) -> Text:
    return Text(text=seat.session().scratchpad.read())


@router.put("/scratchpad")
def write_scratchpad(seat: Seat, given: Content, request_id: RequestId = None) -> Text:
    return Text(text=seat.session().scratchpad.write(given.content, request_id=request_id))


@router.post("/scratchpad")
def append_to_scratchpad(seat: Seat, given: Content, request_id: RequestId = None) -> Text:
    return Text(text=seat.session().scratchpad.append(given.content, request_id=request_id))


@router.delete("/scratchpad")
def clear_scratchpad(seat: Seat, request_id: RequestId = None) -> Text:
    return Text(text=seat.session().scratchpad.clear(request_id=request_id))


@router.get("/tasks")
def list_tasks(seat: Seat) -> Page[Task]:
    """Oldest first, each followed by its descendants."""
    return Page(items=seat.session().tasks.tree())


@router.post("/tasks", status_code=204)
def record_tasks(seat: Seat, given: TaskNews) -> None:
    """What the host says of its tasks. Saying a thing twice is harmless."""
    seat.session().tasks.record(given.host, given.reports, recovered=given.recovered)


@router.post("/tasks/end-turn")
def end_turn(seat: Seat, given: TurnEnd) -> Manifest | None:
    """Records a manifest of the live tasks, if there are any."""
    tasks = seat.session().tasks
    return tasks.end_turn(given.host, transcript=given.transcript, running=given.running)


@router.post("/tasks/settle")
def settle_tasks(seat: Seat, given: Readings) -> Settled:
    """The server opens no file that a caller names. Read those that are `unread`, and ask again."""
    unread = {}

    def read(host: str, transcript: str) -> list[TaskReport]:
        if transcript not in given.found:
            unread[transcript] = host
        return given.found.get(transcript, [])

    return Settled(items=seat.session().tasks.settle(read), unread=unread)
