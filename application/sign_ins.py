"""Sign-ins are kept in the store, so that every server honours them and knows of their end."""

import secrets
from collections.abc import Sequence

from bythebook.dispatch import Facade, Transaction
from bythebook.domain import sign_ins
from bythebook.domain.sign_ins import PEOPLE, PEOPLE_ID, SIGN_IN, Claims, Person, SignIn
from bythebook.domain.tokens import Role, digest_of


class SignIns(Facade):
    def begin(
        self,
        person: str,
        role: Role | None,
        groups: tuple[str, ...] = (),
        token_id: str | None = None,
    ) -> str:
        """Returns the secret for the browser, which is not stored."""
        secret = secrets.token_urlsafe(32)

        def decide(tx: Transaction) -> None:
            ends_at = tx.metadata["at"] + sign_ins.LIFE
            began = sign_ins.Began(
                **tx.metadata,
                person=person,
                role=role,
                groups=groups,
                token_id=token_id,
                ends_at=ends_at,
            )
            tx.uow.record(SIGN_IN, _id_of(secret), [began])

        self._here.acting_as(person).commit(decide)
        return secret

    def find(self, secret: str) -> SignIn | None:
        """The sign-in with this secret, unless it has ended."""
        found = self._here.repository.load(SIGN_IN, _id_of(secret)).state
        lives = found and not found.has_ended and self._here.clock.now() < found.ends_at
        if not (found and lives):
            return None
        people = self._here.repository.read(PEOPLE, PEOPLE_ID)
        return found if people.still_vouch_for(found) else None

    def end(self, secret: str) -> None:
        if found := self.find(secret):
            self._here.acting_as(found.person).commit(
                lambda tx: tx.uow.record(SIGN_IN, _id_of(secret), [sign_ins.Ended(**tx.metadata)])
            )

    def recognise(self, claims: Claims, grants: Sequence[tuple[Role, str]]) -> Person:
        def decide(tx: Transaction) -> Person:
            changed = sign_ins.recognise(tx.uow.get(PEOPLE, PEOPLE_ID), claims, grants, tx.metadata)
            return tx.uow.record(PEOPLE, PEOPLE_ID, changed).by_identity[sign_ins.identity(claims)]

        person: Person = self._commit(decide).outcome
        return person

    def people(self) -> list[Person]:
        return list(self._here.repository.read(PEOPLE, PEOPLE_ID).by_identity.values())


def _id_of(secret: str) -> str:
    return sign_ins.sign_in_id(digest_of(secret))
