"""Who a browser is signed in as, and the engine that acts as them."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from bythebook.adapters.server.access import READERS, Principal, access_of
from bythebook.adapters.web.cookies import VISIT
from bythebook.adapters.web.link import Link, role_of_link
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role
from bythebook.engine import Engine
from bythebook.tokens import SECRET


def link_of(request: Request) -> Link:
    link: Link = request.app.state.link
    return link


def person_of(request: Request) -> str:
    """For a page that has taken one of the engines below."""
    visitor: Principal = request.state.visitor
    return visitor.person


def dispatcher_of(request: Request) -> Dispatcher:
    """Likewise, for what only the pages ask, which the engine has no method for."""
    return access_of(request).dispatcher_for(request.state.visitor, "web")


def _identify(request: Request) -> Principal:
    """A token is looked up on every request, so revoking it signs its browsers out."""
    secret = VISIT.get(request)
    if person := link_of(request).visitor(secret):
        return Principal(person, role_of_link(access_of(request).settings))
    if not SECRET.fullmatch(secret):
        raise Refused("unauthorized", "You are not signed in, or your sign-in has expired.")
    return access_of(request).authenticate(secret)


def _engine_for(*roles: Role) -> Callable[[Request], Engine]:
    def engine(request: Request) -> Engine:
        visitor = request.state.visitor = _identify(request)
        visitor.require(*roles)
        return access_of(request).engine_for(visitor, "web")

    return engine


# A page takes one of these, so that it cannot reach the engine without naming who may see it.
AsReader = Annotated[Engine, Depends(_engine_for(*READERS))]
AsOperator = Annotated[Engine, Depends(_engine_for(Role.OPERATOR))]
