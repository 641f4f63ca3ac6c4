"""Reading an entry's earlier versions, which are earlier states of its stream."""

import re

from bythebook.domain import limits, parameters, validation
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.catalog.proposals import Proposal
from bythebook.domain.documents import Document, Protocol
from bythebook.domain.errors import Refused
from bythebook.lookup import UnknownName, find
from bythebook.persistence.repository import Repository
from bythebook.persistence.store import Query
from bythebook.persistence.streams import empty, fold
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import EntryRow

_NUMBERED = re.compile(r"(?s)(.+)@([0-9]{1,9})")


def resolve(repository: Repository, reference: str, user: str, retired: bool = True) -> Entry:
    """The entry that NAME or NAME@N means. A name that itself ends in @N wins."""
    numbered = _NUMBERED.fullmatch(reference) if isinstance(reference, str) else None
    if numbered is None:
        return latest(repository, reference, user, retired)
    if len(reference) <= limits.NAME_CHARACTERS:
        try:
            return repository.view(lambda uow: find(uow, reference, user, retired))
        except UnknownName:
            pass
    return _version(repository, latest(repository, numbered[1], user, retired), int(numbered[2]))


def used_by(repository: Repository, uow: UnitOfWork, entry: Entry | Proposal) -> dict[str, Entry]:
    """All that a protocol uses, directly or not, by the text of `uses`."""
    found: dict[str, Entry] = {}

    def document_of(text: str) -> Document:
        numbered = _NUMBERED.fullmatch(text)
        used = find(uow, numbered[1] if numbered else text, entry.owner or "")
        found[text] = _version(repository, used, int(numbered[2])) if numbered else used
        return found[text].document

    if isinstance(entry.document, Protocol):
        validation.used_by(entry.document, document_of)
    return found


def _version(repository: Repository, entry: Entry, version: int) -> Entry:
    if not 1 <= version <= entry.version:
        raise Refused(
            "no_such_version",
            f'"{entry.name}" has no version {version}. Ask for one from 1 to {entry.version}.',
        )
    return history(repository, entry.id)[version - 1]


def latest(repository: Repository, name: str, user: str, retired: bool = True) -> Entry:
    try:
        return repository.view(lambda uow: find(uow, name, user, retired))
    except UnknownName as unknown:
        raise unknown.with_advice(repository) from None


def history(repository: Repository, entry_id: str) -> list[Entry]:
    """Oldest first, each as it last was. For an entry that does not exist, nothing."""
    stream, versions = empty(ENTRY, entry_id), {}
    for recorded in repository.streams.history(entry_id):
        stream = fold(stream, [recorded])
        assert stream.state
        versions[stream.state.version] = stream.state
    return list(versions.values())


def secret_variables(repository: Repository) -> list[str]:
    """Of every version, as a run may be on an old one."""
    rows = repository.store.select(Query(EntryRow, [("kind = 'protocol'",)]))
    latest = repository.view(lambda uow: [uow.get(ENTRY, row.id) for row in rows])
    earlier = [each for row in rows if row.version > 1 for each in history(repository, row.id)]
    documents = [e.document for e in latest + earlier if isinstance(e.document, Protocol)]
    names = {name for each in documents for name, spec in each.params.items() if spec.secret}
    return sorted(map(parameters.variable, names))
