"""The catalog's commands, as steps of a `Change`. An operator and the `skills` tool share them."""

from itertools import count

from bythebook import wiring
from bythebook.catalog.finding import find
from bythebook.domain import validation
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.entries import ENTRY, entry_id
from bythebook.domain.catalog.proposals import PROPOSAL, Proposal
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


def create_skill(change: Change, document: Protocol | Skill, _: str, act: Act) -> None:
    """What an agent writes is its user's own. Everybody's advice changes by proposal (A6)."""
    namesakes = (change.find(ENTRY, entry_id(document.name, who)) for who in (act["by"], None))
    entries.require_new_skill(document, [entry for entry in namesakes if entry])
    publish(change, document, act["by"], act)


def update_skill(change: Change, document: Protocol | Skill, replaces: str, act: Act) -> None:
    """Of a shared skill, this makes a personal copy."""
    entries.require_skill(document)
    entry = find(change, replaces or document.name, act["by"])
    entries.require_skill(entry)
    entries.require_same_name(entry, document)
    publish(change, document, act["by"], act)


def propose(change: Change, document: Protocol | Skill, replaces: str | None, act: Act) -> None:
    """Unless it `replaces` another, it is for the shared entry of its name.

    While it is pending, proposing the same again gives the same proposal.
    """
    if replaces:
        replaced = find(change, replaces, act["by"], retired=True)
        entries.require_same_name(replaced, document)
    entry = replaced if replaces else change.find(ENTRY, entry_id(document.name, None))
    base = f"{entry.id}@{entry.version}" if entry else ""
    digest = content_hash(document)
    for attempt in count():
        change.subject = new_id = derived_id("proposal", act["by"], base, digest, str(attempt))
        earlier = change.find(PROPOSAL, new_id)
        if earlier is None:
            change.decide(PROPOSAL, new_id, proposals.propose(new_id, entry, document, act))
        if earlier is None or earlier.verdict is None:
            return


def proposed(change: Change) -> Proposal:
    assert change.subject
    return change.get(PROPOSAL, change.subject)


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
