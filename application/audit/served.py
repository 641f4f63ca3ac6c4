"""A server's record as stored bytes, so that an auditor does the hashing and trusts no verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated
from uuid import UUID

from pydantic import Field

from bythebook import wiring
from bythebook.dispatch import READERS, Dispatcher, Transport, operation
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.mapper import Columns

_BEFORE_ALL = UUID(int=0)


@dataclass
class StoredRow:
    """The text is the stored bytes, read as Latin-1 so that even damaged ones arrive unchanged."""

    stream_id: str
    version: int
    topic: str
    state: str
    free_text: str | None
    link: str  # in hex

    @classmethod
    def of(cls, columns: Columns) -> "StoredRow":
        stream_id, version, topic, state, text, link = columns
        free_text = None if text is None else text.decode("latin-1")
        return cls(stream_id, version, topic, state.decode("latin-1"), free_text, link.hex())

    def columns(self) -> Columns:
        text = None if self.free_text is None else self.free_text.encode("latin-1")
        state = self.state.encode("latin-1")
        return self.stream_id, self.version, self.topic, state, text, bytes.fromhex(self.link)


@operation("GET /stored-rows", READERS)
def stored_rows(
    here: Dispatcher,
    stream_id: UUID = _BEFORE_ALL,
    after: Annotated[int, Field(ge=0, lt=2**31)] = 0,
    onward: bool = False,
) -> list[StoredRow]:
    """A page of events as they are stored, by stream and then by version. The last is empty.

    It begins `after` a version of one stream, and goes on to later streams if `onward`.
    """
    page = wiring.archive_of(here.repository.store).scan_after(str(stream_id), after, onward=onward)
    return list(map(StoredRow.of, page))


@dataclass(frozen=True)
class ServedChains:
    transport: Transport

    def name(self) -> str:
        return self.transport.server

    def size(self) -> int:
        return 0

    def scan(self, stream_ids: Sequence[str] | None = None) -> Iterator[list[Columns]]:
        if stream_ids is None:
            yield from self._pages(str(_BEFORE_ALL), onward=True)
        for stream_id in sorted(stream_ids or ()):
            yield from self._pages(stream_id, onward=False)

    def _pages(self, stream_id: str, onward: bool) -> Iterator[list[Columns]]:
        """A row that is not where it belongs could hide a stream from the comparison."""
        place = stream_id, 0
        while rows := stored_rows(self.transport, UUID(place[0]), place[1], onward):
            for row in rows:
                if (row.stream_id, row.version) <= place or not (
                    onward or row.stream_id == stream_id
                ):
                    raise StoreUnavailable("The server sent other events than were asked for.")
                place = row.stream_id, row.version
            try:
                yield [row.columns() for row in rows]
            except ValueError:
                raise StoreUnavailable("The server sent events that cannot be read.") from None
