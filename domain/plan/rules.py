"""Setting a plan, updating its own steps and placing a run in it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, EventMetadata
from bythebook.domain.plan.events import (
    ApprovalAsked,
    FeedbackGiven,
    GoalSet,
    OwnStepUpdated,
    ParkedRunLeft,
    Planned,
    PlannedStep,
    RunEnded,
    RunGrew,
    RunMovedAway,
    StepInserted,
)
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import WORKED_ON, Progress, StepStatus, Update
from bythebook.domain.run.state import ProtocolRun


class Draft(NamedTuple):
    """A step of a new plan. With no feedback given, a step that is kept keeps its own."""

    task: PlannedStep
    feedback: str | None = None


def set_goal(plan: Plan, goal: str | None, metadata: EventMetadata) -> Decision:
    if goal is not None and goal != plan.goal:
        yield GoalSet(**metadata, goal=goal)


def replan(
    plan: Plan, drafts: Sequence[Draft], run: ProtocolRun | None, metadata: EventMetadata
) -> Decision:
    """Replaces the agent's own steps. The unchanged prefix keeps its progress."""
    if run:
        drafts = _without_echoes(drafts, plan, run)
    tasks = [draft.task for draft in drafts]
    _require_room(len(tasks) + plan.run_size)
    kept = 0
    for old, new in zip(plan.own, tasks, strict=False):
        if (old.title, old.description) != (new.title, new.description):
            break
        kept += 1
    ended_runs = any(block.run_id != plan.run_id for block in plan.blocks)
    if ended_runs or not kept == len(tasks) == len(plan.own):
        yield Planned(**metadata, kept=kept, added=len(tasks) - kept, tasks=tuple(tasks[kept:]))
    for number, (_, feedback) in enumerate(drafts):
        before = plan.own[number].progress.feedback if number < kept else ""
        if feedback is not None and feedback != before:
            yield FeedbackGiven(**metadata, number=number, feedback=feedback)


def give_feedback(plan: Plan, number: int, feedback: str, metadata: EventMetadata) -> Decision:
    if feedback != plan.own[number].progress.feedback:
        yield FeedbackGiven(**metadata, number=number, feedback=feedback)


def update(plan: Plan, number: int, report: Update, metadata: EventMetadata) -> Decision:
    """The agent's own steps go in any order and may be reopened."""
    if report.outputs:
        raise Refused("invalid_output", "Only a protocol's step has outputs. Use its summary.")
    if report.status is StepStatus.DONE:
        report.require_validation()
        plan.own[number].progress.require_settled()
    yield OwnStepUpdated(
        **metadata,
        number=number,
        status=report.status,
        validation=report.validation or None,
        summary=report.summary,
        artifacts=report.artifacts,
    )
    if report.needs_approval:
        yield ApprovalAsked(**metadata, number=number, message=report.needs_approval)


def require_no_run(run: ProtocolRun | None, session: str = "This session") -> None:
    if run:
        raise Refused(
            "run_active",
            f'{session} is already running "{run.protocol.name}" version {run.version} '
            f"(run {run.id}). Finish, cancel or fail it first. If the user wants it to wait, "
            "pause it.",
        )


def parked_run(plan: Plan, given: str | None) -> str:
    """The one whose id begins that way, or else the latest."""
    for run_id in reversed(plan.parked):
        if run_id.startswith((given or "").lower()):
            return run_id
    known = ", ".join(each[:8] for each in plan.parked) or "none"
    raise Refused("no_run", f"There is no such run to resume. This session has parked: {known}.")


def require_run(run: ProtocolRun | None) -> ProtocolRun:
    if run is None:
        raise Refused("no_run", "No protocol is running in this session. Start one first.")
    return run


def insert(plan: Plan, run: ProtocolRun, after: int | None, metadata: EventMetadata) -> Decision:
    size = len(run.step_ids)
    _require_room(plan.size + size)
    if after is None:
        after = _last_worked_on(plan)
    elif after != 0:
        plan.at(after)
    yield StepInserted(**metadata, run_id=run.id, size=size, after=after)


def must_follow(before: ProtocolRun | None, run: ProtocolRun) -> bool:
    """Whether what has happened to a run matters to its session's plan."""
    if before is None:
        return True
    return before.running != run.running or len(before.step_ids) != len(run.step_ids)


def follow(plan: Plan, run: ProtocolRun, metadata: EventMetadata) -> Decision:
    if plan.run_id == run.id and plan.run_size != len(run.step_ids):
        yield RunGrew(**metadata, size=len(run.step_ids))
    if plan.run_id == run.id and not run.running:
        yield RunEnded(**metadata, reached=run.reached)
    if run.id in plan.parked and not run.running:
        yield ParkedRunLeft(**metadata, run_id=run.id)


def let_go(plan: Plan, run: ProtocolRun, metadata: EventMetadata) -> Decision:
    """The run is handed over to another session."""
    yield (
        RunMovedAway(**metadata)
        if plan.run_id == run.id
        else ParkedRunLeft(**metadata, run_id=run.id)
    )


def stale_positions(plan: Plan, run: ProtocolRun | None, restarted_at: datetime) -> list[int]:
    """The steps that were in progress before a restart, and have not been pointed out."""

    def is_stale(progress: Progress) -> bool:
        since, noticed = progress.since, plan.restart_noticed_at
        if progress.status is not StepStatus.IN_PROGRESS or since is None:
            return False
        return since < restarted_at and (noticed is None or noticed <= since)

    positions = [
        plan.position_of_own(n) for n, own in enumerate(plan.own) if is_stale(own.progress)
    ]
    if run and not run.lease:
        positions += [
            plan.position_of(run, step) for step in run.current if is_stale(run.progress_of(step))
        ]
    return sorted(positions)


def _last_worked_on(plan: Plan) -> int:
    positions = [
        start + block.reached - block.first - 1
        for start, block in plan.placed_blocks()
        if block.first < block.reached <= block.first + block.size
    ]
    own = (n for n in reversed(range(len(plan.own))) if plan.own[n].progress.status in WORKED_ON)
    if (number := next(own, None)) is not None:
        positions.append(plan.position_of_own(number))
    return max(positions, default=0)


def _without_echoes(drafts: Sequence[Draft], plan: Plan, run: ProtocolRun) -> list[Draft]:
    """Agents often send the whole list back, run steps and all. Those must not be doubled."""
    echoes = Counter(d.task.title for d in drafts) - Counter(step.title for step in plan.own)
    echoes &= Counter(map(run.title, run.step_ids))
    own = []
    for draft in reversed(drafts):
        if echoes[draft.task.title] > 0:
            echoes[draft.task.title] -= 1
        else:
            own.append(draft)
    return own[::-1]


def _require_room(size: int) -> None:
    if size > limits.PLAN_STEPS:
        raise Refused(
            "too_large",
            f"The plan would have {size:,} steps; the limit is {limits.PLAN_STEPS:,}. Set a "
            "shorter plan, which also clears the steps of ended runs.",
        )
