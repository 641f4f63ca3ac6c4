"""An erasure reaches every copy of the text, or names it."""

from typing import NamedTuple

import pytest

from bythebook.domain.events import Event
from bythebook.domain.kinds import KINDS
from bythebook.domain.run.state import RUN
from bythebook.persistence.mapper import erasable_names
from bythebook.projections import tables
from support.helpers import protocol, sql
from support.stories import quick

SKILL = "---\nname: {}\nkind: skill\ndescription: Advice\n---\nAsk Zoë Private."


@pytest.fixture(autouse=True)
def _catalog(engine):
    engine.catalog.add(protocol())


def named(erased):
    return {(copy.kind, copy.id) for copy in erased.copies}


def abandoned(engine, session, earlier=None):
    chat = engine.session(session)
    run = chat.start("Deploy", from_run=earlier)
    if not earlier:
        chat.update(1, "done", "a Private note")
    chat.cancel("because")
    return run.id


def test_runs_are_named_however_the_text_was_carried_between_them(engine):
    first = abandoned(engine, "one")
    second = abandoned(engine, "two", first)
    third = abandoned(engine, "three", second)
    fourth = abandoned(engine, "four", third)
    abandoned(engine, "unrelated")

    erased = engine.audit.erase(second, "why")
    assert named(erased) == {("run", first), ("run", third), ("run", fourth)}
    assert erased.quoted_by == sorted([third, fourth])
    assert engine.audit.erase(second, "why") == erased
    assert engine.audit.erase(first, "why").quoted_by == sorted([third, fourth])
    engine.audit.erase(fourth, "why")
    assert engine.audit.erase(third, "why").copies == []


def test_a_scratchpad_is_followed_through_hand_overs(engine, clock):
    engine.session("a").scratchpad.write("Private")
    engine.session("no copy").scratchpad.write("Its own")
    runs = []
    for giver, taker, with_notes in [("a", "b", True), ("b", "c", True), ("a", "no copy", False)]:
        clock.advance(1)
        runs.append(quick(engine, giver, end=None).id)
        engine.hand_over(runs[-1], taker, scratchpad=with_notes)
        clock.advance(1)
        engine.session(taker).cancel("because")

    erased = engine.audit.erase_session("a", "why")
    assert named(erased) == {("session", "b"), ("session", "c"), ("run", runs[0]), ("run", runs[2])}
    engine.audit.erase_session("b", "why")
    assert named(engine.audit.erase_session("a", "why")) == {("session", "c"), ("run", runs[2])}


@pytest.mark.parametrize(
    "note",
    [
        lambda chat: chat.scratchpad.write("Private"),
        lambda chat: chat.set_plan(["Private"]),
        lambda chat: chat.child("helper").set_plan(["Private"]),
    ],
    ids=["scratchpad", "plan", "sub-agent"],
)
def test_a_run_s_session_is_named_while_it_has_notes_of_its_own(engine, session, note):
    run = quick(engine)
    assert engine.audit.erase(run.id, "why").copies == []
    note(session)
    assert named(engine.audit.erase(run.id, "why")) == {("session", "chat")}
    assert engine.audit.erase_session("chat", "why").copies == []
    assert engine.audit.erase(run.id, "why").copies == []


def test_what_the_user_s_agent_wrote_into_the_catalog_is_named(engine, session, clock, cli):
    def write(chat, op, name):
        reply = chat.call("skills", {"op": op, "content": SKILL.format(name)})
        assert reply.ok, reply.text
        return reply.data["id" if op == "create" else "proposal_id"]

    before = write(session, "create", "Before")
    clock.advance(60)
    run = quick(engine)
    skill, proposal = write(session, "create", "After"), write(session, "propose", "Shared")
    write(engine.session("chat", "bo"), "create", "Of another")
    write(engine.session("chat", "bo"), "propose", "By another")
    shared = engine.acting_as("bo").catalog.accept(proposal).id

    since_the_run = {("entry", skill), ("proposal", proposal), ("entry", shared)}
    assert named(engine.audit.erase(run.id, "why")) == since_the_run
    assert named(engine.audit.erase_session("chat", "why")) == {*since_the_run, ("entry", before)}
    said = cli("erase", run.id, "--reason", "why", "--yes")
    assert all(id_[:8] in said for _, id_ in since_the_run)


class ValueRow(NamedTuple):
    id: str
    run_id: str
    value: str


def test_a_derived_row_that_only_the_text_gave_is_deleted(db, reopen, monkeypatch):
    def rows(run):
        values = [ValueRow(run.id + name, run.id, value) for name, value in run.params.items()]
        return [*usual(run), *values]

    usual = tables._ROWS[RUN]
    monkeypatch.setitem(tables._ROWS, RUN, rows)
    monkeypatch.setitem(tables.TABLES, ValueRow, tables.Table("bythebook_test", stream="run_id"))
    sql(db, "CREATE TABLE bythebook_test (id text PRIMARY KEY, run_id text, value text)")
    engine = reopen()
    engine.catalog.add(protocol(name="Greet", params={"who": {}}))
    for who in ("Kept", "Private"):
        engine.session(who).start("Greet", {"who": who})
        run = engine.session(who).cancel("because")
    engine.audit.erase(run.id, "why")
    assert sql(db, "SELECT value FROM bythebook_test") == [("Kept",)]
    assert engine.audit.verify().findings == []


def test_no_kind_of_stream_holds_free_text_that_erasure_overlooks():
    """Add a new kind to a session's streams, or to the search for copies, and then list it here."""
    reached = {"ProtocolRun", "Plan", "Scratchpad", "Offers", "Tasks", "Attachment"}
    reached |= {"Calls", "CallHold"}
    operators_reasons = {"Entry", "Proposal"}
    with_text = {
        topic.partition(".")[0]
        for topic, event in Event.BY_TOPIC.items()
        if erasable_names(event) - {"receipt"}
    }
    assert with_text & KINDS.keys() == reached | operators_reasons
