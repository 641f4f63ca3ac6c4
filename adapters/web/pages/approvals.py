"""The inbox: every hold that waits for a person, and their answers."""

from hashlib import sha256
from typing import Annotated

from fastapi import Form, Request, Response

from bythebook.adapters.server.problems import status_of
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, AsReader
from bythebook.domain.errors import Refused

router = page_router()

SHOWN = 50


@router.get("/approvals")
def inbox(request: Request, engine: AsReader, seen: str = "") -> Response:
    holds = engine.holds()
    stamp = sha256(repr([(hold.id, len(hold.guidance)) for hold in holds]).encode()).hexdigest()
    if seen == stamp:
        return Response(status_code=204)
    return render(request, "approvals", holds=holds[:SHOWN], waiting=len(holds), stamp=stamp)


@router.post("/approvals/{hold_id}")
def answer(
    request: Request,
    engine: AsOperator,
    hold_id: str,
    choice: Annotated[str | None, Form()] = None,
    note: Annotated[str, Form()] = "",
    on_run: Annotated[bool, Form()] = False,
) -> Response:
    note = note.replace("\r\n", "\n")
    try:
        hold = engine.answer(hold_id, choice, note=note)
    except Refused as refusal:
        still_open = next((each for each in engine.holds() if each.id == hold_id), None)
        given = {"hold": still_open, "note": note, "on_run": on_run}
        return render(request, "unanswered", status_of(refusal), refusal=refusal, **given)
    back = f"/runs/{hold.run_id}" if on_run else "/approvals"
    return redirect(request, back, "answered" if choice else "guided")


@router.get("/waiting")
def waiting(engine: AsReader) -> dict[str, int]:
    """The menu's counts. They are fetched apart, so that no page's cost grows with them."""
    return {"approvals": len(engine.holds()), "proposals": len(engine.catalog.proposals())}
