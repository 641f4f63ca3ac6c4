"""The operations on a session's plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Name, Operation, RequestId, Text, Verbatim
from bythebook.dispatch.transport import SessionContext
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import PlannedStep
from bythebook.domain.plan.rules import Draft
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import OPEN, Artifact, SkipCause, StepStatus, Update
from bythebook.domain.run import steps
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import todo
from bythebook.projections.views import Step
from bythebook.sessions import artifacts as produced
from bythebook.sessions import attaching

TaskLike = str | Mapping[str, str] | PlannedStep
_STEP_KEYS = {"title", "description", "feedback"}


def _position(index: object) -> object:
    if not isinstance(index, int) or isinstance(index, bool):
        raise Refused(
            "invalid_argument", "A step's index is a whole number, counted from 1, or its id."
        )
    return index


def _position_or_id(index: object) -> object:
    return index if isinstance(index, str) and index[:1].isalpha() else _position(index)


Position = Annotated[int, BeforeValidator(_position)]
Index = Annotated[int | str, BeforeValidator(_position_or_id)]
Outputs = Annotated[Mapping[str, Any] | None, Verbatim(code="invalid_output")]


def _cause(given: str | None) -> str | None:
    if given not in (None, SkipCause.ALREADY_DONE, SkipCause.NOT_APPLICABLE):
        raise Refused("invalid_argument", "A skip's cause is already_done or not_applicable.")
    return given


def _tasks(given: object) -> list[dict[str, str | None]]:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _bad_tasks()
    return list(map(_task, given))


def _task(given: object) -> dict[str, str | None]:
    fields = {"title": given} if isinstance(given, str) else given
    if not isinstance(fields, Mapping | PlannedStep) or not dict(fields).keys() <= _STEP_KEYS:
        raise _bad_tasks()
    fields = dict(fields)
    title = limits.note(fields.get("title", ""), "step's title").strip()
    if not title:
        raise Refused("invalid_argument", "Every step needs a title that is not blank.")
    feedback = fields.get("feedback")
    return {
        "title": title,
        "description": limits.note(fields.get("description") or "", "description"),
        "feedback": None if feedback is None else limits.note(feedback, "feedback"),
    }


def _bad_tasks() -> Refused:
    return Refused("invalid_argument", "A plan is a list of texts, or of {title, description}.")


def listed(session: SessionContext, uow: UnitOfWork) -> list[Step]:
    return todo.steps(uow.get(PLAN, session.plan_id), partial(uow.get, RUN))


def position_of(tx: Transaction, index: int | str) -> int:
    """An id names a step of the session's run."""
    if isinstance(index, int):
        return index
    if (step := tx.run.find_step(index)) not in tx.run.numbers:
        raise Refused("no_such_step", f"{step} is a post-check. Finishing the run closes it.")
    return tx.state.plan.positions_of(tx.run.id)[tx.run.number(step) - 1]


def step_at(tx: Transaction, index: int | str) -> tuple[ProtocolRun, str] | int:
    """A run's step, or the number of one of the agent's own."""
    place = tx.uow.get(PLAN, tx.session.plan_id).at(position_of(tx, index))
    if isinstance(place, int):
        return place
    run = tx.uow.get(RUN, place.run_id)
    return run, run.step_at(place.number)


class ReadPlan(Operation):
    def handle(self, dispatcher: Dispatcher) -> list[Step]:
        return dispatcher.repository.view(partial(listed, dispatcher.session))


class SetPlan(Command):
    """Replaces the agent's own steps. A running run's steps stay."""

    tasks: Annotated[
        Sequence[Any],
        BeforeValidator(_tasks, json_schema_input_type=list[str | dict[str, str | None]]),
        Text(),
    ]
    goal: Annotated[Annotated[str, AfterValidator(str.strip)] | None, Text("goal")] = None
    request_id: RequestId = None

    def decide(self, tx: Transaction) -> None:
        (plan, run), id_ = tx.state, tx.session.plan_id
        drafts = [
            Draft(PlannedStep(title=t["title"], description=t["description"]), t["feedback"])
            for t in self.tasks
        ]
        tx.uow.record(PLAN, id_, rules.set_goal(plan, self.goal, tx.metadata))
        tx.uow.record(PLAN, id_, rules.replan(plan, drafts, run, tx.metadata))

    def reply(self, tx: Transaction) -> list[Step]:
        return listed(tx.session, tx.uow)


