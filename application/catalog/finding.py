"""Finding the entry that a user means by an id or a name (C2)."""

import re

from bythebook.domain import limits
from bythebook.domain.catalog.entries import ENTRY, Entry, entry_id
from bythebook.domain.errors import Refused
from bythebook.ledger.change import Change

_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def find(change: Change, reference: str, user: str) -> Entry:
    """A user's own entry comes before a shared one, but no skill shadows a protocol (I5)."""
    reference = limits.name(reference, "name or id")
    if _ID.fullmatch(reference):
        ids = [reference]
    else:
        ids = [entry_id(reference, user), entry_id(reference, None)]
    entries = [change.find(ENTRY, each) for each in ids]
    visible = [entry for entry in entries if entry and entry.owner in (None, user)]
    if not visible:
        raise Refused(
            "not_found", f'The catalog has nothing called "{reference}". Search it, or add it.'
        )
    return min(visible, key=lambda entry: entry.kind != "protocol")
