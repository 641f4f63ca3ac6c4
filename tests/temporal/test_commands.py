"""`worker`, `run --temporal` and `resume --temporal`."""

import socket
from pathlib import Path

import pytest

from support.helpers import events, protocol, spawn, statuses, wait_until
from support.journal import gated, journal, marks

on_sqlite = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


@pytest.fixture
def worker(queue, db):
    """Starts `bythebook worker` in a process of its own, under the name that the log shows."""
    started = []

    def start(name):
        started.append(spawn("worker", "--queue", queue.name, "--db", db, "--user", name))
        return started[-1]

    yield start
    Path("gate").touch()
    for process in started:
        process.kill()
        process.communicate()


def executed_by(db, run):
    return [event["by"] for event in events(db, run) if event["topic"] == "CommandStarted"]


@pytest.mark.parametrize("db", ["postgres"], indirect=True)
def test_a_killed_worker_s_step_is_held_and_the_other_carries_on(queue, worker, engine, db):
    """Temporal retries at once, and the command is not repeated."""
    workers = {name: worker(name) for name in ("east", "west")}
    for process in workers.values():
        assert process.stdout.readline().startswith("Working on the queue")
    run = queue.start(marks("a"), gated("b"), marks("c"), silence=2)
    wait_until(lambda: journal() == ["a", "b"])

    victim = executed_by(db, run)[-1]
    workers.pop(victim).kill()

    (hold,) = wait_until(engine.holds)
    assert (hold.kind, hold.step_id, journal()) == ("interrupted", "s2", ["a", "b"])
    Path("gate").touch()
    engine.answer(hold.id, "done", note="It is in the journal")
    assert queue.ended(run).status == "done"
    assert journal() == ["a", "b", "c"]
    assert executed_by(db, run) == [victim, victim, *workers]


@on_sqlite
def test_a_stopped_worker_finishes_its_step_and_gives_the_run_back(queue, db):
    first = queue.worker()
    run = queue.start(gated("a"), marks("b"))
    wait_until(journal)

    queue.stop(first, then=Path("gate").touch)

    assert journal() == ["a"]
    queue.worker()
    assert queue.ended(run).status == "done"
    assert executed_by(db, run) == ["worker1", "worker2"]


@on_sqlite
def test_a_second_signal_ends_the_step_and_holds_its_run(queue, worker, engine):
    process = worker("east")
    run = queue.start(gated("a"), marks("b"))
    wait_until(journal)

    process.terminate()
    assert "Finishing the steps in hand.\n" in process.stdout
    process.terminate()

    assert process.wait(60) == 0
    (hold,) = engine.run(run).holds
    assert hold.kind == "interrupted"
    assert "still alive" not in hold.reason


@on_sqlite
def test_run_waits_for_the_workers_and_reports_as_it_does_locally(queue, cli, engine, db):
    queue.worker()
    Path("there").mkdir()
    engine.catalog.add(protocol(marks("a"), marks("b") | {"approval": True}))
    queued = ("--temporal", "--queue", queue.name)

    said = cli("run", "Deploy", "--folder", "there", *queued, exits=3)
    assert "[x] 1. a" in said
    assert "The workers carry on once that is answered" in said
    (hold,) = engine.holds()
    cli("answer", hold.id, "approve")

    assert cli("resume", hold.run_id[:8], *queued, "--json")["status"] == "done"
    assert Path("there/journal").read_text() == "a\nb\n"
    assert {e["via"] for e in events(db) if e["topic"] == "CommandStarted"} == {"temporal"}


@on_sqlite
def test_only_the_workers_need_the_secrets(queue, cli, engine, monkeypatch):
    step = {"title": "a", "run": 'echo "$PARAM_KEY" >> journal'}
    engine.catalog.add(protocol(step, params={"key": {"secret": True}}))
    queued = ("--temporal", "--queue", queue.name, "--json")
    run = cli("run", "Deploy", "--detach", *queued)
    assert run["status"] == "running"

    queue.worker()
    (hold,) = cli("resume", run["id"], *queued, exits=3)["holds"]
    assert "$PARAM_KEY" in hold["reason"]
    monkeypatch.setenv("PARAM_KEY", "hunter2")
    cli("answer", hold["id"], "resolved")

    assert cli("resume", run["id"], *queued)["status"] == "done"
    assert journal() == ["hunter2"]


@on_sqlite
def test_a_worker_on_another_store_is_named_as_the_cause(queue, cli, engine):
    queue.worker(db="another.db")
    engine.catalog.add(protocol(marks("a")))

    said = cli("run", "Deploy", "--temporal", "--queue", queue.name, exits=1)

    assert "Give every worker this store" in said
    assert statuses(engine.runs()[0].steps) == ["pending"]


@on_sqlite
def test_a_run_whose_workflow_was_terminated_can_be_queued_again(queue, cli):
    run = queue.start(marks("a"))
    queue.call(queue.handle(run).terminate())
    queue.worker()

    assert cli("resume", run, "--temporal", "--queue", queue.name, "--json")["status"] == "done"


@on_sqlite
@pytest.mark.parametrize("arguments", [("run", "Deploy", "--temporal"), ("worker",)])
@pytest.mark.parametrize("wrong", ["address", "namespace"])
def test_without_temporal_nothing_starts(temporal, cli, engine, monkeypatch, arguments, wrong):
    engine.catalog.add(protocol(marks("a")))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        values = {"address": f"127.0.0.1:{closed.getsockname()[1]}", "namespace": "nowhere"}
        monkeypatch.setenv(f"TEMPORAL_{wrong.upper()}", values[wrong])

        assert cli(*arguments, "--json", exits=1)["code"] == "temporal_unavailable"

    assert engine.runs() == []


@on_sqlite
def test_a_queue_without_temporal_is_bad_usage(cli):
    assert "go with --temporal" in cli("run", "Deploy", "--queue", "builds", exits=2)
