"""Files that are kept as evidence.

A run's own stream has only each file's digest. The bytes are the erasable text of a stream of
their own, so that they are copied, signed and erased like all else, and no replay reads them.
"""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Annotated, NamedTuple

from bythebook.domain.documents import Value
from bythebook.domain.events import Aggregate, Erasable, Event, EventMetadata, derived_id

MOST_BYTES = 10 * 1024 * 1024  # of the files of one update
MOST_FILES = 100
_PIECE_BYTES = 96 * 1024  # so that a page of events stays small, whatever was attached


class Attachment(Value):
    """What a run knows of a file. Erasing takes its name and its bytes, and leaves the rest."""

    name: str
    size: int
    sha256: str
    step_id: str
    by: str
    at: datetime


class PieceStored(Event, topic="Attachment.PieceStored"):
    """The next bytes of a file that is attached to a run, in Base64."""

    run_id: str
    content: Annotated[str, Erasable("")] = ""


class Stateless(NamedTuple):
    """No rule asks anything of a file's bytes."""


ATTACHMENT = Aggregate("Attachment", Stateless)


def attachment_id(run_id: str, digest: str) -> str:
    """Runs share no bytes, so that erasing one takes nothing from another."""
    return derived_id("attachment", run_id, digest)


def digest_of(content: bytes) -> str:
    return sha256(content).hexdigest()


def store(run_id: str, content: bytes, metadata: EventMetadata) -> Iterator[PieceStored]:
    for start in range(0, len(content) or 1, _PIECE_BYTES):
        piece = b64encode(content[start : start + _PIECE_BYTES]).decode()
        yield PieceStored(**metadata, run_id=run_id, content=piece)


def joined(events: Iterable[Event]) -> bytes:
    return b"".join(b64decode(each.content) for each in events if isinstance(each, PieceStored))
