"""The operations on the catalog, as one user sees it, and on the proposals to change it."""

from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator

from bythebook import wiring
from bythebook.catalog import changes, searching, versions
from bythebook.catalog.finding import find, visible_to
from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Id, Operation, RequestId, Text
from bythebook.domain import four_eyes
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.entries import ENTRY, SourceFile
from bythebook.domain.catalog.proposals import PROPOSAL, ProposalStatus
from bythebook.domain.errors import Refused
from bythebook.persistence.store import Query
from bythebook.projections.catalog import (
    Entry,
    Listing,
    Proposal,
    entry_view,
    listing,
    proposal_view,
)
from bythebook.projections.diff import Difference, compare
from bythebook.projections.tables import ProposalRow
from bythebook.runs import lookup


class GetEntry(Operation):
    """`name` is a name or an id, and with @N that version."""

    name: str

    def handle(self, dispatcher: Dispatcher) -> Entry:
        return entry_view(versions.resolve(dispatcher.repository, self.name, dispatcher.user))


class ListEntries(Operation):
    """By name."""

    area: str | None = None
    kind: str | None = None
    retired: bool = False

    def handle(self, dispatcher: Dispatcher) -> list[Listing]:
        where = searching.conditions(dispatcher.user, self.area, self.kind, self.retired)
        return list(map(listing, searching.listed(dispatcher.repository.store, where)))


class Search(Operation):
    """Best first."""

    query: str = ""
    area: str | None = None
    kind: str | None = None
    limit: int = 20

    def handle(self, dispatcher: Dispatcher) -> list[Listing]:
        where = searching.conditions(dispatcher.user, self.area, self.kind)
        store, limit = dispatcher.repository.store, lookup.page_size(self.limit)
        return list(map(listing, searching.search(store, self.query, where, limit)))


class Match(Operation):
    """The protocols that have a trigger that fits a user's message. It changes nothing."""

    message: str
    limit: int = 3

    def handle(self, dispatcher: Dispatcher) -> list[Listing]:
        where = searching.conditions(dispatcher.user, None, "protocol")
        store, limit = dispatcher.repository.store, lookup.page_size(self.limit)
        return list(map(listing, searching.match(store, self.message, where, limit)))


class ListVersions(Operation):
    """Every version, oldest first."""

    name: str

    def handle(self, dispatcher: Dispatcher) -> list[Entry]:
        entry = versions.resolve(dispatcher.repository, self.name, dispatcher.user)
        return list(map(entry_view, versions.history(dispatcher.repository, entry.id)))


class Compare(Operation):
    """From this version `to` another. With no other, what this version changed."""

    name: str
    to: str | None = None

    def handle(self, dispatcher: Dispatcher) -> list[Difference]:
        first = dispatcher.send(GetEntry(name=self.name))
        if self.to is not None:
            return compare(first.document, dispatcher.send(GetEntry(name=self.to)).document)
        earlier = versions.history(dispatcher.repository, first.id)[: first.version - 1]
        return compare(earlier[-1].document if earlier else None, first.document)


class ListProposals(Operation):
    """Oldest first."""

    status: str = Field(default="pending", description="pending, accepted, rejected or all")

    def handle(self, dispatcher: Dispatcher) -> list[Proposal]:
        if self.status not in ("all", *ProposalStatus):
            raise Refused("invalid_argument", f"A status is one of: {', '.join(ProposalStatus)}.")
        return [_proposal(dispatcher, id_) for id_ in proposal_ids(dispatcher, self.status)]


class GetProposal(Operation):
    proposal_id: Id

    def handle(self, dispatcher: Dispatcher) -> Proposal:
        return _proposal(dispatcher, _proposal_id(dispatcher, self.proposal_id))


def _document(given: object) -> object:
    if not isinstance(given, changes.Given):
        raise Refused("invalid_argument", f"A document is text, not {type(given).__name__}.")
    return given


class DocumentCommand(Command):
    """Once it is prepared, `text` is the document that was read from it."""

    text: Annotated[Any, PlainValidator(_document, json_schema_input_type=str)] = Field(
        description="A whole document, in any format that is read."
    )
    source: SourceFile | None = Field(default=None, description="The file in git that it is.")
    request_id: RequestId = None

    def given(self) -> dict[str, Any]:
        """A server takes only text, so that every document passes its reader."""
        if isinstance(self.text, str):
            return super().given()
        return super().given() | {"text": wiring.write_document(changes.document_of(self.text))}

    def prepare(self, dispatcher: Dispatcher) -> Self:
        return self.model_copy(update={"text": changes.document_of(self.text)})


