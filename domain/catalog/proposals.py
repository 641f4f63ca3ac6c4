"""A proposed document. It is no part of the catalog until a person accepts it."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from bythebook.domain import four_eyes
from bythebook.domain.catalog import entries
from bythebook.domain.catalog.entries import Act, Entry, Origin, SourceFile
from bythebook.domain.documents import Document, content_hash
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, FreeText


class ProposalStatus(StrEnum):
    PENDING = "pending"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Proposal(NamedTuple):
    id: str
    owner: str | None  # of the entry that it would make or replace
    base_version: int  # what that entry was at; 0 if there was none
    document: Document
    synced: bool
    proposed_by: str
    proposed_at: datetime
    proposed_via: str
    original: str = ""  # the text that the proposer says it is a rewrite of
    source: SourceFile | None = None
    status: ProposalStatus = ProposalStatus.PENDING
    verdict: Act | None = None
    decided_against: int | None = None  # what the entry was at by then

    @property
    def entry_id(self) -> str:
        return entries.entry_id(self.document.name, self.owner)

    @property
    def origin(self) -> Origin:
        return Origin(self.id, self.proposed_by, self.synced, self.source)


PROPOSAL = Aggregate("Proposal", Proposal)


class Proposed(Event, topic="Proposal.Proposed"):
    """Somebody has proposed a document for the catalog."""

    SCHEMA_VERSION = 2  # 0.1.0 drops keys that it does not know, so it must not read this

    proposal_id: str
    owner: str | None = None
    base_version: int
    document: Document
    synced: bool = False
    original: str = ""
    source: SourceFile | None = None

    def mutate(self, _: None) -> Proposal:
        return Proposal(
            self.proposal_id,
            self.owner,
            self.base_version,
            self.document,
            self.synced,
            self.by,
            self.at,
            self.via,
            self.original,
            self.source,
        )


class Accepted(Event, topic="Proposal.Accepted"):
    """A person has accepted the proposal, after comparing it with version `against`."""

    against: int
    reason: FreeText = ""

    def mutate(self, proposal: Proposal) -> Proposal:
        verdict = Act(self.by, self.at, self.via, self.reason)
        return proposal._replace(
            status=ProposalStatus.ACCEPTED, verdict=verdict, decided_against=self.against
        )


class Rejected(Event, topic="Proposal.Rejected"):
    """A person has rejected the proposal."""

    against: int
    reason: FreeText = ""

    def mutate(self, proposal: Proposal) -> Proposal:
        verdict = Act(self.by, self.at, self.via, self.reason)
        return proposal._replace(
            status=ProposalStatus.REJECTED, verdict=verdict, decided_against=self.against
        )


def version_of(entry: Entry | None) -> int:
    return entry.version if entry else 0


def propose(
    proposal_id: str,
    entry: Entry | None,
    document: Document,
    metadata: EventMetadata,
    synced: bool = False,
    original: str = "",
    source: SourceFile | None = None,
) -> Decision:
    """`entry` is what it would replace. A new entry is a shared one."""
    entries.require_same_kind(entry, document)
    if entry and not entry.retired and entry.content_hash == content_hash(document):
        raise Refused(
            "unchanged",
            f'Version {entry.version} of "{entry.name}" already says exactly this, so there is '
            "nothing to propose.",
        )
    yield Proposed(
        **metadata,
        proposal_id=proposal_id,
        owner=entry.owner if entry else None,
        base_version=version_of(entry),
        document=document,
        synced=synced,
        original=original,
        source=source,
    )


def accept(
    proposal: Proposal,
    entry: Entry | None,
    against: int | None,
    caller: four_eyes.Approver,
    reason: str = "",
) -> Decision:
    """`against` is the version that the person compared it with; by default, its base."""
    _require_pending(proposal)
    four_eyes.require_other(caller, "proposed this", proposal.proposed_by)
    current = version_of(entry)
    if current != (proposal.base_version if against is None else against):
        raise Refused(
            "stale_proposal",
            f'"{proposal.document.name}" is at version {current}, not the one that this proposal '
            "was compared with, so accepting could undo a change unseen. Read the diff with "
            f"`bythebook proposals {proposal.id[:8]}`, then accept with `--against {current}`.",
        )
    yield Accepted(**caller.metadata, against=current, reason=reason)


def reject(
    proposal: Proposal, entry: Entry | None, reason: str, metadata: EventMetadata
) -> Decision:
    _require_pending(proposal)
    yield Rejected(**metadata, against=version_of(entry), reason=reason)


def _require_pending(proposal: Proposal) -> None:
    if proposal.verdict:
        raise Refused(
            "already_decided",
            f"Proposal {proposal.id[:8]} was already {proposal.status} by {proposal.verdict.by}. "
            "To change the entry, add or propose another version.",
        )
