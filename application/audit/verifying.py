"""Verifying a store or one run: chains, digests, frozen protocols and projections."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any

from bythebook.audit import drift, history
from bythebook.audit.archive import Archive, Progress, all_events, events_of
from bythebook.audit.links import NO_HEAD, Chain, follow
from bythebook.audit.verdict import Verdict, note_break, note_chain
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import content_hash
from bythebook.domain.errors import BrokenChain
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.ledger.mapper import decode
from bythebook.ledger.store import ChainedEvent, Head, Store

SignedHeads = Iterable[tuple[str, Head]]  # in the order of their streams' ids

NO_CHECKPOINT = (
    "That no stream was cut short, removed or rewritten with new hashes. That takes a checkpoint."
)
CHAIN_ONLY = "That the projections match the events, or each run's protocol the catalog."


class Verification:
    """Each pass adds to the `verdict`."""

    def __init__(self, store: Store, archive: Archive, progress: Progress) -> None:
        self._store = store
        self._archive = archive
        self._progress = progress
        self._broken: set[str] = set()
        self._versions = lru_cache(maxsize=64)(self._read_versions)
        self.verdict = Verdict()

    def chains(self, signed: SignedHeads = ()) -> Iterator[Chain]:
        """Follows every stream, and gives those that are whole."""
        events = all_events(self._archive, "Checking the chain", self._progress)
        for stream_id, rows, head in _paired(events, signed):
            if chain := self._follow(stream_id, rows, head):
                yield chain

    def projections(self) -> None:
        events = all_events(self._archive, "Checking projections", self._progress)
        for stream_id, rows, stored in drift.by_stream(self._archive, events):
            if stream_id not in self._broken:
                self._examine(stream_id, lambda: drift.compare(stream_id, rows, stored))  # noqa: B023

    def run(self, run_id: str, signed: SignedHeads = ()) -> None:
        """The run's stream, its rows, and the catalog entry that it was started from."""
        wanted = {run_id}
        with suppress(BrokenChain):
            for row in history.read(self._archive, run_id)[:1]:
                wanted.add(getattr(decode(row), "protocol_id", run_id))
        heads = {stream_id: head for stream_id, head in signed if stream_id in wanted}
        for stream_id in sorted(wanted):
            rows = events_of(self._archive, stream_id)
            self._follow(stream_id, rows, heads.get(stream_id, NO_HEAD))
        if run_id not in self._broken:
            self._examine(run_id, lambda: drift.confirm(self._store, self._archive, run_id))

    def _follow(self, stream_id: str, rows: Iterable[ChainedEvent], signed: Head) -> Chain | None:
        try:
            try:
                chain = follow(stream_id, rows, signed)
            except BrokenChain:  # an erasure may have come between two pages
                if not history.STREAM_ID.fullmatch(stream_id):
                    raise
                chain = follow(stream_id, events_of(self._archive, stream_id), signed)
        except BrokenChain as broken:
            self._broken.add(stream_id)
            note_break(self.verdict, broken)
            return None
        note_chain(self.verdict, chain, signed)
        return chain

    def _examine(self, stream_id: str, compare: Callable[[], drift.Comparison]) -> None:
        try:
            stream, drifts = compare()
            if not all(each.harmless for each in drifts):
                stream, drifts = drift.confirm(self._store, self._archive, stream_id)
            for each in drifts:
                if not each.harmless:
                    note_break(self.verdict, BrokenChain(stream_id, stream.version, each.problem))
            if stream.kind is RUN:
                self._check_frozen(stream.state)
        except BrokenChain as broken:
            note_break(self.verdict, broken)

    def _check_frozen(self, run: Any) -> None:
        if run.protocol_id in self._broken:
            return  # the entry is at fault, and has been named
        if run.version not in self._versions(run.protocol_id):
            self._versions.cache_clear()  # it may have been published since we read the entry
        check_frozen(run, self._versions(run.protocol_id))

    def _read_versions(self, entry_id: str) -> dict[int, Entry]:
        return genuine_versions(history.read(self._archive, entry_id))


def genuine_versions(rows: Iterable[ChainedEvent]) -> dict[int, Entry]:
    """Those of an entry's versions whose content hash is really that of their document."""
    found = history.versions(map(decode, rows))
    return {
        n: entry for n, entry in found.items() if content_hash(entry.document) == entry.content_hash
    }


def check_frozen(run: ProtocolRun, published: dict[int, Entry]) -> None:
    entry = published.get(run.version)
    if entry is None or (entry.content_hash, entry.document) != (run.content_hash, run.protocol):
        problem = f"the protocol that ran is not version {run.version} of its catalog entry"
        raise BrokenChain(run.id, 1, problem)


def _paired(
    events: Iterable[ChainedEvent], signed: SignedHeads
) -> Iterator[tuple[str, Iterable[ChainedEvent], Head]]:
    """Each stream that the store or the checkpoint has, with its rows and its signed head."""
    heads = iter(signed)
    pending = next(heads, None)
    for stream_id, rows in groupby(events, attrgetter("originator_id")):
        head = NO_HEAD
        while pending and pending[0] <= stream_id:
            if pending[0] == stream_id:
                head = pending[1]
            else:
                yield pending[0], (), pending[1]
            pending = next(heads, None)
        yield stream_id, rows, head
    while pending:
        yield pending[0], (), pending[1]
        pending = next(heads, None)
