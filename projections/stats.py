"""How each version of a protocol fares: outcomes, durations, and where runs fail and wait."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from math import ceil
from typing import Any, Literal, NamedTuple, get_args

from bythebook.domain.events import Event
from bythebook.domain.progress import SkipCause, StepStatus
from bythebook.domain.run.events import AttemptRefused, CheckRan, Failed, RollbackBegan
from bythebook.domain.run.layout import LETTERS
from bythebook.domain.run.state import ProtocolRun, RunStatus
from bythebook.projections.timeline import step_of
from bythebook.projections.views import View

Figure = Literal["failed", "held", "waiting", "refused", "skipped", "not_applicable", "repeated"]
FIGURES: tuple[Figure, ...] = get_args(Figure)
RUNS_NAMED = 1000  # for each figure, so that memory does not grow with the store

_STALLS: tuple[Figure, ...] = ("failed", "held", "refused")


@dataclass
class StepStats(View):
    """A step as it is written, over all its passes.

    Each number counts runs, so that one looping agent cannot outweigh the rest.
    """

    step_id: str  # its place: s4.2 is the second inside the fourth, and s4.undo its undo
    title: str  # with its placeholders
    failed: int  # it failed, or the run was rejected or failed while it was current
    skipped: int  # as already done or waived; not because the run was abandoned
    held: int
    refused: int  # an attempt at it was turned down, or its check did not pass
    waiting: int = 0  # of those that were held, the ones that still are
    not_applicable: int = 0
    repeated: int = 0  # it was done more than once, in a loop or after going back
    median_wait_seconds: float | None = None  # like the next, with the waits that have not ended
    max_wait_seconds: float | None = None
    run_ids: dict[str, list[str]] = field(default_factory=dict)  # for each figure, the newest


@dataclass
class ProtocolStats(View):
    protocol_id: str
    name: str
    version: int
    runs: int
    outcomes: dict[str, int]  # for every status
    median_seconds: float | None  # like the next two, of the runs that are done
    p95_seconds: float | None
    max_seconds: float | None
    steps: list[StepStats]  # those with any figure, first the one at which most runs stalled
    since: datetime | None = None  # when the oldest run that is counted started


def stats(runs: Iterable[Iterable[Event]], now: datetime) -> list[ProtocolStats]:
    """Takes each run's events. Gives protocols by name, each with its newest version first."""
    tallies: dict[tuple[str, int], _Tally] = {}
    for course in (_Course(events, now) for events in runs):
        key = course.run.protocol_id, course.run.version
        if key not in tallies:
            tallies[key] = _Tally(course.run)
        tallies[key].add(course)
    views = [tally.view() for tally in tallies.values()]
    return sorted(views, key=lambda s: (s.name.casefold(), s.protocol_id, -s.version))


class _Written(NamedTuple):
    """What the passes of a step share, in one run and among runs."""

    step_id: str
    title: str


def _written(run: ProtocolRun, step: str) -> _Written:
    """A step of a protocol that is used is numbered inside the step that uses it."""
    instance = run.instances[step]
    first, *rest = instance.path
    letter, frame = LETTERS[str(first)], instance.frame
    start = f"{_written(run, frame).step_id}.{letter.strip('s')}" if frame else letter
    keys = (key for key in rest if key not in ("steps", "one_of"))
    place = ".".join(str(key + 1) if isinstance(key, int) else key for key in keys)
    return _Written(start + place, run.spec(step).title)


