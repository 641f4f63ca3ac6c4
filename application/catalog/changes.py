"""The catalog's commands, as steps of a `Change`. An operator and the `skills` tool share them."""

from itertools import count

from bythebook import wiring
from bythebook.catalog.finding import find
from bythebook.domain import validation
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.entries import ENTRY, Entry, entry_id
from bythebook.domain.catalog.proposals import PROPOSAL
from bythebook.domain.documents import Protocol, Skill, content_hash
from bythebook.domain.errors import Refused
from bythebook.domain.events import Act, derived_id
from bythebook.domain.run.guards import Caller
from bythebook.ledger.change import Change

Source = str | bytes | Protocol | Skill


def document_of(source: Source) -> Protocol | Skill:
    if not isinstance(source, Protocol | Skill):
        return wiring.read_document(source)
    for finding in validation.findings(source):
        if finding.severity != "warning":
            raise Refused(finding.severity, f"{finding.cause}. {finding.fix}")
    return source


def publish(change: Change, document: Protocol | Skill, owner: str | None, act: Act) -> None:
    if owner is not None:
        entries.require_no_shadow(change.find(ENTRY, entry_id(document.name, None)), document)
    change.subject = target = entry_id(document.name, owner)
    change.decide(ENTRY, target, entries.publish(change.find(ENTRY, target), document, owner, act))


def replaced(change: Change, document: Protocol | Skill, reference: str, user: str) -> Entry:
    entry = find(change, reference, user, retired=True)
    entries.require_same_name(entry, document)
    return entry


def propose(change: Change, document: Protocol | Skill, replaces: str | None, act: Act) -> None:
    """Unless it `replaces` another, it is for the shared entry of its name.

    While it is pending, proposing the same again gives the same proposal.
    """
    if replaces:
        entry: Entry | None = replaced(change, document, replaces, act["by"])
    else:
        entry = change.find(ENTRY, entry_id(document.name, None))
    base = f"{entry.id}@{entry.version}" if entry else ""
    digest = content_hash(document)
    for attempt in count():
        change.subject = new_id = derived_id("proposal", act["by"], base, digest, str(attempt))
        earlier = change.find(PROPOSAL, new_id)
        if earlier is None:
            change.decide(PROPOSAL, new_id, proposals.propose(new_id, entry, document, act))
        if earlier is None or earlier.verdict is None:
            return


def accept(change: Change, proposal_id: str, against: int | None, caller: Caller) -> None:
    proposal = change.get(PROPOSAL, proposal_id)
    entry = change.find(ENTRY, proposal.entry_id)
    change.decide(PROPOSAL, proposal_id, proposals.accept(proposal, entry, against, caller))
    published = entries.publish(
        entry, proposal.document, proposal.owner, caller.act, proposal.origin
    )
    change.decide(ENTRY, proposal.entry_id, published)
    change.subject = proposal.entry_id


def reject(change: Change, proposal_id: str, reason: str, act: Act) -> None:
    proposal = change.get(PROPOSAL, proposal_id)
    entry = change.find(ENTRY, proposal.entry_id)
    change.decide(PROPOSAL, proposal_id, proposals.reject(proposal, entry, reason, act))
