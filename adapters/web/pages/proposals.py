"""Proposed changes to the catalog, and deciding on them."""

from typing import Annotated

from fastapi import Form, Request, Response

from bythebook.adapters import formats
from bythebook.adapters.web.forms import Text
from bythebook.adapters.web.pages.catalog import show_published
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, AsReader
from bythebook.domain.catalog.proposals import ProposalStatus
from bythebook.domain.errors import Refused
from bythebook.projections.catalog import Proposal

router = page_router()


@router.get("/proposals")
def proposals(request: Request, engine: AsReader, status: str = "pending") -> Response:
    found = engine.catalog.proposals(status)
    ordered = found if status == ProposalStatus.PENDING else found[::-1]
    statuses = list(ProposalStatus)
    return render(request, "proposals", proposals=ordered, shown=status, statuses=statuses)


@router.get("/proposals/{proposal_id}")
def proposal(request: Request, engine: AsReader, proposal_id: str) -> Response:
    return _page(request, engine.catalog.proposal(proposal_id))


@router.post("/proposals/{proposal_id}/accept")
def accept(
    request: Request,
    engine: AsOperator,
    proposal_id: str,
    against: Annotated[int, Form()],
    reason: Text = "",
) -> Response:
    """`against` is the version that the page compared it with."""
    try:
        entry = engine.catalog.accept(proposal_id, reason, against=against)
    except Refused as refusal:
        return _page(request, engine.catalog.proposal(proposal_id), refusal)
    return show_published(request, entry)


@router.post("/proposals/{proposal_id}/reject")
def reject(request: Request, engine: AsOperator, proposal_id: str, reason: Text = "") -> Response:
    try:
        rejected = engine.catalog.reject(proposal_id, reason)
    except Refused as refusal:
        return _page(request, engine.catalog.proposal(proposal_id), refusal)
    return redirect(request, "/proposals", f"Rejected the proposal for “{rejected.name}”.")


def _page(request: Request, shown: Proposal, refusal: Refused | None = None) -> Response:
    text = formats.write(shown.document)
    return render(request, "proposal", proposal=shown, text=text, refusal=refusal)
