"""The catalog's public face. Each method sends one of the operations beside it."""

import builtins

from bythebook.catalog import operations, syncing
from bythebook.catalog.changes import Given
from bythebook.dispatch.dispatcher import local
from bythebook.dispatch.transport import Transport
from bythebook.domain.catalog.entries import SourceFile
from bythebook.projections.catalog import Entry, Listing, Proposal, Synced
from bythebook.projections.diff import Difference


class Catalog:
    """What one user sees: the shared entries, and their own personal ones.

    A `name` may also be an entry's id. A proposal's id may be shortened.
    """

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._send = transport.send

    # Finding

    def get(self, name: str) -> Entry:
        """The latest version, or with NAME@N that one. A retired entry can still be read."""
        return self._send(operations.GetEntry(name=name))

    def list(
        self, *, area: str | None = None, kind: str | None = None, retired: bool = False
    ) -> builtins.list[Listing]:
        """By name. With `retired`, those are listed too."""
        return self._send(operations.ListEntries(area=area, kind=kind, retired=retired))

    def search(
        self, query: str = "", *, area: str | None = None, kind: str | None = None, limit: int = 20
    ) -> builtins.list[Listing]:
        """Best first. With no query, by name."""
        return self._send(operations.Search(query=query, area=area, kind=kind, limit=limit))

    def match(self, message: str, *, limit: int = 3) -> builtins.list[Listing]:
        """The protocols that have a trigger that fits a user's message, best first."""
        return self._send(operations.Match(message=message, limit=limit))

    def history(self, name: str) -> builtins.list[Entry]:
        """Every version, oldest first."""
        return self._send(operations.ListVersions(name=name))

    def diff(self, before: str, after: str | None = None) -> builtins.list[Difference]:
        """Between two versions, each NAME or NAME@N. Given one, what that version changed."""
        return self._send(operations.Compare(name=before, to=after))

    # An operator's acts

    def add(
        self,
        text: Given,
        *,
        personal: bool = False,
        against: int | None = None,
        source: SourceFile | None = None,
        request_id: str | None = None,
    ) -> Entry:
        """Adds a document, or a new version of it. Unchanged content makes no new version.

        With `against`, it is refused unless that is the entry's version, or 0 and there is none.
        `source` names the file in git that it was read from.
        """
        add = operations.Add(
            text=text, personal=personal, against=against, source=source, request_id=request_id
        )
        return self._send(add)

    def retire(self, name: str, reason: str = "", *, request_id: str | None = None) -> Entry:
        """It can no longer be found or started. Running runs go on, and adding it restores it."""
        return self._send(operations.Retire(name=name, reason=reason, request_id=request_id))

    def sync(self, source: "Catalog") -> builtins.list[Synced]:
        """Takes in another store's shared entries, and only reads from it."""
        dispatcher, ours = local(self._transport), self.list(retired=True)
        return list(syncing.pull(dispatcher, ours, source.list(retired=True), source.history))

    # Proposals

    def propose(
        self,
        text: Given,
        *,
        replaces: str | None = None,
        original: str = "",
        against: int | None = None,
        source: SourceFile | None = None,
        request_id: str | None = None,
    ) -> Proposal:
        """For the shared entry of the document's name, or for the entry that it `replaces`.

        If it is a rewrite of an `original` text, the proposal shows what it does not seem to carry.
        `against` and `source` are as for `add`.
        """
        return self._send(
            operations.Propose(
                text=text,
                replaces=replaces,
                original=original,
                against=against,
                source=source,
                request_id=request_id,
            )
        )

    def proposals(self, status: str | None = "pending") -> builtins.list[Proposal]:
        """Oldest first. With no status, all of them."""
        return self._send(operations.ListProposals(status="all" if status is None else status))

    def proposal(self, proposal_id: str) -> Proposal:
        return self._send(operations.GetProposal(proposal_id=proposal_id))

    def accept(
        self,
        proposal_id: str,
        reason: str = "",
        *,
        against: int | None = None,
        request_id: str | None = None,
    ) -> Entry:
        """If the proposal is stale, give the `against` of the diff that the person has read."""
        accept = operations.Accept(
            proposal_id=proposal_id, reason=reason, against=against, request_id=request_id
        )
        return self._send(accept)

    def reject(
        self, proposal_id: str, reason: str = "", *, request_id: str | None = None
    ) -> Proposal:
        reject = operations.Reject(proposal_id=proposal_id, reason=reason, request_id=request_id)
        return self._send(reject)
