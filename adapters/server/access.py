"""Who is calling, what their role lets them do, and the engine that acts as them."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from bythebook.adapters.server.guesses import Guesses
from bythebook.adapters.server.settings import Settings
from bythebook.domain import tokens
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role, Token
from bythebook.engine import Engine
from bythebook.runs.reports import CheckReport
from bythebook.terms import Terms

WORKERS = (Role.AGENT, Role.OPERATOR)
READERS = (Role.OPERATOR, Role.AUDITOR)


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
    """The one way from a request to the engine, for the API, MCP and the pages alike.

    Whatever else checks a secret, such as a sign-in link, shares `guesses`.
    """

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self.engine = engine
        self.settings = settings
        self.guesses = Guesses(lambda: [t.id for t in engine.tokens.list() if not t.revoked_at])

    def authenticate(self, secret: str) -> Principal:
        self.guesses.admit(tokens.token_id(tokens.digest_of(secret)))
        token = self.engine.tokens.find(secret)
        if token is None:
            self.guesses.missed()
            raise Refused(
                "unauthorized",
                "The token is not known, or was revoked. `bythebook token create` makes one.",
            )
        return Principal.of(token)

    def engine_for(
        self,
        principal: Principal,
        channel: str,
        reports: Sequence[CheckReport] | None = None,
        opened_at: datetime | None = None,
    ) -> Engine:
        """Never use `acting_as` in its place: this also applies the server's own rules."""
        if reports and not principal.reports_checks:
            raise Refused(
                "forbidden", "This token may not report checks. Make one with `--checks`."
            )
        terms = Terms(
            self.settings.four_eyes,
            self.settings.commands_in,
            tuple(reports) if reports is not None and principal.reports_checks else None,
            opened_at,
        )
        return self.engine.acting_as(principal.person, channel, _terms=terms)


def access_of(request: Request) -> Access:
    access: Access = request.app.state.access
    return access


async def _bearer(
    request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
) -> Principal:
    """The guard has checked the token. It is named again here for the OpenAPI document."""
    principal: Principal = request.state.principal
    return principal


Bearer = Annotated[Principal, Depends(_bearer)]


def _engine_for(*roles: Role) -> Callable[[Request, Principal], Awaitable[Engine]]:
    async def engine(request: Request, principal: Bearer) -> Engine:
        principal.require(*roles)
        return access_of(request).engine_for(principal, "http")

    return engine


# A route takes one of these, so that it cannot reach the engine without naming who may call it.
AsAnybody = Annotated[Engine, Depends(_engine_for(*Role))]
AsWorker = Annotated[Engine, Depends(_engine_for(*WORKERS))]
AsOperator = Annotated[Engine, Depends(_engine_for(Role.OPERATOR))]
AsReader = Annotated[Engine, Depends(_engine_for(*READERS))]
