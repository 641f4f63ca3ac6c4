"""Snapshots, so that loading a long stream costs no more than loading a short one.

They are only a cache. One that another release wrote, or that cannot be read, is ignored.
"""

import hashlib
import zlib
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from bythebook.domain.events import Aggregate, State
from bythebook.persistence.store import Query, Store
from bythebook.projections.tables import SnapshotRow

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

INTERVAL = 128


def is_due(before: int, after: int) -> bool:
    return before // INTERVAL != after // INTERVAL


def take(
    kind: Aggregate[State], stream_id: str, state: State, version: int, link: bytes
) -> SnapshotRow:
    packed = zlib.compress(_adapter(kind).dump_json(state), level=1)
    return SnapshotRow(stream_id, version, link, layout(), packed)


def load(store: Store, kind: Aggregate[State], stream_id: str) -> tuple[State, int, bytes] | None:
    where = [("id = ?", stream_id), ("layout = ?", layout())]
    for row in store.select(Query(SnapshotRow, where)):
        return unpack(kind, row)
    return None


def unpack(kind: Aggregate[State], row: SnapshotRow) -> tuple[State, int, bytes] | None:
    try:
        return _adapter(kind).validate_json(zlib.decompress(row.state)), row.version, row.link
    except (ValueError, TypeError, zlib.error):
        return None


@cache
def layout() -> str:
    """Names the fold that made a snapshot. It changes with any line of the domain's source."""
    from importlib.resources import files

    return hashlib.sha256(b"".join(_sources(files("bythebook.domain")))).hexdigest()[:16]


def _sources(folder: "Traversable") -> Iterator[bytes]:
    for each in sorted(folder.iterdir(), key=lambda each: each.name):
        if each.is_dir():
            yield from _sources(each)
        elif each.name.endswith(".py"):
            yield each.read_bytes()


@cache
def _adapter(kind: Aggregate[State]) -> TypeAdapter[State]:
    return TypeAdapter(kind.state_type)
