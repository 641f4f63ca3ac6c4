"""For whoever keeps the server running, and for a client that wants to know who it is."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel
from starlette.responses import PlainTextResponse

from bythebook.adapters.server.access import READERS, access_of, only_for, principal_of
from bythebook.domain.tokens import Role

router = APIRouter(tags=["operations"])


class Me(BaseModel):
    name: str
    role: Role
    reports_checks: bool
    server_runs_commands: bool
    runs_commands: bool = False  # the token may run a protocol's commands, and report them


@router.get("/healthz")
def health(request: Request) -> dict[str, str]:
    """Answers 200 when the store does."""
    access_of(request).engine.roles()
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse, dependencies=[only_for(*READERS)])
def metrics(request: Request) -> Response:
    text = generate_latest(request.app.state.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/me", dependencies=[only_for(*Role)])
async def me(request: Request) -> Me:
    """Whose token this is."""
    principal = principal_of(request)
    return Me(
        name=principal.person,
        role=principal.role,
        reports_checks=principal.reports_checks,
        server_runs_commands=access_of(request).settings.commands_in is not None,
        runs_commands=principal.runs_commands,
    )
