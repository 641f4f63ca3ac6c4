"""What is known about a run, and the questions that rules and views ask of it."""

import re
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.documents import PLACEHOLDER, Protocol, Step, post_check_id, step_id
from bythebook.domain.events import ERASED, Aggregate
from bythebook.domain.progress import OPEN, WORKED_ON, Progress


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
    progress: tuple[Progress, ...]  # the steps', then the post-checks'
    fields: dict[str, str]
    status: RunStatus = RunStatus.RUNNING
    first_open: int = 0  # kept, like the next two, so that a step costs the same in a long run
    closed_steps: int = 0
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
    def step_ids(self) -> list[str]:
        return [step_id(number) for number in range(len(self.protocol.steps))]

    @property
    def post_check_ids(self) -> list[str]:
        return [post_check_id(number) for number in range(len(self.protocol.post_checks))]

    @property
    def current(self) -> list[str]:
        """The steps that may be worked on: the next one, or the open members of its group."""
        steps, number = self.protocol.steps, self.first_open
        if number == len(steps):
            return []
        ids, group = [step_id(number)], steps[number].parallel
        while group and (number := number + 1) < len(steps) and steps[number].parallel == group:
            if self.progress[number].status in OPEN:
                ids.append(step_id(number))
        return ids

    @property
    def reached(self) -> int:
        """How many steps there are up to the last one that was worked on."""
        numbers = range(len(self.protocol.steps), 0, -1)
        return next((n for n in numbers if self.progress[n - 1].status in WORKED_ON), 0)

    def slot(self, step: str) -> int:
        """Where in `progress` a step or post-check is."""
        return int(step[1:]) - 1 + (len(self.protocol.steps) if step[0] == "p" else 0)

    def spec(self, step: str) -> Step:
        specs = self.protocol.post_checks if step[0] == "p" else self.protocol.steps
        return specs[int(step[1:]) - 1]

    def progress_of(self, step: str) -> Progress:
        return self.progress[self.slot(step)]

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
        changed = list(self.progress)
        changed[self.slot(step)] = progress
        return self._replace(progress=tuple(changed))


RUN = Aggregate("ProtocolRun", ProtocolRun)
