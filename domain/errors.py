"""The two ways in which a call fails: the rules said no, or the store did not answer."""

from collections.abc import Iterable
from typing import Any, Self


class Refused(Exception):
    """A rule forbids the command. No step, run or catalog entry has changed.

    `code` is stable, for programs. The message says why, and what to do next.
    """

    code: str
    message: str
    events: tuple[Any, ...] = ()  # what goes on the record in spite of the refusal

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message

    def recording(self, events: Iterable[object]) -> Self:
        self.events = tuple(events)
        return self


class StoreUnavailable(Exception):
    """The store cannot be reached, is busy or cannot be used. No run fails because of it."""

    code = "store_unavailable"


class BrokenChain(StoreUnavailable):
    """A stream is not as it was written, so nothing may be decided from it."""

    code = "broken_chain"

    def __init__(self, stream_id: str, version: int, problem: str) -> None:
        super().__init__(stream_id, version, problem)
        self.stream_id = stream_id
        self.version = version
        self.problem = problem

    def __str__(self) -> str:
        return (
            f"The record is broken at stream {self.stream_id}, version {self.version}: "
            f"{self.problem}. Run `bythebook verify`, and restore the store from a backup."
        )


def stop_at(damage: BrokenChain) -> None:
    """What a listing does about a damaged run, unless its caller can flag the run and go on."""
    raise damage