class _Course:
    """One run, with what only its events tell: refusals, waits, and where it stood as it failed."""

    def __init__(self, events: Iterable[Event], now: datetime) -> None:
        self.waited: dict[_Written, float] = defaultdict(float)
        self._noted: set[tuple[str, Figure]] = set()
        run: Any = None
        previous: Any = None
        touched = None
        for event in events:
            if run:
                self._wait(run, event.at - previous.at)
                touched = step_of(event, run) or touched
                self._note(event, run, touched)
            run, previous = event.mutate(run), event
        self._wait(run, now - previous.at)
        self.run: ProtocolRun = run

    def _wait(self, run: ProtocolRun, time: timedelta) -> None:
        for step in {hold.step_id for hold in run.holds if hold.step_id}:
            self.waited[_written(run, step)] += max(time.total_seconds(), 0)

    def figures(self) -> Iterator[tuple[str, Figure]]:
        run = self.run
        yield from self._noted
        yield from ((hold.step_id, "held") for hold in run.past_holds + run.holds if hold.step_id)
        yield from ((hold.step_id, "waiting") for hold in run.holds if hold.step_id)
        done = set()
        for step, progress in run.progress.items():
            if progress.status is StepStatus.FAILED:
                yield step, "failed"
            elif progress.status is StepStatus.DONE:
                if (path := run.instances[step].path) in done:
                    yield step, "repeated"
                done.add(path)
            elif progress.skip_cause == "not_applicable":
                yield step, "not_applicable"
            elif progress.skip_cause in (
                SkipCause.ALREADY_DONE,
                SkipCause.WAIVED,
                SkipCause.UNEXPLAINED,
            ):
                yield step, "skipped"

    def _note(self, event: Event, before: ProtocolRun, touched: str | None) -> None:
        failed_check = type(event) is CheckRan and event.outcome != "succeeded"
        if (failed_check or type(event) is AttemptRefused) and (step := step_of(event, before)):
            self._noted.add((step, "refused"))
        elif type(event) in (Failed, RollbackBegan) and not (before.failed_step or before.rollback):
            # Among parallel steps or post-checks, it is the one that was last dealt with.
            candidates = before.current or list(filter(before.is_open, before.post_check_ids))
            if stopped_at := touched if touched in candidates else next(iter(before.current), None):
                self._noted.add((stopped_at, "failed"))


class _Tally:
    """One version's runs. It keeps none of them, so that memory does not grow with the store."""

    def __init__(self, run: ProtocolRun) -> None:
        self.version = run.protocol_id, run.protocol.name, run.version
        self.outcomes = {status.value: 0 for status in RunStatus}
        self.since, self.seconds = run.started_at, array("d")
        self.steps: dict[_Written, StepStats] = {}
        self.stalled = Counter[_Written]()
        self.waits: dict[_Written, array[float]] = defaultdict(lambda: array("d"))

    def add(self, course: _Course) -> None:
        run = course.run
        self.outcomes[run.status] += 1
        self.since = min(self.since, run.started_at)
        if run.status is RunStatus.DONE and run.ended_at:
            self.seconds.append((run.ended_at - run.started_at).total_seconds())
        found = {(_written(run, step), figure) for step, figure in course.figures()}
        self.stalled.update({written for written, figure in found if figure in _STALLS})
        for written, figure in sorted(found):
            step = self.steps.setdefault(written, StepStats(*written, 0, 0, 0, 0))
            vars(step)[figure] += 1
            if getattr(step, figure) <= RUNS_NAMED:
                step.run_ids.setdefault(figure, []).append(run.id)
            if figure == "held":
                self.waits[written].append(course.waited[written])

    def view(self) -> ProtocolStats:
        def severity(written: _Written) -> tuple[float, ...]:
            step = self.steps[written]
            return self.stalled[written], step.failed, sum(self.waits[written]), step.skipped

        for written, waits in self.waits.items():
            step = self.steps[written]
            step.median_wait_seconds, step.max_wait_seconds = _percentiles(waits, 0.5, 1)
        median, p95, longest = _percentiles(self.seconds, 0.5, 0.95, 1)
        worst_first = [
            self.steps[s] for s in sorted(sorted(self.steps), key=severity, reverse=True)
        ]
        runs = sum(self.outcomes.values())
        return ProtocolStats(
            *self.version, runs, self.outcomes, median, p95, longest, worst_first, self.since
        )


def _percentiles(values: Sequence[float], *shares: float) -> list[float | None]:
    ordered = sorted(values)
    return [ordered[ceil(share * len(ordered)) - 1] if ordered else None for share in shares]
