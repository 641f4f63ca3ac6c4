"""What a server does unasked: it keeps time, notices dead workers and drives its own runs."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

import pytest

from bythebook import CommandResult, Engine
from bythebook.adapters.server import background
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from support.helpers import BYTHEBOOK, events, protocol, refused, spawn, topics, wait_until
from support.server import Served

STEPS = [
    {"title": "Build", "run": "echo build >> ran"},
    {"title": "Ship", "run": "echo ship >> ran", "approval": True},
]


@pytest.fixture(autouse=True)
def _quick_rounds(monkeypatch):
    monkeypatch.setattr(background, "ROUND_SECONDS", 0.05)


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


@pytest.fixture
def runner_of(db, work):
    """A server that runs commands, on the real clock."""
    with Engine(db) as engine, Served(engine, commands_in=str(work)) as server:
        yield server


class TestOnBothStores:
    @pytest.fixture(params=["sqlite", "postgres"])
    def db(self, request, tmp_path):
        is_file = request.param == "sqlite"
        return (
            tmp_path.joinpath("db").as_posix()
            if is_file
            else request.getfixturevalue("postgres").new_store()
        )

    def test_two_servers_do_each_thing_once(self, db, engine, reopen, clock):
        engine.catalog.add(protocol({"title": "Go", "approval": {"expires": "1h"}}, name="Ask"))
        engine.catalog.add(protocol({"title": "Rest", "wait": "1h"}, "Next", name="Rest"))
        engine.catalog.add(protocol({"title": "Go", "run": "kill -9 $WORKER"}, name="Die"))
        asking, resting = engine.session("a").start("Ask"), engine.session("b").start("Rest")
        dying = engine.session("c").start("Die")
        resume = f'export WORKER=$$; exec "$0" resume {dying.id} --db "$1"'
        assert run_shell(resume, db) == -9

        servers = [background.Background(reopen(), Settings(), Metrics(engine)) for _ in range(2)]
        together = Barrier(2)
        clock.advance(2 * 3600)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda it: (together.wait(), it.round(), it.round()), servers))

        assert topics(db, asking.id)[2:] == ["HoldWithdrawn", "Failed"]
        assert topics(db, resting.id)[2:] == ["WaitEnded", "StepClosed"]
        assert topics(db, dying.id)[3:] == ["LeaseEnded", "HoldOpened"]
        for run in (asking, resting, dying):
            last = events(db, run.id)[-1]
            assert (last["by"], last["via"]) == ("system", "clock")


def run_shell(script, db):
    return subprocess.run(["sh", "-c", script, BYTHEBOOK, db], capture_output=True).returncode


def test_a_run_that_is_left_to_the_server_goes_on_when_it_is_approved(runner_of, db, work):
    runner_of.engine.catalog.add(protocol(*STEPS, {"title": "Rest", "wait": "1s"}))
    client = runner_of.remote(reports_checks=True)
    run = client.executor.run("Deploy")
    assert (run.user, run.folder, run.holds[0].kind) == ("ana", str(work), "confirmation")
    runner_of.remote("ben", "operator").answer(run.holds[0].id, "approve")
    wait_until(lambda: topics(db, run.id)[-1] == "Finished")
    assert [step.evidence for step in client.executor.resume(run.id).steps] == ["proven"] * 3
    assert (work / "ran").read_text() == "build\nship\n"


def test_run_wait_follows_it_to_its_end(runner_of, work, monkeypatch):
    runner_of.engine.catalog.add(protocol(*STEPS))
    monkeypatch.setenv("BYTHEBOOK_TOKEN", runner_of.token())
    with spawn("run", "Deploy", "--wait", "--db", runner_of.url) as job:
        runner_of.engine.answer(wait_until(runner_of.engine.holds)[0].id, "approve", by="ben")
        printed = job.communicate(timeout=60)[0]
    assert (job.returncode, "2 done (proven)" in printed) == (0, True), printed
    assert (work / "ran").read_text() == "build\nship\n"


def test_it_drives_no_other_run_and_none_that_was_moved_from_its_folder(runner_of, work, tmp_path):
    engine, client = runner_of.engine, runner_of.remote()
    engine.catalog.add(protocol(*STEPS))
    engine.catalog.add(protocol({"title": "Go", "run": "true"}, name="Later"))
    agents = client.session("chat").start("Deploy")
    moved = client.executor.run("Deploy")
    engine.move(moved.id, tmp_path)
    engine.answer(engine.run(moved.id).holds[0].id, "approve", by="ben")
    assert client.executor.run("Later").status == "done"  # so the server has seen the other two
    assert (
        engine.run(agents.id).steps[0].status == engine.run(moved.id).steps[1].status == "pending"
    )
    assert not Path("ran").exists()


def test_where_nobody_may_run_commands_no_run_is_started(server, engine):
    engine.catalog.add(protocol(*STEPS))
    with refused("forbidden", "--commands"):
        server.remote().executor.run("Deploy")
    assert engine.runs() == []


def test_long_commands_leave_room_for_other_requests(db, work):
    def lasting(_):
        begun.append(1)
        assert release.wait(60)
        return CommandResult(0)

    begun, release = [], Event()
    with Engine(db, runner=lasting) as engine, Served(engine, commands_in=str(work)) as server:
        engine.catalog.add(protocol({"title": "Go", "run": "true"}))
        sessions = [server.remote().session(f"chat {number}") for number in range(45)]
        with ThreadPoolExecutor(45) as pool:
            runs = [
                pool.submit(lambda it: it.start("Deploy") and it.execute(), s) for s in sessions
            ]
            try:
                wait_until(lambda: len(begun) == 45, 60)
                assert server.http(role=None).get("/healthz").status_code == 200
                assert len(server.remote().runs(limit=50)) == 45
            finally:
                release.set()
    assert [run.result().steps[0].evidence for run in runs] == ["proven"] * 45
