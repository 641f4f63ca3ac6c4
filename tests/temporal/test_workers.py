"""Workers on a real Temporal server."""

import base64
import json
import re
from pathlib import Path

import pytest

from bythebook.adapters.temporal import workflow
from bythebook.adapters.temporal.wakes import Wakes
from bythebook.executor import Executor
from support.helpers import events, statuses, wait_until
from support.journal import gated, journal, marks

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)
APPROVED = marks("b") | {"approval": True}


def held(queue, engine, run_id):
    wait_until(lambda: queue.asleep_on(run_id) == "held")
    (hold,) = engine.run(run_id).holds
    return hold


def test_a_hold_frees_the_worker_and_its_answer_wakes_the_run(queue, engine):
    """The answer is given by an engine that knows nothing of Temporal."""
    queue.worker(slots=1)
    first = queue.start(marks("a"), APPROVED)
    hold = held(queue, engine, first)
    assert queue.ended(queue.start(marks("other"))).status == "done"

    engine.answer(hold.id, "approve")

    assert queue.ended(first).status == "done"
    assert journal() == ["a", "other", "b"]


@on_sqlite
def test_whatever_else_ends_a_hold_wakes_the_run_too(queue, engine):
    queue.worker()
    waived, rejected, cancelled = (queue.start(APPROVED, marks("c")) for _ in range(3))
    waiting = queue.start(marks("d") | {"wait_for": "ticket"})
    holds = {run: held(queue, engine, run) for run in (waived, rejected, cancelled, waiting)}

    engine.waive(waived, 1, "Not needed")
    engine.answer(holds[rejected].id, "reject")
    engine.session(engine.run(cancelled).session).cancel("Not wanted")
    engine.set_field(waiting, "ticket", "T-1")

    assert [queue.ended(run).status for run in holds] == ["done", "failed", "cancelled", "done"]
    assert sorted(journal()) == ["c", "d"]


@on_sqlite
def test_an_answer_given_while_no_worker_is_up_is_found_by_the_next(queue, engine):
    worker = queue.worker()
    run = queue.start(APPROVED)
    hold = held(queue, engine, run)
    queue.stop(worker)
    engine.answer(hold.id, "approve")

    queue.worker()

    assert queue.ended(run).status == "done"


@on_sqlite
def test_a_lost_wake_up_only_delays_the_run(queue, engine, monkeypatch):
    async def lose(*_):
        pass

    monkeypatch.setattr(Wakes, "_wake", lose)
    queue.worker()
    run = queue.start(APPROVED, sleep=0.5)
    engine.answer(held(queue, engine, run).id, "approve")

    assert queue.ended(run).status == "done"


@on_sqlite
def test_a_retry_leaves_a_live_worker_and_its_step_alone(queue, db):
    """Temporal gives up on a worker that is still at work, as in a network partition."""
    queue.worker()
    run = queue.start(gated("a"), marks("b"))
    wait_until(journal)
    turn = queue.client.get_async_activity_handle(
        workflow_id=queue.handle(run).id, run_id=None, activity_id="1"
    )
    queue.call(turn.fail(RuntimeError("taken for dead")))

    def last_failure():
        (pending,) = queue.call(queue.handle(run).describe()).raw_description.pending_activities
        return pending.last_failure.message

    wait_until(lambda: last_failure() == "busy")
    Path("gate").touch()

    assert queue.ended(run).status == "done"
    assert journal() == ["a", "b"]
    assert "HoldOpened" not in [event["topic"] for event in events(db, run)]


@on_sqlite
def test_a_failed_step_is_retried_only_as_its_protocol_says(queue):
    queue.worker()

    run = queue.ended(queue.start({"title": "a", "run": "echo a >> journal; false"}, marks("b")))

    assert (run.status, statuses(run.steps)) == ("failed", ["failed", "skipped"])
    assert journal() == ["a"]


@on_sqlite
def test_a_long_wait_does_not_grow_one_history(queue, engine, monkeypatch):
    monkeypatch.setattr(workflow, "_TURNS_PER_HISTORY", 1)
    queue.worker()
    run = queue.start(APPROVED)
    hold = held(queue, engine, run)
    first = queue.call(queue.handle(run).describe()).run_id

    engine.answer(hold.id, "approve")

    assert queue.ended(run).status == "done"
    assert queue.call(queue.handle(run).describe()).run_id != first


@on_sqlite
def test_the_history_holds_only_the_run_s_id_and_codes(queue, engine, monkeypatch):
    """Through a hold, a check that fails with output, and a fault of our own that quotes it."""
    monkeypatch.setenv("PARAM_KEY", "PRIVATE-secret")
    resume = Executor.resume

    def faulty(*arguments, **options):
        if Path("fault").exists():
            raise RuntimeError("PRIVATE-fault")
        return resume(*arguments, **options)

    monkeypatch.setattr(Executor, "resume", faulty)
    queue.worker()
    step = {
        "title": "PRIVATE-title {{ who }}",
        "approval": True,
        "run": "echo $PARAM_KEY",
        "check": "echo PRIVATE-output; test -e fixed",
    }
    specs = {"who": {}, "key": {"secret": True}}
    run = queue.start(step, params={"who": "PRIVATE-value"}, declared=specs)
    engine.answer(held(queue, engine, run).id, "approve", note="PRIVATE-note")
    (stalled,) = wait_until(engine.holds)
    assert "PRIVATE-output" in stalled.reason
    wait_until(lambda: queue.asleep_on(run) == "held")
    Path("fault").touch()
    engine.answer(stalled.id, "resolved")
    wait_until(lambda: queue.asleep_on(run) == "internal_error")
    Path("fault").rename("fixed")
    queue.call(queue.handle(run).signal("wake"))
    assert queue.ended(run).status == "done"

    history = queue.call(queue.handle(run).fetch_history())
    assert b"PRIVATE" not in b"".join(event.SerializeToString() for event in history.events)
    payloads = re.findall(r'"data": "(.*?)"', history.to_json())
    order, *rest = (json.loads(base64.b64decode(payload)) for payload in payloads)
    assert order == {"run_id": run, "silence_seconds": 20, "sleep_seconds": 3600}
    turns = [{"outcome": code, "due_in": None} for code in ("held", "internal_error", "ended")]
    assert {json.dumps(each, sort_keys=True) for each in rest if each} == {
        json.dumps(each, sort_keys=True) for each in (run, *turns)
    }


@on_sqlite
def test_a_command_does_not_inherit_the_worker_s_key(queue, engine, monkeypatch):
    queue.worker()
    run_id = queue.start(APPROVED | {"run": 'test -z "${TEMPORAL_API_KEY-}"'})
    hold = held(queue, engine, run_id)
    monkeypatch.setenv("TEMPORAL_API_KEY", "key")
    engine.answer(hold.id, "approve")
    assert queue.ended(run_id).status == "done"
