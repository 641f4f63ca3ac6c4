"""People make and revoke their own agents' tokens. Who reads the record sees everybody's rights."""

from datetime import timedelta
from typing import Annotated

from fastapi import Form, Response

from bythebook.adapters.server.access import access_of
from bythebook.adapters.web.forms import Field
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsAnybody, Visit
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import LIFE, Role, Token

router = page_router()


@router.get("/tokens")
def tokens(visit: AsAnybody) -> Response:
    return _show(visit)


@router.post("/tokens")
def create(
    visit: AsAnybody, label: Field = "", days: Annotated[int, Form(ge=1, le=LIFE.days)] = LIFE.days
) -> Response:
    """The secret is shown in this answer, and never again."""
    visit.if_refused(_show)
    if not _may_create(visit):
        raise Refused("forbidden", "This sign-in may not make tokens. Ask an operator for one.")
    secret, _ = visit.engine.tokens.create(
        visit.visitor.person,
        Role.AGENT,
        label=label,
        expires=timedelta(days),
        made_with=visit.visitor.token_id,
        by_single_sign_on=not (visit.visitor.token_id or visit.visitor.by_link),
    )
    return _show(visit, secret)


@router.post("/tokens/{token_id}/revoke")
def revoke(visit: AsAnybody, token_id: str) -> Response:
    visit.if_refused(_show)
    if not any(t.id == token_id and _may_revoke(visit, t) for t in visit.engine.tokens.list()):
        raise Refused("forbidden", "Only an operator revokes a token that is not their own.")
    revoked = visit.engine.tokens.revoke(token_id)
    return visit.done("/tokens", f"Revoked token {revoked.id[:8]} of {revoked.person}.")


def _show(visit: Visit, secret: str = "", refusal: Refused | None = None) -> Response:
    sees_all, now = visit.dispatcher.policy.sees_all_runs, visit.dispatcher.clock.now()
    shown = [t for t in reversed(visit.engine.tokens.list()) if sees_all or _is_own(visit, t)]
    return visit.render(
        "tokens",
        tokens=[(each, each.lives(now), _may_revoke(visit, each)) for each in shown],
        people=access_of(visit.request).sign_ins.people() if sees_all else [],
        groups=visit.engine.groups() if sees_all else {},
        may_create=_may_create(visit),
        secret=secret,
        refusal=refusal,
    )


def _may_create(visit: Visit) -> bool:
    """An approver's token answers holds and does nothing else, and an auditor changes nothing."""
    role = visit.visitor.role
    return role is not Role.AUDITOR and (role is Role.OPERATOR or not visit.visitor.token_id)


def _may_revoke(visit: Visit, token: Token) -> bool:
    return visit.visitor.role is Role.OPERATOR or (_may_create(visit) and _is_own(visit, token))


def _is_own(visit: Visit, token: Token) -> bool:
    return token.person.casefold() == visit.visitor.person.casefold()
