"""The catalog: finding entries, comparing versions, and deciding on proposed changes."""

from typing import Annotated, Any

from fastapi import Form, Response

from bythebook.adapters import formats
from bythebook.adapters.web.forms import Text
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, AsReader, Visit
from bythebook.audit.judged import by_rule
from bythebook.catalog.catalog import pending_for
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.catalog.proposals import ProposalStatus
from bythebook.projections.catalog import Entry

router = page_router()

BEST_MATCHES = 60


@router.get("/catalog")
def entries(visit: AsReader, q: str = "", area: str = "", kind: str = "") -> Response:
    catalog = visit.engine.catalog
    found = catalog.list(area=area or None, kind=kind or None, retired=True)
    if q.strip():
        retired = [each for each in found if each.retired and name_key(q) in name_key(each.name)]
        found = catalog.search(q, area=area or None, kind=kind or None, limit=BEST_MATCHES)
        found += retired  # a search is for what can be used, but these were asked for by name
    areas = {name_key(each.area): each.area for each in catalog.list(retired=True) if each.area}
    asked = {"q": q, "area": name_key(area), "kind": kind}
    return visit.render("catalog", entries=found, areas=sorted(areas.items()), **asked)


@router.get("/catalog/{reference}")
def entry(visit: AsReader, reference: str) -> Response:
    """`reference` is a name or an id, and with @N that version."""
    found = visit.engine.catalog.get(reference)
    versions = visit.engine.catalog.history(found.id)
    text = formats.write(found.document)
    pending = pending_for(visit.dispatcher, found.id)
    refused = by_rule(visit.engine.audit.refusals(found.id))
    shown = {"versions": versions, "text": text, "pending": pending, "refused": refused}
    return visit.render("entry", entry=found, **shown)


@router.get("/catalog/{reference}/diff")
def diff(
    visit: AsReader, reference: str, before: int | None = None, after: int | None = None
) -> Response:
    """By default, what the latest version changed."""
    versions = visit.engine.catalog.history(reference)
    latest = versions[-1]
    after = latest.version if after is None else after
    before = max(after - 1, 1) if before is None else before
    differences = visit.engine.catalog.diff(f"{latest.id}@{before}", f"{latest.id}@{after}")
    compared = {"before": before, "after": after, "differences": differences}
    return visit.render("diff", entry=latest, versions=versions, **compared)


def show_published(visit: Visit, entry: Entry) -> Response:
    notice = (
        f"Published version {entry.version}. New runs use it, and running ones keep theirs."
        if entry.changed
        else "The catalog already says exactly this, so there is no new version."
    )
    return visit.done(f"/catalog/{entry.id}", notice)


@router.get("/proposals")
def proposals(visit: AsReader, status: str = "pending") -> Response:
    found = visit.engine.catalog.proposals(status)
    ordered = found if status == ProposalStatus.PENDING else found[::-1]
    statuses = list(ProposalStatus)
    return visit.render("proposals", proposals=ordered, shown=status, statuses=statuses)


@router.get("/proposals/{proposal_id}")
def proposal(visit: AsReader, proposal_id: str) -> Response:
    return _show_proposal(visit, proposal_id)


@router.post("/proposals/{proposal_id}/accept")
def accept(
    visit: AsOperator, proposal_id: str, against: Annotated[int, Form()], reason: Text = ""
) -> Response:
    """`against` is the version that the page compared it with."""
    visit.if_refused(_show_proposal, proposal_id)
    entry = visit.engine.catalog.accept(proposal_id, reason, against=against)
    if entry.owner not in (None, visit.visitor.person):  # only its owner can open it
        return visit.done(f"/proposals/{entry.proposal_id}", f"Published version {entry.version}.")
    return show_published(visit, entry)


@router.post("/proposals/{proposal_id}/reject")
def reject(visit: AsOperator, proposal_id: str, reason: Text = "") -> Response:
    visit.if_refused(_show_proposal, proposal_id)
    rejected = visit.engine.catalog.reject(proposal_id, reason)
    return visit.done("/proposals", f"Rejected the proposal for “{rejected.name}”.")


def _show_proposal(visit: Visit, proposal_id: str, **given: Any) -> Response:
    shown = visit.engine.catalog.proposal(proposal_id)
    return visit.render("proposal", proposal=shown, text=formats.write(shown.document), **given)
