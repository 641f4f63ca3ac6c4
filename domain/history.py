"""A conversation as any host can describe it, and the one repair that we know for it."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, get_args

from bythebook.domain.errors import Refused

Kind = Literal["human", "agent", "reasoning", "call", "result", "host", "local"]


@dataclass(frozen=True)
class HistoryEntry:
    """One message, or one block of a message.

    `host` is text that the host injected, such as a reminder or "continue". `local` is a record
    that is never sent to the model.
    """

    kind: Kind
    text: str = ""  # for a call, its arguments
    call_id: str | None = None
    name: str | None = None  # the tool's
    state: str | None = None  # how the call came out, in the host's own word
    id: str | None = None
    at: datetime | None = None
    seconds: float | None = None
    original: Any = field(default=None, hash=False)  # the host's own object, passed through

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            kinds = ", ".join(get_args(Kind))
            raise Refused("invalid_argument", f"A history entry's kind is one of: {kinds}.")
        names = (self.call_id, self.name, self.state)
        if not isinstance(self.text, str) or not all(isinstance(n, str | None) for n in names):
            raise Refused(
                "invalid_argument",
                "A history entry's text, call_id, name and state are text. Put the host's own "
                "object in `original`.",
            )

    @property
    def counts(self) -> bool:
        """Whether it is part of the conversation proper."""
        return self.kind not in ("host", "local")


History = Sequence[HistoryEntry]


def counted(history: History) -> list[HistoryEntry]:
    return [entry for entry in history if entry.counts]


def fingerprint(entries: History) -> str:
    """What a tool returned is left to `outcomes`: a late result does not rewrite history."""
    return digest(
        [entry.kind, entry.call_id, entry.name, "" if entry.kind == "result" else entry.text]
        for entry in counted(entries)
    )


def outcomes(history: History) -> str:
    return digest(
        [entry.call_id, entry.name, entry.state, entry.text]
        for entry in history
        if entry.kind in ("call", "result")
    )


def repair(history: History, length: int) -> list[HistoryEntry]:
    """The history without the reasoning among the first `length` entries that count."""
    repaired = []
    for entry in history:
        length -= entry.counts
        if entry.kind != "reasoning" or length < 0:
            repaired.append(entry)
    return repaired


def digest(parts: Iterable[object]) -> str:
    return hashlib.sha256(json.dumps(list(parts), sort_keys=True).encode()).hexdigest()
