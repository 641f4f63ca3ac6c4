"""A checkpoint is a signature over every stream's head, kept outside the store."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Protocol

from bythebook.audit.verdict import Integrity, Verdict
from bythebook.persistence.store import Head
from bythebook.projections.views import View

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


def heads_of(signed: Signed | None) -> Heads:
    return signed.heads() if signed else ()


def conclude(verdict: Verdict, signed: Signed | None) -> Verdict:
    """Says what all the checks together could not have found."""
    if signed is None:
        verdict.not_proven.append(
            "That no stream was cut short, removed or rewritten with new hashes. That takes a "
            "checkpoint."
        )
        return verdict
    if verdict.unsigned_events:
        verdict.status = Integrity.UNSIGNED_TAIL if verdict.ok else verdict.status
        verdict.not_proven.append(
            f"That the {verdict.unsigned_events:,} events which the checkpoint does not sign are "
            "genuine and complete."
        )
    if not signed.key_is_known:
        verdict.not_proven.append(
            f"Who signed the checkpoint. It was checked against the key that it names itself, "
            f"{signed.public_key}, and anybody can make one. Give the public key that you trust."
        )
    verdict.not_proven.append(
        f"That the record was untouched before {signed.at:%Y-%m-%d %H:%M:%S %Z}, when it was "
        "signed, or that nothing which came later has been removed."
    )
    return verdict
