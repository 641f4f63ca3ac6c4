"""One-shot recovery offers."""

import runpy
import threading
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bythebook import HistoryEntry, StoreUnavailable
from bythebook.domain.offers import OFFERS, Made, offers_id
from bythebook.domain.plan.state import plan_id
from support.helpers import events, refused, sql, topics
from support.long_work import HISTORY, SETUP

HUMAN, THOUGHT, CALL, RESULT = HISTORY
REPAIRED = [HUMAN, CALL, RESULT]
STREAM = offers_id(plan_id("ana", "chat"))
LATER_THOUGHT = HistoryEntry("reasoning", "Install it.")
STALE = {
    "another set-up": (HISTORY, {"model": "m2"}),
    "a rewritten entry": ([replace(HUMAN, text="Other."), *HISTORY[1:]], SETUP),
    "a longer history": ([*HISTORY, HistoryEntry("agent", "Hm.")], SETUP),
    "a shorter history": (HISTORY[:-1], SETUP),
    "another outcome": ([*HISTORY[:-1], replace(RESULT, state="error")], SETUP),
}


@pytest.fixture
def offers(session):
    return session.offers


@pytest.fixture
def offer(offers):
    return offers.rejected(HISTORY, SETUP)


@pytest.fixture
def _spent(offers, offer):
    offers.accept(offer, HISTORY, SETUP)


def stored(engine):
    return engine._repository.load(OFFERS, STREAM).state.offers


def store_record(engine, record):
    """As another release would have."""
    made = Made(at=datetime.now(UTC), by="ana", via="library", offer_id="theirs", record=record)
    engine._repository.transact(lambda change: change.record(OFFERS, STREAM, [made]))


def test_no_offer_is_made_unless_a_repair_could_help(db, offers):
    assert offers.rejected(HISTORY, SETUP, reason="The context is too long.") is None
    assert offers.rejected([], SETUP) is None
    assert offers.rejected(HISTORY, SETUP, request=[]) is None
    assert offers.rejected(REPAIRED, SETUP) is None
    assert topics(db) == []
    assert offers.rejected(HISTORY, SETUP, reason=" ")


def test_an_offer_is_stored_and_the_model_never_sees_it(engine, session, offer):
    ((id_, state, record),) = stored(engine)
    assert (id_, state, record["version"], record["length"]) == (offer, "pending", 1, 4)
    assert [len(record[key]) for key in ("scope", "fingerprint", "outcomes")] == [64] * 3
    session.set_plan(["A"])
    assert offer not in session.context() + session.call("todo", {"op": "read"}).text
    other = engine.session("other").offers
    assert other.pending(HISTORY, SETUP) is None
    assert other.rejected(HISTORY, SETUP) not in (None, offer)


def test_the_fingerprint_ignores_what_is_not_conversation(offers, offer):
    timed = [replace(entry, at=datetime.now(UTC), seconds=2, id="new") for entry in HISTORY]
    noisy = [HistoryEntry("local", "saved"), *timed, HistoryEntry("host", "Continue.")]
    assert offers.pending(noisy, SETUP) == offer
    assert offers.accept(offer, noisy, SETUP) == [e for e in noisy if e.kind != "reasoning"]


def test_asking_writes_nothing_and_only_the_newest_counts(db, offers, offer):
    assert offers.pending(HISTORY, SETUP) == offers.rejected(HISTORY, SETUP) == offer
    assert topics(db) == ["Made"]
    newer = offers.rejected(HISTORY, {"model": "m2"})
    assert (offers.pending(HISTORY, SETUP), offers.pending(HISTORY, {"model": "m2"})) == (
        None,
        newer,
    )


@pytest.mark.parametrize("case", STALE)
def test_a_stale_offer_is_unavailable(offers, offer, case):
    assert offers.pending(*STALE[case]) is None
    with refused("offer_unavailable"):
        offers.accept(offer, *STALE[case])


def test_every_other_failure_to_accept_is_the_same_error(session, offers, offer):
    cancel, messages = threading.Event(), set()
    cancel.set()

    def fails(id_=offer, **options):
        with refused("offer_unavailable") as caught:
            offers.accept(id_, HISTORY, SETUP, **options)
        messages.add(str(caught.value))

    fails("wrong")
    fails(cancel=cancel)
    fails(request=HISTORY[:2])  # the boundary is lost
    fails(request=REPAIRED)  # nothing would change
    assert offers.accept(offer, HISTORY, SETUP, request=HISTORY[1:]) == [CALL, RESULT]
    fails()
    assert len(messages) == 1


def test_an_offer_is_spent_after_admission_and_before_the_request_is_given(db, offers, offer):

    def over_budget(request):
        assert (request, topics(db)) == (REPAIRED, ["Made"])
        raise OverflowError

    with pytest.raises(OverflowError):
        offers.accept(offer, HISTORY, SETUP, admit=over_budget)
    assert offers.accept(offer, HISTORY, SETUP) == REPAIRED
    assert topics(db) == ["Made", "Consumed"]


