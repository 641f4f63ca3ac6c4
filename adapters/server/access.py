"""Who is calling, what their role lets them do, and the engine that acts as them."""

from collections.abc import Callable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from bythebook.adapters.server.settings import Settings
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role, Token
from bythebook.engine import Engine


class Principal(NamedTuple):
    person: str
    role: Role
    token_id: str | None = None  # none for whoever followed the link that `serve` printed
    reports_checks: bool = False

    @classmethod
    def of(cls, token: Token) -> "Principal":
        return cls(token.person, token.role, token.id, token.reports_checks)

    def require(self, *roles: Role) -> None:
        if self.role not in roles:
            raise Refused(
                "forbidden",
                f"This needs the role {' or '.join(roles)}, and {self.person}'s token has the "
                f"role {self.role}.",
            )


class Access:
    """The one way from a request to the engine, for the API, MCP and the pages alike."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings

    def authenticate(self, secret: str, request: Request) -> Principal:
        token = self.engine.tokens.find(secret)
        if token is None:
            raise Refused(
                "unauthorized",
                "The token is not known, or was revoked. `bythebook token create` makes one.",
            )
        return Principal.of(token)

    def engine_for(self, principal: Principal, channel: str) -> Engine:
        """Never use `acting_as` in its place: this also applies the server's own rules."""
        return self.engine.acting_as(principal.person, channel)


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


def _bearer(
    request: Request,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Principal:
    if given is None:
        raise Refused("unauthorized", "Send a token, as the header `Authorization: Bearer TOKEN`.")
    return access_of(request).authenticate(given.credentials, request)


Bearer = Annotated[Principal, Depends(_bearer)]


def _engine_for(*roles: Role) -> Callable[[Request, Principal], Engine]:
    def engine(request: Request, principal: Bearer) -> Engine:
        principal.require(*roles)
        return access_of(request).engine_for(principal, "http")

    return engine


# A route takes one of these, so that it cannot reach the engine without naming who may call it.
AsWorker = Annotated[Engine, Depends(_engine_for(Role.AGENT, Role.OPERATOR))]
AsOperator = Annotated[Engine, Depends(_engine_for(Role.OPERATOR))]
AsReader = Annotated[Engine, Depends(_engine_for(Role.OPERATOR, Role.AUDITOR))]
