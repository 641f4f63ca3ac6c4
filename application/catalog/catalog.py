"""The catalog as one user sees it, and the proposals to change it."""

import builtins
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from bythebook import lookup, wiring
from bythebook.catalog import changes, searching, syncing, versions
from bythebook.dispatch import (
    ALL_BUT_APPROVERS,
    OPERATORS,
    READERS,
    WORKERS,
    Dispatcher,
    Facade,
    Id,
    Reason,
    RequestId,
    Sent,
    Text,
    Transaction,
    Transport,
    operation,
)
from bythebook.domain import four_eyes
from bythebook.domain.catalog import entries, proposals
from bythebook.domain.catalog.entries import ENTRY, SourceFile
from bythebook.domain.catalog.proposals import PROPOSAL, ProposalStatus
from bythebook.domain.documents import Binding
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role
from bythebook.lookup import find, visible_to
from bythebook.persistence.store import Query
from bythebook.projections.catalog import (
    Entry,
    Listing,
    Proposal,
    Synced,
    entry_view,
    listing,
    proposal_view,
)
from bythebook.projections.diff import Difference, compare
from bythebook.projections.tables import ProposalRow


def _document(given: object) -> object:
    if not isinstance(given, changes.Given):
        raise Refused("invalid_argument", f"A document is text, not {type(given).__name__}.")
    return given


def _as_sent(transport: Transport, given: object) -> object:
    """A server takes only text, so that every document passes its reader."""
    if transport.server and isinstance(given, changes.Given) and not isinstance(given, str):
        return wiring.formats.write(changes.document_of(given))
    return given


_TEXT = PlainValidator(_document, json_schema_input_type=str)
_WHOLE = Field(description="A whole document, in any format that is read.")
Given = Annotated[changes.Given, Sent(_as_sent, Annotated[Any, _TEXT, _WHOLE])]
Status = Annotated[str | None, Sent(lambda _, status: "all" if status is None else status, str)]


def _by_name(entry: Listing) -> str:
    return f"{entries.name_key(entry.name)}\0{entry.owner or ''}"


