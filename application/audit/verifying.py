"""The one verifier: of a store, of a server's stored bytes, or of a bundle."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

from bythebook import wiring
from bythebook.audit import drift, history
from bythebook.audit.archive import Chains, OnProgress, all_columns, events_of, no_progress
from bythebook.audit.verdict import (
    Checkpoint,
    FilePath,
    Finding,
    Heads,
    Integrity,
    Notary,
    Signed,
    Verdict,
)
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.guard.memory import MEMORY
from bythebook.domain.run.state import RUN, ProtocolRun
from bythebook.persistence.mapper import Columns
from bythebook.persistence.store import NO_HEAD, Head, Store
from bythebook.persistence.streams import Stream

MOST_FINDINGS = 1000


def signed(checkpoint: FilePath | None, public_key: FilePath | None) -> Signed | None:
    if checkpoint is None and public_key is not None:
        raise Refused("invalid_argument", "A public key checks a checkpoint. Give one too.")
    return (
        None if checkpoint is None else wiring.notary.FileNotary(None).read(checkpoint, public_key)
    )


class Verifier:
    """Each pass adds to the `verdict`. Given the `store`, it also compares its tables."""

    def __init__(
        self, chains: Chains, progress: OnProgress = no_progress, store: Store | None = None
    ) -> None:
        self._progress, self._store = progress, store
        self._counted: set[str] = set()
        self.verdict = Verdict()
        self.turn_to(chains)

    def turn_to(self, chains: Chains) -> None:
        """Nothing that was learned of other chains is believed of these."""
        self._chains, self._broken = chains, set[str]()
        self._versions = lru_cache(maxsize=64)(partial(history.versions, chains))

    def verify(
        self, run_id: str | None = None, signed: Signed | None = None, chain_only: bool = False
    ) -> Verdict:
        heads, not_proven = signed.heads() if signed else (), self.verdict.not_proven
        if run_id:
            self.run(run_id, heads)
        else:
            deque(self._all_chains(heads), maxlen=0)
            if self._store is None:
                not_proven.append("That each run's protocol matches the catalog.")
            elif chain_only:
                not_proven.append(
                    "That the projections match the events, or each run's protocol the catalog."
                )
            else:
                self._all_tables(self._store)
        if self._store is None:
            not_proven.append("That the server's lists and pages match its events.")
        return self.conclude(signed)

    def sign(
        self, notary: Notary, out: FilePath, last: Signed | None, at: datetime, by: str
    ) -> Checkpoint:
        """What is signed is what was verified, as both are one reading of the store."""
        verdict = self.verdict

        def heads() -> Heads:
            yield from self._all_chains(last.heads() if last else ())
            for finding in verdict.findings[:1]:
                raise Refused(
                    "broken_record",
                    f"Nothing was signed: the record is broken at {finding}. If the store was "
                    "replaced or restored on purpose, make a fresh checkpoint.",
                )

        key = notary.sign(self._chains.name(), out, heads(), at, by)
        return Checkpoint(at, key, verdict.streams, verdict.events, last.at if last else None)

    def run(self, run_id: str, signed: Heads) -> ProtocolRun | None:
        """The run's stream, files, entries and calls' holds. Gives it if all is well."""
        run, wanted = None, {run_id}
        with suppress(BrokenChain):
            run = history.load_run(
                self._chains, run_id, rows := history.of_run(self._chains, run_id)
            )
            cited = history.cited(rows)
            wanted |= {run.protocol_id, *history.used_entries(run), *history.files_of(run)}
            wanted |= {*cited.entries, *cited.holds}
        self.streams(wanted, signed)
        with self.noting_breaks():
            if run_id not in self._broken:
                self._check_run(run or history.load_run(self._chains, run_id))
                self.check_calls(run_id, cited)
                if self._store:
                    self._compared(self._store, _confirmed(self._store, run_id))
        return None if wanted & self._broken else run

    def streams(self, wanted: set[str], signed: Heads) -> None:
        heads = {stream_id: head for stream_id, head in signed if stream_id in wanted}
        for stream_id in sorted(wanted):
            self._follow(stream_id, self._columns(stream_id), heads.get(stream_id, NO_HEAD))
        self._counted |= wanted  # the runs of one bundle share entries

    def check_calls(self, stream_id: str, cited: history.Cited) -> None:
        for rule, at in cited.rules.items():
            is_named = rule.entry_id in self._broken
            if not (
                is_named or history.is_published(rule, self._published(rule.entry_id, rule.version))
            ):
                problem = f"a call was judged by {rule}, which was never published"
                raise BrokenChain(stream_id, at, problem)
        for what, named in ("hold", cited.holds), ("run", cited.runs):
            for id_, at in named.items():
                if not any(self._columns(id_)):
                    raise BrokenChain(stream_id, at, f"the {what} of a call, {id_}, is missing")

    def conclude(self, signed: Signed | None) -> Verdict:
        """Says what all the checks together could not have found."""
        verdict = self.verdict
        if signed is None:
            verdict.not_proven.append(
                "That no stream was cut short, removed or rewritten with new hashes. That takes a "
                "checkpoint."
            )
            return verdict
        if verdict.unsigned_events:
            verdict.status = Integrity.UNSIGNED_TAIL if verdict.ok else verdict.status
            verdict.not_proven.append(
                f"That the {verdict.unsigned_events:,} events which the checkpoint does not sign "
                "are genuine and complete."
            )
        if not signed.key_is_known:
            verdict.not_proven.append(
                "Who signed the checkpoint. It was checked against the key that it names itself, "
                f"{signed.public_key}, and anybody can make one. Give the public key that you "
                "trust."
            )
        verdict.not_proven.append(
            f"That the record was untouched before {signed.at:%Y-%m-%d %H:%M:%S %Z}, when it was "
            "signed, or that nothing which came later has been removed."
        )
        return verdict

    @contextmanager
    def noting_breaks(self) -> Iterator[None]:
        try:
            yield
        except BrokenChain as broken:
            self._note(broken)

    def _note(self, broken: BrokenChain) -> None:
        self._broken.add(broken.stream_id)
        self.verdict.status = Integrity.BROKEN
        if len(self.verdict.findings) < MOST_FINDINGS:
            self.verdict.findings.append(Finding.of(broken))
        else:
            self.verdict.unlisted_findings += 1

    def _all_chains(self, signed: Heads) -> Heads:
        """Follows every stream, and gives the heads of those that are whole."""
        events = all_columns(self._chains, "Checking the chain", self._progress)
        for stream_id, rows, signed_head in _paired(events, signed):
            if head := self._follow(stream_id, rows, signed_head):
                yield stream_id, head

    def _follow(self, stream_id: str, rows: Iterable[Columns], signed: Head) -> Head | None:
        try:
            try:
                head, erased = history.follow(stream_id, rows, signed)
            except BrokenChain:  # an erasure may have come between two pages
                if not history.STREAM_ID.fullmatch(stream_id):
                    raise
                head, erased = history.follow(stream_id, self._columns(stream_id), signed)
        except BrokenChain as broken:
            self._note(broken)
            return None
        if stream_id not in self._counted:
            self.verdict.streams += 1
            self.verdict.events += head.version
            self.verdict.erased_streams += erased
            self.verdict.unsigned_events += head.version - signed.version
        return head

    def _columns(self, stream_id: str) -> Iterable[Columns]:
        return chain.from_iterable(self._chains.scan([stream_id]))

    def _check_run(self, run: ProtocolRun) -> None:
        """A stream that is itself broken has been named, and is not held against the run."""
        for each in history.frozen_in(run):
            if each.protocol_id not in self._broken:
                history.check_frozen(run.id, each, self._published(each.protocol_id, each.version))
        for stream_id, expected in history.files_of(run).items():
            if stream_id not in self._broken:
                history.content_of(self._chains, stream_id, expected)

    def _published(self, entry_id: str, version: int) -> dict[int, Entry]:
        if version not in self._versions(entry_id):
            self._versions.cache_clear()  # it may have been published since we read it
        return self._versions(entry_id)

    def _all_tables(self, store: Store) -> None:
        archive = wiring.archive_of(store)
        streams = drift.by_stream(archive, "Checking projections", self._progress)
        for stream_id, rows, stored in streams:
            with self.noting_breaks():
                if stream_id not in self._broken:
                    stream = self._compared(store, drift.compare(stream_id, rows, stored))
                    if stream.kind is RUN and stream.state:
                        self._check_run(stream.state)
                    if stream.kind in (RUN, MEMORY) and stream.state and stream.state.calls:
                        self.check_calls(stream_id, history.cited(events_of(archive, stream_id)))

    def _compared(self, store: Store, comparison: drift.Comparison) -> Stream[Any]:
        stream, drifts = comparison
        if not all(each.harmless for each in drifts):
            stream, drifts = _confirmed(store, stream.id)
        for each in drifts:
            if not each.harmless:
                self._note(BrokenChain(stream.id, stream.version, each.problem))
        return stream


def _confirmed(store: Store, stream_id: str) -> drift.Comparison:
    return drift.confirm(store, wiring.archive_of(store), stream_id)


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
