"""Entries and proposals as callers see them. These classes are public."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.proposals import ProposalStatus
from bythebook.domain.documents import Document, content_hash
from bythebook.projections.diff import Difference, compare
from bythebook.projections.passages import not_carried
from bythebook.projections.tables import EntryRow
from bythebook.projections.views import View


@dataclass
class Stamp(View):
    """Who decided something, when and why."""

    by: str
    at: datetime
    via: str
    reason: str


@dataclass
class Listing(View):
    """An entry in brief, as lists and searches give it."""

    id: str
    kind: str
    name: str
    version: int
    content_hash: str
    description: str
    area: str
    owner: str | None  # with none, it is shared
    retired: bool


@dataclass
class Entry(Listing):
    """One version of an entry, in full."""

    document: Document
    added_by: str  # or accepted by
    added_at: datetime
    added_via: str
    proposal_id: str | None
    proposed_by: str | None
    synced: bool  # it came from another store
    retirement: Stamp | None
    changed: bool = field(default=False, compare=False)  # by the call that returned it
    source: entries.SourceFile | None = None


@dataclass
class Proposal(View):
    id: str
    status: ProposalStatus
    entry_id: str
    kind: str
    name: str
    owner: str | None
    content_hash: str
    document: Document
    proposed_by: str
    proposed_at: datetime
    proposed_via: str
    synced: bool
    base_version: int  # what the entry was at when this was proposed; 0 if there was none
    against: int  # what it is at now, or was at when this was decided
    stale: bool  # those two differ
    restores: bool  # accepting would bring back a retired entry
    diff: list[Difference]  # from version `against`
    decision: Stamp | None
    original: str = ""  # the text that the proposer says it is a rewrite of
    not_carried: list[str] = field(default_factory=list)  # its passages that seem to be lost
    source: entries.SourceFile | None = None


@dataclass
class Synced(View):
    """What a sync did about one entry that differed."""

    name: str
    outcome: Literal["added", "updated", "proposed", "kept"]
    detail: str
    proposal_id: str | None = None


def listing(row: EntryRow) -> Listing:
    return Listing.of(row, owner=row.owner or None)


def entry_view(entry: entries.Entry, changed: bool = False) -> Entry:
    retirement = Stamp(*entry.retired) if entry.retired else None
    facts = {"retired": bool(retirement), "retirement": retirement, "changed": changed}
    return Entry.of(entry, entry.origin, entry.document, **facts)


def proposal_view(proposal: proposals.Proposal, against: entries.Entry | None) -> Proposal:
    document, version = proposal.document, proposals.version_of(against)
    return Proposal.of(
        proposal,
        document,
        content_hash=content_hash(document),
        against=version,
        stale=version != proposal.base_version,
        restores=bool(against and against.retired and not proposal.verdict),
        diff=compare(against.document if against else None, document),
        decision=Stamp(*proposal.verdict) if proposal.verdict else None,
        not_carried=not_carried(proposal.original, document) if proposal.original else [],
    )
