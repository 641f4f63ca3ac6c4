"""Adding the pages to the server's application."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from bythebook.adapters import locations
from bythebook.adapters.server import problems
from bythebook.adapters.web import routing
from bythebook.adapters.web.link import Link
from bythebook.adapters.web.pages import (
    acting,
    approvals,
    calls,
    catalog,
    editor,
    history,
    run,
    sign_in,
    tokens,
)

PARTS = (routing, sign_in, history, acting, run, approvals, editor, catalog, calls, tokens)


def install(app: FastAPI) -> None:
    app.state.link, app.state.store_file = Link(), None
    for part in PARTS:
        app.include_router(part.router)

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        is_browser = "text/html" in request.headers.get("accept", "")
        return routing.error_page(request, error) if is_browser else problems.response(error)


def sign_in_link(app: FastAPI, person: str, db: str | None = None) -> str:
    """A URL that signs one browser in, once, under this name.

    If `db` is a file, the commands that the pages suggest to that browser name it.
    """
    app.state.store_file = (
        str(Path(db).expanduser().resolve()) if db and locations.is_file(db) else None
    )
    return f"{app.state.access.settings.url}/sign-in/{app.state.link.issue(person)}"