class Add(DocumentCommand):
    """Adds a document, or a new version of it. Unchanged content makes no new version."""

    personal: bool = False
    against: int | None = Field(default=None, description="The version that it is to replace.")

    def decide(self, tx: Transaction) -> None:
        document, owner = self.text, tx.dispatcher.user if self.personal else None
        four_eyes.require_proposal(tx.caller, document)
        if self.against is not None:
            entry = tx.uow.find(ENTRY, entries.entry_id(document.name, owner))
            entries.require_seen(entry, document, self.against)
        changes.publish(tx.uow, document, owner, tx.metadata, self.source)

    def reply(self, tx: Transaction) -> Entry:
        return _entry(tx)


class Retire(Command):
    name: str
    reason: Annotated[str, Text("reason")] = ""
    request_id: RequestId = None

    def decide(self, tx: Transaction) -> None:
        entry = find(tx.uow, self.name, tx.dispatcher.user, retired=True)
        tx.uow.subject = entry.id
        tx.uow.record(ENTRY, entry.id, entries.retire(entry, self.reason, tx.metadata))

    def reply(self, tx: Transaction) -> Entry:
        return _entry(tx)


class Propose(DocumentCommand):
    """While it is pending, proposing the same again gives the same proposal."""

    replaces: str | None = None
    original: Annotated[str, Text("original")] = Field(
        default="", description="The text that it is a rewrite of."
    )
    against: int | None = Field(default=None, description="The version that it is to replace.")

    def decide(self, tx: Transaction) -> None:
        changes.propose(
            tx.uow, self.text, self.replaces, tx.metadata, self.original, self.against, self.source
        )

    def reply(self, tx: Transaction) -> Proposal:
        return _proposal(tx.dispatcher, changes.proposed(tx.uow).id)


class ProposalCommand(Command):
    proposal_id: Id
    request_id: RequestId = None

    def prepare(self, dispatcher: Dispatcher) -> Self:
        return self.model_copy(update={"proposal_id": _proposal_id(dispatcher, self.proposal_id)})


class Accept(ProposalCommand):
    against: int | None = Field(default=None, description="The version that was compared with it.")
    reason: Annotated[str, Text("reason")] = ""

    def decide(self, tx: Transaction) -> None:
        uow, made = tx.uow, tx.uow.get(PROPOSAL, self.proposal_id)
        uow.subject, entry = made.entry_id, uow.find(ENTRY, made.entry_id)
        accepted = proposals.accept(made, entry, self.against, tx.caller, self.reason)
        uow.record(PROPOSAL, made.id, accepted)
        published = entries.publish(entry, made.document, made.owner, tx.metadata, made.origin)
        uow.record(ENTRY, made.entry_id, published)

    def reply(self, tx: Transaction) -> Entry:
        return _entry(tx)


class Reject(ProposalCommand):
    reason: Annotated[str, Text("reason")] = ""

    def decide(self, tx: Transaction) -> None:
        made = tx.uow.get(PROPOSAL, self.proposal_id)
        entry = tx.uow.find(ENTRY, made.entry_id)
        tx.uow.record(PROPOSAL, made.id, proposals.reject(made, entry, self.reason, tx.metadata))

    def reply(self, tx: Transaction) -> Proposal:
        return _proposal(tx.dispatcher, self.proposal_id)


def proposal_ids(dispatcher: Dispatcher, status: str) -> list[str]:
    """Oldest first. It reads no document, so counting them is cheap."""
    where = [visible_to(dispatcher.user), ("status = ?", status)]
    query = Query(ProposalRow, where[:1] if status == "all" else where, "proposed_at, id")
    return [row.id for row in dispatcher.repository.store.select(query)]


def pending_for(dispatcher: Dispatcher, entry_id: str) -> list[proposals.Proposal]:
    """The proposals that wait to change one entry, without their diffs."""
    ids = proposal_ids(dispatcher, ProposalStatus.PENDING)
    pending = dispatcher.repository.view(lambda uow: [uow.get(PROPOSAL, id_) for id_ in ids])
    return [each for each in pending if each.entry_id == entry_id]


def _entry(tx: Transaction) -> Entry:
    uow = tx.uow
    assert uow.subject
    return entry_view(uow.get(ENTRY, uow.subject), uow.repeated or bool(uow.changed(ENTRY)))


def _proposal_id(dispatcher: Dispatcher, given: str) -> str:
    mine = [visible_to(dispatcher.user)]
    return lookup.by_id(dispatcher.repository, ProposalRow, given, "proposal", where=mine).id


def _proposal(dispatcher: Dispatcher, proposal_id: str) -> Proposal:
    proposal = dispatcher.repository.read(PROPOSAL, proposal_id)
    past = versions.history(dispatcher.repository, proposal.entry_id)[: proposal.decided_against]
    return proposal_view(proposal, past[-1] if past else None)
