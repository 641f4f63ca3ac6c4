"""Conditions, loops, waits and rollback, driven by workers on a real Temporal server."""

import subprocess
import sys
from pathlib import Path

import pytest

from bythebook import Engine
from bythebook.adapters.temporal import submit
from support.helpers import events, protocol, spawn, statuses, topics, wait_until
from support.journal import gated, journal, marks


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def undoable(name):
    return marks(name) | {"undo": marks(f"undo-{name}")}


def timers(queue, run_id):
    history = queue.call(queue.handle(run_id).fetch_history()).events
    started = (e for e in history if e.HasField("timer_started_event_attributes"))
    return [e.timer_started_event_attributes.start_to_fire_timeout.seconds for e in started]


def test_conditions_a_question_and_loops(queue, engine):
    queue.worker()
    run = queue.start(
        {"title": "Find", "run": 'echo dbs=x,y > "$BYTHEBOOK_OUTPUT"', "outputs": {"dbs": {}}},
        marks("never") | {"if": {"check": "false"}},
        {"title": "Each", "for_each": {"db": "dbs"}, "run": "echo $PARAM_DB >> journal"},
        marks("asked") | {"if": "It is a security fix"},
        marks("again")
        | {"repeat": {"until": {"check": "test $(grep -c again journal) = 2"}, "max": 3}},
        {"title": "Tell", "one_of": [marks("chat") | {"if": {"check": "false"}}, marks("mail")]},
    )
    (hold,) = wait_until(engine.holds)
    assert (hold.kind, journal()) == ("question", ["x", "y"])
    engine.answer(hold.id, "yes", note="It is")
    assert queue.ended(run).status == "done"
    assert journal() == ["x", "y", "asked", "again", "again", "mail"]


def test_a_failed_step_is_rolled_back(queue):
    queue.worker()
    steps = undoable("a"), undoable("b"), {"title": "c", "run": "false"}
    run = queue.ended(queue.start(*steps, on_failure=[marks("said")]))
    assert (run.status, run.rollback) == ("failed", "done")
    assert journal() == ["a", "b", "undo-b", "undo-a", "said"]


def test_a_wait_is_one_timer_and_takes_no_slot(queue, db):
    queue.worker(slots=1)
    long = queue.start({"title": "Rest", "wait": "30m"})
    wait_until(lambda: queue.asleep_on(long) == "waiting")
    short = queue.start({"title": "Rest", "wait": "2s"}, marks("a"))
    assert queue.ended(short).status == "done"
    assert (len(timers(queue, short)), journal()) == (1, ["a"])
    assert 1700 < timers(queue, long)[-1] <= 1800


def test_an_approval_expires_by_its_timer_and_the_run_is_rolled_back(queue, db):
    queue.worker()
    run_id = queue.start(undoable("a"), marks("b") | {"approval": {"expires": "2s"}})
    assert queue.ended(run_id).rollback == "done"
    assert journal() == ["a", "undo-a"]
    (expiry,) = (event for event in events(db, run_id) if event["topic"] == "HoldWithdrawn")
    assert (expiry["cause"], expiry["by"]) == ("expired", "system")


@pytest.mark.parametrize("asleep", [{"wait": "1h"}, {"approval": True}])
def test_failing_a_run_that_sleeps_wakes_it_for_its_rollback(queue, engine, asleep):
    queue.worker()
    run = queue.start(undoable("a"), marks("b") | asleep)
    wait_until(lambda: queue.asleep_on(run))
    engine.fail(run, "Not today")
    assert (queue.ended(run).rollback, journal()) == ("done", ["a", "undo-a"])


@pytest.mark.parametrize("ending", ["cancel", "fail"])
def test_ending_a_run_that_is_being_driven_ends_its_command(queue, engine, db, ending):
    queue.worker()
    run = queue.start(undoable("a"), gated("b"), marks("c"))
    wait_until(lambda: journal() == ["a", "b"])
    getattr(engine, ending)(run, "Stop")
    wait_until(lambda: topics(db, run).count("CommandEnded") == 2)
    if ending == "fail":
        engine.answer(wait_until(engine.holds)[0].id, "done", note="It is in the journal")
    assert queue.ended(run).status == {"cancel": "cancelled", "fail": "failed"}[ending]
    assert journal() == ["a", "b", *["undo-a"] * (ending == "fail")]


def test_a_changed_pin_is_asked_about_again(queue, engine):
    Path("change.sql").write_text("one")
    queue.worker()
    run = queue.start(marks("a") | {"approval": {"pins": ["*.sql"]}})
    (first,) = wait_until(engine.holds)
    Path("change.sql").write_text("two")
    engine.answer(first.id, "approve")
    (second,) = wait_until(engine.holds)
    assert (second.pins != first.pins, journal()) == (True, [])
    engine.answer(second.id, "approve")
    assert queue.ended(run).status == "done"


def test_run_wait_follows_a_run_through_a_wait_and_a_hold(queue, engine, db):
    engine.catalog.add(protocol({"title": "Rest", "wait": "3s"}, marks("a") | {"approval": True}))
    queue.worker()
    with spawn("run", "Deploy", "--temporal", "--queue", queue.name, "--wait", "--db", db) as job:
        assert any("needs approval" in line for line in job.stdout)
        engine.answer(engine.holds()[0].id, "approve")
        assert (job.wait(60), journal()) == (0, ["a"])


FIRST_RELEASE = """
import asyncio, sys
from bythebook import Engine
from bythebook.adapters.temporal import Worker, connection, submit, workflow

async def main(db, queue, folder, document):
    client = await connection.connect()
    with Engine(db) as engine:
        engine.catalog.add(document)
        held, queued = (engine.session(name, folder=folder).start("Deploy").id for name in "ab")
        await submit(client, held, queue=queue)
        handle = client.get_workflow_handle(workflow.ID_PREFIX + held)
        async with Worker(engine, client, queue=queue):
            while await handle.query(workflow.RunWorkflow.asleep_on) != "held":
                await asyncio.sleep(0.05)
        await submit(client, queued, queue=queue)
        print(held, queued)

assert not hasattr(Engine, "groups"), "This is not 0.1.0."
asyncio.run(main(*sys.argv[1:]))
"""


def test_runs_that_0_1_0_queued_or_began_go_on_once_queued_again(queue, db, released, tmp_path):
    document = protocol(marks("a"), marks("b") | {"approval": True})
    old = [sys.executable, "-c", FIRST_RELEASE, db, queue.name, tmp_path, document]
    runs = subprocess.run(old, cwd=released, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert journal() == ["a"]
    for run in runs.split():
        queue.call(queue.handle(run).terminate())
        queue.call(submit(queue.client, run, queue=queue.name))
    queue.worker()
    with Engine(db) as engine:
        wait_until(lambda: len(engine.holds()) == 2)
        for hold in engine.holds():
            engine.answer(hold.id, "approve")
    assert [statuses(queue.ended(run).steps) for run in runs.split()] == [["done", "done"]] * 2
    assert journal() == ["a", "a", "b", "b"]
