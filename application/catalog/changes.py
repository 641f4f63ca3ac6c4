"""The changes to the catalog that an operator and the `skills` tool share."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, count

from bythebook import wiring
from bythebook.catalog import versions
from bythebook.domain import validation
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.entries import ENTRY, Entry, Origin, SourceFile, entry_id
from bythebook.domain.catalog.proposals import PROPOSAL, Proposal
from bythebook.domain.documents import Document, Policy, Protocol, Skill, content_hash
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata, derived_id
from bythebook.domain.guard import examples
from bythebook.lookup import UnknownName, find
from bythebook.persistence.repository import Repository
from bythebook.persistence.unit_of_work import UnitOfWork

Given = str | bytes | Protocol | Skill | Policy


def document_of(given: Given) -> Document:
    if isinstance(given, str | bytes):
        return wiring.formats.read(given).document
    _refuse(chain(validation.findings(given), examples.findings(given)))
    return given


def try_examples(repository: Repository, uow: UnitOfWork) -> None:
    """Those of a protocol that uses others can be tried only once the catalog has them."""
    it: Entry | Proposal = uow.states[uow.subject or ""]
    if isinstance(it.document, Protocol) and it.document.examples:
        with suppress(UnknownName):
            used = {k: e.document for k, e in versions.used_by(repository, uow, it).items()}
            if used:
                _refuse(validation.findings(it.document, used))
                _refuse(examples.findings(it.document, used))


def _refuse(findings: Iterable[validation.Finding]) -> None:
    for finding in findings:
        if finding.severity != "warning":
            raise Refused(finding.severity, f"{finding.cause}. {finding.fix}")


def publish(
    uow: UnitOfWork,
    document: Document,
    owner: str | None,
    metadata: EventMetadata,
    source: SourceFile | None = None,
) -> None:
    if owner is not None:
        entries.require_no_shadow(uow.find(ENTRY, entry_id(document.name, None)), document)
    uow.subject = target = entry_id(document.name, owner)
    entry, origin = uow.find(ENTRY, target), Origin(source=source)
    uow.record(ENTRY, target, entries.publish(entry, document, owner, metadata, origin))


def create_skill(uow: UnitOfWork, document: Document, metadata: EventMetadata) -> None:
    """What an agent writes is its user's own. Everybody's advice changes by proposal."""
    namesakes = (uow.find(ENTRY, entry_id(document.name, who)) for who in (metadata["by"], None))
    entries.require_new_skill(document, [entry for entry in namesakes if entry])
    publish(uow, document, metadata["by"], metadata)


def update_skill(
    uow: UnitOfWork, document: Document, replaces: str, metadata: EventMetadata
) -> None:
    """Of a shared skill, this makes a personal copy."""
    entries.require_skill(document)
    entry = find(uow, replaces or document.name, metadata["by"])
    entries.require_skill(entry)
    entries.require_same_name(entry, document)
    publish(uow, document, metadata["by"], metadata)


def propose(
    uow: UnitOfWork,
    document: Document,
    replaces: str | None,
    metadata: EventMetadata,
    original: str = "",
    against: int | None = None,
    source: SourceFile | None = None,
) -> None:
    """Unless it `replaces` another, it is for the shared entry of its name.

    While it is pending, proposing the same again gives the same proposal.
    """
    if replaces:
        replaced = find(uow, replaces, metadata["by"], retired=True)
        entries.require_same_name(replaced, document)
    entry = replaced if replaces else uow.find(ENTRY, entry_id(document.name, None))
    if against is not None:
        entries.require_seen(entry, document, against)
    base = f"{entry.id}@{entry.version}" if entry else ""
    content = content_hash(document) + original
    for attempt in count():
        uow.subject = new_id = derived_id("proposal", metadata["by"], base, content, str(attempt))
        earlier = uow.find(PROPOSAL, new_id)
        if earlier is None:
            made = proposals.propose(
                new_id, entry, document, metadata, original=original, source=source
            )
            uow.record(PROPOSAL, new_id, made)
        if earlier is None or earlier.verdict is None:
            return


def proposed(uow: UnitOfWork) -> Proposal:
    assert uow.subject
    return uow.get(PROPOSAL, uow.subject)
