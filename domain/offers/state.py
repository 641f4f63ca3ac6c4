"""A session's offers, and the events that change them."""

from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict

from bythebook.domain.documents import Value
from bythebook.domain.events import Aggregate, Erasable, Event, derived_id


class OfferState(StrEnum):
    PENDING = "pending"
    CONSUMED = "consumed"
    EXPIRED = "expired"


class OfferTerms(Value):
    """What an offer is bound to."""

    model_config = ConfigDict(extra="ignore")

    version: Literal[1]
    scope: str
    fingerprint: str
    length: int
    outcomes: str


class StoredOffer(NamedTuple):
    id: str
    state: OfferState
    record: dict[str, Any]  # as it was written, with whatever a later release added

    @property
    def terms(self) -> OfferTerms | None:
        """None if the record is of another version, damaged or erased."""
        try:
            return OfferTerms.model_validate(self.record)
        except ValueError:
            return None


class OfferBook(NamedTuple):
    offers: tuple[StoredOffer, ...] = ()  # oldest first

    def with_state(self, offer_id: str, state: OfferState) -> "OfferBook":
        return OfferBook(
            tuple(o._replace(state=state) if o.id == offer_id else o for o in self.offers)
        )


OFFERS = Aggregate("Offers", OfferBook, OfferBook())


def offers_id(plan_id: str) -> str:
    return derived_id("offers", plan_id)


class Made(Event, topic="Offers.Made"):
    """A way to repair a conversation is on offer.

    The record is erasable, because a digest of a conversation can confirm a guess at it.
    """

    offer_id: str
    record: Annotated[dict[str, Any], Erasable({})]

    def mutate(self, book: OfferBook) -> OfferBook:
        made = StoredOffer(self.offer_id, OfferState.PENDING, self.record)
        return OfferBook((*book.offers, made))


class Consumed(Event, topic="Offers.Consumed"):
    """A recovery offer was accepted, and cannot be used again."""

    offer_id: str

    def mutate(self, book: OfferBook) -> OfferBook:
        return book.with_state(self.offer_id, OfferState.CONSUMED)


class Expired(Event, topic="Offers.Expired"):
    """A recovery offer no longer fits its conversation."""

    offer_id: str

    def mutate(self, book: OfferBook) -> OfferBook:
        return book.with_state(self.offer_id, OfferState.EXPIRED)
