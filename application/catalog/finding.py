"""Finding the entry that a user means by an id or a name."""

from bythebook.domain import limits
from bythebook.domain.catalog.entries import ENTRY, ENTRY_ID, Entry, entry_id, name_key
from bythebook.domain.errors import Refused
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import EntryRow

_SUGGESTIONS = 3


class UnknownName(Refused):
    """A cold cache raises this too, so names are suggested only once it is confirmed."""

    def __init__(self, name: str, user: str) -> None:
        super().__init__("not_found", f'The catalog has nothing called "{name}".')
        self.name = name
        self.user = user

    def with_advice(self, repository: Repository) -> Refused:
        from difflib import get_close_matches

        rows = repository.store.select(Query(EntryRow, [visible_to(self.user), ("NOT retired",)]))
        names, typed = {row.name_key: row.name for row in rows}, name_key(self.name)
        near = get_close_matches(typed, names, _SUGGESTIONS, cutoff=0.7)
        near += sorted((key for key in names if typed in key and key not in near), key=len)
        options = " or ".join(f'"{names[key]}"' for key in near[:_SUGGESTIONS])
        advice = f"Did you mean {options}?" if near else "Search it, or add it."
        return Refused(self.code, f"{self.message} {advice}")


def visible_to(user: str) -> tuple[str, str]:
    """The condition on a table's rows: shared ones, and this user's own."""
    return "owner IN ('', ?)", user


def find(uow: UnitOfWork, reference: str, user: str, retired: bool = False) -> Entry:
    """A user's own entry comes before a shared one, but no skill shadows a protocol.

    With `retired`, a retired entry will do if there is no other.
    """
    reference = limits.name(reference, "name or id")
    if ENTRY_ID.fullmatch(reference):
        ids = [reference]
    else:
        ids = [entry_id(reference, user), entry_id(reference, None)]
    entries = [uow.find(ENTRY, each) for each in ids]
    visible = [entry for entry in entries if entry and entry.owner in (None, user)]
    if not visible:
        raise UnknownName(reference, user)
    found = visible[0] if len(visible) == 1 else min(visible, key=_precedence)
    if found.retired and not retired:
        raise Refused(
            "retired",
            f'"{found.name}" was retired by {found.retired.by}. Search for what replaces it, or '
            "have an operator add it again.",
        )
    return found


def _precedence(entry: Entry) -> tuple[bool, bool]:
    return entry.retired is not None, entry.kind != "protocol"
