"""Reading an entry's earlier versions, which are earlier states of its stream."""

import re

from bythebook.catalog.finding import UnknownName, find
from bythebook.domain import limits
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.errors import Refused
from bythebook.ledger.ledger import Ledger
from bythebook.ledger.streams import empty, fold

_NUMBERED = re.compile(r"(?s)(.+)@([0-9]{1,9})")


def resolve(ledger: Ledger, reference: str, user: str, retired: bool = True) -> Entry:
    """The entry that NAME or NAME@N means. A name that itself ends in @N wins."""
    numbered = _NUMBERED.fullmatch(reference) if isinstance(reference, str) else None
    if numbered is None:
        return latest(ledger, reference, user, retired)
    if len(reference) <= limits.NAME_CHARACTERS:
        try:
            return ledger.view(lambda change: find(change, reference, user, retired))
        except UnknownName:
            pass
    entry, version = latest(ledger, numbered[1], user, retired), int(numbered[2])
    if not 1 <= version <= entry.version:
        raise Refused(
            "no_such_version",
            f'"{entry.name}" has no version {version}. Ask for one from 1 to {entry.version}.',
        )
    return history(ledger, entry.id)[version - 1]


def latest(ledger: Ledger, name: str, user: str, retired: bool = True) -> Entry:
    try:
        return ledger.view(lambda change: find(change, name, user, retired))
    except UnknownName as unknown:
        raise unknown.with_advice(ledger) from None


def history(ledger: Ledger, entry_id: str) -> list[Entry]:
    """Oldest first, each as it last was. For an entry that does not exist, nothing."""
    stream, versions = empty(ENTRY, entry_id), {}
    for recorded in ledger.streams.history(entry_id):
        stream = fold(stream, [recorded])
        assert stream.state
        versions[stream.state.version] = stream.state
    return list(versions.values())
