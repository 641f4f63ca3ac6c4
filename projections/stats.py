"""How each version of a protocol fares: outcomes, durations and the steps that give trouble."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import Any

from bythebook.domain.events import Event
from bythebook.domain.progress import StepStatus
from bythebook.domain.run.events import AttemptRefused, CheckRan
from bythebook.domain.run.state import ProtocolRun, RunStatus
from bythebook.projections.views import View


@dataclass
class StepStats(View):
    """Each number counts runs, so that one looping agent cannot outweigh the rest."""

    step_id: str
    title: str  # with its placeholders
    failed: int
    skipped: int  # as already done or waived; not because the run was abandoned
    held: int
    refused: int  # an attempt at it was turned down, or its check did not pass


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
    steps: list[StepStats]  # those that gave trouble, the worst first


class _Tally:
    def __init__(self, run: ProtocolRun) -> None:
        self.protocol_id, self.name, self.version = run.protocol_id, run.protocol.name, run.version
        self.outcomes = {status.value: 0 for status in RunStatus}
        self.seconds = array("d")
        self.titles: dict[str, str] = {}
        self.troubles: Counter[tuple[str, str]] = Counter()

    def add(self, run: ProtocolRun, refused: set[str]) -> None:
        self.outcomes[run.status] += 1
        if run.status is RunStatus.DONE and run.ended_at:
            self.seconds.append((run.ended_at - run.started_at).total_seconds())
        troubles = {(step, "refused") for step in refused}
        troubles |= {(hold.step_id, "held") for hold in run.past_holds + run.holds if hold.step_id}
        for step, progress in run.progress.items():
            troubled = progress.status in (StepStatus.FAILED, StepStatus.SKIPPED)
            if troubled and progress.skip_cause != "abandoned":
                troubles.add((step, progress.status.value))
        self.troubles.update(troubles)
        self.titles |= {step: run.spec(step).title for step, _ in troubles}

    def view(self) -> ProtocolStats:
        seconds = sorted(self.seconds)
        median, p95, longest = (
            seconds[ceil(share * len(seconds)) - 1] if seconds else None for share in (0.5, 0.95, 1)
        )
        kinds = ("failed", "skipped", "held", "refused")
        steps = [
            StepStats(step, title, *(self.troubles[step, kind] for kind in kinds))
            for step, title in self.titles.items()
        ]
        steps.sort(key=lambda s: (-s.failed, -s.skipped, -s.held, -s.refused, s.step_id))
        return ProtocolStats(
            self.protocol_id,
            self.name,
            self.version,
            sum(self.outcomes.values()),
            self.outcomes,
            median,
            p95,
            longest,
            steps,
        )


def stats(runs: Iterable[Iterable[Event]]) -> list[ProtocolStats]:
    """Takes each run's events. Gives protocols by name, each with its newest version first."""
    tallies: dict[tuple[str, int], _Tally] = {}
    for events in runs:
        run: Any = None
        refused = set()
        for event in events:
            run = event.mutate(run)
            failed_check = type(event) is CheckRan and event.outcome != "succeeded"
            if failed_check or type(event) is AttemptRefused:
                refused.add(getattr(event, "step", ""))
        key = run.protocol_id, run.version
        if key not in tallies:
            tallies[key] = _Tally(run)
        tallies[key].add(run, set(filter(None, refused)))
    views = [tally.view() for tally in tallies.values()]
    return sorted(views, key=lambda s: (s.name.casefold(), s.protocol_id, -s.version))
