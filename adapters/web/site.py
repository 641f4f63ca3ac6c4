"""Adding the pages to the server's application."""

from typing import Any

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException

from bythebook.adapters.web import routing
from bythebook.adapters.web.link import Link
from bythebook.adapters.web.pages import (
    approvals,
    assets,
    catalog,
    charts,
    editor,
    history,
    proposals,
    run,
    sign_in,
)

PARTS = (assets, sign_in, history, run, approvals, editor, catalog, proposals, charts)


def install(app: FastAPI) -> None:
    app.state.link = Link()
    for part in PARTS:
        app.include_router(part.router, include_in_schema=False)

    for_programs: Any = app.exception_handlers[HTTPException]

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Response:
        if "text/html" in request.headers.get("accept", "") and "principal" not in request.state:
            return routing.error_page(request, error)
        problem: Response = await for_programs(request, error)
        return problem


def sign_in_link(app: FastAPI, person: str) -> str:
    """A URL that signs one browser in, once, under this name."""
    return f"{app.state.access.settings.url}/sign-in/{app.state.link.issue(person)}"
