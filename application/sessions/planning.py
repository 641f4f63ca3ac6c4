"""The operations on a session's plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, cast

from pydantic import AfterValidator, BeforeValidator, Field

from bythebook.dispatch import (
    OPERATORS,
    Facade,
    Name,
    RequestId,
    Sent,
    SessionContext,
    Text,
    Transaction,
    in_session,
)
from bythebook.dispatch.arguments import Outputs
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import PlannedStep
from bythebook.domain.plan.rules import Draft
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import OPEN, SkipCause, StepStatus, Update, step_status
from bythebook.domain.run import guards, steps
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import context, todo
from bythebook.projections.context import Work
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Step
from bythebook.sessions import attaching
from bythebook.sessions.attaching import Attached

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


def _cause(given: str | None) -> str | None:
    if given and given not in (SkipCause.ALREADY_DONE, SkipCause.NOT_APPLICABLE):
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


_TASKS = BeforeValidator(_tasks, json_schema_input_type=list[str | dict[str, str | None]])
Tasks = Annotated[Sequence[TaskLike], Sent(kind=Annotated[Sequence[Any], _TASKS, Text()])]
Status = Annotated[str, Sent(lambda _, word: step_status(word), StepStatus)]
Artifacts = Annotated[
    Sequence[Mapping[str, str]],
    BeforeValidator(attaching.parsed),
    Text(keep=("sha256", "unverified")),
    Field(description="Each {name, path, type}."),
]


class Planning(Facade):
    @in_session("GET /todo")
    def todo(self) -> list[Step]:
        return self._here.repository.view(partial(listed, self._here.session))

    @in_session("PUT /todo")
    def set_plan(
        self,
        tasks: Tasks,
        *,
        goal: Annotated[str | None, Text("goal")] = None,
        request_id: RequestId = None,
    ) -> list[Step]:
        """Replaces the agent's own steps. A running run's steps stay."""
        drafts = [
            Draft(PlannedStep(title=t["title"], description=t["description"]), t["feedback"])
            for t in cast("list[Any]", tasks)
        ]

        def decide(tx: Transaction) -> None:
            (plan, run), id_ = tx.state, tx.session.plan_id
            tx.uow.record(PLAN, id_, rules.set_goal(plan, goal and goal.strip(), tx.metadata))
            tx.uow.record(PLAN, id_, rules.replan(plan, drafts, run, tx.metadata))

        return listed(self._here.session, self._commit(decide, request_id).uow)

    @in_session("POST /update", checks=True, files=True)
    def update(
        self,
        index: Index,
        status: Status,
        validation: Annotated[str | None, Text("validation note")] = None,
        *,
        summary: Annotated[str, Text("summary")] = "",
        artifacts: Artifacts = (),
        needs_approval: Annotated[str, Text("request for approval")] = "",
        outputs: Outputs = None,
        cause: Annotated[str | None, AfterValidator(_cause)] = None,
        attach: Attached = (),
        request_id: RequestId = None,
    ) -> Step:
        """Moves a step, by its position or its id. Closing one that has a check runs the check.

        A skip's `cause` is "already_done", or it is a deviation: "not_applicable" or none. `attach`
        keeps files as evidence: each is a path, or a (name, bytes) pair.
        """
        update = Update(
            StepStatus(status),
            validation or "",
            summary,
            attaching.digested(self._here, artifacts) if artifacts else (),
            needs_approval,
            outputs or {},
            SkipCause(cause) if cause else None,
        )
        _require_sense(update)

        def decide(tx: Transaction) -> None:
            if not isinstance(place := step_at(tx, index), int):
                run = attaching.record(tx, *place, cast("list[attaching.File]", attach))
                tx.uow.record(RUN, run.id, steps.update(run, place[1], update, tx.caller))
            elif attach:
                raise Refused(
                    "invalid_argument", "Only a protocol's step keeps files. Name an artifact."
                )
            else:
                moved = rules.update(tx.state.plan, place, update, tx.metadata)
                tx.uow.record(PLAN, tx.session.plan_id, moved)

        return _step_view(self._commit(decide, request_id, works=True), index)

    def give_feedback(self, index: int | str, text: str, *, by: str | None = None) -> Step:
        """An operator's words on a step, shown when it is current. They replace earlier ones."""
        user = self._transport.session.user or self._transport.who()
        return self._give_feedback(index, text, user, by)

    @in_session("POST /feedback", OPERATORS)
    def _give_feedback(
        self,
        index: Index,
        text: Annotated[str, Text("feedback")],
        user: Annotated[str | None, Name("user")] = None,
        by: str | None = None,
    ) -> Step:
        """An operator's words on a step. `user` is whose session it is, if not the caller's."""

        def decide(tx: Transaction) -> None:
            if isinstance(place := step_at(tx, index), int):
                given = rules.give_feedback(tx.state.plan, place, text, tx.metadata)
                tx.uow.record(PLAN, tx.session.plan_id, given)
            else:
                tx.uow.record(RUN, place[0].id, steps.give_feedback(*place, text, tx.caller))

        session = replace(self._here.session, user=user or self._here.session.user)
        return _step_view(replace(self._here, session=session).commit(decide), index)

    @in_session("GET /work")
    def work(self) -> Work:
        """The phase, goal, steps and scratchpad, as data."""
        return self._here.repository.view(partial(_work, self._here.session))[1]

    @in_session("GET /context")
    def context(self) -> str | None:
        """All that a model with no history needs for the current step."""
        here, path = self._here, self._here.session.sub_agent
        line = [replace(here.session, sub_agent=path[:n]) for n in range(len(path) + 1)]
        *parents, own = here.repository.view(lambda uow: [_work(each, uow) for each in line])
        return context.text(*own, parents, here.executes(own[0]))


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
    if not run.running:
        guards.require_running(run, _where_the_open_run_is(tx))
    return run, run.step_at(place.number)


def _where_the_open_run_is(tx: Transaction) -> str:
    if (run := tx.state.run) and (step := next(run.open_steps, None)):
        return f" The open run is at {guards.label(run, step, tx.caller)}."
    return ""


def _step_view(tx: Transaction, index: int | str) -> Step:
    plan = tx.uow.get(PLAN, tx.session.plan_id)
    return todo.step_at(plan, position_of(tx, index), partial(tx.uow.get, RUN))


def _require_sense(update: Update) -> None:
    if update.needs_approval and not update.needs_approval.strip():
        raise Refused("invalid_argument", "Say what it is that needs approval.")
    if update.needs_approval and update.status not in OPEN:
        raise Refused(
            "invalid_argument", "A step that needs approval stays open. Mark it in_progress."
        )
    if update.cause and update.status is not StepStatus.SKIPPED:
        raise Refused("invalid_argument", "A cause is for a step that is marked skipped.")


def _work(session: SessionContext, uow: UnitOfWork) -> tuple[SessionState, Work]:
    now, notes = session.state(uow), uow.get(SCRATCHPAD, scratchpad_id(session.plan_id))
    return now, context.work(now, listed(session, uow), notes.text)
