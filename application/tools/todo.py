"""The `todo` tool: the agent's plan, with its runs' steps in it."""

from pydantic import Field

from bythebook.domain.errors import Refused
from bythebook.domain.plan.events import PlannedStep
from bythebook.domain.progress import StepStatus, Update
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import replies
from bythebook.sessions import artifacts, planning, turns
from bythebook.sessions.desk import Desk
from bythebook.tools.handler import Arguments, Handler, Reply

MANUAL = """\
Your plan. It is stored, so it outlives your context. Do not end your turn with steps open.
- set: tasks, goal; replaces your own steps. The unchanged beginning keeps its progress, and a \
running protocol's steps stay
- update: index, status, validation. A protocol's steps go in order and stay closed. Skip one \
only if its result already exists
- read"""


class Produced(Arguments):
    name: str
    path: str
    type: str
    description: str | None = None


class TodoArguments(Arguments):
    tasks: list[str | PlannedStep] | None = None
    goal: str | None = None
    index: int | None = Field(default=None, description="The step's position, from 1")
    status: StepStatus | None = None
    validation: str = Field(default="", description="What you saw that proves it; needed to close")
    summary: str = Field(default="", description="What later steps need to know")
    artifacts: list[Produced] = Field(default=[], description="Files that the step produced")
    needs_approval: str = Field(default="", description="With in_progress: ask a person, and wait")


def _set(desk: Desk, given: TodoArguments, request_id: str | None) -> Reply:
    if given.tasks is None:
        raise Refused("invalid_argument", "set needs tasks: a list of your own steps.")
    return _listing(desk, planning.set_plan(desk, given.tasks, given.goal, request_id))


def _update(desk: Desk, given: TodoArguments, request_id: str | None) -> Reply:
    if given.index is None or given.status is None:
        raise Refused("invalid_argument", "update needs the step's index and its new status.")
    produced = artifacts.parsed([dict(each) for each in given.artifacts])
    said = Update(given.status, given.validation, given.summary, produced, given.needs_approval)
    uow = planning.update(desk, given.index, said, request_id)
    now, step = desk.situation(uow), planning.step_at(desk, uow, given.index)
    return Reply(now, replies.updated(now, step), step.to_dict())


def _read(desk: Desk, _: TodoArguments, request_id: str | None) -> Reply:
    notice = turns.restart_notice(desk)
    reply = desk.runtime.repository.view(lambda uow: _listing(desk, uow))
    return reply._replace(lines=[*reply.lines, notice]) if notice else reply


def _listing(desk: Desk, uow: UnitOfWork) -> Reply:
    now, steps = desk.situation(uow), planning.listed(desk, uow)
    return Reply(now, replies.plan(now, steps), {"steps": [step.to_dict() for step in steps]})


HANDLER = Handler(
    "todo",
    MANUAL,
    TodoArguments,
    {"set": _set, "update": _update, "read": _read},
    for_sub_agents=True,
)
