"""A run's steps under their headings and passes, each with all that is recorded about it."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from bythebook.domain.progress import OPEN, SkipCause, StepStatus
from bythebook.projections.calls import Call
from bythebook.projections.views import Decision, Heading, Hold, Run, Step

T = TypeVar("T")

_PARTS = {"undo": "Rolling back", "on_failure": "After the failure", "post-check": "Post-checks"}


@dataclass
class Row:
    step: Step
    number: int
    state: str  # the name of its mark and of its colour
    is_current: bool
    stopped_here: bool
    heading: Heading | None  # if the step is itself a pass of a loop
    decisions: list[Decision]
    calls: list[Call]


@dataclass
class Section:
    heading: Heading | None
    decisions: list[Decision] = field(default_factory=list)
    items: list["Section | Row"] = field(default_factory=list)


@dataclass
class StepTree:
    parts: list[tuple[str, Section]]  # each under its name; the protocol's own steps have none
    other_decisions: list[Decision]  # about a heading that has no step to show
    other_calls: list[Call]  # made while no step was current


def step_tree(run: Run, calls: list[Call]) -> StepTree:
    decisions = _grouped(run.decisions, lambda each: each.step_id)
    made = _grouped(calls, lambda each: each.step_id)
    holds = _grouped(run.holds, lambda each: each.step_id)
    stopped_at, parts = _stopped_at(run), list[tuple[str, Section]]()
    for number, step in (*enumerate(run.steps, 1), *enumerate(run.post_checks, 1)):
        name = _PARTS.get(step.kind, "")
        if not parts or parts[-1][0] != name:
            parts.append((name, Section(None)))
        section, id_ = parts[-1][1], step.step_id
        for heading in (each for each in step.within if each.id != id_):
            last = section.items[-1] if section.items else None
            if not (isinstance(last, Section) and last.heading and last.heading.id == heading.id):
                section.items.append(last := Section(heading, decisions.pop(heading.id, [])))
            section = last
        row = Row(
            step,
            number,
            _end_of(run) if step is stopped_at else _state(step, holds[id_]),
            is_current=id_ in run.next.steps or bool(holds[id_]),
            stopped_here=step is stopped_at,
            heading=next((each for each in step.within if each.id == id_), None),
            decisions=decisions.pop(id_, []),
            calls=made.pop(id_, []),
        )
        section.items.append(row)
    return StepTree(parts, _joined(decisions), _joined(made))


def redoable(run: Run) -> list[Step]:
    """The steps that somebody closed, and not a condition or the run's going back."""
    departed = {each.step_id for each in run.deviations}
    return [
        step
        for step in ([] if run.rollback else run.steps)
        if step.status is StepStatus.DONE
        or step.skip_cause is SkipCause.ALREADY_DONE
        or (step.step_id in departed and step.status not in OPEN)
    ]


def _state(step: Step, holds: list[Hold]) -> str:
    if holds:
        return "interrupted" if any(hold.kind == "interrupted" for hold in holds) else "held"
    if step.skip_cause is SkipCause.ABANDONED:
        return "pending"
    return "running" if step.status is StepStatus.IN_PROGRESS else step.status


def _end_of(run: Run) -> str:
    return "failed" if run.rollback else run.status


def _stopped_at(run: Run) -> Step | None:
    """Where a run stood when it was stopped with no step failed.

    It is the first of the last stretch that was set aside, as going back sets steps aside too.
    """
    own = [step for step in run.steps if step.kind in ("step", "post-check")]
    is_stopped = run.rollback or run.status in ("failed", "cancelled")
    if not is_stopped or any(step.status is StepStatus.FAILED for step in own):
        return None
    found = None
    for step in reversed(own):
        if step.skip_cause is SkipCause.ABANDONED or step.status in OPEN:
            found = step
        elif found and step.status is StepStatus.DONE:
            break
    return found


def _grouped(items: Iterable[T], key: Callable[[T], str | None]) -> dict[str | None, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _joined(groups: dict[str | None, list[T]]) -> list[T]:
    return [item for group in groups.values() for item in group]
