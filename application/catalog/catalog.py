"""The catalog's public face. Each method is a thin caller of the modules beside it."""

import builtins

from bythebook.catalog import changes, searching, syncing, versions
from bythebook.catalog.changes import Source
from bythebook.catalog.finding import find, visible_to
from bythebook.domain import four_eyes, limits
from bythebook.domain.catalog import entries
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.catalog.proposals import PROPOSAL, ProposalStatus
from bythebook.domain.errors import Refused
from bythebook.domain.run.guards import Caller
from bythebook.persistence.requests import Request, request
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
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
from bythebook.runs import lookup
from bythebook.runtime import Actor, Rule, Runtime


class Catalog:
    """What one user sees: the shared entries, and their own personal ones.

    A `name` may also be an entry's id. A proposal's id may be shortened.
    """

    def __init__(self, runtime: Runtime, actor: Actor) -> None:
        self._runtime = runtime
        self._repository = runtime.repository
        self._actor = actor

    # Finding

    def get(self, name: str) -> Entry:
        """The latest version, or with NAME@N that one. A retired entry can still be read."""
        return entry_view(versions.resolve(self._repository, name, self._actor.name))

    def list(
        self, *, area: str | None = None, kind: str | None = None, retired: bool = False
    ) -> builtins.list[Listing]:
        """By name. With `retired`, those are listed too."""
        where = searching.conditions(self._actor.name, area, kind, retired)
        return [listing(row) for row in searching.listed(self._repository.store, where)]

    def search(
        self, query: str = "", *, area: str | None = None, kind: str | None = None, limit: int = 20
    ) -> builtins.list[Listing]:
        """Best first. With no query, by name."""
        where = searching.conditions(self._actor.name, area, kind)
        rows = searching.search(self._repository.store, query, where, lookup.page_size(limit))
        return [listing(row) for row in rows]

    def match(self, message: str, *, limit: int = 3) -> builtins.list[Listing]:
        """The protocols that have a trigger that fits a user's message, best first."""
        where = searching.conditions(self._actor.name, None, "protocol")
        rows = searching.match(self._repository.store, message, where, lookup.page_size(limit))
        return [listing(row) for row in rows]

    def history(self, name: str) -> builtins.list[Entry]:
        """Every version, oldest first."""
        entry = versions.resolve(self._repository, name, self._actor.name)
        return [entry_view(version) for version in versions.history(self._repository, entry.id)]

    def diff(self, before: str, after: str | None = None) -> builtins.list[Difference]:
        """Between two versions, each NAME or NAME@N. Given one, what that version changed."""
        first = self.get(before)
        if after is not None:
            return compare(first.document, self.get(after).document)
        earlier = versions.history(self._repository, first.id)[: first.version - 1]
        return compare(earlier[-1].document if earlier else None, first.document)

    # An operator's acts

    def add(
        self,
        text: Source,
        *,
        personal: bool = False,
        against: int | None = None,
        request_id: str | None = None,
    ) -> Entry:
        """Adds a document, or a new version of it. Unchanged content makes no new version.

        With `against`, it is refused unless that is the entry's version, or 0 and there is none.
        """
        document, owner = changes.document_of(text), self._actor.name if personal else None

        def decide(uow: UnitOfWork, caller: Caller) -> None:
            four_eyes.require_proposal(caller, document)
            if against is not None:
                entry = uow.find(ENTRY, entries.entry_id(document.name, owner))
                entries.require_seen(entry, document, against)
            changes.publish(uow, document, owner, caller.metadata)

        return self._entry(decide, self._request(request_id, "add", document, owner, against))

    def retire(self, name: str, reason: str = "", *, request_id: str | None = None) -> Entry:
        """It can no longer be found or started. Running runs go on, and adding it restores it."""
        limits.note(reason, "reason")

        def decide(uow: UnitOfWork, caller: Caller) -> None:
            entry = find(uow, name, self._actor.name, retired=True)
            uow.subject = entry.id
            uow.record(ENTRY, entry.id, entries.retire(entry, reason, caller.metadata))

        return self._entry(decide, self._request(request_id, "retire", name, reason))

    def sync(self, source: "Catalog") -> builtins.list[Synced]:
        """Takes in another store's shared entries, and only reads from it."""
        return list(syncing.pull(self._runtime, self._actor, self, source))

    # Proposals

    def propose(
        self, text: Source, *, replaces: str | None = None, request_id: str | None = None
    ) -> Proposal:
        """For the shared entry of the document's name, or for the entry that it `replaces`."""
        document = changes.document_of(text)
        made = self._runtime.command(
            self._actor,
            lambda uow, caller: changes.propose(uow, document, replaces, caller.metadata),
            self._request(request_id, "propose", document, replaces),
        )
        return self._proposal(changes.proposed(made).id)

    def proposals(self, status: str | None = "pending") -> builtins.list[Proposal]:
        """Oldest first. With no status, all of them."""
        if status not in (None, *ProposalStatus):
            raise Refused("invalid_argument", f"A status is one of: {', '.join(ProposalStatus)}.")
        where = [visible_to(self._actor.name), *([("status = ?", status)] if status else [])]
        rows = self._repository.store.select(Query(ProposalRow, where, "proposed_at, id"))
        return [self._proposal(row.id) for row in rows]

    def proposal(self, proposal_id: str) -> Proposal:
        return self._proposal(self._proposal_id(proposal_id))

    def accept(
        self, proposal_id: str, *, against: int | None = None, request_id: str | None = None
    ) -> Entry:
        """If the proposal is stale, give the `against` of the diff that the person has read."""
        found = self._proposal_id(proposal_id)
        return self._entry(
            lambda uow, caller: changes.accept(uow, found, against, caller),
            self._request(request_id, "accept", found, against),
        )

    def reject(
        self, proposal_id: str, reason: str = "", *, request_id: str | None = None
    ) -> Proposal:
        found, reason = self._proposal_id(proposal_id), limits.note(reason, "reason")
        self._runtime.command(
            self._actor,
            lambda uow, caller: changes.reject(uow, found, reason, caller.metadata),
            self._request(request_id, "reject", found, reason),
        )
        return self._proposal(found)

    def _request(self, request_id: str | None, *arguments: object) -> Request | None:
        return request(request_id, self._actor.name, *arguments)

    def _entry(self, decide: Rule, asked: Request | None) -> Entry:
        uow = self._runtime.command(self._actor, decide, asked)
        assert uow.subject
        changed = uow.repeated or any(stream_id == uow.subject for stream_id, _ in uow.events)
        return entry_view(uow.get(ENTRY, uow.subject), changed)

    def _proposal_id(self, given: str) -> str:
        mine = [visible_to(self._actor.name)]
        return lookup.by_id(self._repository, ProposalRow, given, "proposal", where=mine).id

    def _proposal(self, proposal_id: str) -> Proposal:
        proposal = self._repository.view(lambda uow: uow.get(PROPOSAL, proposal_id))
        past = versions.history(self._repository, proposal.entry_id)[: proposal.decided_against]
        return proposal_view(proposal, past[-1] if past else None)
