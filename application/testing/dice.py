"""Choices that are read from bytes, so that Hypothesis draws once and shrinks towards the usual."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Dice:
    """A zero picks the first option, and so does every throw after the bytes have run out."""

    def __init__(self, luck: bytes = b"") -> None:
        self._luck = iter(luck)

    def any(self, options: Sequence[T]) -> T:
        return options[next(self._luck, 0) % len(options)]

    def mostly(self, options: Sequence[T]) -> T:
        """The first, three times in four."""
        return self.any(options[1:]) if len(options) > 1 and self.one_in(4) else options[0]

    def one_in(self, times: int) -> bool:
        return next(self._luck, 0) % times == times - 1
