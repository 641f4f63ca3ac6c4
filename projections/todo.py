"""The todo view: the agent's own steps and its runs' steps, as one list."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from bythebook.domain.plan.state import Plan
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections.views import Step, own_step_view, run_step_view

Runs = Callable[[str], ProtocolRun]


def steps(plan: Plan, runs: Runs) -> list[Step]:
    listed: list[Step] = []
    own = 0
    for start, block in plan.placed_blocks():
        listed += [
            _own(plan, n, start - block.own_before + n) for n in range(own, block.own_before)
        ]
        own, run = block.own_before, runs(block.run_id)
        listed += [
            run_step_view(run, run.step_ids[block.first + n], start + n) for n in range(block.size)
        ]
    first = len(listed) + 1 - own
    return listed + [_own(plan, n, first + n) for n in range(own, len(plan.own))]


def step_at(plan: Plan, position: int, runs: Runs) -> Step:
    found = plan.at(position)
    if isinstance(found, int):
        return _own(plan, found, position)
    run = runs(found.run_id)
    return _Unread(partial(run_step_view, run, run.step_at(found.number), position))


class _Unread(Step):
    """It becomes the step when it is first read, as most who close one never look at the reply.

    A run's state never changes, so it shows the same whenever that is.
    """

    def __init__(self, build: Callable[[], Step]) -> None:
        self.build = build

    def __getattribute__(self, name: str) -> Any:
        fields = object.__getattribute__(self, "__dict__")
        if build := fields.get("build"):
            fields.update(vars(build()))
            fields.pop("build", None)
        self.__class__ = Step  # type: ignore[assignment]
        return getattr(self, name)


def line(position: int, status: str, text: str, step_id: str | None = None) -> str:
    """A step's id is left out where its position already says it."""
    named = f" ({step_id})" if step_id not in (None, f"s{position}") else ""
    return f"{position}. [{status}] {one_line(text, 160)}{named}"


def lines(listed: Iterable[Step]) -> list[str]:
    return [line(step.index, step.status, step.text, step.step_id) for step in listed]


def _own(plan: Plan, number: int, position: int) -> Step:
    return own_step_view(position, *plan.own[number])
