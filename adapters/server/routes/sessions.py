"""A session: the agent's tools, the same commands with typed results, and each turn's texts."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter
from fastapi import Body as Json
from pydantic import Field, StrictInt

from bythebook.adapters.server.routes.common import Body, Encoded, Page, RequestId, Text
from bythebook.adapters.server.routes.runs import visible_run
from bythebook.adapters.server.routes.seat import MayNeedChecks, Seat
from bythebook.projections.views import Hold, Run, Step
from bythebook.runs.lookup import DEFAULT_PAGE
from bythebook.tools.tool import ToolResult

router = APIRouter(prefix="/sessions/{session_id}", tags=["sessions"])


@dataclass
class ToolDefinition:
    name: str
    description: str
    input_schema: dict[str, Any]


class Call(MayNeedChecks):
    tool: str
    arguments: Any = None


class NewPlan(Body):
    tasks: list[str | dict[str, str | None]]
    goal: str | None = None


class StepUpdate(MayNeedChecks):
    index: StrictInt
    status: str
    validation: str | None = None
    summary: str = ""
    artifacts: list[dict[str, str]] = Field(default=[], description="Each {name, path, type}.")
    needs_approval: str = ""


class Start(MayNeedChecks):
    name: str
    params: dict[str, Any] | None = None
    after: StrictInt | None = None
    from_run: str | None = None


class Question(Body):
    question: str
    field: str | None = None
    review: bool = False


class Finish(MayNeedChecks):
    report: str


class Reason(Body):
    reason: str


# Tools


@router.get("/tools")
def list_tools(seat: Seat) -> Page[ToolDefinition]:
    tools = seat.session().tools()
    return Page(items=[ToolDefinition(t.name, t.description, t.schema) for t in tools])


@router.post("/tools/{tool}")
def call_tool(
    seat: Seat,
    tool: Encoded,
    arguments: Annotated[dict[str, Any], Json()],
    request_id: RequestId = None,
) -> ToolResult:
    """Takes the model's arguments as they are. A refusal is a result, with the status 200."""
    return seat.session().call(tool, arguments, request_id=request_id)


@router.post("/call")
def call_tool_with_reports(seat: Seat, given: Call, request_id: RequestId = None) -> ToolResult:
    """For a host that runs checks. Its reports lie beside the arguments, where no model writes."""
    return seat.session(given.reports).call(given.tool, given.arguments, request_id=request_id)


# The plan


@router.get("/todo")
def todo(seat: Seat) -> Page[Step]:
    return Page(items=seat.session().todo())


@router.put("/todo")
def set_plan(seat: Seat, given: NewPlan, request_id: RequestId = None) -> Page[Step]:
    """Replaces the agent's own steps. A running run's steps stay."""
    tasks: list[Any] = given.tasks
    return Page(items=seat.session().set_plan(tasks, goal=given.goal, request_id=request_id))


@router.post("/update")
def update(seat: Seat, given: StepUpdate, request_id: RequestId = None) -> Step:
    return seat.session(given.reports).update(
        given.index,
        given.status,
        given.validation,
        summary=given.summary,
        artifacts=given.artifacts,
        needs_approval=given.needs_approval,
        request_id=request_id,
    )


# The run


@router.post("/start")
def start(seat: Seat, given: Start, request_id: RequestId = None) -> Run:
    earlier = given.from_run and visible_run(seat.engine, seat.principal, given.from_run).id
    return seat.session(given.reports).start(
        given.name, given.params, after=given.after, from_run=earlier, request_id=request_id
    )


@router.get("/status")
def status(seat: Seat) -> Run | None:
    """The running run, or null."""
    return seat.session().status()


@router.post("/execute")
def execute(seat: Seat, request_id: RequestId = None) -> Run:
    """Has the server run the current step's command, if it was started with that allowed."""
    return seat.session().execute(request_id=request_id)


@router.post("/ask")
def ask(seat: Seat, given: Question, request_id: RequestId = None) -> Hold:
    return seat.session().ask(
        given.question, field=given.field, review=given.review, request_id=request_id
    )


@router.post("/finish")
def finish(seat: Seat, given: Finish, request_id: RequestId = None) -> Run:
    return seat.session(given.reports).finish(given.report, request_id=request_id)


@router.post("/cancel")
def cancel(seat: Seat, given: Reason, request_id: RequestId = None) -> Run:
    return seat.session().cancel(given.reason, request_id=request_id)


@router.post("/fail")
def fail(seat: Seat, given: Reason, request_id: RequestId = None) -> Run:
    return seat.session().fail(given.reason, request_id=request_id)


@router.get("/runs")
def session_runs(seat: Seat, limit: int = DEFAULT_PAGE) -> Page[Run]:
    """The newest. /v1/runs pages through all of them."""
    return Page(items=seat.session().runs(limit))


# Each turn


@router.get("/reminder")
def reminder(seat: Seat) -> Text:
    """What to tell the model before each call, while a run is open."""
    return Text(text=seat.session().reminder())


@router.post("/stop")
def stop_nudge(seat: Seat) -> Text:
    """The model would end its turn. If there is a text, give it that and go on."""
    return Text(text=seat.session().stop_nudge())


@router.post("/turn", status_code=204)
def new_turn(seat: Seat) -> None:
    """Human input has arrived."""
    seat.session().new_turn()


@router.post("/restart-notice")
def restart_notice(seat: Seat) -> Text:
    """Points out, once, a step that was left in progress before `opened_at`."""
    return Text(text=seat.session().restart_notice())
