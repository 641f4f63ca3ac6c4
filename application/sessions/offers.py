"""`session.offers`: one repaired retry of a request that the provider rejected."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterable

from bythebook.dispatch import Dispatcher, Transaction
from bythebook.domain import offers
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.events import Decision
from bythebook.domain.history import History, HistoryEntry, digest, repair
from bythebook.domain.offers import (
    OFFERS,
    Conversation,
    OfferBook,
    OfferState,
    StoredOffer,
    offers_id,
)
from bythebook.logs import log
from bythebook.persistence import requests

_UNREADABLE = OfferBook((StoredOffer("", OfferState.CONSUMED, {}),))


def expire(tx: Transaction) -> None:
    """Human input has arrived."""
    tx.uow.apply(OFFERS, offers_id(tx.session.plan_id), offers.expire, tx.metadata)


class Offers:
    """`history` is always the whole conversation, unrepaired.

    `setup` is any JSON value that tells one provider set-up from another, such as the model and
    its endpoint. `request` is what is sent, for a host that sends less or more than its history.
    """

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._id = offers_id(dispatcher.session.plan_id)

    def rejected(
        self,
        history: History,
        setup: object,
        *,
        reason: str | None = None,
        request: History | None = None,
    ) -> str | None:
        """Call when a request is rejected. Returns the id of an offer, if one can be made.

        `reason` is the provider's, if it gave one that can be acted on. Then there is no offer.
        """
        now, offer_id = self._conversation(history, setup, request), secrets.token_hex(16)
        if (reason and reason.strip()) or offers.is_spent(self._book(), now):
            return None
        offer = offers.pending(self._record(offers.make, now, offer_id, None), now)
        return offer.id if offer else None

    def pending(self, history: History, setup: object) -> str | None:
        """The id of the offer that could be accepted now. It writes nothing."""
        offer = offers.pending(self._book(), self._conversation(history, setup))
        return offer.id if offer else None

    def accept(
        self,
        offer_id: str,
        history: History,
        setup: object,
        *,
        request: History | None = None,
        admit: Callable[[list[HistoryEntry]], object] | None = None,
        cancel: threading.Event | None = None,
        request_id: str | None = None,
    ) -> list[HistoryEntry]:
        """Spends the offer, and only then returns the repaired request to send.

        `admit` sees that request first, for the host's own checks, such as a budget. If it raises,
        or `cancel` is set, the offer stays usable.
        """
        now = self._conversation(history, setup, request)
        scope = self._dispatcher.session.plan_id
        asked = requests.request(request_id, scope, "accept", offer_id, now.terms)
        if asked and self._dispatcher.repository.first_result(asked):
            sent = history if request is None else request
            return repair(sent, len(sent))
        retry = offers.retry(self._book(), now, offer_id)
        if admit:
            admit(retry)
        if cancel and cancel.is_set():
            raise offers.unavailable()
        self._record(offers.consume, now, offer_id, asked)
        return retry

    def repaired(self, history: History, setup: object) -> list[HistoryEntry]:
        """What to send: the history, with the repairs of the offers that were accepted."""
        return offers.repaired(self._book(), self._conversation(history, setup))

    def _record(
        self, rule: Callable[..., Decision], now: Conversation, id_: str, asked: str | None
    ) -> OfferBook:
        def decide(tx: Transaction) -> None:
            tx.uow.apply(OFFERS, self._id, rule, now, id_, tx.metadata)

        return self._dispatcher.commit(decide, asked).uow.get(OFFERS, self._id)

    def _book(self) -> OfferBook:
        try:
            return self._dispatcher.repository.read(OFFERS, self._id)
        except BrokenChain:
            log("offers_unreadable", logging.WARNING, session=self._dispatcher.session.id)
            return _UNREADABLE

    def _conversation(
        self, history: History, setup: object, request: History | None = None
    ) -> Conversation:
        try:
            scope = digest([self._dispatcher.session.plan_id, setup])
        except (TypeError, ValueError):
            raise Refused(
                "invalid_argument", 'The set-up must be plain JSON data, such as {"model": "m"}.'
            ) from None
        return Conversation(scope, _entries(history), request and _entries(request))


def _entries(given: History) -> History:
    entries = list(given) if isinstance(given, Iterable) else None
    if entries is None or not all(isinstance(entry, HistoryEntry) for entry in entries):
        raise Refused("invalid_argument", "A history is a list of HistoryEntry.")
    return entries
