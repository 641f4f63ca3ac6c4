"""Workers that are killed, stopped or outlived: no side effect happens twice."""

import os
import signal
import threading
from pathlib import Path

import psutil
import pytest

from bythebook import CommandResult, Refused
from bythebook.adapters.processes import LocalProcesses
from support.helpers import protocol, refused, spawn, sql, statuses, topics, wait_until

APPENDS_AND_WAITS = {
    "title": "Pay",
    "run": "echo paid >> log; until test -e go; do sleep 0.02; done",
}


def lines():
    return Path("log").read_text().split() if Path("log").exists() else []


@pytest.fixture
def worker(db, engine):
    """Starts a real executor, and returns it and its run once its command has begun."""
    processes = []

    def begin(step=APPENDS_AND_WAITS, **fields):
        engine.catalog.add(protocol(step, {"title": "After", "run": "true"}, **fields))
        processes.append(spawn("run", "Deploy", "--db", db))
        wait_until(lines)
        return processes[-1], engine.executor.left_open()[0].id

    yield begin
    Path("go").touch()
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()


def let_the_orphan_end(engine, run_id):
    Path("go").touch()
    processes = engine._transport.steps.processes()
    wait_until(lambda: not processes.with_variable("BYTHEBOOK_RUN_ID", run_id))


@pytest.mark.parametrize(
    ("choice", "status", "paid"), [("done", "done", 1), ("fail", "failed", 1), ("retry", "done", 2)]
)
def test_a_killed_workers_step_is_held_and_reruns_only_on_retry(
    cli, engine, worker, choice, status, paid
):
    process, run_id = worker(APPENDS_AND_WAITS | {"check": "test -s log"})
    assert "Another worker" in cli("resume", exits=5)
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)  # dead, but not yet reaped

    said = cli("resume", exits=3)
    assert "interrupted" in said
    assert "still alive" in said
    assert "As advice only: its check passes" in said
    (hold,) = engine.holds()
    assert (hold.kind, hold.choices) == ("interrupted", ("done", "retry", "fail"))
    assert statuses(engine.run(run_id).steps) == ["in_progress", "pending"]

    engine.answer(hold.id, choice)
    if choice == "retry":
        assert "still running" in cli("resume", exits=5)
    let_the_orphan_end(engine, run_id)
    assert (engine.executor.resume(run_id).status, len(lines())) == (status, paid)


def test_an_idempotent_step_reruns_unasked_once_its_processes_are_gone(engine, worker):
    process, run_id = worker(APPENDS_AND_WAITS | {"idempotent": True})
    process.kill()
    process.wait()
    assert "still alive" in engine.executor.resume(run_id).holds[0].reason
    let_the_orphan_end(engine, run_id)
    assert (engine.executor.resume(run_id).status, len(lines())) == ("done", 2)


def test_ctrl_c_ends_the_command_and_holds_the_run(engine, worker):
    process, run_id = worker()
    process.send_signal(signal.SIGINT)
    output, _ = process.communicate()
    assert (process.returncode, "Traceback" in output) == (3, False)
    (hold,) = engine.run(run_id).holds
    assert hold.kind == "interrupted"
    assert "still alive" not in hold.reason


def test_cancelling_does_not_shake_off_an_interrupted_step(engine, worker):
    process, run_id = worker(params={"to": {"default": "ben"}})
    process.kill()
    process.wait()
    engine.session(engine.run(run_id).session).cancel("I will just start again")
    let_the_orphan_end(engine, run_id)

    assert engine.session("other values").start("Deploy", {"to": "eve"}).holds == []
    first_try = engine.session("first try")
    assert run_id[:8] in first_try.start("Deploy").holds[0].reason
    first_try.cancel("And again")
    held = engine.executor.run("Deploy")
    assert ([hold.kind for hold in held.holds], len(lines())) == (["interrupted"], 1)

    engine.answer(held.holds[0].id, "done", note="The bank has it")
    assert (engine.executor.resume(held.id).status, len(lines())) == ("done", 1)
    assert engine.session("afterwards").start("Deploy").holds == []


@pytest.fixture
def stuck(engine, reopen):
    """A live worker in the middle of its command. Calling `finish` lets it go on."""
    began, may_end, outcome = threading.Event(), threading.Event(), []

    def runner(_):
        began.set()
        may_end.wait(60)
        return CommandResult(0)

    def work():
        try:
            outcome.append(reopen(runner=runner).executor.resume(run.id).status)
        except Refused as refusal:
            outcome.append(refusal.code)

    def finish():
        may_end.set()
        thread.join()
        return outcome[0]

    engine.catalog.add(protocol({"title": "Pay", "run": "pay"}))
    run = engine.session("chat").start("Deploy")
    thread = threading.Thread(target=work)
    thread.start()
    assert began.wait(60)
    yield run, finish
    finish()


def test_all_but_stopping_honours_the_lease_and_the_holder_is_undisturbed(
    engine, session, clock, stuck
):
    run, finish = stuck
    for command in (
        lambda: session.update(1, "failed"),
        lambda: session.ask("What now?"),
        lambda: engine.waive(run.id, 1, "stop"),
        session.execute,
    ):
        with refused("busy"):
            command()
    with refused("busy"):
        engine.executor.resume(run.id, wait=1)
    assert 0.9 < sum(clock.slept) < 1.3
    assert finish() == "done"


def test_a_worker_that_lost_its_lease_records_nothing(db, engine, stuck):
    run, finish = stuck
    sql(db, "UPDATE bythebook_heartbeats SET expires_at = expires_at - 31")
    assert [hold.kind for hold in engine.executor.resume(run.id).holds] == ["interrupted"]
    recorded = topics(db, run.id)
    assert finish() == "lease_lost"
    assert topics(db, run.id) == recorded


def test_setting_the_clock_does_not_make_a_worker_seem_dead(monkeypatch):
    """psutil counts a process's start from the boot time, which moves with the clock."""
    identity, began = LocalProcesses().identity(), psutil.Process().create_time()
    monkeypatch.setattr(psutil.Process, "create_time", lambda _: began + 3600)
    assert not LocalProcesses().is_dead(identity)
