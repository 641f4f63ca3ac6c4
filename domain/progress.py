"""How far a step has got. A run's steps and an agent's own steps share these words."""

from collections.abc import Mapping
from datetime import datetime
from enum import StrEnum
from typing import Literal, NamedTuple

from bythebook.domain.documents import Value
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line


class StepStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    DONE = "done"
    FAILED = "failed"
    SKIPPED = "skipped"


OPEN = frozenset({StepStatus.PENDING, StepStatus.IN_PROGRESS})
WORKED_ON = frozenset({StepStatus.IN_PROGRESS, StepStatus.DONE, StepStatus.FAILED})


class Evidence(StrEnum):
    CLAIMED = "claimed"  # somebody said so
    REPORTED = "reported"  # a remote runner says that it ran the check
    OBSERVED = "observed"  # the agent's host saw the call succeed
    PROVEN = "proven"  # the engine ran the command or the check


class SkipCause(StrEnum):
    ALREADY_DONE = "already_done"
    WAIVED = "waived"
    ABANDONED = "abandoned"
    NOT_APPLICABLE = "not_applicable"
    UNEXPLAINED = "unexplained"  # no cause was given


class Outcome(StrEnum):
    """How a command ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"
    NOT_BEGUN = "not_begun"  # as when its folder is gone, so it had no effect


class Artifact(Value):
    """A file that somebody names. It is not copied."""

    name: str
    path: str
    type: str
    description: str = ""
    sha256: str | None = None
    # Why it has no digest. What 0.1.0 recorded does not say.
    unverified: Literal["not_found", "not_read"] | None = None


def merged(old: tuple[Artifact, ...], new: tuple[Artifact, ...]) -> tuple[Artifact, ...]:
    """An artifact replaces an earlier one of the same name."""
    return tuple({each.name: each for each in old + new}.values()) if old else new


class Wait(Value):
    """A background task that a step launched, and that has not ended."""

    host: str
    ref: str  # the host's id for it
    description: str

    @property
    def label(self) -> str:
        about = f' "{one_line(self.description, 80)}"' if self.description else ""
        return f"task {one_line(self.ref, 40)}{about}"


class Execution(NamedTuple):
    """The attempts at a step's command, which share an id and a deadline.

    The call that a step is `done_by` is tracked in the same way.
    """

    id: str
    attempt: int
    deadline: datetime | None
    outcome: Outcome | None = None  # with none, the attempt has no completion record
    outputs: dict[str, str] = {}  # noqa: RUF012 (as the command wrote them, and not yet checked)
    evidence: Evidence = Evidence.PROVEN
    cut_short: bool = False  # a signal ended an attempt, so a failure says nothing of the effect

    @property
    def in_doubt(self) -> bool:
        """Whether nobody can say if the command took effect."""
        return self.outcome in (None, Outcome.CANCELLED, Outcome.UNKNOWN)


class Carried(Value):
    """Where a step that was carried over was really done."""

    run_id: str
    step: str
    closed_by: str
    approved_by: tuple[str, ...] = ()
    pinned: str = ""  # one digest of the files that their approval covered


class Progress(NamedTuple):
    status: StepStatus = StepStatus.PENDING
    since: datetime | None = None
    validation: str | None = None
    evidence: Evidence | None = None
    skip_cause: SkipCause | None = None
    summary: str = ""
    artifacts: tuple[Artifact, ...] = ()
    feedback: str = ""
    execution: Execution | None = None
    waits: tuple[Wait, ...] = ()
    needs_approval: str = ""  # on an agent's own step. A run's step has a hold instead
    begun: int = 0  # its place in the order in which the run's steps were begun
    wait_until: datetime | None = None
    waited: bool = False
    closed_by: str | None = None
    outputs: dict[str, str] = {}  # noqa: RUF012
    carried: Carried | None = None
    note: str = ""  # the latest word on a step that is still open

    @property
    def waiting(self) -> bool:
        return bool(self.waits or self.needs_approval)

    def noted(self, summary: str, artifacts: tuple[Artifact, ...]) -> "Progress":
        return self._replace(
            summary=summary or self.summary, artifacts=merged(self.artifacts, artifacts)
        )

    def waiting_for(self, host: str, ref: str, description: str) -> "Progress":
        return self._replace(waits=(*self.waits, Wait(host=host, ref=ref, description=description)))

    def released_from(self, host: str, ref: str) -> "Progress":
        return self._replace(waits=tuple(w for w in self.waits if (w.host, w.ref) != (host, ref)))

    def require_settled(self) -> None:
        """A step is not done while work that it launched may still fail."""
        if self.waits:
            more = f" and {len(self.waits) - 5} more" if len(self.waits) > 5 else ""
            raise Refused(
                "tasks_running",
                f"This step stays open until its background tasks have ended: "
                f"{', '.join(wait.label for wait in self.waits[:5])}{more}. Wait, or stop them.",
            )


class Update(NamedTuple):
    """What an agent or a person says about a step."""

    status: StepStatus
    validation: str = ""
    summary: str = ""
    artifacts: tuple[Artifact, ...] = ()
    needs_approval: str = ""  # what a person is asked before the step goes on
    outputs: Mapping[str, object] = {}
    cause: SkipCause | None = None  # of a skip

    def require_validation(self) -> None:
        if not self.validation.strip():
            proof = "that its result already exists" if self.status == "skipped" else "it is done"
            if self.cause is SkipCause.NOT_APPLICABLE:
                proof = "that it does not apply"
            raise Refused(
                "validation_required",
                f"Marking a step {self.status} needs a validation note. Say how you know {proof}.",
            )


_STATUSES = {status.value: status for status in StepStatus}


def step_status(name: object) -> StepStatus:
    if isinstance(name, str) and name in _STATUSES:
        return _STATUSES[name]
    raise Refused(
        "invalid_argument", f"{name!r:.50} is not a status. Use one of: {', '.join(_STATUSES)}."
    )
