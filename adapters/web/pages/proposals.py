"""Proposed changes to the catalog, and deciding on them."""

from typing import Annotated

from fastapi import Form, Request, Response

from bythebook.adapters import formats
from bythebook.adapters.server.problems import status_of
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
    request: Request, engine: AsOperator, proposal_id: str, against: Annotated[int, Form()]
) -> Response:
    """`against` is the version that the page compared it with."""
    try:
        entry = engine.catalog.accept(proposal_id, against=against)
    except Refused as refusal:
        return _page(request, engine.catalog.proposal(proposal_id), refusal)
    return redirect(request, f"/catalog/{entry.id}", "published" if entry.changed else "unchanged")


@router.post("/proposals/{proposal_id}/reject")
def reject(
    request: Request, engine: AsOperator, proposal_id: str, reason: Annotated[str, Form()] = ""
) -> Response:
    reason = reason.replace("\r\n", "\n")
    try:
        engine.catalog.reject(proposal_id, reason)
    except Refused as refusal:
        return _page(request, engine.catalog.proposal(proposal_id), refusal, reason)
    return redirect(request, "/proposals", "rejected")


def _page(
    request: Request, shown: Proposal, refusal: Refused | None = None, reason: str = ""
) -> Response:
    status, text = status_of(refusal) if refusal else 200, formats.write(shown.document)
    return render(
        request, "proposal", status, proposal=shown, text=text, refusal=refusal, reason=reason
    )
