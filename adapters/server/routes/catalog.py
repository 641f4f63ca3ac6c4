"""The catalog as the token's person sees it, and the proposals to change it."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from bythebook.adapters.server.access import AsAnybody, AsOperator, AsReader, AsWorker
from bythebook.adapters.server.routes.common import Body, Encoded, Page, Paging, RequestId, in_time
from bythebook.domain.catalog.entries import name_key
from bythebook.projections.catalog import Entry, Listing, Proposal
from bythebook.projections.diff import Difference

router = APIRouter(tags=["catalog"])

Document = Annotated[str, Field(description="A whole document, in any format that is read.")]


class NewEntry(Body):
    text: Document
    personal: bool = False
    against: int | None = Field(default=None, description="The version that it is to replace.")


class NewProposal(Body):
    text: Document
    replaces: str | None = None


class Acceptance(Body):
    against: int | None = Field(default=None, description="The version that was compared with it.")


class Grounds(Body):
    reason: str = ""


class Message(Body):
    message: str
    limit: int = 3


@router.get("/catalog")
def list_entries(
    engine: AsAnybody,
    paging: Paging,
    area: str | None = None,
    kind: str | None = None,
    retired: bool = False,
) -> Page[Listing]:
    """By name."""
    found = engine.catalog.list(area=area, kind=kind, retired=retired)
    return paging.of(found, lambda entry: f"{name_key(entry.name)}\0{entry.owner or ''}")


@router.post("/catalog")
def add(engine: AsOperator, given: NewEntry, request_id: RequestId = None) -> Entry:
    """Adds a document, or a new version of it. Unchanged content makes no new version."""
    return engine.catalog.add(
        given.text, personal=given.personal, against=given.against, request_id=request_id
    )


@router.get("/catalog/{name}")
def get_entry(engine: AsAnybody, name: Encoded) -> Entry:
    """`name` is a name or an id, and with @N that version."""
    return engine.catalog.get(name)


@router.get("/catalog/{name}/history")
def history(engine: AsAnybody, name: Encoded, paging: Paging) -> Page[Entry]:
    """Every version, oldest first."""
    return paging.of(engine.catalog.history(name), lambda entry: f"{entry.version:010}")


@router.get("/catalog/{name}/diff")
def diff(engine: AsAnybody, name: Encoded, to: str | None = None) -> Page[Difference]:
    """From this version `to` another. With no other, what this version changed."""
    return Page(items=engine.catalog.diff(name, to))


@router.post("/catalog/{name}/retire")
def retire(
    engine: AsOperator, name: Encoded, given: Grounds, request_id: RequestId = None
) -> Entry:
    return engine.catalog.retire(name, given.reason, request_id=request_id)


@router.get("/search")
def search(
    engine: AsAnybody,
    query: str = "",
    area: str | None = None,
    kind: str | None = None,
    limit: int = 20,
) -> Page[Listing]:
    """Best first."""
    return Page(items=engine.catalog.search(query, area=area, kind=kind, limit=limit))


@router.post("/match")
def match(engine: AsAnybody, given: Message) -> Page[Listing]:
    """The protocols that have a trigger that fits a user's message. It changes nothing."""
    return Page(items=engine.catalog.match(given.message, limit=given.limit))


@router.get("/proposals")
def list_proposals(
    engine: AsReader,
    paging: Paging,
    status: Annotated[str, Query(description="pending, accepted, rejected or all")] = "pending",
) -> Page[Proposal]:
    """Oldest first."""
    found = engine.catalog.proposals(None if status == "all" else status)
    return paging.of(found, lambda proposal: in_time(proposal.proposed_at, proposal.id))


@router.post("/proposals")
def propose(engine: AsWorker, given: NewProposal, request_id: RequestId = None) -> Proposal:
    """While it is pending, proposing the same again gives the same proposal."""
    return engine.catalog.propose(given.text, replaces=given.replaces, request_id=request_id)


@router.get("/proposals/{proposal_id}")
def get_proposal(engine: AsReader, proposal_id: Encoded) -> Proposal:
    return engine.catalog.proposal(proposal_id)


@router.post("/proposals/{proposal_id}/accept")
def accept(
    engine: AsOperator, proposal_id: Encoded, given: Acceptance, request_id: RequestId = None
) -> Entry:
    return engine.catalog.accept(proposal_id, against=given.against, request_id=request_id)


@router.post("/proposals/{proposal_id}/reject")
def reject(
    engine: AsOperator, proposal_id: Encoded, given: Grounds, request_id: RequestId = None
) -> Proposal:
    return engine.catalog.reject(proposal_id, given.reason, request_id=request_id)
