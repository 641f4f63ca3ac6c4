"""Snapshots, so that loading a long stream costs no more than loading a short one.

They are only a cache. One that another release wrote, or that cannot be read, is ignored.
"""

import hashlib
import zlib
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from bythebook.domain import events
from bythebook.domain.events import Aggregate, State
from bythebook.persistence.store import Query, Store
from bythebook.projections.tables import SnapshotRow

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
    sources = sorted(Path(events.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]


@cache
def _adapter(kind: Aggregate[State]) -> TypeAdapter[State]:
    return TypeAdapter(kind.state_type)