class StepCommand(Command):
    index: Index

    def reply(self, tx: Transaction) -> Step:
        plan = tx.uow.get(PLAN, tx.session.plan_id)
        return todo.step_at(plan, position_of(tx, self.index), partial(tx.uow.get, RUN))


class UpdateStep(StepCommand):
    """Moves a step. Closing one that has a check runs the check."""

    WORKS = True
    status: StepStatus
    validation: Annotated[str | None, Text("validation note")] = None
    summary: Annotated[str, Text("summary")] = ""
    artifacts: Annotated[
        Sequence[Mapping[str, str]],
        BeforeValidator(produced.parsed),
        Text(keep=("sha256", "unverified")),
    ] = Field(default=(), description="Each {name, path, type}.")
    needs_approval: Annotated[str, Text("request for approval")] = ""
    outputs: Outputs = None
    cause: Annotated[str | None, AfterValidator(_cause)] = Field(
        default=None, description="Why it is skipped: already_done or not_applicable."
    )
    attach: Annotated[
        Sequence[attaching.File], AfterValidator(attaching.within_limits), Verbatim()
    ] = Field(default=(), description="Files to keep as evidence, up to 10 MiB in all.")
    request_id: RequestId = None

    def prepare(self, dispatcher: Dispatcher) -> Self:
        if self.needs_approval and not self.needs_approval.strip():
            raise Refused("invalid_argument", "Say what it is that needs approval.")
        if self.needs_approval and self.status not in OPEN:
            raise Refused(
                "invalid_argument", "A step that needs approval stays open. Mark it in_progress."
            )
        if self.cause and self.status is not StepStatus.SKIPPED:
            raise Refused("invalid_argument", "A cause is for a step that is marked skipped.")
        if not self.artifacts:
            return self
        return self.model_copy(update={"artifacts": produced.digested(dispatcher, self.artifacts)})

    def decide(self, tx: Transaction) -> None:
        files = tuple([Artifact.model_validate(each) for each in self.artifacts])
        update = Update(
            self.status,
            self.validation or "",
            self.summary,
            files,
            self.needs_approval,
            self.outputs or {},
            SkipCause(self.cause) if self.cause else None,
        )
        if isinstance(place := step_at(tx, self.index), int):
            plan = tx.uow.get(PLAN, tx.session.plan_id)
            if self.attach:
                raise Refused(
                    "invalid_argument", "Only a protocol's step keeps files. Name an artifact."
                )
            tx.uow.record(PLAN, tx.session.plan_id, rules.update(plan, place, update, tx.metadata))
        else:
            run = attaching.record(tx, *place, self.attach)
            tx.uow.record(RUN, run.id, steps.update(run, place[1], update, tx.caller))


class GiveFeedback(StepCommand):
    """An operator's words on a step, shown when it is current. No tool leads here."""

    text: Annotated[str, Text("feedback")]
    user: Annotated[str | None, Name("user")] = Field(
        default=None, description="Whose session it is, if not the caller's."
    )

    def handle(self, dispatcher: Dispatcher) -> Any:
        session = replace(dispatcher.session, user=self.user or dispatcher.session.user)
        return super().handle(replace(dispatcher, session=session))

    def decide(self, tx: Transaction) -> None:
        if isinstance(place := step_at(tx, self.index), int):
            given = rules.give_feedback(tx.state.plan, place, self.text, tx.metadata)
            tx.uow.record(PLAN, tx.session.plan_id, given)
        else:
            tx.uow.record(RUN, place[0].id, steps.give_feedback(*place, self.text, tx.caller))
