"""Verifying a store or one run: chains, digests, frozen protocols and projections."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from bythebook import wiring
from bythebook.audit import attached, drift, history
from bythebook.audit.archive import (
    Archive,
    Chains,
    Progress,
    all_columns,
    all_events,
    events_of,
    no_progress,
)
from bythebook.audit.checkpoints import (
    Checkpoint,
    FilePath,
    Heads,
    Notary,
    Signed,
    conclude,
    heads_of,
)
from bythebook.audit.links import Chain, follow
from bythebook.audit.verdict import Verdict, note_break, note_chain
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.instances import UsedProtocol
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Columns, columns_of
from bythebook.persistence.store import NO_HEAD, Head, Store
from bythebook.persistence.streams import Stream

Frozen = ProtocolRun | UsedProtocol


def verify(
    store: Store,
    archive: Archive,
    run_id: str | None = None,
    checkpoint: Signed | None = None,
    chain_only: bool = False,
    progress: Progress = no_progress,
) -> Verdict:
    work = _Verification(store, archive, progress)
    if run_id:
        work.run(run_id, heads_of(checkpoint))
    else:
        deque(work.chains(heads_of(checkpoint)), maxlen=0)
        if chain_only:
            work.verdict.not_proven.append(
                "That the projections match the events, or each run's protocol the catalog."
            )
        else:
            work.projections()
    return conclude(work.verdict, checkpoint)


def verify_chains(
    chains: Chains, run_id: str | None, checkpoint: Signed | None, progress: Progress
) -> Verdict:
    """All that can be proven without the store's tables, as by a server's client."""
    work = _ChainVerification(chains, progress)
    if run_id:
        work.run(run_id, heads_of(checkpoint))
    else:
        deque(work.chains(heads_of(checkpoint)), maxlen=0)
        work.verdict.not_proven.append("That each run's protocol matches the catalog.")
    work.verdict.not_proven.append("That the server's lists and pages match its events.")
    return conclude(work.verdict, checkpoint)


def signed(checkpoint: FilePath | None, public_key: FilePath | None) -> Signed | None:
    if checkpoint is None and public_key is not None:
        raise Refused("invalid_argument", "A public key checks a checkpoint. Give one too.")
    return None if checkpoint is None else wiring.notary().read(checkpoint, public_key)


def sign(
    archive: Chains,
    notary: Notary,
    out: FilePath,
    last: Signed | None,
    at: datetime,
    by: str,
    progress: Progress,
) -> Checkpoint:
    """What is signed is what was verified, as both are one reading of the store."""
    work = _ChainVerification(archive, progress)
    verdict = work.verdict

    def heads() -> Heads:
        yield from ((chain.stream_id, chain.head) for chain in work.chains(heads_of(last)))
        for finding in verdict.findings[:1]:
            raise Refused(
                "broken_record",
                f"Nothing was signed: the record is broken at {finding}. If the store was "
                "replaced or restored on purpose, make a fresh checkpoint.",
            )

    public_key = notary.sign(archive.name(), out, heads(), at, by)
    extends = last.at if last else None
    return Checkpoint(at, public_key, verdict.streams, verdict.events, extends)


class _ChainVerification:
    """Each pass adds to the `verdict`."""

    def __init__(self, archive: Chains, progress: Progress) -> None:
        self._archive = archive
        self._progress = progress
        self._broken: set[str] = set()
        self._versions = lru_cache(maxsize=64)(self._read_versions)
        self.verdict = Verdict()

    def chains(self, signed: Heads) -> Iterator[Chain]:
        """Follows every stream, and gives those that are whole."""
        events = all_columns(self._archive, "Checking the chain", self._progress)
        for stream_id, rows, head in _paired(events, signed):
            if chain := self._follow(stream_id, rows, head):
                yield chain

    def run(self, run_id: str, signed: Heads) -> None:
        """The run's stream, its files, and the catalog entries that it froze."""
        wanted = {run_id}
        with suppress(BrokenChain):
            run = history.load_run(self._archive, run_id)
            wanted |= {*(each.protocol_id for each in frozen_in(run)), *attached.streams_of(run)}
        heads = {stream_id: head for stream_id, head in signed if stream_id in wanted}
        for stream_id in sorted(wanted):
            rows = self._columns(stream_id)
            self._follow(stream_id, rows, heads.get(stream_id, NO_HEAD))
        if run_id not in self._broken:
            with self._noting_breaks():
                self._check_run(history.load_run(self._archive, run_id))

    @contextmanager
    def _noting_breaks(self) -> Iterator[None]:
        try:
            yield
        except BrokenChain as broken:
            self._broken.add(broken.stream_id)
            note_break(self.verdict, broken)

    def _follow(self, stream_id: str, rows: Iterable[Columns], signed: Head) -> Chain | None:
        try:
            try:
                chain = follow(stream_id, rows, signed)
            except BrokenChain:  # an erasure may have come between two pages
                if not history.STREAM_ID.fullmatch(stream_id):
                    raise
                chain = follow(stream_id, self._columns(stream_id), signed)
        except BrokenChain as broken:
            self._broken.add(stream_id)
            note_break(self.verdict, broken)
            return None
        note_chain(self.verdict, chain, signed)
        return chain

    def _columns(self, stream_id: str) -> Iterable[Columns]:
        return map(columns_of, events_of(self._archive, stream_id))

    def _check_run(self, run: ProtocolRun) -> None:
        self._check_frozen(run)
        self._check_attachments(run)

    def _check_frozen(self, run: ProtocolRun) -> None:
        for each in frozen_in(run):
            if each.protocol_id in self._broken:
                continue  # the entry is at fault, and has been named
            if each.version not in self._versions(each.protocol_id):
                self._versions.cache_clear()  # it may have been published since we read the entry
            check_frozen(run.id, each, self._versions(each.protocol_id))

    def _check_attachments(self, run: ProtocolRun) -> None:
        for stream_id, expected in attached.streams_of(run).items():
            if stream_id not in self._broken:
                attached.content_of(stream_id, history.read(self._archive, stream_id), expected)

    def _read_versions(self, entry_id: str) -> dict[int, Entry]:
        return history.versions(entry_id, history.read(self._archive, entry_id))


