from pathlib import Path

import pytest

from support.flow import held, outline, says, trace
from support.helpers import refused

ENV = {"env": {"choices": ["staging", "production"]}}
IN_PRODUCTION = {"value": "env", "is": "production"}


@pytest.mark.parametrize(("env", "said"), [("staging", ["b"]), ("production", ["a", "b"])])
def test_a_value_decides_whether_a_step_is_taken(drive, env, said):
    run = drive(says("a", **{"if": IN_PRODUCTION}), says("b"), params=ENV, given={"env": env})
    assert (run.status, trace(), run.deviations) == ("done", said, [])
    assert [(d.answer, d.evidence, d.reason) for d in run.decisions] == [
        (env == "production", "proven", f"env is '{env}'.")
    ]


def test_a_check_is_run_when_the_run_comes_to_it_and_not_before(start, session, strongest):
    start("Make it", {"title": "Use it", "if": {"check": "test -f made"}}, "Last")
    Path("made").touch()
    reply = session.call("todo", {"op": "update", "index": 1, "status": "done", "validation": "x"})
    assert "Current step 2: Use it" in reply.text
    assert [(d.answer, d.evidence) for d in session.status().decisions] == [(True, strongest)]


def test_a_check_that_says_neither_yes_nor_no_holds_the_run(drive, engine, client):
    run = drive(says("a", **{"if": {"check": "exit $(cat code || echo 7)"}}), says("b"))
    assert (held(run), trace()) == ([("condition", "s1")], [])
    Path("code").write_text("1")
    engine.answer(run.holds[0].id, "retry")
    run = client.executor.resume(run.id)
    assert outline(run) == [("Say a", "not_applicable"), ("Say b", "done")]


@pytest.mark.parametrize(
    ("check", "holds"),
    [
        ("no-such-command | grep -q x", True),
        ("(exit 22) | grep -q x && true", True),
        ("echo a | grep b | grep -q x", False),
        ("yes | head -1 | grep -q x", False),
    ],
)
def test_a_fault_early_in_a_pipe_is_not_a_no(drive, check, holds):
    run = drive(says("a", **{"if": {"check": check}}), says("b"))
    assert (held(run), trace()) == (([("condition", "s1")], []) if holds else ([], ["b"]))


def test_a_question_is_answered_before_its_step_and_is_only_a_claim(start, session):
    run = start({"title": "Write an advisory", "if": "It fixes a security fault"}, "Ship")
    assert run.question == "It fixes a security fault"
    assert '"op": "decide"' in session.reminder()
    with refused("out_of_order", "answer with decide"):
        session.update(1, "done", "written")
    assert session.call("protocol", {"op": "decide", "answer": False, "reason": "A typo"}).ok
    run = session.status()
    assert (run.steps[0].skip_cause, run.steps[0].evidence) == ("not_applicable", "claimed")
    with refused("no_question"):
        session.decide(True, "On second thoughts")


def test_the_executor_puts_a_question_to_a_person(drive, engine, client):
    run = drive(says("a", **{"if": "It is Friday"}))
    assert held(run) == [("question", "s1")]
    engine.answer(run.holds[0].id, "yes", note="It is", by="bo")
    run = client.executor.resume(run.id)
    assert (run.status, trace(), run.decisions[0].by) == ("done", ["a"], "bo")


def test_the_first_option_that_holds_is_the_only_one_taken(drive):
    options = [says(word, **{"if": {"check": word}}) for word in ("false", "true")]
    run = drive({"title": "Announce", "one_of": [*options, says("otherwise")]})
    assert trace() == ["true"]
    assert [how for _, how in outline(run)] == ["not_applicable", "done", "not_applicable"]


def test_with_no_option_that_holds_going_on_is_a_deviation(drive, engine, client):
    options = [says(word, **{"if": {"check": f"test -f {word}"}}) for word in "ab"]
    run = drive({"title": "Announce", "one_of": options})
    assert held(run) == [("blocked", "s1")]
    engine.answer(run.holds[0].id, "skip", note="Nobody to tell")
    run = client.executor.resume(run.id)
    assert (run.status, [each.kind for each in run.deviations]) == ("done", ["no_option"])


def test_a_step_that_does_not_apply_is_a_deviation_and_a_checked_one_needs_a_waiver(start, session):
    start("Tell support", {"title": "Build", "check": "true"})
    step = session.update("s1", "skipped", "We have none", cause="not_applicable")
    assert (step.index, step.skip_cause) == (1, "not_applicable")
    with refused("waiver_required"):
        session.update(2, "skipped", "No need", cause="not_applicable")
    session.update(2, "done", "built")
    assert "Deviations:" in session.call("protocol", {"op": "finish", "report": "Done"}).text


def test_under_a_strict_protocol_an_operator_must_agree_to_a_deviation(start, session, engine):
    start("Tell support", "Ship", strict=True)
    with refused("held", "strict"):
        session.update(1, "skipped", "We have none", cause="not_applicable")
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    assert [(d.kind, d.reason) for d in session.status().deviations] == [
        ("not_applicable", "We have none")
    ]
