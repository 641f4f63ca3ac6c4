"""What a host says about one of its tasks, in words that fit any host."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, get_args

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.tasks.state import Ending

Kind = Literal["start", "update", "notice", "end_turn", "unlisted"]

FINAL = frozenset({"completed", "failed", "killed", "stopped"})


@dataclass(frozen=True)
class TaskReport:
    """It has no room for a task's raw result, so that cannot be stored or shown."""

    kind: Kind
    ref: str  # the host's id for the task
    status: str | None = None
    _: KW_ONLY
    description: str = ""
    summary: str = ""
    parent: str | None = None  # the ref of the task that launched it

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            kinds = ", ".join(get_args(Kind))
            raise Refused("invalid_argument", f"A task report's kind is one of: {kinds}.")
        if self.kind == "notice" and not self.status:
            raise Refused(
                "status_required",
                f"The completion notice of task {self.ref!r:.60} has no status. Say how it ended.",
            )
        limits.name(self.ref, "task's id")
        limits.note(self.description, "task's description")
        limits.note(self.summary, "task's summary")
        if self.status is not None:
            limits.name(self.status, "task's status")
        if self.parent is not None:
            limits.name(self.parent, "parent task's id")

    @property
    def ending(self) -> Ending | None:
        """A status that we do not know is kept, and ends nothing."""
        if self.kind in ("start", "update"):
            return Ending.UPDATE if self.status in FINAL else None
        return Ending(self.kind)
