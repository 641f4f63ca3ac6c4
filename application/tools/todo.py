"""The `todo` tool: the agent's plan, with its runs' steps in it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic.json_schema import SkipJsonSchema

from bythebook.dispatch import Text, Verbatim
from bythebook.domain.errors import Refused
from bythebook.domain.progress import StepStatus
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import replies
from bythebook.sessions import attaching, planning
from bythebook.tools.handler import OR_JSON_TEXT, Agent, Arguments, Handler, Reply, StepIndex

_MANUAL = """\
Your plan, which outlives your context. Do not end your turn with steps open.
- set: tasks, goal; replaces your own steps. An unchanged beginning keeps its progress
- update: index, status, validation. A protocol's steps go in order and stay closed. Skip one \
only with a cause. failed ends the run: after a failed attempt, stay in_progress
- read"""


class Task(Arguments):
    # Models send back what they were shown, with its status and an operator's feedback.
    model_config = ConfigDict(extra="ignore")

    title: str
    description: str = ""


class Produced(Arguments):
    name: str
    path: str
    type: str
    description: str | None = None


def _question(given: object) -> object:
    """Models take the argument for a flag, and "false" must not hold the step."""
    word = str(given).strip().lower()
    if word in ("false", "no", "none", "null"):
        return ""
    return "May I go ahead with this step?" if word in ("true", "yes") else given


class TodoTool(Handler):
    NAME, MANUAL = "todo", _MANUAL

    tasks: Annotated[list[str | Task] | None, Text()] = None
    goal: Annotated[str | None, Text()] = None
    index: StepIndex | None = Field(default=None, description="Position from 1, or id")
    status: StepStatus | None = None
    validation: Annotated[str, Text()] = Field(
        default="", description="What you saw that proves it; needed to close"
    )
    summary: Annotated[str, Text()] = Field(default="", description="What later steps need to know")
    artifacts: Annotated[list[Produced], Text()] = Field(default=[], description="Files produced")
    needs_approval: Annotated[str, Text(), BeforeValidator(_question)] = Field(
        default="", description="With in_progress: what to ask a person"
    )
    outputs: Annotated[dict[str, Any], Verbatim(code="invalid_output"), OR_JSON_TEXT] = Field(
        default={}, description="Values by name; object or JSON text"
    )
    cause: Literal["already_done", "not_applicable"] | None = Field(
        default=None, description="Of a skip; with none, it is a deviation"
    )
    # The paths are read before the call is sent, so that a server gets the files themselves.
    attach: Annotated[list[str | SkipJsonSchema[attaching.File]], Verbatim()] = Field(
        default=[], description="Paths of files to keep as evidence"
    )

    def set(self, agent: Agent) -> Reply:
        if self.tasks is None:
            raise Refused("invalid_argument", "set needs tasks: a list of your own steps.")
        agent.set_plan(**self.model_dump(include={"tasks", "goal"}), request_id=agent.request_id)
        return _listing(agent, agent.tx.uow)

    def update(self, agent: Agent) -> Reply:
        if self.index is None or self.status is None:
            raise Refused("invalid_argument", "update needs the step's index and its new status.")
        if any(isinstance(each, str) for each in self.attach):
            raise attaching.path_not_read()
        fields = self.model_dump(exclude={"tasks", "goal", "attach"}, exclude_unset=True)
        if self.status is not StepStatus.SKIPPED:  # A strict schema makes a model give one anyway.
            fields["cause"] = None
        step = agent.update(**fields, attach=self.attach or (), request_id=agent.request_id)
        run = agent.tx.run if step.run_id else None
        return Reply(replies.updated(agent.now, step, run), step.to_dict())

    def read(self, agent: Agent) -> Reply:
        notice = agent.restart_notice()
        reply = agent.here.repository.view(lambda uow: _listing(agent, uow))
        return reply._replace(lines=[*reply.lines, notice]) if notice else reply


def _listing(agent: Agent, uow: UnitOfWork) -> Reply:
    now, steps = agent.here.session.state(uow), planning.listed(agent.here.session, uow)
    return Reply(replies.plan(now, steps), {"steps": [step.to_dict() for step in steps]}, now)
