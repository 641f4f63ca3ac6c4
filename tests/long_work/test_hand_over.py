"""Handing a run to another session, and finding all of a session's streams."""

from datetime import timedelta

import pytest

from bythebook import CommandResult, TaskReport
from bythebook.sessions.streams import streams_of
from support.helpers import events, protocol, refused, sql, statuses
from support.long_work import HISTORY, SETUP
from support.stores import on_both_stores


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol("One", "Two", {"title": "Three", "approval": True}))
    session.set_plan(["Mine"])
    run = session.start("Deploy")
    session.update(1, "done", "seen", summary="The host is db-2.")
    session.scratchpad.write("notes")
    return run


@on_both_stores
def test_a_run_moves_with_its_progress(db, engine, session, run):
    night = engine.session("night", user="ben")
    night.set_plan(["Coffee"])
    night.update(1, "done", "drunk")
    moved = engine.hand_over(run.id[:8], "night", user="ben", by="ops")
    assert (moved.user, moved.session, moved.steps[0].index) == ("ben", "night", 2)
    assert ([s.text for s in session.todo()], session.reminder(), session.runs()) == (
        ["Mine"],
        None,
        [],
    )
    assert "The host is db-2." in night.context()
    assert night.scratchpad.read() == ""
    logged = events(db, run.id)[-1]
    assert (logged["topic"], logged["by"], logged["session"]) == ("HandedOver", "ops", "night")
    night.update(3, "done", "seen")
    engine.answer(engine.holds()[0].id, "skip", by="ops")
    assert night.finish("All there.").status == "done"
    assert session.start("Deploy").status == "running"


def test_a_run_can_come_back_and_keeps_its_hold(engine, session, run):
    session.update(2, "done", "seen")
    (hold,) = engine.holds()
    engine.hand_over(run.id, "other")
    assert [each.id for each in engine.hand_over(run.id, "chat").holds] == [hold.id]
    assert statuses(session.todo()) == ["done", "done", "pending", "pending"]


def test_a_hand_over_that_is_refused_moves_nothing(db, engine, session, run):
    other = engine.session("other")
    ended = other.start("Deploy")
    other.cancel("Again.")
    other.start("Deploy")
    other.scratchpad.write("x" * 24_000)
    before = events(db)
    for code, match, arguments in [
        ("run_active", "Session other is already", (run.id, "other")),
        ("invalid_argument", "already in", (run.id, "chat")),
        ("invalid_argument", "blank", (run.id, " ")),
        ("run_closed", None, (ended.id, "new")),
    ]:
        with refused(code, match):
            engine.hand_over(*arguments)
    assert events(db) == before
    other.cancel("Make room.")
    with refused("too_large"):
        engine.hand_over(run.id, "other", scratchpad=True)
    assert session.status().id == run.id


def test_a_run_that_a_worker_is_driving_is_not_moved(engine, reopen):

    def runner(command):
        with refused("busy"):
            engine.hand_over(command.env["BYTHEBOOK_RUN_ID"], "other")
        return CommandResult(0, "")

    engine.catalog.add(protocol({"title": "One", "run": "true"}))
    session = reopen(runner=runner).session("chat")
    session.start("Deploy")
    assert statuses(session.execute().steps) == ["done"]


def test_runs_left_open_are_listed_by_age(clock, engine, run):
    clock.advance(3 * 3600)
    engine.session("recent").start("Deploy")
    assert [each.id for each in engine.audit.runs(open_for=timedelta(hours=2)).items] == [run.id]


def test_a_repeated_hand_over_happens_once(engine, run):
    first, second = (engine.hand_over(run.id, "new", request_id="r") for _ in range(2))
    assert first == second


def test_the_command_line_hands_over_with_the_scratchpad(cli, engine, run):
    assert "Now in session new of ben" in cli(
        "hand-over", run.id[:8], "new", "--of", "ben", "--scratchpad"
    )
    assert engine.session("new", user="ben").scratchpad.read() == "notes"


@pytest.mark.parametrize("heard_in", ["chat", "new"])
def test_a_wait_moves_with_its_run_and_either_session_ends_it(engine, session, run, heard_in):
    session.tasks.record("test", [TaskReport("start", "t1")])
    engine.hand_over(run.id, "new")
    with refused("tasks_running"):
        engine.session("new").update(2, "done", "seen")
    engine.session(heard_in).tasks.record("test", [TaskReport("notice", "t1", "completed")])
    engine.session("new").update(2, "done", "seen")


@on_both_stores
def test_every_stream_of_a_session_is_named_and_its_text_is_erasable(db, engine, session, run):
    word, grandchild = "PERSONAL", session.child("a").child("b")
    file = {"name": word, "path": word, "type": word}
    for each in (session, grandchild):
        each.set_plan([{"title": word, "feedback": word}] * 2, goal=word)
        each.scratchpad.append(word)
        each.offers.rejected(HISTORY, SETUP)
        each.give_feedback(2, word)
        each.update(2, "in_progress", summary=word, artifacts=[file], needs_approval=word)
        each.tasks.record("test", [TaskReport("start", "t1", description=word)])
        each.tasks.end_turn("test", transcript=word)
        each.tasks.record("test", [TaskReport("notice", "t1", "failed", summary=word)])
    rows = sql(db, "SELECT CAST(originator_id AS text), topic, state FROM bythebook_events")
    engine.session("chat", user="ben").child("a").scratchpad.write("another's")
    ours = {id_: topic.partition(".")[0] for id_, topic, _ in rows}
    ours = {id_: kind for id_, kind in ours.items() if kind not in ("Entry", "Interlock")}
    found = streams_of(engine._repository, "ana", "chat")
    assert {id_: kind.name for id_, kind in found.items()} == ours
    assert len(found) == 10
    assert not [topic for _, topic, state in rows if word.encode() in bytes(state)]
    session.cancel("Enough.")
    engine.audit.erase_session("chat", "They asked.")
    engine.audit.rebuild()
    assert word not in str(events(db)) + str(grandchild.context()) + str(grandchild.tasks.tree())
    assert len(engine.settle_tasks()) == 2
    assert engine.audit.verify().ok