class _Verification(_ChainVerification):
    """Also compares the store's tables with what the events say."""

    _archive: Archive

    def __init__(self, store: Store, archive: Archive, progress: Progress) -> None:
        super().__init__(archive, progress)
        self._store = store

    def projections(self) -> None:
        events = all_events(self._archive, "Checking projections", self._progress)
        for stream_id, rows, stored in drift.by_stream(self._archive, events):
            with self._noting_breaks():
                if stream_id not in self._broken:
                    stream = self._compared(stream_id, drift.compare(stream_id, rows, stored))
                    if stream.kind is RUN and stream.state:
                        self._check_run(stream.state)

    def run(self, run_id: str, signed: Heads) -> None:
        super().run(run_id, signed)
        with self._noting_breaks():
            if run_id not in self._broken:
                self._compared(run_id, drift.confirm(self._store, self._archive, run_id))

    def _compared(self, stream_id: str, comparison: drift.Comparison) -> Stream[Any]:
        stream, drifts = comparison
        if not all(each.harmless for each in drifts):
            stream, drifts = drift.confirm(self._store, self._archive, stream_id)
        for each in drifts:
            if not each.harmless:
                note_break(self.verdict, BrokenChain(stream_id, stream.version, each.problem))
        return stream


def frozen_in(run: ProtocolRun) -> list[Frozen]:
    """Its own protocol, and those that it uses."""
    return [run, *run.used.values()]


def check_frozen(run_id: str, frozen: Frozen, published: dict[int, Entry]) -> None:
    entry, ran = published.get(frozen.version), (frozen.content_hash, frozen.protocol)
    if entry is None or (entry.content_hash, entry.document) != ran:
        what = "the protocol that ran" if isinstance(frozen, ProtocolRun) else "a protocol it uses"
        raise BrokenChain(run_id, 1, f"{what} is not version {frozen.version} of its catalog entry")


def _paired(
    events: Iterable[Columns], signed: Heads
) -> Iterator[tuple[str, Iterable[Columns], Head]]:
    """Each stream that the store or the checkpoint has, with its rows and its signed head."""
    heads = iter(signed)
    pending = next(heads, None)
    for stream_id, rows in groupby(events, itemgetter(0)):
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
