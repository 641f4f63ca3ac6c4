"""One-shot recovery offers: one repaired retry of a request that a provider rejected."""

from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict

from bythebook.domain.documents import Value
from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Erasable, Event, EventMetadata, derived_id
from bythebook.domain.history import History, HistoryEntry, counted, fingerprint, outcomes, repair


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


class Conversation(NamedTuple):
    """What the host says is the case now."""

    scope: str
    history: History
    request: History | None = None  # what is sent, if that is not all of the repaired history

    @property
    def terms(self) -> OfferTerms:
        return OfferTerms(
            version=1,
            scope=self.scope,
            fingerprint=fingerprint(self.history),
            length=len(counted(self.history)),
            outcomes=outcomes(self.history),
        )


def unavailable() -> Refused:
    """One error for every cause, because the host's way on is the same."""
    return Refused(
        "offer_unavailable",
        "That recovery offer is unavailable. Send the request as it is, and ask for a new offer if "
        "it is rejected again.",
    )


def make(book: OfferBook, now: Conversation, offer_id: str, metadata: EventMetadata) -> Decision:
    """For a request that was rejected without a usable reason."""
    if pending(book, now) or is_spent(book, now) or not _has_reasoning(_request(book, now)):
        return
    yield from expire(book, metadata)
    yield Made(**metadata, offer_id=offer_id, record=now.terms.model_dump())


def pending(book: OfferBook, now: Conversation) -> StoredOffer | None:
    newest = _newest_if_pending(book)
    return newest if newest and newest.terms == now.terms else None


def retry(book: OfferBook, now: Conversation, offer_id: str) -> list[HistoryEntry]:
    """The request that the offer buys."""
    offer, request = pending(book, now), _request(book, now)
    if offer is None or offer.id != offer_id or not _has_reasoning(request):
        raise unavailable()
    # The offer ends where the history does. A request that ends elsewhere has lost that boundary.
    if fingerprint(counted(request)[-1:]) != fingerprint(counted(now.history)[-1:]):
        raise unavailable()
    return repair(request, len(request))


def consume(book: OfferBook, now: Conversation, offer_id: str, metadata: EventMetadata) -> Decision:
    retry(book, now, offer_id)
    yield Consumed(**metadata, offer_id=offer_id)


def expire(book: OfferBook, metadata: EventMetadata) -> Decision:
    """A record that we cannot read is left as it is."""
    newest = _newest_if_pending(book)
    if newest and newest.terms:
        yield Expired(**metadata, offer_id=newest.id)


def repaired(book: OfferBook, now: Conversation) -> list[HistoryEntry]:
    """The history, with the repairs that are in force."""
    return repair(now.history, max(_repaired_lengths(book, now), default=0))


def is_spent(book: OfferBook, now: Conversation) -> bool:
    """An incident lasts until the agent gets somewhere, so a retry can never loop."""
    if book.offers and book.offers[-1].terms is None:
        return True
    return any(
        not any(entry.kind in ("call", "reasoning") for entry in counted(now.history)[length:])
        for length in _repaired_lengths(book, now)
    )


def _repaired_lengths(book: OfferBook, now: Conversation) -> Iterator[int]:
    entries = counted(now.history)
    for offer in book.offers:
        terms = offer.terms if offer.state is OfferState.CONSUMED else None
        in_scope = terms and terms.scope == now.scope
        if terms and in_scope and terms.fingerprint == fingerprint(entries[: terms.length]):
            yield terms.length


def _newest_if_pending(book: OfferBook) -> StoredOffer | None:
    return next((offer for offer in book.offers[-1:] if offer.state is OfferState.PENDING), None)


def _request(book: OfferBook, now: Conversation) -> History:
    return repaired(book, now) if now.request is None else now.request


def _has_reasoning(request: History) -> bool:
    return any(entry.kind == "reasoning" for entry in request)
