"""Removing free text for good, in a way that leaves the chain whole and is itself on the record."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bythebook.audit import drift, history
from bythebook.audit.archive import Archive
from bythebook.audit.copies import Copy, Owner, Search
from bythebook.domain import erasure
from bythebook.domain.errors import StoreUnavailable
from bythebook.domain.events import Aggregate, Erased, EventMetadata
from bythebook.domain.run.state import RUN
from bythebook.domain.text import one_line
from bythebook.persistence.mapper import MAPPER, Pending, Recorded, decode
from bythebook.persistence.repository import Repository
from bythebook.persistence.streams import fold
from bythebook.projections.tables import rows_of
from bythebook.projections.views import View

_TRIES = 20
_ADVICE = {
    "run": "Run {id:.8} shares some of it, so erase that too.",
    "session": "Session {id} of {user} has notes that may repeat it. Erase that session too.",
    "proposal": "Proposal {id:.8}, by {user}, may repeat it. A document cannot be erased.",
    "entry": "Catalog entry {id}, by {user}, may repeat it. It can be retired, but not erased.",
}


@dataclass
class Erasure(View):
    runs: list[str]
    streams: int  # those runs', and a session's own
    quoted_by: list[str]  # later runs that took over some of the text, and still hold it
    copies: list[Copy] = field(default_factory=list)  # those, and all else that may hold some

    def advice(self) -> list[str]:
        """A sentence for each copy, which says what can be done about it."""
        return [
            f"Run {copy.id[:8]} took over some of it, so erase that too."
            if copy.id in self.quoted_by
            else _ADVICE[copy.kind].format(id=one_line(copy.id), user=one_line(copy.user))
            for copy in self.copies
        ]


def erase(
    repository: Repository,
    archive: Archive,
    streams: Mapping[str, Aggregate[Any]],
    reason: str,
    metadata: EventMetadata,
    session: tuple[str, str] | None = None,
) -> Erasure:
    """Each stream is one commit. If it is interrupted, the same call does the rest.

    `session` is the user and the session id, if the streams are a whole conversation's.
    """
    states = [repository.load(kind, stream_id).state for stream_id, kind in streams.items()]
    for state in states:
        erasure.erase(state, reason, metadata)  # a refusal must come before anything is gone
    for stream_id, kind in streams.items():
        _erase_stream(archive, stream_id, reason, metadata)
        repository.load(kind, stream_id)  # which drops the text from this engine's cache
    archive.scrub()
    runs = [stream_id for stream_id, kind in streams.items() if kind is RUN]
    search = Search(repository, archive)
    found = search.of_session(Owner(*session)) if session else search.of_runs(runs)
    return Erasure(runs, len(streams), found.quoted_by, found.copies)


def _erase_stream(archive: Archive, stream_id: str, reason: str, metadata: EventMetadata) -> None:
    for _ in range(_TRIES):
        rows = history.read(archive, stream_id)
        if isinstance(last := decode(rows[-1]), Erased) and last.reason == reason:
            return
        blank = fold(*history.begin(stream_id, [replace(row, free_text=None) for row in rows]))
        event = erasure.erase(blank.state, reason, metadata)
        pending = Pending(event, stream_id, blank.version + 1, blank.link)
        sealed = Recorded(event, MAPPER.to_stored_event(pending))
        after = fold(blank, [sealed])
        derived = [*rows_of(after.kind, after.state), *filter(None, [drift.snapshot_of(after)])]
        if archive.erase(sealed.row, derived):
            return
    raise StoreUnavailable("The session keeps changing. Erase it again once it is idle.")