def test_if_the_store_fails_there_is_nothing_to_send(db, offers, offer):
    """Nor does the engine's memory get ahead of the store."""
    with pytest.raises(StoreUnavailable):
        offers.accept(
            offer,
            HISTORY,
            SETUP,
            admit=lambda _: sql(db, "ALTER TABLE bythebook_events RENAME TO t"),
        )
    sql(db, "ALTER TABLE t RENAME TO bythebook_events")
    assert offers.pending(HISTORY, SETUP) == offer


def test_consuming_again_in_the_same_call_does_nothing(db, offers, offer):
    for _ in range(2):
        assert offers.accept(offer, HISTORY, SETUP, request_id="call-1") == REPAIRED
    with refused("offer_unavailable"):
        offers.accept(offer, HISTORY, SETUP, request_id="call-2")
    assert topics(db) == ["Made", "Consumed"]


@pytest.mark.usefixtures("_spent")
def test_the_repair_covers_the_history_up_to_the_offer_and_outlives_a_restart(reopen):
    offers, longer = reopen().session("chat").offers, [*HISTORY, LATER_THOUGHT]
    assert offers.repaired(longer, SETUP) == [*REPAIRED, LATER_THOUGHT]
    second = offers.rejected(longer, SETUP)
    assert offers.repaired(longer, SETUP) == [*REPAIRED, LATER_THOUGHT]
    offers.accept(second, longer, SETUP)
    assert offers.repaired(longer, SETUP) == REPAIRED
    for history, setup in (STALE["another set-up"], STALE["a rewritten entry"]):
        assert offers.repaired(history, setup) == history


def test_human_input_expires_an_offer_and_host_text_does_not(engine, session, offers, offer):
    assert offers.pending([*HISTORY, HistoryEntry("host", "Continue.")], SETUP) == offer
    assert offers.pending([*HISTORY, HistoryEntry("human", "Well?")], SETUP) is None
    session.new_turn()
    assert [each.state for each in stored(engine)] == ["expired"]
    with refused("offer_unavailable"):
        offers.accept(offer, HISTORY, SETUP)
    assert offers.rejected(HISTORY, SETUP) not in (None, offer)


@pytest.mark.usefixtures("_spent")
@pytest.mark.parametrize(
    ("history", "setup", "renewed"),
    [
        (HISTORY, SETUP, False),
        ([*HISTORY, HistoryEntry("human", "Again!")], SETUP, False),
        ([*HISTORY, HistoryEntry("agent", "Sorry.")], SETUP, False),
        ([*HISTORY[:-1], replace(RESULT, state="error", text="Gone")], SETUP, False),
        ([*HISTORY, replace(CALL, call_id="c2")], SETUP, True),
        ([*HISTORY, LATER_THOUGHT], SETUP, True),
        (*STALE["another set-up"], True),
        (*STALE["a rewritten entry"], True),
    ],
)
def test_only_a_new_incident_renews_the_attempt(session, offers, history, setup, renewed):
    """The request still has its reasoning, so only being spent can prevent an offer."""
    session.new_turn()
    assert bool(offers.rejected(history, setup, request=history)) is renewed


@pytest.mark.parametrize("change", [{"version": 2}, {"length": "many"}, {"scope": None}])
def test_a_newest_record_that_cannot_be_read_counts_as_spent(engine, offers, offer, change):
    store_record(engine, stored(engine)[0].record | change)
    assert (offers.pending(HISTORY, SETUP), offers.rejected(HISTORY, SETUP)) == (None, None)
    for id_ in (offer, "theirs"):
        with refused("offer_unavailable"):
            offers.accept(id_, HISTORY, SETUP)


def test_a_damaged_stream_counts_as_spent_and_breaks_no_turn(db, reopen, offer):
    sql(db, "UPDATE bythebook_events SET free_text = ?", b"{}")
    session = reopen().session("chat")
    assert session.offers.rejected(HISTORY, SETUP) is None
    assert session.offers.repaired(HISTORY, SETUP) == HISTORY
    session.new_turn()


def test_a_change_of_state_keeps_the_identity_and_unknown_fields(engine, reopen, offers, offer):
    record = stored(engine)[0].record | {"added_later": [1, {"a": None}]}
    store_record(engine, record)
    offers.accept("theirs", HISTORY, SETUP)
    assert stored(reopen())[-1] == ("theirs", "consumed", record)


def test_no_text_of_the_conversation_is_stored(db, offer):
    assert HUMAN.text not in str(events(db))


@pytest.mark.parametrize(("history", "setup"), [(None, 1), ([{}], 1), (HISTORY, object())])
def test_bad_arguments_are_refused(offers, history, setup):
    with refused("invalid_argument"):
        offers.rejected(history, setup)


def test_a_bad_entry_is_refused():
    with refused("invalid_argument", "human, agent, reasoning"):
        HistoryEntry("user", "Hello")
    with refused("invalid_argument", "original"):
        HistoryEntry("call", {"path": "x"})


def test_the_example_host_recovers_once(capsys):
    runpy.run_path(Path(__file__).parents[2] / "examples/recovery_offer.py", run_name="__main__")
    said = capsys.readouterr().out
    assert [line.partition(":")[0] for line in said.splitlines()] == [
        *("user", "rejected", "retrying", "agent"),
        *("user", "agent"),
        *("user", "rejected", "retrying", "rejected", "giving up"),
    ]
