"""Who runs a check when there is a server: the client, the server, or nobody."""

from pathlib import Path

import pytest

from bythebook import CommandResult, Engine, TaskReport
from support.helpers import events, protocol, refused, statuses

CHECKED = {"title": "Build", "check": 'test -s "$PARAM_FILE" || { echo missing; false; }'}
FILE = {"file": {"default": "built"}}


@pytest.fixture
def work(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def checks_logged(db, run):
    found = [event for event in events(db, run.id) if event["topic"] == "CheckRan"]
    return [(event["step"], event["exit_code"], event["evidence"]) for event in found]


def test_a_client_runs_the_check_where_the_work_is_and_it_is_logged_as_reported(
    server, engine, db, work
):
    engine.catalog.add(protocol(CHECKED, params=FILE, post_checks=[CHECKED, CHECKED, "Looks fine"]))
    session = server.remote(reports_checks=True).session("chat", folder=work)
    run = session.start("Deploy")
    done = {"op": "update", "index": 1, "status": "done", "validation": "trust me"}
    result = session.call("todo", done)
    assert (result.code, "| missing" in result.text) == ("check_failed", True)
    (work / "built").write_text("yes")
    assert session.call("todo", done).data["evidence"] == "reported"
    grades = [step.evidence for step in session.finish("Built.").post_checks]
    assert grades == ["reported", "reported", "claimed"]
    assert checks_logged(db, run) == [
        (step, code, "reported") for step, code in [("s1", 1), ("s1", 0), ("p1", 0), ("p2", 0)]
    ]


def test_a_report_counts_only_for_its_run_step_attempt_and_command(server, engine):
    def close(*reports):
        body = {"index": 1, "status": "done", "validation": "seen", "reports": reports}
        return client.post("/v1/sessions/chat/update", json=body)

    engine.catalog.add(protocol(CHECKED, CHECKED, params=FILE))
    client, run = server.http(reports_checks=True), engine.session("chat").start("Deploy")
    order = close().json()["check"]
    bound = {"run_id": run.id, "step_id": "s1", "attempt": 1, "command": CHECKED["check"]}
    bound |= {"shell": "bash"}
    assert (order["id"] | bound, order["env"]["PARAM_FILE"]) == (order["id"], "built")
    for other in ({"run_id": "0"}, {"step_id": "s2"}, {"attempt": 2}, {"command": "true"}):
        assert close({"id": bound | other, "exit_code": 0}).status_code == 428
    assert close({"id": bound, "exit_code": 0, "output": "x" * 16385}).status_code == 422
    assert close({"id": bound, "exit_code": None}).json()["code"] == "check_failed"
    assert close({"id": bound, "exit_code": 0}).json()["check"]["id"]["attempt"] == 2
    assert statuses(engine.run(run.id).steps) == ["pending", "pending"]
    assert close({"id": bound | {"attempt": 2}, "exit_code": 0}).json()["status"] == "done"


def test_neither_a_token_without_the_right_nor_a_model_can_report(server, engine):
    engine.catalog.add(protocol(CHECKED, params=FILE))
    run = engine.session("chat").start("Deploy")
    bound = {"run_id": run.id, "step_id": "s1", "attempt": 1, "command": CHECKED["check"]}
    body = {"index": 1, "status": "done", "validation": "seen"}
    body["reports"] = [{"id": bound, "exit_code": 0}]
    assert server.http().post("/v1/sessions/chat/update", json=body).status_code == 403
    model = server.remote(reports_checks=True).session("chat")
    assert model.call("todo", {"op": "update", **body}).code == "invalid_argument"
    assert engine.run(run.id) == run


@pytest.mark.parametrize("client", [{}, {"reports_checks": True, "runner": None}])
def test_with_nobody_to_run_it_the_step_is_held_for_review(server, engine, db, client):
    step = {"title": "Build", "check": "touch ran"}
    engine.catalog.add(protocol(step, post_checks=[step, step]))
    session, operator = server.remote(**client).session("chat"), server.remote("ben", "operator")
    run = session.start("Deploy")
    for _ in range(2):
        with refused("held"):
            session.update(1, "done", "I built it")
    (hold,) = operator.holds()
    assert (hold.kind, hold.check) == ("review", "touch ran")
    assert "ana says: I built it" in hold.reason
    assert session.stop_nudge() is None
    session.new_turn()
    operator.answer(hold.id, "approve")
    assert session.update(1, "done", "I built it").evidence == "claimed"

    with refused("held", "post-check p1"):
        session.finish("Built.")
    first, second = operator.holds()
    operator.answer(first.id, "approve")
    operator.answer(second.id, "skip")
    closed = session.finish("Built.").post_checks
    assert [(each.status, each.evidence) for each in closed] == [
        ("done", "claimed"),
        ("skipped", "claimed"),
    ]
    assert "not run" in closed[0].validation
    assert checks_logged(db, run) == []
    assert not Path("ran").exists()


def test_a_review_that_the_agent_asked_for_does_not_stand_in_for_the_check(server, engine):
    engine.catalog.add(protocol({"title": "Build", "check": "false"}))
    session = server.remote().session("chat")
    session.start("Deploy")
    engine.answer(session.ask("Is the wording fine?", review=True).id, "approve")
    with refused("held"):
        session.update(1, "done", "seen")


def test_the_server_runs_no_command_unless_it_was_started_with_that_allowed(serve, engine, work):
    engine.catalog.add(protocol({"title": "Build", "run": "touch ran", "check": "test -e ran"}))
    session = serve().remote(reports_checks=True).session("one", folder=work)
    session.start("Deploy")
    assert session.call("protocol", {"op": "execute"}).code == "commands_off"
    assert list(work.iterdir()) == []

    server = serve(commands_in=str(work))
    session = server.remote().session("two", folder="/somewhere/else")
    assert session.start("Deploy").folder == str(work)
    assert session.execute().steps[0].evidence == "proven"
    assert (work / "ran").exists()


@pytest.mark.parametrize(
    ("step", "way_on"),
    [({"check": "true"}, "you must run the command"), ({}, "have an operator run or waive step 1")],
)
def test_only_an_agent_whose_commands_are_run_is_told_to_execute(server, engine, step, way_on):
    def told(**rights):
        session = server.remote(**rights).session(f"chat-{len(rights)}")
        started = session.call("protocol", {"op": "start", "name": "Deploy"})
        return session, [started.text, session.reminder(), session.stop_nudge(), session.context()]

    engine.catalog.add(protocol({"title": "Build", "run": "true", **step}))
    session, texts = told()
    texts.append(session.call("protocol", {"op": "execute"}).text)
    assert all(way_on in text and '"execute"' not in text for text in texts)
    assert all('"execute"' in text for text in told(runs_commands=True)[1])


def test_the_server_never_runs_a_command_in_a_callers_folder(serve, engine, work, tmp_path):
    engine.catalog.add(protocol({"title": "Build", "run": "touch ran", "check": "true"}))
    server = serve(commands_in=str(work))
    session = server.remote(reports_checks=True).session("chat", folder=tmp_path)
    session.start("Deploy")
    with refused("commands_off"):
        session.execute()
    assert session.update(1, "done", "did it here").evidence == "reported"
    assert not (tmp_path / "ran").exists()


def test_a_secret_stays_on_the_client(server, engine, monkeypatch):
    step = {"title": "Log in", "check": 'echo "using $PARAM_KEY"'}
    engine.catalog.add(protocol(step, params={"key": {"secret": True}}))
    remote = server.remote(reports_checks=True)
    session = remote.session("chat")
    session.start("Deploy")
    with refused("secret_missing", "PARAM_KEY"):
        session.update(1, "done", "seen")

    monkeypatch.setenv("PARAM_KEY", "hunter2")
    sent, connection = [], remote._transport.connection
    send = connection._exchange
    connection._exchange = lambda request: sent.append(request.body or b"") or send(request)
    done = '{"op": "update", "index": 1, "status": "done", "validation": "typed hunter2"}'
    assert session.call("todo", done).data["validation"] == "typed ***"
    session.scratchpad.write("it is hunter2")
    session.set_plan(["Type hunter2", {"title": "hunter2 again", "feedback": "not hunter2"}])
    session.tasks.record("host", iter([TaskReport("start", "t1", description="login hunter2")]))
    assert session.tasks.tree()[0].description == "login ***"
    assert b"using ***" in b"".join(sent)
    assert b"hunter2" not in b"".join(sent)


def test_a_check_that_prints_the_token_does_not_put_it_in_the_log(server, engine, db, monkeypatch):
    engine.catalog.add(protocol({"title": "Look", "check": 'echo "with $BYTHEBOOK_TOKEN"'}))
    monkeypatch.setenv("BYTHEBOOK_TOKEN", server.token(reports_checks=True))
    with Engine(server.url) as remote:
        run = remote.session("chat").start("Deploy")
        remote.session("chat").update(1, "done", "seen")
    assert events(db, run.id)[1]["output"] == "with ***\n"


@pytest.mark.parametrize(
    ("result", "said"),
    [
        (CommandResult(0, timed_out=True), "timed out"),
        (CommandResult(0, cancelled=True), "gave no result"),
        (CommandResult(1, "é" * 100_000), "bytes left out"),
    ],
)
def test_a_check_that_did_not_end_well_is_reported_so(server, engine, result, said):
    engine.catalog.add(protocol({"title": "Build", "check": "true"}))
    session = server.remote(reports_checks=True, runner=lambda _: result).session("chat")
    session.start("Deploy")
    with refused("check_failed", said):
        session.update(1, "done", "seen")
