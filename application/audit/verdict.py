"""What a verify found, and the checkpoints that it is held against.

A checkpoint is a signature over every stream's head, kept outside the store.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple, Protocol

from bythebook.persistence.store import Head
from bythebook.projections.views import View


class Integrity(StrEnum):
    INTACT = "intact"
    UNSIGNED_TAIL = "unsigned_tail"  # intact, with events that came after the checkpoint
    BROKEN = "broken"


@dataclass
class Finding(View):
    stream_id: str
    version: int
    problem: str

    def __str__(self) -> str:
        return f"stream {self.stream_id}, version {self.version}: {self.problem}"


@dataclass
class Verdict(View):
    status: Integrity = Integrity.INTACT
    findings: list[Finding] = field(default_factory=list)
    unlisted_findings: int = 0  # those beyond the first thousand
    streams: int = 0  # like the next three, it counts only those whose chains are whole
    events: int = 0
    erased_streams: int = 0
    unsigned_events: int = 0
    not_proven: list[str] = field(default_factory=list)
    exported_runs: int = 0  # how many a bundle holds

    @property
    def ok(self) -> bool:
        return self.status is not Integrity.BROKEN


FilePath = str | os.PathLike[str]
Heads = Iterable[tuple[str, Head]]  # in the order of their streams' ids


class Signed(NamedTuple):
    """A checkpoint whose signature holds."""

    at: datetime
    public_key: str
    key_is_known: bool  # the key came from the caller or this machine, not only from the file
    heads: Callable[[], Iterator[tuple[str, Head]]]


@dataclass
class Checkpoint(View):
    at: datetime
    public_key: str  # in hex. Give it to whoever will verify
    streams: int
    events: int
    extends: datetime | None  # when the checkpoint before it was made; None for a store's first


class Notary(Protocol):
    """Keeps the key, and reads and writes checkpoint files. Any call may raise `Refused`."""

    def read(self, path: FilePath, public_key: FilePath | None) -> Signed: ...

    def last(self, store: str, out: FilePath) -> FilePath | None:
        """The latest checkpoint of that store that is known here."""

    def sign(self, store: str, out: FilePath, heads: Heads, at: datetime, by: str) -> str:
        """Returns the public key. If `heads` raises, no file changes."""
