"""Checks that the engine runs, and the values that reach them."""

import os
from pathlib import Path

import psutil
import pytest

from bythebook import CommandResult
from support.helpers import events, protocol, refused, sql, statuses, wait_until


def start(engine, *steps, values=None, **fields):
    engine.catalog.add(protocol(*steps, **fields))
    return engine.session("chat").start("Deploy", values)


def checks(db, run):
    return [event for event in events(db, run.id) if event["topic"] == "CheckRan"]


def test_a_step_closes_only_when_its_check_passes(db, engine, session, strongest):
    run = start(engine, {"title": "Build", "check": "echo looking; cat built"})
    with refused("check_failed", r"(?s)exited 1.*\| looking.*No such file"):
        session.update(1, "done", "It is certainly built.")
    Path("built").write_text("ok")
    assert session.update(1, "done", "Now it is.").evidence == strongest
    failed, passed = checks(db, run)
    assert (failed["exit_code"], passed["exit_code"], passed["output"]) == (1, 0, "looking\nok")
    assert passed["seconds"] >= 0


@pytest.mark.parametrize("status", ["done", "skipped"])
@pytest.mark.parametrize(
    ("check", "problem"),
    [("false", "exited 1"), ("sleep 60", "timed out"), ("no-such-program", "exited 127")],
)
def test_a_confident_note_does_not_beat_a_check(db, engine, session, status, check, problem):
    timeout = "0.1s" if "sleep" in check else "60s"
    run = start(engine, {"title": "Build", "check": check, "timeout": timeout})
    with refused("check_failed", problem):
        session.update(1, status, "I checked, and it passed with exit code 0.")
    assert statuses(session.todo()) == ["pending"]
    assert len(checks(db, run)) == 1


def test_a_check_cannot_start_in_a_folder_that_is_gone(engine, tmp_path):
    engine.catalog.add(protocol({"title": "Build", "check": "true"}))
    session = engine.session("chat", folder=tmp_path / "gone")
    session.start("Deploy")
    with refused("check_failed", "could not start"):
        session.update(1, "done", "seen")


def test_a_check_runs_in_the_folder_of_the_start(engine, session, monkeypatch):
    Path("here").touch()
    start(engine, {"title": "Build", "check": "test -e here"})
    monkeypatch.chdir("/")
    assert session.update(1, "done", "seen").status == "done"


def test_a_timeout_ends_the_whole_process_group(engine, session):
    check = "sleep 60 & echo $! > child; wait"
    start(engine, {"title": "Build", "check": check, "timeout": "1s"})
    with refused("check_failed", "timed out"):
        session.update(1, "done", "seen")
    child = int(Path("child").read_text())
    wait_until(
        lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie", 5
    )


def test_no_check_runs_for_a_step_that_may_not_close(engine, session):
    start(engine, "One", {"title": "Two", "check": "touch ran"})
    with refused("out_of_order"):
        session.update(2, "done", "seen")
    assert not Path("ran").exists()


def test_a_repeated_request_does_not_run_the_check_again(engine, reopen, session):
    start(engine, {"title": "Build", "check": "echo ran >> log"})
    first = session.update(1, "done", "seen", request_id="r")
    assert reopen().session("chat").update(1, "done", "seen", request_id="r") == first
    assert Path("log").read_text() == "ran\n"


def test_every_post_check_must_pass_at_the_end(engine, session, strongest):
    post_checks = [{"title": name, "check": f"test -e {name}"} for name in "ab"]
    start(engine, "One", post_checks=[*post_checks, "It feels right"])
    session.update(1, "done", "seen")
    Path("a").touch()
    with refused("check_failed", "post-check p2"):
        session.finish("All pass.")
    Path("a").rename("b")
    with refused("check_failed", "post-check p1"):
        session.finish("All pass.")
    Path("a").touch()
    ended = session.finish("All pass.")
    assert [step.evidence for step in ended.post_checks] == [strongest, strongest, "claimed"]


@pytest.mark.parametrize("status", ["done", "skipped"])
def test_a_note_does_not_close_a_step_with_a_command(engine, session, status):
    start(engine, {"title": "Build", "run": "touch built"})
    Path("built").touch()
    with refused("execution_required"):
        session.update(1, status, "I ran it myself.")


def test_an_operator_can_waive_a_wrong_check(db, engine, session):
    wrong = {"title": "Wrong", "check": "false"}
    run = start(engine, wrong, post_checks=[wrong])
    with refused("reason_required"):
        engine.waive(run.id, 1, " ")
    with refused("no_such_step", "s1 to s1 and p1 to p1"):
        engine.waive(run.id, "s2", "why")
    engine.waive(run.id, 1, "The check is wrong", by="ben")
    engine.waive(run.id, "p1", "So is this")
    ended = session.finish("Waived.")
    assert [(s.status, s.skip_cause) for s in ended.steps + ended.post_checks] == [
        ("skipped", "waived")
    ] * 2
    assert events(db, run.id)[1]["by"] == "ben"


