"""One-shot recovery offers."""

import pytest

from bythebook.domain import offers as rules
from bythebook.domain.history import HistoryEntry
from bythebook.domain.offers import Conversation, Made, OfferBook
from support.rules import ACT, after, refused

HUMAN, THOUGHT = HistoryEntry("human", "Go"), HistoryEntry("reasoning", "Hm")
CALL, RESULT = HistoryEntry("call", "{}", "c1", "ls"), HistoryEntry("result", "a", "c1", "ls", "ok")
HOST, LOCAL = HistoryEntry("host", "Continue"), HistoryEntry("local", "Saved")
HISTORY = [HUMAN, THOUGHT, CALL, RESULT]
NOW = Conversation("scope", HISTORY)


def later(*entries):
    return NOW._replace(history=[*HISTORY, *entries])


def offered(book=OfferBook(), now=NOW, offer_id="first"):  # noqa: B008
    return after(book, rules.make(book, now, offer_id, ACT))


def consumed(book=OfferBook(), now=NOW, offer_id="first"):  # noqa: B008
    book = offered(book, now, offer_id)
    return after(book, rules.consume(book, now, offer_id, ACT))


def states(book):
    return [(offer.id, offer.state) for offer in book.offers]


def test_an_offer_is_made_once_and_only_if_the_repair_would_change_the_request():
    assert states(offered(offered(), offer_id="second")) == [("first", "pending")]
    assert states(offered(now=Conversation("scope", [HUMAN, CALL]))) == []
    assert states(offered(now=NOW._replace(request=[CALL, RESULT]))) == []


def test_an_offer_buys_one_retry_without_the_reasoning():
    assert rules.retry(offered(), NOW, "first") == [HUMAN, CALL, RESULT]
    assert states(consumed()) == [("first", "consumed")]
    with refused("offer_unavailable"):
        list(rules.consume(consumed(), NOW, "first", ACT))


def test_what_the_host_adds_does_not_change_the_terms():
    now = NOW._replace(history=[HOST, HUMAN, THOUGHT, LOCAL, CALL, RESULT, HOST])
    assert rules.pending(offered(), now).id == "first"
    assert rules.retry(offered(), now, "first") == [HOST, HUMAN, LOCAL, CALL, RESULT, HOST]


@pytest.mark.parametrize(
    "now",
    [
        NOW._replace(scope="other"),
        later(HUMAN),
        NOW._replace(history=[HistoryEntry("human", "Stop"), *HISTORY[1:]]),
        NOW._replace(history=[*HISTORY[:3], HistoryEntry("result", "a", "c1", "ls", "error")]),
    ],
)
def test_an_offer_lapses_with_its_terms_and_a_new_one_expires_it(now):
    assert rules.pending(offered(), now) is None
    book = offered(offered(), now, "second")
    assert states(book) == [("first", "expired"), ("second", "pending")]
    assert rules.pending(book, now).id == "second"


@pytest.mark.parametrize(
    ("offer_id", "sent"), [("other", None), ("first", [CALL, RESULT]), ("first", HISTORY[:3])]
)
def test_a_wrong_id_an_empty_repair_and_a_lost_boundary_are_one_error(offer_id, sent):
    with refused("offer_unavailable"):
        rules.retry(offered(), NOW._replace(request=sent), offer_id)


def test_a_request_may_be_the_end_of_the_history():
    now = NOW._replace(request=[THOUGHT, RESULT])
    assert rules.retry(offered(), now, "first") == [RESULT]


def test_the_repair_covers_the_history_up_to_the_offer_while_that_stands():
    assert rules.repaired(consumed(), later(THOUGHT)) == [HUMAN, CALL, RESULT, THOUGHT]
    assert rules.repaired(offered(), NOW) == HISTORY
    for history, scope in [(HISTORY, "other"), (HISTORY[1:], "scope")]:
        assert rules.repaired(consumed(), Conversation(scope, history)) == history
    replaced = offered(offered(consumed(), later(THOUGHT), "second"), later(THOUGHT, CALL), "third")
    assert [state for _, state in states(replaced)] == ["consumed", "expired", "pending"]
    twice = consumed(consumed(), later(THOUGHT), "second")
    assert rules.repaired(twice, later(THOUGHT)) == [HUMAN, CALL, RESULT]


def test_only_the_agent_s_progress_begins_a_new_incident():
    spent = [rules.is_spent(consumed(), later(entry)) for entry in (HUMAN, RESULT, CALL, THOUGHT)]
    assert spent == [True, True, False, False]
    assert offered(consumed(), NOW._replace(request=HISTORY), "second") == consumed()


@pytest.mark.parametrize("record", [{}, NOW.terms.model_dump() | {"version": 2}])
def test_a_newest_record_that_cannot_be_read_counts_as_spent_and_is_left_alone(record):
    book = offered(offered(), later(HUMAN), "second")
    book = Made(**ACT, offer_id="unreadable", record=record).mutate(book)
    assert rules.is_spent(book, NOW)
    assert list(rules.expire(book, ACT)) == []


def test_a_history_entry_is_of_a_known_kind_and_holds_text():
    with refused("invalid_argument", "human, agent, reasoning"):
        HistoryEntry("user")
    for wrong in ({"text": None}, {"name": 7}):
        with refused("invalid_argument", "`original`"):
            HistoryEntry("call", **wrong)
