import threading
from pathlib import Path

import pytest

from bythebook.commands import step_runner
from bythebook.domain.run import execution
from support.flow import held, says, trace
from support.helpers import protocol, wait_until

FAILS = {"title": "Break", "run": "false"}


def undone(word, **more):
    return says(word, undo=says(f"undo {word}"), **more)


def test_what_was_begun_is_undone_in_reverse_and_then_the_run_fails(drive):
    steps = undone("a"), undone("b"), FAILS | {"undo": says("undo c")}, undone("d")
    run = drive(*steps, on_failure=[says("sorry")])
    assert trace() == ["a", "b", "undo c", "undo b", "undo a", "sorry"]
    assert (run.status, run.rollback, run.left) == ("failed", "done", [])


def test_an_undo_that_fails_is_named_and_the_rest_is_still_tried(drive):
    run = drive(undone("a"), says("b", undo=FAILS), FAILS, on_failure=[FAILS, says("sorry")])
    assert (run.status, run.rollback, run.left) == ("failed", "failed", ["Break", "Break"])
    assert trace() == ["a", "b", "undo a", "sorry"]


def test_a_run_that_nothing_drives_is_listed_as_waiting(drive, engine, clock, cli):
    def waiting():
        return [(each.standing, each.waits_for) for each in engine.audit.runs(held=True).items]

    run = drive(undone("a"), says("b", approval=True), says("c", approval={"expires": 60}))
    assert waiting() == [("held", None)]
    engine.answer(run.holds[0].id, "approve", by="bo")
    assert waiting() == [("waiting", "resume it")]
    engine.executor.resume(run.id)
    clock.advance(61)
    assert engine.acting_as("auditor").holds() == []
    assert waiting() == [("waiting", "roll it back")]
    assert [(each.kind, each.by) for each in engine.audit.log(run.id)[-2:]] == [
        ("HoldWithdrawn", "system"),
        ("RollbackBegan", "system"),
    ]
    assert "waits for somebody to roll it back" in cli("holds")
    assert "--give-up" in cli("fail", run.id, "-m", "Again", exits=1)
    assert "Left undone: Say undo a" in cli("fail", run.id, "-m", "By hand", "--give-up")
    assert waiting() == []


def test_an_agent_rolls_back_step_by_step(start, session):
    start({"title": "Deploy", "undo": {"title": "Revert"}}, "Check")
    session.update(1, "done", "deployed")
    reply = session.call("protocol", {"op": "fail", "reason": "It is down"})
    assert "Current step 3: Revert" in reply.text
    assert session.status().rollback == "running"
    assert session.stop_nudge()
    reply = session.call("todo", {"op": "update", "index": 3, "status": "done", "validation": "x"})
    assert "is failed" in reply.text
    assert (session.status(), session.runs()[0].rollback) == (None, "done")


def test_cancelling_undoes_nothing_and_says_what_it_leaves(start, session):
    start(undone("a"), "Look")
    session.execute()
    run = session.cancel("Not today")
    assert (run.status, run.rollback, run.left) == ("cancelled", None, ["Say undo a"])


@pytest.mark.parametrize("how", ["cancel", "fail"])
def test_stopping_a_driven_run_ends_its_command_and_starts_no_other(engine, client, how):
    engine.catalog.add(protocol({"title": "Last", "run": "touch begun; sleep 60"}, says("next")))
    driver = threading.Thread(target=client.executor.run, args=["Deploy"])
    driver.start()
    wait_until(Path("begun").exists)
    run = getattr(engine, how)(engine.runs()[0].id, "Wrong day", by="bo")
    driver.join(20)
    assert (driver.is_alive(), trace()) == (False, [])
    assert "was cancelled" in engine.audit.log(run.id)[-1].summary
    assert held(client.executor.run("Deploy")) == [("interrupted", "s1")]


def test_a_step_that_a_fail_interrupted_is_reconciled_before_it_is_undone(engine, client):
    lasts = {"title": "Last", "run": "touch begun; sleep 60", "undo": says("undo")}
    engine.catalog.add(protocol(lasts))
    driver = threading.Thread(target=client.executor.run, args=["Deploy"])
    driver.start()
    wait_until(Path("begun").exists)
    run = engine.fail(engine.runs()[0].id, "Wrong day")
    driver.join(20)
    assert (held(run), trace()) == ([("interrupted", "s1")], [])
    engine.answer(run.holds[0].id, "done", note="It had got far enough")
    assert (client.executor.resume(run.id).rollback, trace()) == ("done", ["undo"])


def test_a_command_whose_folder_is_gone_has_not_failed(engine, client, tmp_path):
    engine.catalog.add(protocol(says("a")))
    run = client.session("chat", folder=tmp_path / "gone").start("Deploy")
    run = client.executor.resume(run.id)
    assert (run.status, held(run)) == ("running", [("waiting", "s1")])
    client.move(run.id, tmp_path)
    assert (client.executor.resume(run.id).status, trace()) == ("done", ["a"])


def test_a_carried_step_keeps_its_fields_outputs_and_approver_in_a_newer_version(
    start, session, engine
):
    first = {"title": "Pick", "approval": True, "wait_for": "tenant", "outputs": {"tag": {}}}
    run = start(first, FAILS)
    engine.set_field(run.id, "tenant", "acme")
    engine.sweep()
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    session.update(1, "done", "picked", outputs={"tag": "v2"})
    session.fail("The next step is wrong")
    engine.catalog.add(protocol(first, says("$FIELD_TENANT $PARAM_TAG")))
    assert session.call("protocol", {"op": "start", "name": "Deploy", "from_run": run.id}).ok
    carried = session.execute().steps[0]
    assert (trace(), carried.approved_by, carried.carried_from) == (["acme v2"], ("bo",), run.id)


def test_the_log_says_which_post_checks_were_only_vouched_for(start, session, engine):
    run = start("Work", post_checks=["It is up", {"title": "It answers", "check": "true"}])
    session.update(1, "done", "worked")
    session.finish("Fine")
    assert (
        engine.audit.log(run.id)[-1].detail == 'Fine\nOnly vouched for by finishing: p1 "It is up"'
    )


GROUP = {"parallel": "together"}


@pytest.fixture
def one_by_one(monkeypatch):
    """Each member of a group asks to begin, unaware of how the one before has just ended."""
    knowing = execution.has_attempt_left

    def unaware(run, step):
        return not run.progress_of(step).execution or knowing(run, step)

    monkeypatch.setattr(step_runner, "PARALLEL_COMMANDS", 1)
    monkeypatch.setattr(execution, "has_attempt_left", unaware)


def test_a_failure_that_keeps_its_sibling_from_starting_begins_the_rollback(drive, one_by_one):
    run = drive(FAILS | GROUP, says("b") | GROUP, on_failure=[says("sorry")])
    assert (run.status, run.rollback, trace()) == ("failed", "done", ["sorry"])


def test_so_does_one_whose_sibling_s_check_fails(drive, one_by_one):
    run = drive(undone("a", check="false") | GROUP, FAILS | GROUP)
    assert (run.status, run.rollback, trace()) == ("failed", "done", ["a", "undo a"])


def test_the_rollback_goes_on_past_an_undo_that_fails_in_a_group(drive, one_by_one):
    undo = {"title": "Undo", "steps": [FAILS | GROUP, says("never") | GROUP]}
    run = drive(says("a", undo=undo), FAILS, on_failure=[says("sorry")])
    assert (run.status, run.rollback, trace()) == ("failed", "failed", ["a", "sorry"])
