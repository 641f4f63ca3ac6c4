"""What is known about a run, and the questions that rules and views ask of it."""

import re
from datetime import datetime
from enum import StrEnum
from itertools import takewhile
from typing import NamedTuple

from bythebook.domain.documents import PLACEHOLDER, Protocol, Step
from bythebook.domain.errors import Refused
from bythebook.domain.events import ERASED, Aggregate
from bythebook.domain.progress import OPEN, WORKED_ON, Progress
from bythebook.domain.run.instances import Instance, InstanceKind, definition_at

_UNTOUCHED = Progress()


class RunStatus(StrEnum):
    RUNNING = "running"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


class HoldKind(StrEnum):
    CONFIRMATION = "confirmation"
    PERMISSION = "permission"
    REVIEW = "review"
    INTERRUPTED = "interrupted"
    WAITING = "waiting"
    MANUAL = "manual"


class HoldStatus(StrEnum):
    OPEN = "open"
    ANSWERED = "answered"
    WITHDRAWN = "withdrawn"


CHOICES = {
    HoldKind.CONFIRMATION: ("approve", "skip", "reject"),
    HoldKind.PERMISSION: ("approve", "skip", "reject"),
    HoldKind.REVIEW: ("approve", "skip", "reject"),
    HoldKind.INTERRUPTED: ("done", "retry", "fail"),
    HoldKind.WAITING: ("resolved", "fail"),
    HoldKind.MANUAL: ("done", "skip", "fail"),
}


class StepRef(NamedTuple):
    run_id: str
    step_id: str


class Answer(NamedTuple):
    choice: str | None  # with none, the note is guidance and the hold stays open
    note: str
    by: str
    via: str
    at: datetime


class Hold(NamedTuple):
    id: str
    kind: HoldKind
    step_id: str | None
    reason: str
    opened_at: datetime
    field: str | None = None
    asked_by_agent: bool = False
    inherited_from: StepRef | None = None  # an earlier run's step that was never reconciled
    status: HoldStatus = HoldStatus.OPEN
    guidance: tuple[Answer, ...] = ()
    answer: Answer | None = None
    wake_withheld: bool = False


class Lease(NamedTuple):
    id: str
    epoch: int
    process: str  # enough for a worker on the same machine to see whether the holder lives


class ProtocolRun(NamedTuple):
    id: str
    protocol_id: str
    version: int
    content_hash: str
    protocol: Protocol
    params: dict[str, str]
    folder: str
    started_at: datetime
    user: str
    users: tuple[str, ...]  # everybody who has had it, from its starter on
    session: str
    carried_from: str | None
    instances: dict[str, Instance]
    step_ids: tuple[str, ...]  # in the order of the plan
    numbers: dict[str, int]  # each step's place among those, counted from 1
    post_check_ids: tuple[str, ...]
    agenda: tuple[str, ...]  # the open steps, in the order in which they are to be done
    progress: dict[str, Progress]  # of the instances that anything has happened to
    fields: dict[str, str]
    status: RunStatus = RunStatus.RUNNING
    closed_steps: int = 0  # kept, so that a step costs the same in a long run
    failed_step: str | None = None
    holds: tuple[Hold, ...] = ()
    past_holds: tuple[Hold, ...] = ()
    lease: Lease | None = None
    epoch: int = 0
    refusals: tuple[str, ...] = ()  # those logged since a step last closed
    reruns: tuple[str, ...] = ()  # a step for each time that it was to run again after a crash
    ended_at: datetime | None = None
    report: str | None = None
    reason: str | None = None
    checks_run: dict[str, int] = {}  # noqa: RUF012 (how many results each step has in the log)

    @property
    def running(self) -> bool:
        return self.status is RunStatus.RUNNING

    @property
    def current(self) -> list[str]:
        """The steps that may be worked on: the next one, or the open members of its group."""
        if not self.agenda:
            return []
        first = self.agenda[0]
        if not (group := self.spec(first).parallel):
            return [first]
        return list(takewhile(lambda step: self.spec(step).parallel == group, self.agenda))

    @property
    def reached(self) -> int:
        """How many steps there are up to the last one that was worked on."""
        worked_on = (step for step, each in self.progress.items() if each.status in WORKED_ON)
        return max((self.numbers.get(step, 0) for step in worked_on), default=0)

    def number(self, step: str) -> int:
        return self.numbers[step]

    def step_at(self, number: int) -> str:
        return self.step_ids[number - 1]

    def find_step(self, typed: str | int) -> str:
        """The step or post-check that somebody means by an id, or by its number in the run."""
        name = str(typed).lower()
        if name in self.instances:
            return name
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= len(self.step_ids):
            return self.step_at(int(name))
        lists = (self.step_ids, self.post_check_ids)
        known = " and ".join(f"{ids[0]} to {ids[-1]}" for ids in lists if ids)
        raise Refused("no_such_step", f"The run has no step {name!r:.50}. It has {known}.")

    def spec(self, step: str) -> Step:
        return definition_at(self.protocol, self.instances[step].path)

    def is_post_check(self, step: str) -> bool:
        return self.instances[step].kind is InstanceKind.POST_CHECK

    def progress_of(self, step: str) -> Progress:
        return self.progress.get(step, _UNTOUCHED)

    def is_open(self, step: str) -> bool:
        return self.progress_of(step).status in OPEN

    def in_doubt(self, step: str) -> bool:
        execution = self.progress_of(step).execution
        return execution is not None and execution.in_doubt

    def title(self, step: str) -> str:
        return self.fill(self.spec(step).title)

    def fill(self, template: str) -> str:
        """Text is stored with its placeholders, so that erasing the parameters erases it all."""
        return PLACEHOLDER.sub(self._value_of, template) if "{{" in template else template

    def _value_of(self, placeholder: re.Match[str]) -> str:
        parameter = self.protocol.params.get(placeholder[1])
        if parameter is None:
            return placeholder[0]
        return "[secret]" if parameter.secret else self.params.get(placeholder[1], ERASED)

    def hold(self, hold_id: str) -> Hold | None:
        return next((hold for hold in self.holds + self.past_holds if hold.id == hold_id), None)

    def with_progress(self, step: str, progress: Progress) -> "ProtocolRun":
        return self._replace(progress={**self.progress, step: progress})


RUN = Aggregate("ProtocolRun", ProtocolRun)
