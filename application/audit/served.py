"""A server's record as stored bytes, so that an auditor does the hashing and trusts no verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from itertools import starmap
from typing import Annotated
from uuid import UUID

from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from bythebook import wiring
from bythebook.audit.archive import Chains
from bythebook.dispatch import READERS, Dispatcher, Transport, operation
from bythebook.domain.errors import StoreUnavailable
from bythebook.persistence.mapper import Columns

_BEFORE_ALL = UUID(int=0)


@dataclass(config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True))
class StoredRow:
    stream_id: str
    version: int
    topic: str
    state: bytes
    free_text: bytes | None
    link: bytes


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
    return list(starmap(StoredRow, page))


class ServedChains(Chains):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def name(self) -> str:
        return self.transport.server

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
                is_wanted = onward or row.stream_id == stream_id
                if (row.stream_id, row.version) <= place or not is_wanted:
                    raise StoreUnavailable("The server sent other events than were asked for.")
                place = row.stream_id, row.version
            yield list(map(astuple, rows))
