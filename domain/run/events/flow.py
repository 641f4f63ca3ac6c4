"""A branch, a list or a loop is decided. Replay reads the decision, and evaluates nothing."""

from datetime import datetime
from itertools import takewhile
from typing import Annotated, Literal

from bythebook.domain.events import ERASED, Erasable, Event, FreeText
from bythebook.domain.progress import Evidence
from bythebook.domain.run.events.holds import withdraw
from bythebook.domain.run.events.lifecycle import set_aside
from bythebook.domain.run.events.steps import take_back_outputs
from bythebook.domain.run.instances import Instance, InstanceKind, Point, PointKind
from bythebook.domain.run.layout import Layout
from bythebook.domain.run.state import Deviation, ProtocolRun, Ruling


class ConditionDecided(Event, topic="ProtocolRun.ConditionDecided"):
    """An `if` or an `until` holds or does not. Each step that is left out is closed after this."""

    step: str
    key: Literal["if", "until"]
    holds: bool
    evidence: Evidence
    reason: FreeText

    @property
    def point(self) -> Point:
        return Point(PointKind(self.key), self.step)

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        ruling = Ruling(self.point, self.holds, self.evidence, self.reason, self.by, self.at)
        dropped = ruled_out(run, self.point, self.holds)
        run, place = _passed(run._replace(rulings=(*run.rulings, ruling)), self.point, dropped)
        if self.key == "if" or self.holds:
            return run
        repeat, this_pass = run.spec(self.step).repeat, run.instances[self.step]
        if repeat and this_pass.pass_number >= repeat.max:
            return Layout(run).insert([Point(PointKind.NO_PASS, self.step)], place)
        return _with_next_pass(run, this_pass, place)


class ItemsListed(Event, topic="ProtocolRun.ItemsListed"):
    """The items of a `for_each` are known, and each has its pass."""

    step: str
    count: int
    items: Annotated[tuple[str, ...], Erasable(())] = ()
    settled: bool = False  # they come from the protocol or a parameter, and cannot change

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        items, loop = self.items or (ERASED,) * self.count, run.instances[self.step]
        point = Point(PointKind.LIST, self.step)
        inside = points_within(run, point, self.step)
        run, place = _passed(run, point, [] if items else inside)
        run = run._replace(lists={**run.lists, loop.id: items})
        if self.settled:
            run = run._replace(settled_lists={**run.settled_lists, loop.name: items})
        if not items:
            return run
        first = next(each for each in reversed(run.instances.values()) if each.parent == loop.id)
        instances = run.instances | {first.id: first._replace(item=items[0])}
        layout = Layout(run._replace(instances=instances))
        return layout.insert(layout.passes(loop, items[1:], 2), place + len(inside))


class ProtocolEntered(Event, topic="ProtocolRun.ProtocolEntered"):
    """The run has reached a protocol that it uses."""

    step: str
    name: str
    version: int
    content_hash: str
    params: Annotated[dict[str, str], Erasable({})]

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        run, _ = _passed(run, Point(PointKind.ENTER, self.step), [])
        return run._replace(arguments={**run.arguments, self.step: self.params})


class Unblocked(Event, topic="ProtocolRun.Unblocked"):
    """No option held, or a loop had all its passes, and an operator said what happens now."""

    step: str
    at_point: Literal["no_option", "no_pass"]
    again: bool  # test the options anew, or have one more pass; otherwise go on without
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        run, place = _passed(run, Point(PointKind(self.at_point), self.step), [])
        instance = run.instances[self.step]
        if self.again and self.at_point == "no_option":
            layout = Layout(run)
            return layout.insert(layout.options(instance), place)
        kind = "extra_pass" if self.again else self.at_point
        deviation = Deviation(kind, self.step, self.reason, self.by, self.at)
        run = run._replace(deviations=(*run.deviations, deviation))
        return _with_next_pass(run, instance, place) if self.again else run


class WaitBegan(Event, topic="ProtocolRun.WaitBegan"):
    """The run has reached a `wait`, which ends at this time."""

    step: str
    until: datetime

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        progress = run.progress_of(self.step)._replace(wait_until=self.until)
        return run.with_progress(self.step, progress)


class WaitEnded(Event, topic="ProtocolRun.WaitEnded"):
    """The time of a `wait` is up."""

    step: str

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run.with_progress(self.step, run.progress_of(self.step)._replace(waited=True))


class Redone(Event, topic="ProtocolRun.Redone"):
    """A closed step and all after it are to be done again, as new instances."""

    step: str
    reason: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        """An open step that has had no effect keeps its instance, but none of its approvals."""
        were_open = list(run.open_steps)
        reusable = {
            run.instances[step].name: step
            for step in were_open
            if not run.progress_of(step).execution and not run.progress_of(step).wait_until
        }
        run = take_back_outputs(withdraw(run, run.holds), self.step)._replace(
            agenda=(),
            granted={k: v for k, v in run.granted.items() if not run.is_open(k)},
            outputs_seen={k: v for k, v in run.outputs_seen.items() if k not in reusable.values()},
        )
        layout = Layout(run, reusable)
        points = list(layout.onward_from(run.instances[self.step]))
        replaced = [step for step in were_open if step not in layout.made]
        run = set_aside(run, replaced, self.at, f"Set aside by a redo: {self.reason}")
        asked = set(points)
        reopened = {*run.reopened, *(n for n, r in enumerate(run.rulings) if r.point in asked)}
        run = run._replace(instances=run.instances | layout.made, reopened=tuple(sorted(reopened)))
        return Layout(run).insert(points)


def points_within(run: ProtocolRun, after: Point, heading: str) -> list[Point]:
    """The points inside an instance, which follow one another after a point."""
    if run.instances[heading].kind is InstanceKind.STEP:
        return [Point(PointKind.DO, heading)]  # its parallel siblings may come between
    first = run.agenda.index(after) + 1
    return list(takewhile(lambda point: run.is_within(point.id, heading), run.agenda[first:]))


def ruled_out(run: ProtocolRun, point: Point, holds: bool) -> list[Point]:
    """What an `if` leaves out: all inside it, or the options after the one that it takes."""
    instance = run.instances[point.id]
    if point.kind is not PointKind.IF:
        return []
    if not holds:
        return points_within(run, point, point.id)
    if not (instance.is_option and instance.parent):
        return []
    rest = points_within(run, point, instance.parent)
    ends_the_pass = Point(PointKind.UNTIL, instance.parent)
    return [each for each in rest if not run.is_within(each.id, point.id) and each != ends_the_pass]


def _passed(run: ProtocolRun, point: Point, ruled_out: list[Point]) -> tuple[ProtocolRun, int]:
    """The run without the point or the decisions that it rules out, and where the point was."""
    place = run.agenda.index(point)
    rest = run.agenda[place + 1 :]
    if dropped := {each for each in ruled_out if each.kind is not PointKind.DO}:
        span = rest.index(ruled_out[-1]) + 1
        rest = (*(each for each in rest[:span] if each not in dropped), *rest[span:])
    return run._replace(agenda=run.agenda[:place] + rest, refusals=()), place


def _with_next_pass(run: ProtocolRun, last: Instance, place: int) -> ProtocolRun:
    layout, loop = Layout(run), run.instances[last.parent or ""]
    return layout.insert(layout.passes(loop, [None], last.pass_number + 1), place)