class Catalog(Facade):
    """What one user sees: the shared entries, and their own personal ones.

    A `name` may also be an entry's id. A proposal's id may be shortened.
    """

    # Finding

    @operation("GET /catalog/{name}", ALL_BUT_APPROVERS, name="get_entry")
    def get(self, name: str) -> Entry:
        """The latest version, or with NAME@N that one. A retired entry can still be read."""
        return entry_view(versions.resolve(self._here.repository, name, self._here.user))

    @operation("GET /catalog", ALL_BUT_APPROVERS, name="list_entries", order=_by_name)
    def list(
        self, *, area: str | None = None, kind: str | None = None, retired: bool = False
    ) -> builtins.list[Listing]:
        """By name. With `retired`, those are listed too."""
        where = searching.conditions(self._here.user, area, kind, retired)
        return list(map(listing, searching.listed(self._here.repository.store, where)))

    @operation("GET /search", ALL_BUT_APPROVERS)
    def search(
        self, query: str = "", *, area: str | None = None, kind: str | None = None, limit: int = 20
    ) -> builtins.list[Listing]:
        """Best first. With no query, by name."""
        where, store = (
            searching.conditions(self._here.user, area, kind),
            self._here.repository.store,
        )
        return list(map(listing, searching.search(store, query, where, lookup.page_size(limit))))

    @operation("POST /match", ALL_BUT_APPROVERS, repeatable=True)
    def match(self, message: str, *, limit: int = 3) -> builtins.list[Listing]:
        """The protocols that have a trigger that fits a user's message, best first."""
        where = searching.conditions(self._here.user, None, "protocol")
        found = searching.match(
            self._here.repository.store, message, where, lookup.page_size(limit)
        )
        return list(map(listing, found))

    @operation(
        "GET /catalog/{name}/history", ALL_BUT_APPROVERS, order=lambda entry: f"{entry.version:010}"
    )
    def history(self, name: str) -> builtins.list[Entry]:
        """Every version, oldest first."""
        return list(map(entry_view, versions.history(self._here.repository, self.get(name).id)))

    @operation("GET /catalog/{name}/diff", ALL_BUT_APPROVERS)
    def diff(
        self,
        before: Annotated[str, Sent(name="name")],
        after: Annotated[str | None, Sent(name="to")] = None,
    ) -> builtins.list[Difference]:
        """Between two versions, each NAME or NAME@N. Given one, what that version changed."""
        first = self.get(before)
        if after is not None:
            return compare(first.document, self.get(after).document)
        earlier = versions.history(self._here.repository, first.id)[: first.version - 1]
        return compare(earlier[-1].document if earlier else None, first.document)

    @operation("GET /secret-variables", tuple(Role), key="variables")
    def _secret_variables(self) -> builtins.list[str]:
        """The environment variables that any version of any protocol reads as secrets."""
        return versions.secret_variables(self._here.repository)

    # An operator's acts

    @operation("POST /catalog", OPERATORS)
    def add(
        self,
        text: Given,
        *,
        personal: bool = False,
        against: int | None = None,
        source: SourceFile | None = None,
        request_id: RequestId = None,
    ) -> Entry:
        """Adds a document, or a new version of it. Unchanged content makes no new version.

        With `against`, it is refused unless that is the entry's version, or 0 and there is none.
        `source` names the file in git that it was read from.
        """
        document, owner = changes.document_of(text), self._here.user if personal else None

        def decide(tx: Transaction) -> None:
            four_eyes.require_proposal(tx.caller, document)
            if against is not None:
                entry = tx.uow.find(ENTRY, entries.entry_id(document.name, owner))
                entries.require_seen(entry, document, against)
            changes.publish(tx.uow, document, owner, tx.metadata, source)
            changes.try_examples(self._here.repository, tx.uow)

        return _entry(self._commit(decide, request_id))

    @operation("POST /catalog/{name}/retire", OPERATORS)
    def retire(self, name: str, reason: Reason = "", *, request_id: RequestId = None) -> Entry:
        """It can no longer be found or started. Running runs go on, and adding it restores it."""

        def decide(tx: Transaction) -> None:
            entry = find(tx.uow, name, self._here.user, retired=True)
            tx.uow.subject = entry.id
            # A personal one binds only its owner, and nobody else can see it.
            if isinstance(entry.document, Binding) and not (entry.owner or entry.retired):
                tx.require_second(f"retire {entry.document.name}, at version {entry.version}")
            tx.uow.record(ENTRY, entry.id, entries.retire(entry, reason, tx.metadata))

        return _entry(self._commit(decide, request_id))

    def sync(self, source: "Catalog") -> builtins.list[Synced]:
        """Takes in another store's shared entries, and only reads from it."""
        here, ours = self._here, self.list(retired=True)
        return list(syncing.pull(here, ours, source.list(retired=True), source.history))

    # Proposals

    @operation("POST /proposals", WORKERS)
    def propose(
        self,
        text: Given,
        *,
        replaces: str | None = None,
        original: Annotated[str, Text("original")] = "",
        against: int | None = None,
        source: SourceFile | None = None,
        request_id: RequestId = None,
    ) -> Proposal:
        """For the shared entry of the document's name, or for the entry that it `replaces`.

        If it is a rewrite of an `original` text, the proposal shows what it does not seem to carry.
        `against` and `source` are as for `add`.
        """
        document = changes.document_of(text)

        def decide(tx: Transaction) -> None:
            changes.propose(tx.uow, document, replaces, tx.metadata, original, against, source)
            changes.try_examples(self._here.repository, tx.uow)

        return _proposal(self._here, changes.proposed(self._commit(decide, request_id).uow).id)

    @operation(
        "GET /proposals",
        READERS,
        name="list_proposals",
        order=lambda it: lookup.in_time(it.proposed_at, it.id),
    )
    def proposals(self, status: Status = "pending") -> builtins.list[Proposal]:
        """Oldest first. A status is pending, accepted or rejected. None or "all" is any."""
        if status is None or status not in ("all", *ProposalStatus):
            raise Refused("invalid_argument", f"A status is one of: {', '.join(ProposalStatus)}.")
        return [_proposal(self._here, id_) for id_ in proposal_ids(self._here, status)]

    @operation("GET /proposals/{proposal_id}", READERS, name="get_proposal")
    def proposal(self, proposal_id: Id) -> Proposal:
        return _proposal(self._here, _proposal_id(self._here, proposal_id))

    @operation("POST /proposals/{proposal_id}/accept", OPERATORS)
    def accept(
        self,
        proposal_id: Id,
        reason: Reason = "",
        *,
        against: int | None = None,
        request_id: RequestId = None,
    ) -> Entry:
        """If the proposal is stale, give the `against` of the diff that the person has read."""
        id_ = _proposal_id(self._here, proposal_id)

        def decide(tx: Transaction) -> None:
            uow, made = tx.uow, tx.uow.get(PROPOSAL, id_)
            uow.subject, entry = made.entry_id, uow.find(ENTRY, made.entry_id)
            uow.record(PROPOSAL, id_, proposals.accept(made, entry, against, tx.caller, reason))
            published = entries.publish(entry, made.document, made.owner, tx.metadata, made.origin)
            uow.record(ENTRY, made.entry_id, published)
            changes.try_examples(self._here.repository, uow)

        return _entry(self._commit(decide, request_id))

    @operation("POST /proposals/{proposal_id}/reject", OPERATORS)
    def reject(
        self, proposal_id: Id, reason: Reason = "", *, request_id: RequestId = None
    ) -> Proposal:
        id_ = _proposal_id(self._here, proposal_id)

        def decide(tx: Transaction) -> None:
            made = tx.uow.get(PROPOSAL, id_)
            entry = tx.uow.find(ENTRY, made.entry_id)
            tx.uow.record(PROPOSAL, id_, proposals.reject(made, entry, reason, tx.metadata))

        self._commit(decide, request_id)
        return _proposal(self._here, id_)


def proposal_ids(dispatcher: Dispatcher, status: str) -> list[str]:
    """Oldest first. It reads no document, so counting them is cheap."""
    where = [*_visible(dispatcher), *([] if status == "all" else [("status = ?", status)])]
    query = Query(ProposalRow, where, "proposed_at, id")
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


def _visible(dispatcher: Dispatcher) -> list[tuple[str, str]]:
    """Under four eyes, a change to a personal entry needs somebody else to accept it too."""
    return [] if dispatcher.policy.four_eyes else [visible_to(dispatcher.user)]


def _proposal_id(dispatcher: Dispatcher, given: str) -> str:
    mine = _visible(dispatcher)
    return lookup.by_id(dispatcher.repository, ProposalRow, given, "proposal", where=mine).id


def _proposal(dispatcher: Dispatcher, proposal_id: str) -> Proposal:
    proposal = dispatcher.repository.read(PROPOSAL, proposal_id)
    past = versions.history(dispatcher.repository, proposal.entry_id)[: proposal.decided_against]
    return proposal_view(proposal, past[-1] if past else None)
