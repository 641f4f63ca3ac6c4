"""A session's commands on its plan. The typed methods and the tools both come here."""

from collections.abc import Mapping, Sequence
from functools import partial

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import RestartNoticed, Task
from bythebook.domain.plan.state import PLAN
from bythebook.domain.progress import Update
from bythebook.domain.run import steps
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.ledger.change import Change
from bythebook.projections import todo
from bythebook.projections.guidance import Situation
from bythebook.projections.views import Step
from bythebook.runs.moves import move
from bythebook.sessions.desk import Desk

TaskLike = str | Mapping[str, str] | Task


def set_plan(desk: Desk, given: Sequence[TaskLike], request_id: str | None) -> Change:
    if isinstance(given, str) or not isinstance(given, Sequence):
        raise _bad_tasks()
    tasks = [_task(each) for each in given]

    def decide(change: Change, now: Situation, caller: Caller) -> None:
        change.decide(PLAN, desk.plan_id, rules.replan(now.plan, tasks, now.run, caller.act))

    return desk.command(decide, desk.request(request_id, "set", tasks))


def update(desk: Desk, index: int, said: Update, request_id: str | None) -> Change:
    limits.note(said.validation, "validation note")
    limits.note(said.summary, "summary")

    def decide(change: Change, now: Situation, caller: Caller) -> None:
        target = now.plan.at(index)
        told = _without_secrets(desk, now, said)
        if isinstance(target, int):
            change.decide(PLAN, desk.plan_id, rules.update(target, told, caller.act))
        else:
            run = change.get(RUN, target.run_id)
            move(change, run, steps.update(run, target.step_id, told, caller), caller)

    return desk.command(decide, desk.request(request_id, "update", index, said))


def listed(desk: Desk, change: Change) -> list[Step]:
    return todo.steps(change.get(PLAN, desk.plan_id), partial(change.get, RUN))


def step_at(desk: Desk, change: Change, index: int) -> Step:
    return todo.step_at(change.get(PLAN, desk.plan_id), index, partial(change.get, RUN))


def stale_positions(desk: Desk) -> list[int]:
    """The steps that were in progress before this engine was opened. Each is given once (B8)."""
    positions: list[int] = []

    def decide(change: Change, now: Situation, caller: Caller) -> None:
        positions[:] = rules.stale_positions(now.plan, now.run, desk.runtime.opened_at)
        if positions:
            change.decide(PLAN, desk.plan_id, [RestartNoticed(**caller.act)])

    desk.command(decide)
    return positions


def _without_secrets(desk: Desk, now: Situation, said: Update) -> Update:
    if now.run is None or not now.run.protocol.params:
        return said
    mask = partial(desk.runtime.commands.without_secrets, now.run.protocol)
    return said._replace(validation=mask(said.validation), summary=mask(said.summary))


def _task(given: object) -> Task:
    fields = {"title": given} if isinstance(given, str) else given
    if not isinstance(fields, Mapping | Task) or not dict(fields).keys() <= {
        "title",
        "description",
    }:
        raise _bad_tasks()
    fields = dict(fields)
    title = limits.note(fields.get("title", ""), "step's title").strip()
    if not title:
        raise Refused("invalid_argument", "Every step needs a title that is not blank.")
    return Task(
        title=title, description=limits.note(fields.get("description") or "", "description")
    )


def _bad_tasks() -> Refused:
    return Refused("invalid_argument", "A plan is a list of texts, or of {title, description}.")
