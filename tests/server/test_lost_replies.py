"""A worker on another machine, whose requests are lost, answered unheard, or arrive twice."""

from contextlib import suppress
from datetime import timedelta
from itertools import count
from pathlib import Path

import pytest

from bythebook import CommandResult, StoreUnavailable
from bythebook.runs import worker as worker_module
from support.helpers import events, protocol, sql, statuses, topics
from support.journal import journal, marks

FLAKY = {"title": "Try", "run": "echo try >> ran; test $BYTHEBOOK_ATTEMPT = 2", "retries": 1}
LAST = {"title": "Ship", "run": "echo ship >> ran", "check": "test -s ran"}


@pytest.fixture
def worker(server, engine, clock):
    engine.catalog.add(protocol(FLAKY, LAST))
    return server.remote(runs_commands=True, clock=clock)


@pytest.fixture
def meddle(worker, monkeypatch):
    """Each request goes to the function given, with the means to send it."""
    client = worker._transport.connection
    send = client._exchange
    return lambda how: monkeypatch.setattr(client, "_exchange", lambda request: how(request, send))


def story(db, run):
    return [(e["topic"], e.get("exit_code"), e.get("evidence")) for e in events(db, run.id)]


def lose_each_first_reply():
    def meddling(request, send):
        answer = send(request)
        if not any(request is each for each in lost):
            lost.append(request)
            raise ConnectionError("lost")
        return answer

    lost = []
    return meddling


def repeat_old_requests():
    """As a proxy might: before each request, the earlier ones arrive again."""

    def meddling(request, send):
        for each in earlier:
            assert send(each).status < 500
        if request.target.endswith(("/lease", "/claim", "/report")):
            earlier.append(request)
        return send(request)

    earlier = []
    return meddling


@pytest.mark.parametrize("meddling", [lose_each_first_reply, repeat_old_requests])
def test_the_record_and_the_effects_are_those_of_an_undisturbed_run(worker, meddle, db, meddling):
    undisturbed = worker.executor.run("Deploy")
    Path("ran").unlink()
    meddle(meddling())
    run = worker.executor.run("Deploy")
    assert Path("ran").read_text() == "try\ntry\nship\n"
    assert story(db, run) == story(db, undisturbed)
    assert [step.evidence for step in run.steps] == ["reported"] * 2


def test_an_agents_execute_runs_its_command_though_the_lease_was_asked_for_twice(worker, meddle):
    (session := worker.session("chat")).start("Deploy")
    meddle(lose_each_first_reply())
    for _ in range(2):
        assert statuses(session.execute(request_id="first").steps) == ["done", "pending"]
    assert Path("ran").read_text() == "try\ntry\n"


def test_a_command_whose_order_never_arrives_is_not_run_and_a_person_is_asked(
    worker, meddle, engine
):
    def meddling(request, send):
        answer = send(request)
        if request.target.endswith("/claim"):
            raise ConnectionError("lost")
        return answer

    meddle(meddling)
    with pytest.raises(StoreUnavailable):
        worker.executor.run("Deploy")
    assert [hold.kind for hold in engine.holds()] == ["interrupted"]
    assert not Path("ran").exists()


def test_an_order_is_not_given_again_once_the_run_has_been_cancelled(worker, meddle, engine, db):
    def meddling(request, send):
        answer = send(request)
        if request.target.endswith("/claim") and answer.status == 200:
            engine.cancel(engine.runs()[0].id, "Stop.")
            raise ConnectionError("lost")
        return answer

    meddle(meddling)
    run = worker.executor.run("Deploy")
    assert (run.status, Path("ran").exists()) == ("cancelled", False)
    assert "CommandEnded" not in topics(db, run.id)


@pytest.mark.parametrize(
    "result",
    [
        ["succeeded", 1, 0, ""],
        ["failed", 0, 0, ""],
        ["failed", 1, -1, ""],
        ["failed", 1, 0, "x" * 16385],
    ],
)
def test_a_result_that_cannot_be_true_is_refused(worker, server, db, result):
    run, client = worker.session("chat").start("Deploy"), server.http(runs_commands=True)
    work, step = f"/v1/runs/{run.id}/work", {"lease_id": "mine", "step": "s1", "attempt": 1}
    client.post(
        f"{work}/lease", json={"id": "mine", "process": "", "survivors": {}}
    ).raise_for_status()
    client.post(f"{work}/claim", json=step | {"survivors": []}).raise_for_status()
    assert client.post(f"{work}/report", json=step | {"result": result}).status_code == 422
    assert topics(db, run.id)[-1] == "CommandStarted"


def test_no_end_is_recorded_for_a_command_that_never_began(worker, server, db):
    run, client = worker.session("chat").start("Deploy"), server.http(runs_commands=True)
    work, step = f"/v1/runs/{run.id}/work", {"step": "s2", "attempt": 1}
    client.post(f"{work}/report", json=step | {"result": ["succeeded", 0, 0, ""]})
    assert client.post(f"{work}/claim", json={"step": "s9"}).json()["code"] == "no_such_step"
    assert topics(db, run.id) == ["Started"]


@pytest.mark.parametrize("dies", ["the job", "the server"])
@pytest.mark.parametrize("arrives", [True, False])
def test_a_death_at_any_request_repeats_nothing(
    worker, meddle, server, engine, db, clock, monkeypatch, dies, arrives
):
    """From one request on nothing gets through. Then the same job goes on, or a new one."""

    def meddling(request, send):
        if (number := next(sent)) < last:
            return send(request)
        if number == last and arrives:
            send(request)
        raise ConnectionError("gone")

    client = worker._transport.connection
    client._until_answered = client._once
    monkeypatch.setattr(worker_module, "_RESULT_KEPT", timedelta(0))
    engine.catalog.add(protocol(marks("a") | {"check": "true"}, marks("b")))
    successor = worker if dies == "the server" else server.remote(runs_commands=True, clock=clock)
    for last in count():
        Path("journal").write_text("")
        run, sent = engine.session(f"job {last}").start("Deploy"), count()
        meddle(meddling)
        with suppress(StoreUnavailable):
            worker.executor.resume(run.id)
            break
        meddle(lambda request, send: send(request))
        if dies == "the job":
            sql(db, "DELETE FROM bythebook_heartbeats")
        while (run := successor.executor.resume(run.id)).holds:
            (hold,) = run.holds
            assert hold.kind == "interrupted"
            engine.answer(hold.id, "done" if hold.text in journal() else "retry", note="I looked")
        assert (run.status, journal()) == ("done", ["a", "b"])
    assert last > 15


def test_a_lease_ends_though_the_check_that_would_advise_cannot_be_run(server, engine, monkeypatch):
    def interrupted(_):
        monkeypatch.delenv("PARAM_KEY")
        return CommandResult(None)

    monkeypatch.setenv("PARAM_KEY", "hunter2")
    engine.catalog.add(protocol(LAST, params={"key": {"secret": True}}))
    (hold,) = server.remote(runs_commands=True, runner=interrupted).executor.run("Deploy").holds
    assert (hold.kind, "As advice" in hold.reason) == ("interrupted", False)
