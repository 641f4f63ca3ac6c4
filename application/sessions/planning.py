"""A session's commands on its plan. The typed methods and the tools both come here."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import PlannedStep, RestartNoticed
from bythebook.domain.plan.rules import Draft
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import OPEN, Update
from bythebook.domain.run import steps
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import todo
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Step
from bythebook.runs.moves import move
from bythebook.sessions import artifacts
from bythebook.sessions.desk import Desk

TaskLike = str | Mapping[str, str] | PlannedStep
_STEP_KEYS = {"title", "description", "feedback"}


def set_plan(
    desk: Desk, given: Sequence[TaskLike], goal: str | None, request_id: str | None
) -> UnitOfWork:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _bad_tasks()
    drafts = [_draft(each) for each in given]
    goal = None if goal is None else limits.note(goal, "goal").strip()

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        mask = partial(desk.masked, now)
        said = [_masked(draft, mask) for draft in drafts] if now.run else drafts
        uow.record(
            PLAN, desk.plan_id, rules.set_goal(now.plan, goal and mask(goal), caller.metadata)
        )
        uow.record(PLAN, desk.plan_id, rules.replan(now.plan, said, now.run, caller.metadata))

    return desk.command(decide, desk.request(request_id, "set", drafts, goal))


def update(desk: Desk, index: int, said: Update, request_id: str | None) -> UnitOfWork:
    limits.note(said.validation, "validation note")
    limits.note(said.summary, "summary")
    asked = desk.request(request_id, "update", index, said)
    if said.needs_approval:
        _check_approval(said)
    if said.artifacts:
        said = said._replace(artifacts=artifacts.digested(desk, said.artifacts))

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        target = now.plan.at(index)
        told = _without_secrets(desk, now, said)
        if isinstance(target, int):
            uow.record(PLAN, desk.plan_id, rules.update(now.plan, target, told, caller.metadata))
        else:
            run = uow.get(RUN, target.run_id)
            move(uow, run, steps.update(run, run.step_at(target.number), told, caller), caller)

    return desk.command(decide, asked)


def give_feedback(desk: Desk, index: int, text: str, by: str | None) -> UnitOfWork:
    """An operator's act: no tool leads here."""
    limits.note(text, "feedback")
    author = desk.actor.name if by is None else limits.name(by, "user")

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        target, said = now.plan.at(index), desk.masked(now, text)
        caller = caller._replace(metadata={**caller.metadata, "by": author})
        if isinstance(target, int):
            given = rules.give_feedback(now.plan, target, said, caller.metadata)
            uow.record(PLAN, desk.plan_id, given)
        else:
            run = uow.get(RUN, target.run_id)
            uow.record(
                RUN, run.id, steps.give_feedback(run, run.step_at(target.number), said, caller)
            )

    return desk.command(decide)


def listed(desk: Desk, uow: UnitOfWork) -> list[Step]:
    return todo.steps(uow.get(PLAN, desk.plan_id), partial(uow.get, RUN))


def step_at(desk: Desk, uow: UnitOfWork, index: int) -> Step:
    return todo.step_at(uow.get(PLAN, desk.plan_id), index, partial(uow.get, RUN))


def stale_positions(desk: Desk) -> list[int]:
    """The steps that were in progress before this engine was opened. Each is given once."""
    positions: list[int] = []

    def decide(uow: UnitOfWork, now: SessionState, caller: Caller) -> None:
        positions[:] = rules.stale_positions(now.plan, now.run, desk.runtime.opened_at)
        if positions:
            uow.record(PLAN, desk.plan_id, [RestartNoticed(**caller.metadata)])

    desk.command(decide)
    return positions


def _without_secrets(desk: Desk, now: SessionState, said: Update) -> Update:
    if now.run is None or not now.run.protocol.params:
        return said
    mask = partial(desk.masked, now)
    return Update(
        said.status,
        mask(said.validation),
        mask(said.summary),
        artifacts.masked(said.artifacts, mask),
        mask(said.needs_approval),
    )


def _masked(draft: Draft, mask: Callable[[str], str]) -> Draft:
    task, feedback = draft
    masked = PlannedStep(title=mask(task.title), description=mask(task.description))
    return Draft(masked, feedback and mask(feedback))


def _check_approval(said: Update) -> None:
    if not limits.note(said.needs_approval, "request for approval").strip():
        raise Refused("invalid_argument", "Say what it is that needs approval.")
    if said.status not in OPEN:
        raise Refused(
            "invalid_argument", "A step that needs approval stays open. Mark it in_progress."
        )


def _draft(given: object) -> Draft:
    fields = {"title": given} if isinstance(given, str) else given
    if not isinstance(fields, Mapping | PlannedStep) or not dict(fields).keys() <= _STEP_KEYS:
        raise _bad_tasks()
    fields = dict(fields)
    title = limits.note(fields.get("title", ""), "step's title").strip()
    if not title:
        raise Refused("invalid_argument", "Every step needs a title that is not blank.")
    description, feedback = fields.get("description") or "", fields.get("feedback")
    return Draft(
        PlannedStep(title=title, description=limits.note(description, "description")),
        None if feedback is None else limits.note(feedback, "feedback"),
    )


def _bad_tasks() -> Refused:
    return Refused("invalid_argument", "A plan is a list of texts, or of {title, description}.")
