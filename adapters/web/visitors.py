"""Who a browser is signed in as, and the engine that acts as them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from fastapi import Depends, Request, Response

from bythebook.adapters.server.access import READERS, Principal, access_of
from bythebook.adapters.web.cookies import VISIT
from bythebook.adapters.web.routing import redirect, render
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.policy import ANSWERERS, HOLD_READERS
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role
from bythebook.engine import Engine


@dataclass
class Visit:
    """One request of somebody who is signed in."""

    request: Request
    visitor: Principal
    engine: Engine

    @property
    def dispatcher(self) -> Dispatcher:
        """For what only the pages ask, which the engine has no method for."""
        return access_of(self.request).dispatcher_for(self.visitor, "web")

    def render(self, template: str, status: int = 200, /, **given: object) -> Response:
        return render(self.request, template, status, **given)

    def done(self, to: str, notice: str, tone: str = "good") -> Response:
        return redirect(self.request, to, notice, tone)

    def if_refused(self, show: Callable[..., Response], *given: object) -> None:
        """From here on, a refusal is shown on the page `show(self, *given, refusal=...)`."""
        self.request.state.show_refusal = partial(show, self, *given)


def _visit_of(*roles: Role) -> Callable[[Request], Visit]:
    def visit(request: Request) -> Visit:
        visitor = request.state.visitor = access_of(request).visitor(VISIT.get(request))
        if visitor is None:
            raise Refused("unauthorized", "You are not signed in, or your sign-in has ended.")
        visitor.require(*roles)
        return Visit(request, visitor, access_of(request).engine_for(visitor, "web"))

    return visit


# A page takes one of these, so that it cannot reach the engine without naming who may see it.
AsAnybody = Annotated[Visit, Depends(_visit_of(*Role))]
AsHoldReader = Annotated[Visit, Depends(_visit_of(*HOLD_READERS))]
AsAnswerer = Annotated[Visit, Depends(_visit_of(*ANSWERERS))]
AsReader = Annotated[Visit, Depends(_visit_of(*READERS))]
AsOperator = Annotated[Visit, Depends(_visit_of(Role.OPERATOR))]
