"""Issuing, finding and revoking the server's tokens."""

import re
import secrets

from bythebook.domain import limits, tokens
from bythebook.domain.run.guards import Caller
from bythebook.domain.tokens import TOKEN, Token
from bythebook.persistence.store import Query
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import TokenRow
from bythebook.runs import lookup
from bythebook.runtime import Actor, Runtime

SECRET = re.compile(r"btb_[0-9a-f]{64}")  # the prefix lets a scanner find one that has leaked


class Tokens:
    def __init__(self, runtime: Runtime, actor: Actor) -> None:
        self._runtime = runtime
        self._actor = actor

    def create(
        self, person: str, role: str, *, reports_checks: bool = False, label: str = ""
    ) -> tuple[str, Token]:
        """Returns the secret, which cannot be had again, and the token's record."""
        limits.name(person, "person's name")
        if label:
            limits.name(label, "label")
        secret = f"btb_{secrets.token_hex(32)}"
        digest = tokens.digest_of(secret)
        token_id = tokens.token_id(digest)

        def decide(uow: UnitOfWork, caller: Caller) -> None:
            issued = tokens.issue(digest, person, role, reports_checks, label, caller.metadata)
            uow.record(TOKEN, token_id, issued)

        return secret, self._runtime.command(self._actor, decide).get(TOKEN, token_id)

    def list(self) -> list[Token]:
        """Oldest first, the revoked ones too."""
        repository = self._runtime.repository
        rows = repository.store.select(Query(TokenRow, order="created_at, id"))
        return repository.view(lambda uow: [uow.get(TOKEN, row.id) for row in rows])

    def revoke(self, token_id: str) -> Token:
        """Takes effect on the next request, on every server. The id may be shortened."""
        found = lookup.by_id(self._runtime.repository, TokenRow, token_id, "token", "token list").id

        def decide(uow: UnitOfWork, caller: Caller) -> None:
            uow.record(TOKEN, found, tokens.revoke(uow.get(TOKEN, found), caller.metadata))

        return self._runtime.command(self._actor, decide).get(TOKEN, found)

    def find(self, secret: str) -> Token | None:
        """The token with this secret, unless it is revoked."""
        if not SECRET.fullmatch(secret):
            return None
        digest = tokens.digest_of(secret)
        token = self.live(tokens.token_id(digest))
        return token if token and secrets.compare_digest(token.digest, digest) else None

    def live(self, token_id: str) -> Token | None:
        """The token with this whole id, unless it is revoked."""
        token = self._runtime.repository.load(TOKEN, token_id).state
        return token if token and token.revoked_at is None else None
