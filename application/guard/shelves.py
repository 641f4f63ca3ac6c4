"""The catalog's rules, compiled again only when the stream that stands for them has moved."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from weakref import WeakKeyDictionary

from bythebook.catalog import versions
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.guard import rules
from bythebook.domain.guard.rules import Rules, Shelf
from bythebook.domain.guard.standing import STANDING
from bythebook.domain.ids import STANDING_LOCKS_ID
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import EntryRow

_COMPILED: WeakKeyDictionary[Repository, tuple[bytes, dict[str, Shelf]]] = WeakKeyDictionary()


def shelf_for(repository: Repository, uow: UnitOfWork, user: str) -> tuple[str, Shelf]:
    """The shared rules and the user's own, and a tag that changes when they do."""
    uow.get(STANDING, STANDING_LOCKS_ID)  # so that the commit fails if they have changed
    link, shelves = _COMPILED.get(repository, (None, {}))
    if link != uow.seen[STANDING_LOCKS_ID].link:
        # The link is read first, so the entries are never older than it.
        if link != (head := repository.load(STANDING, STANDING_LOCKS_ID).link):
            shelves = _compile(repository)
            _COMPILED[repository] = head, shelves
        link = head
    return f"#{link.hex()}", shelves.get(user) or shelves[""]


def _compile(repository: Repository) -> dict[str, Shelf]:
    by_owner: dict[str, list[Rules]] = defaultdict(list, {"": []})
    for row in repository.store.select(Query(EntryRow, [("binds = ?", True)], order=None)):
        entry = repository.read(ENTRY, row.id)
        by_owner[row.owner] += rules.standing(entry, _used_by(repository, entry))
    for each in by_owner.values():
        each.sort(key=lambda it: [rule.id.entry for rule in it.rules[:1]])
    shared = by_owner[""]
    return {
        owner: Shelf(entries=(*shared, *(own if owner else ()))) for owner, own in by_owner.items()
    }


def _used_by(repository: Repository, entry: Entry) -> Iterable[Entry]:
    if isinstance(entry.document, Protocol) and entry.document.locks == "always":
        with suppress(Refused):  # one of them is gone, and no run of it can start
            return repository.view(lambda uow: versions.used_by(repository, uow, entry)).values()
    return ()
