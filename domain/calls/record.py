"""What the log says of a call, in a session's stream and in a run's alike."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from bythebook.domain.documents import Value
from bythebook.domain.events import Erasable

Consent = Literal["prompt", "approved"]  # the host was to ask its user, or says that they agreed
CallOutcome = Literal["ok", "failed", "unknown", "withdrawn"]  # the last was never made
Arguments = Annotated[dict[str, Any], Erasable({})]


def outcome_of(ok: bool | None, made: bool = True) -> CallOutcome:
    return "withdrawn" if not made else "unknown" if ok is None else "ok" if ok else "failed"


class RuleId(Value):
    """One rule of one version of a policy or a protocol."""

    entry_id: str
    entry: str
    version: int
    number: int  # counted from 1, among those under its key
    key: Literal["rules", "unlocks", "forbids"] = "rules"

    def __str__(self) -> str:
        return f"{self.entry}@{self.version} {self.key.replace('rules', 'rule')} {self.number}"


class Cause(StrEnum):
    """Why a call is refused."""

    FORBIDDEN = "forbidden"
    LOCKED = "locked"  # its step is not current
    HELD = "held"  # its step is current, and may not be worked on yet
    OTHER_VALUES = "other_values"  # its step is current, and unlocks another call like it
    UNAPPROVED = "unapproved"  # the step that unlocks it has no approval, and another does
    NOT_ALONE = "not_alone"  # it could run twice in its line, or after a pinned file has changed
    REPEAT = "repeat"  # its step allows it once
    NO_RUN = "no_run"  # its protocol is not running
    REQUIRED = "required"  # a rule's `require` is not true
    UNEVALUABLE = "unevaluable"
    LIMIT = "limit"
    APPROVAL = "approval"  # somebody has yet to approve this very call
    REJECTED = "rejected"
