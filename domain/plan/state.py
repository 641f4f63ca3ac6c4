"""What is known about a plan.

A plan knows only where a run's steps are. Their text and progress belong to the run.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate
from bythebook.domain.ids import plan_id as plan_id
from bythebook.domain.progress import OPEN, Progress
from bythebook.domain.run.state import ProtocolRun


class OwnStep(NamedTuple):
    title: str
    description: str = ""
    progress: Progress = Progress()


class RunPlace(NamedTuple):
    run_id: str
    number: int  # of the step in its run, counted from 1


class Block(NamedTuple):
    """Neighbouring steps of one run. A later run may land inside an ended one and split it."""

    run_id: str
    first: int  # which of the run's steps it begins with, counted from 0
    size: int
    own_before: int  # how many of the agent's own steps come before it
    reached: int = 0  # the run's own `reached` when it ended


class Plan(NamedTuple):
    own: tuple[OwnStep, ...] = ()
    blocks: tuple[Block, ...] = ()
    run_id: str | None = None  # the running run
    run_position: int = 0  # of its first step
    run_size: int = 0
    stops_blocked: int = 0  # since the last human input
    gate_gave_way: bool = False
    restart_noticed_at: datetime | None = None
    goal: str = ""
    parked: tuple[str, ...] = ()  # paused runs that have made way for another

    @property
    def size(self) -> int:
        return len(self.own) + sum([block.size for block in self.blocks])

    @property
    def has_open_steps(self) -> bool:
        return any(step.progress.status in OPEN for step in self.own)

    def placed_blocks(self) -> Iterator[tuple[int, Block]]:
        """Each block, with the position of its first step."""
        run_steps = 0
        for block in self.blocks:
            yield block.own_before + run_steps + 1, block
            run_steps += block.size

    def with_progress(self, number: int, progress: Progress) -> "Plan":
        own = list(self.own)
        own[number] = own[number]._replace(progress=progress)
        return self._replace(own=tuple(own))

    def position_of(self, run: ProtocolRun, step: str) -> int:
        """Of a step of the running run."""
        return self.run_position + run.number(step) - 1

    def position_of_own(self, number: int) -> int:
        return number + 1 + sum([b.size for b in self.blocks if b.own_before <= number])

    def at(self, position: object) -> RunPlace | int:
        """The step at a position: a run's, or the number of one of the agent's own."""
        if not isinstance(position, int) or isinstance(position, bool):
            raise Refused("invalid_argument", "A step's index is a whole number, counted from 1.")
        if self.run_id and 0 <= position - self.run_position < self.run_size:
            return RunPlace(self.run_id, position - self.run_position + 1)
        if not 1 <= position <= self.size:
            steps = f"Its steps are 1 to {self.size}." if self.size else "It is empty."
            raise Refused("no_such_step", f"The plan has no step {position}. {steps}")
        run_steps = 0
        for start, block in self.placed_blocks():
            if position < start:
                break
            if position < start + block.size:
                return RunPlace(block.run_id, block.first + position - start + 1)
            run_steps += block.size
        return position - 1 - run_steps

    def positions_of(self, run_id: str) -> list[int]:
        return [
            position
            for start, block in self.placed_blocks()
            if block.run_id == run_id
            for position in range(start, start + block.size)
        ]


PLAN = Aggregate("Plan", Plan, Plan())
