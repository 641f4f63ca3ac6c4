"""Starting a run from a form of its parameters."""

import secrets

from fastapi import Request, Response

from bythebook.adapters.server.access import access_of
from bythebook.adapters.web.forms import Field, Fields, prefixed
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator
from bythebook.domain.errors import Refused
from bythebook.projections.catalog import Entry

router = page_router()


def new_session() -> str:
    """A session has one open run, so each run that is worked in the browser gets its own."""
    return f"web-{secrets.token_hex(4)}"


@router.get("/catalog/{reference}/start")
def start_form(request: Request, engine: AsOperator, reference: str) -> Response:
    return _page(request, engine.catalog.history(reference)[-1], {})


@router.post("/catalog/{reference}/start")
def start(
    request: Request, engine: AsOperator, reference: str, form: Fields, session: Field
) -> Response:
    """`reference` has the version that the form was made from. Sent twice, it starts one run."""
    shown, latest = engine.catalog.get(reference), engine.catalog.history(reference)[-1]
    params = prefixed(form, "param.")
    try:
        if shown.version != latest.version:
            raise Refused(
                "newer_version",
                f"{latest.added_by} has just added version {latest.version}. Look at what changed, "
                "then start it.",
            )
        folder = access_of(request).settings.commands_in or ""  # never wherever the server began
        run = engine.session(session, folder=folder).start(latest.id, params, request_id=session)
    except Refused as refusal:
        return _page(request, latest, params, refusal)
    return redirect(request, f"/runs/{run.id}", f"Started “{run.name}”.")


def _page(
    request: Request, entry: Entry, given: dict[str, str], refusal: Refused | None = None
) -> Response:
    if entry.kind != "protocol":
        raise Refused("not_a_protocol", f"“{entry.name}” is a skill, which is read and not run.")
    return render(
        request, "start", entry=entry, given=given, session=new_session(), refusal=refusal
    )
