"""Which step the work is at, and whether the agent can do anything but wait."""

from collections.abc import Mapping
from typing import TypeVar

from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import OPEN, Progress, StepStatus
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.state import ProtocolRun

Key = TypeVar("Key")


def next_own(plan: Plan) -> int | None:
    """The number of the first of the agent's own steps that is open."""
    return next((n for n, own in enumerate(plan.own) if own.progress.status in OPEN), None)


def position(plan: Plan, run: ProtocolRun | None) -> int:
    """Of the current step, or 0 if there is none.

    A running run comes before the agent's own steps. It stays at a step that failed, and at
    its last step until it is finished.
    """
    if run:
        step = run.failed_step or next(run.open_steps, None)
        return plan.position_of(run, step or run.step_ids[-1])
    number = next_own(plan)
    return 0 if number is None else plan.position_of_own(number)


def own_in_hand(plan: Plan) -> dict[int, Progress]:
    """The agent's own steps that are in progress, or else its next one."""
    steps = {n: own.progress for n, own in enumerate(plan.own) if own.progress.status in OPEN}
    begun = {n: step for n, step in steps.items() if step.status is StepStatus.IN_PROGRESS}
    return begun or dict(list(steps.items())[:1])


def run_in_hand(run: ProtocolRun) -> dict[str, Progress]:
    return {} if run.failed_step else {step: run.progress_of(step) for step in run.current}


def latest(steps: Mapping[Key, Progress]) -> Key | None:
    """Of several steps in hand, the one that the agent turned to last."""
    begun = {k: s.since for k, s in steps.items() if s.since and s.status is StepStatus.IN_PROGRESS}
    return max(begun, key=begun.__getitem__) if begun else next(iter(steps), None)


def only_waits(plan: Plan, run: ProtocolRun | None) -> bool:
    """Every step in hand waits for its tasks, a delay, a command or the user's approval."""
    if run and not run.failed_step and (run.lease or next_action(run).kind is ActionKind.SLEEP):
        return True
    steps = (run_in_hand(run) if run else own_in_hand(plan)).values()
    return bool(steps) and all(step.waiting for step in steps)
