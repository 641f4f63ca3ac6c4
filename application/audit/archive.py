"""What an audit needs of a database, beyond what a run does: all of it, a page at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, starmap
from typing import Protocol, TypeVar

from bythebook.persistence.mapper import Columns
from bythebook.persistence.store import ChainedEvent, R
from bythebook.projections.tables import Row

T = TypeVar("T")

OnProgress = Callable[
    [str, int, int], None
]  # what is being done, how many so far, of how many or 0


class Chains(Protocol):
    """The stored bytes of every event, which is all that it takes to follow their chains."""

    def name(self) -> str:
        """The same for one store however it is reached, and never a secret."""
        return ""

    def size(self) -> int:
        """About how many events there are, or 0 if that is not known."""
        return 0

    def scan(self, stream_ids: Sequence[str] | None = None) -> Iterator[list[Columns]]:
        """Pages of those streams' events, or of all, by stream and then by version."""


class Archive(Chains, Protocol):
    """Any call may raise `StoreUnavailable`. None holds a lock or a transaction between pages."""

    def scan_after(self, stream_id: str, version: int, *, onward: bool) -> list[Columns]:
        """One page of the stream after that version. With `onward`, later streams follow."""

    def feed(self, after: ChainedEvent | None, limit: int) -> tuple[list[ChainedEvent], bool]:
        """The next events in the store's order, and whether an open transaction hides more."""

    def feed_at(self, number: int) -> ChainedEvent | None:
        """The event with that place in the feed, counted from 1. It counts those before it."""

    def feed_end(self) -> ChainedEvent | None:
        """The last event that the feed gives now."""

    def rows(self, row: type[R], stream_id: str | None = None) -> Iterator[R]:
        """One stream's rows, or all by stream. A value of the wrong type is given as found."""

    def add_rows(self, rows: Sequence[Row]) -> None:
        """Those whose ids are free."""

    def replace_row(self, old: Row, new: Row | None) -> None:
        """Changes or removes a row, unless somebody else has changed it first."""

    def reindex(self) -> None:
        """Refills the full-text index, where it is kept apart from its rows."""

    def add_events(self, events: Sequence[ChainedEvent]) -> None:
        """Those whose versions are free, in this order."""

    def erase(self, erasure: ChainedEvent, rows: Sequence[Row]) -> bool:
        """Appends the event, blanks the text before it and puts the rows, all or nothing.

        False means that another writer took its version.
        """

    def scrub(self) -> None:
        """Removes what erasures have left in the store's files, where a client can."""


def no_progress(doing: str, done: int, total: int) -> None:
    pass


def events_of(archive: Chains, *stream_ids: str) -> Iterator[ChainedEvent]:
    return starmap(ChainedEvent, chain.from_iterable(archive.scan(stream_ids)))


def all_columns(archive: Chains, doing: str, progress: OnProgress) -> Iterator[Columns]:
    return reported(archive.scan(), doing, archive.size(), progress)


def all_events(archive: Chains, doing: str, progress: OnProgress) -> Iterator[ChainedEvent]:
    return starmap(ChainedEvent, all_columns(archive, doing, progress))


def reported(pages: Iterable[list[T]], doing: str, total: int, progress: OnProgress) -> Iterator[T]:
    done = 0
    for page in pages:
        yield from page
        done += len(page)
        progress(doing, done, max(done, total))
