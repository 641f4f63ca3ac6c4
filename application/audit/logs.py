"""A run's log: all of it, or for somebody who follows it, only what is new."""

from typing import Any
from weakref import WeakKeyDictionary

from eventsourcing.application import LRUCache

from bythebook.audit import history
from bythebook.audit.archive import Archive
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.state import RUN
from bythebook.persistence.mapper import Recorded
from bythebook.persistence.repository import Repository
from bythebook.persistence.streams import Stream, empty
from bythebook.projections.timeline import LogEntry, entries

_MOST_FOLLOWERS = 64

# An entry is worded from the run as it then was, so each follower's place is kept: by run and by
# the number of the last entry that it was given.
_PLACES: WeakKeyDictionary[Repository, LRUCache[tuple[str, int], Stream[Any]]] = WeakKeyDictionary()


def read(repository: Repository, archive: Archive, run_id: str, since: int) -> list[LogEntry]:
    if not 0 <= since < 2**31:
        raise Refused("invalid_argument", "`since` is the number of an entry of the log, or 0.")
    if not since:
        return list(entries(each.event for each in _whole(archive, run_id)))
    if not (new := list(repository.streams.history(run_id, since))):
        return []
    places = _PLACES.setdefault(repository, LRUCache(_MOST_FOLLOWERS))
    try:
        before = places.get((run_id, since), evict=True)
        after = history.folded(before, new)
    except (KeyError, BrokenChain):  # the store may have been restored from a backup
        after = None
    if after is None or after.erased or after.blank_at:
        whole = _whole(archive, run_id)
        before, new = history.folded(empty(RUN, run_id), whole[:since]), whole[since:]
        after = history.folded(before, new)
    places.put((run_id, after.version), after)
    return list(entries((each.event for each in new), before.state, since))


def _whole(archive: Archive, run_id: str) -> list[Recorded]:
    return list(history.recorded(history.of_run(archive, run_id)))
