"""Removing free text for good, in a way that leaves the chain whole and is itself on the record."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from bythebook.audit import drift, history, listing
from bythebook.audit.archive import Archive, no_progress
from bythebook.domain import erasure, limits
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.events import ERASED, Aggregate, Erased, EventMetadata
from bythebook.domain.run.events import HoldOpened, Started
from bythebook.domain.run.state import RUN, ProtocolRun, RunStatus
from bythebook.persistence.mapper import decode, seal
from bythebook.persistence.repository import Repository
from bythebook.persistence.streams import fold
from bythebook.projections.tables import rows_of
from bythebook.projections.views import View

_TRIES = 20


@dataclass
class Erasure(View):
    runs: list[str]
    streams: int  # those runs', and a session's own
    quoted_by: list[str]  # later runs that took over some of the text, and still hold it


def erase(
    repository: Repository,
    archive: Archive,
    streams: Mapping[str, Aggregate[Any]],
    reason: str,
    metadata: EventMetadata,
) -> Erasure:
    """Each stream is one commit. If it is interrupted, the same call does the rest."""
    limits.note(reason, "reason")
    states = [repository.load(kind, stream_id).state for stream_id, kind in streams.items()]
    for state in states:
        erasure.erase(state, reason, metadata)  # a refusal must come before anything is gone
    for stream_id, kind in streams.items():
        _erase_stream(archive, stream_id, reason, metadata)
        repository.load(kind, stream_id)  # which drops the text from this engine's cache
    archive.scrub()
    runs = [state for state in states if isinstance(state, ProtocolRun)]
    quoting = set(_quoting(repository, archive, runs)) - streams.keys()
    return Erasure(
        [id_ for id_, kind in streams.items() if kind is RUN], len(streams), sorted(quoting)
    )


def _erase_stream(archive: Archive, stream_id: str, reason: str, metadata: EventMetadata) -> None:
    for _ in range(_TRIES):
        rows = history.read(archive, stream_id)
        if isinstance(last := decode(rows[-1]), Erased) and last.reason == reason:
            return
        blank = fold(*history.begin(stream_id, [replace(row, free_text=None) for row in rows]))
        event = erasure.erase(blank.state, reason, metadata)
        sealed = seal(event, stream_id, blank.version + 1, blank.link)
        after = fold(blank, [sealed])
        derived = [*rows_of(after.kind, after.state), *filter(None, [drift.snapshot_of(after)])]
        if archive.erase(sealed.row, derived):
            return
    raise StoreUnavailable("The session keeps changing. Erase it again once it is idle.")


def _quoting(repository: Repository, archive: Archive, runs: list[ProtocolRun]) -> Iterator[str]:
    """Only a run that did not finish can be carried over, or leave a step in doubt."""
    unfinished = [run for run in runs if run.status is not RunStatus.DONE]
    ids = {run.id for run in unfinished}
    for protocol_id in {run.protocol_id for run in unfinished}:
        later = listing.Filter(protocol_id, since=min(run.started_at for run in unfinished))
        for events in listing.histories(repository, archive, later, None, no_progress):
            start = next(events)
            assert isinstance(start, Started)
            holds = (e.inherited_from for e in events if isinstance(e, HoldOpened))
            quotes = start.carried_from in ids or any(ref.run_id in ids for ref in holds if ref)
            if quotes and start.folder != ERASED:
                yield start.run_id