def test_with_commands_off_a_checked_step_is_held_for_review(reopen):
    engine = reopen(runner=None)
    start(engine, {"title": "Build", "run": "touch ran", "check": "true"})
    with refused("commands_off"):
        engine.session("chat").execute()
    with refused("held", "Nobody here may run the check"):
        engine.session("chat").update(1, "done", "seen")
    assert [hold.kind for hold in engine.holds()] == ["review"]
    assert statuses(engine.session("chat").todo()) == ["pending"]


def test_a_runner_of_ones_own_is_called_outside_any_transaction(reopen, strongest):
    seen = []

    def runner(command):
        seen.append((command.text, command.env["PARAM_WHO"], command.folder, command.timeout))
        reopen().session("elsewhere").set_plan(["A write that a lock would block"])
        return CommandResult(0, "fine")

    engine = reopen(runner=runner)
    start(engine, {"title": "Build", "check": "anything"}, params={"who": {"default": "ops"}})
    assert engine.session("chat").update(1, "done", "seen").evidence == strongest
    assert seen == [("anything", "ops", str(Path.cwd()), 300)]


@pytest.mark.parametrize(
    "runner",
    [
        lambda _: None,
        lambda _: CommandResult(None),
        lambda _: CommandResult(0, cancelled=True),
        lambda _: 1 / 0,
    ],
)
def test_an_empty_or_cancelled_result_is_no_success(reopen, runner):
    engine = reopen(runner=runner)
    start(engine, {"title": "Build", "check": "true"})
    with refused("check_failed"):
        engine.session("chat").update(1, "done", "seen")


def test_long_output_keeps_its_head_and_tail(db, engine, session):
    run = start(engine, {"title": "Build", "check": r"echo first; seq 200000; printf 'last\377'"})
    session.update(1, "done", "seen")
    output = checks(db, run)[0]["output"]
    assert output.startswith("first\n1\n")
    assert output.endswith("200000\nlast\ufffd")
    assert "bytes left out" in output
    assert 16_000 < len(output.encode()) <= 16 * 1024


def test_a_parameter_stays_text(engine, session):
    value = "$(touch x); rm y"
    Path("y").touch()
    step = {"title": "Say {{ what }}", "run": 'echo "$PARAM_WHAT" > said; echo $PARAM_WHAT'}
    start(engine, step, params={"what": {}}, values={"what": value})
    assert session.execute().steps[0].text == f"Say {value}"
    assert Path("said").read_text() == f"{value}\n"
    assert (Path("x").exists(), Path("y").exists()) == (False, True)


@pytest.mark.parametrize(
    ("spec", "good", "bad"),
    [
        ({}, "a-b", "-rf"),
        ({}, "", "a\0b"),
        ({"pattern": r"\d+"}, "12", "12\n"),
        ({"pattern": r"-?\d+"}, "-1", "-x"),
        ({"choices": ["30", "60"]}, 30, "45"),
    ],
)
def test_parameter_values_are_checked(engine, session, spec, good, bad):
    engine.catalog.add(protocol("Use {{ n }}", params={"n": spec}))
    for values in ({}, {"n": bad}, {"n": good, "m": "1"}):
        with refused("invalid_parameter"):
            session.start("Deploy", values)
    assert session.start("Deploy", {"n": good}).params == {"n": str(good)}


def test_a_secret_comes_from_the_environment_and_is_never_stored(db, engine, session, monkeypatch):
    in_pieces = 'printf %s "${PARAM_TOKEN%er2}"; sleep 0.1; echo er2; echo "$PARAM_TOKEN" > got'
    step = {"title": "Use {{ token }}", "run": in_pieces, "check": "cat got"}
    engine.catalog.add(protocol(step, "Two", params={"token": {"secret": True}}))
    with refused("secret_missing", "PARAM_TOKEN"):
        session.start("Deploy")
    monkeypatch.setenv("PARAM_TOKEN", "hunter2")
    with refused("invalid_parameter", "secret"):
        session.start("Deploy", {"token": "hunter2"})
    session.start("Deploy")
    assert "| ***\n" in session.call("protocol", {"op": "execute"}).text
    session.update(2, "done", "The token hunter2 worked")
    assert session.finish("With hunter2").steps[0].text == "Use [secret]"
    assert Path("got").read_text() == f"{os.environ['PARAM_TOKEN']}\n"
    assert "hunter2" not in repr(sql(db, "SELECT * FROM bythebook_events"))


@pytest.mark.parametrize("op", ["create", "propose"])
def test_a_secret_does_not_reach_the_catalog_through_an_agent(engine, session, db, monkeypatch, op):
    monkeypatch.setenv("PARAM_TOKEN", "hunter2")
    engine.catalog.add(protocol(params={"token": {"secret": True}}))
    session.start("Deploy")
    advice = "---\nkind: skill\nname: Logging in\n---\nThe token is hunter2.\n"
    assert session.call("skills", {"op": op, "content": advice}).ok
    assert events(db)[-1]["document"]["body"].strip() == "The token is ***."
