"""A session's calls that a rule was about."""

from fastapi import Response

from bythebook.adapters.web.routing import download, page_router
from bythebook.adapters.web.visitors import AsReader

router = page_router()

SHOWN = 500


@router.get("/calls")
def calls(visit: AsReader, user: str, session: str, refused: bool = False) -> Response:
    """With `refused`, only those that a rule refused or would have."""
    found = visit.engine.audit.calls(session=session, user=user)
    found = [it for it in found if it.outcome == "refused" or it.would_refuse or not refused]
    whose = {"user": user, "session": session}
    return visit.render("calls", calls=found[-SHOWN:], total=len(found), only=refused, whose=whose)


@router.get("/calls/export")
def export(visit: AsReader, user: str, session: str) -> Response:
    return download([visit.engine.audit.export_session(session, user)], "calls.json")
