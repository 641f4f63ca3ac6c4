"""Comparing the projections and snapshots with what the events say, and rebuilding them."""

import heapq
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

from bythebook.audit import history
from bythebook.audit.archive import Archive, OnProgress, all_events, events_of
from bythebook.audit.verdict import Finding
from bythebook.domain.errors import BrokenChain, StoreUnavailable
from bythebook.persistence import snapshots
from bythebook.persistence.store import NO_HEAD, ChainedEvent, Store
from bythebook.persistence.streams import TEXT_GONE, Stream
from bythebook.projections.tables import TABLES, Row, SnapshotRow, rows_of
from bythebook.projections.views import View

_TRIES = 100


class Drift(NamedTuple):
    stored: Row | None
    expected: Row | None
    harmless: bool = False  # a snapshot that is absent or that the engine ignores

    @property
    def problem(self) -> str:
        row = self.stored or self.expected
        assert row
        where = f"row {str(row[0])[:36]} of {TABLES[type(row)].name}"
        if self.stored is None:
            return f"{where} is missing"
        if self.expected is None:
            return f"{where} comes from no event"
        names = getattr(row, "_fields", ())
        differ = [n for n, a, b in zip(names, self.stored, self.expected, strict=True) if a != b]
        return f"{where} differs from the events in {', '.join(differ)}"


class Comparison(NamedTuple):
    stream: Stream[Any]
    drifts: list[Drift]


Material = tuple[str, Iterator[ChainedEvent], list[Row]]  # a stream's id, events and stored rows


def by_stream(archive: Archive, doing: str, progress: OnProgress) -> Iterator[Material]:
    """Joins the events to every table, all being in the order of their streams.

    The parts are read at different moments, so a difference means nothing until `confirm` agrees.
    """
    tables = [_with_streams(archive, row) for row in TABLES]
    tagged = ((event.originator_id, event) for event in all_events(archive, doing, progress))
    merged: Iterator[tuple[str, Any]] = heapq.merge(*tables, tagged, key=itemgetter(0))
    for stream_id, group in groupby(merged, itemgetter(0)):
        items, rows, first = map(itemgetter(1), group), [], []
        for item in items:
            if type(item) is ChainedEvent:
                first.append(item)
                break
            rows.append(item)
        yield stream_id, chain(first, items), rows


def compare(stream_id: str, events: Iterable[ChainedEvent], stored: list[Row]) -> Comparison:
    stream, rest = history.begin(stream_id, events)
    found = {(type(row), row[0]): row for row in stored}
    snapshot: Any = found.pop((SnapshotRow, stream_id), None)
    used = snapshot is not None and snapshot.layout == snapshots.layout()
    sound = False
    if used and isinstance(snapshot.version, int):
        stream = history.folded(stream, islice(rest, max(snapshot.version, 0)))
        sound = snapshots.unpack(stream.kind, snapshot) == (
            stream.state,
            stream.version,
            stream.link,
        )
    stream = history.folded(stream, rest)
    expected = rows_of(stream.kind, stream.state) if stream.version else ()
    pairs = [Drift(found.pop((type(row), row[0]), None), row) for row in expected]
    drifts = [drift for drift in pairs if drift.stored != drift.expected]
    drifts += [Drift(row, None) for row in found.values()]
    if not sound and (fresh := snapshot_of(stream)) != snapshot:
        drifts.append(Drift(snapshot, fresh, harmless=not used))
    return Comparison(stream, drifts)


def confirm(store: Store, archive: Archive, stream_id: str) -> Comparison:
    """One stream's rows against its events, both as they were at one moment."""
    if not history.STREAM_ID.fullmatch(stream_id):
        return compare(stream_id, (), _rows_of(archive, stream_id))

    def head() -> int:
        return store.heads([stream_id]).get(stream_id, NO_HEAD).version

    for _ in range(_TRIES):
        version, rows = head(), _rows_of(archive, stream_id)
        if head() == version:
            comparison = compare(stream_id, islice(events_of(archive, stream_id), version), rows)
            just_erased = comparison.stream.blank_at and head() != version
            if not just_erased:
                return comparison
    raise StoreUnavailable(f"Writers keep changing stream {stream_id}. Try again.")


def snapshot_of(stream: Stream[Any]) -> SnapshotRow | None:
    if not snapshots.is_due(0, stream.version) or stream.state is None:
        return None
    return snapshots.take(stream.kind, stream.id, stream.state, stream.version, stream.link)


def _rows_of(archive: Archive, stream_id: str) -> list[Row]:
    return [found for row in TABLES for found in archive.rows(row, stream_id)]


def _with_streams(archive: Archive, row: type[Row]) -> Iterator[tuple[str, Row]]:
    return ((str(getattr(found, TABLES[row].stream)), found) for found in archive.rows(row))


_ROWS_AT_ONCE = 500


@dataclass
class Rebuilt(View):
    added: int = 0  # rows, like the next two
    corrected: int = 0
    removed: int = 0
    skipped: list[Finding] = field(default_factory=list)  # streams whose events are broken


def rebuild(store: Store, archive: Archive, progress: OnProgress) -> Rebuilt:
    """Only wrong rows are written, and none over a writer's, so writers may carry on.

    A missing row goes in only if its id is still free, and a wrong one changes only if it is still
    as it was before the events were read.
    """
    rebuilt = _one_pass(store, archive, progress)
    if rebuilt.removed and rebuilt.added:  # a removed row may have held a missing one's id
        _one_pass(store, archive, progress)
    archive.reindex()
    return rebuilt


def _one_pass(store: Store, archive: Archive, progress: OnProgress) -> Rebuilt:
    rebuilt = Rebuilt()
    missing: list[Row] = []
    for stream_id, events, stored in by_stream(archive, "Rebuilding projections", progress):
        try:
            stream, drifts = compare(stream_id, events, stored)
            if stream.blank_at or any(each.stored for each in drifts):
                stream, drifts = confirm(store, archive, stream_id)
            if stream.blank_at:  # a snapshot would hide it from the engine
                raise BrokenChain(stream_id, stream.blank_at, TEXT_GONE)
        except BrokenChain as broken:
            rebuilt.skipped.append(Finding.of(broken))
            continue
        for old, new, _ in drifts:
            if old:
                archive.replace_row(old, new)
                rebuilt.corrected += new is not None
                rebuilt.removed += new is None
            elif new:
                missing.append(new)
                rebuilt.added += 1
        if len(missing) >= _ROWS_AT_ONCE:
            archive.add_rows(missing)
            missing = []
    archive.add_rows(missing)
    return rebuilt
