"""Locks and approvals stop what they are for, and neither repeat nor obstruct honest work."""

from pathlib import Path

import pytest

from support.flow import held
from support.helpers import protocol, refused

PUBLISH = {"title": "Publish", "unlocks": "publish", "done_by": "publish"}
CHECKED = {"check": "test -e published"}


@pytest.fixture
def session(client):
    return client.session("chat", watched=True)


def make(session, tool, arguments=None):
    assert session.before_tool(tool, arguments or {}) is None
    session.after_tool(tool, arguments or {})


def test_a_call_under_way_holds_no_other_run_until_its_turn_has_ended(start, session, client):
    start(PUBLISH)
    assert session.before_tool("publish", {}) is None
    assert client.session("other").start("Deploy").holds == []
    session.new_turn()
    assert held(client.session("third").start("Deploy")) == [("interrupted", "s1")]


def test_a_call_whose_host_has_died_holds_the_next_run(start, session, client, monkeypatch):
    start(PUBLISH)
    assert session.before_tool("publish", {}) is None
    monkeypatch.setattr("bythebook.commands.step_runner.StepRunner.is_dead", lambda *_: True)
    assert held(client.session("other").start("Deploy")) == [("interrupted", "s1")]


def test_a_step_that_was_done_by_other_means_is_closed_by_its_check(start, session, strongest):
    start(PUBLISH | CHECKED)
    with refused("call_required", 'skip it with the cause "already_done"'):
        session.update(1, "done", "make did it")
    with refused("check_failed"):
        session.update(1, "skipped", "make did it", cause="already_done")
    Path("published").touch()
    assert session.update(1, "skipped", "make did it", cause="already_done").evidence == strongest
    assert session.before_tool("publish", {})


def test_with_no_check_a_person_confirms_it(start, session, engine):
    start(PUBLISH)
    with refused("held"):
        session.update(1, "skipped", "make did it", cause="already_done")
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    assert session.update(1, "skipped", "make did it", cause="already_done").evidence == "claimed"


@pytest.mark.parametrize("is_published", [True, False])
def test_the_approver_and_the_log_hear_of_a_check_that_already_passes(
    start, session, engine, is_published
):
    run = start("Build", PUBLISH | CHECKED | {"approval": True})
    if is_published:
        Path("published").touch()
    session.update(1, "done", "built")
    (hold,) = engine.holds()
    kinds = [entry.kind for entry in engine.audit.log(run.id)]
    assert ("already passes" in hold.reason, "CheckRan" in kinds) == (is_published, is_published)


def test_a_host_that_waits_for_a_verdict_runs_no_check(start, session, engine):
    run = start("Build", PUBLISH | {"check": "touch looked", "approval": {"pins": ["plan"]}})
    Path("plan").touch()
    engine.waive(run.id, 1, "It is built", by="bo")
    assert session.before_tool("publish", {})
    assert not Path("looked").exists()
    assert (held(session.status()), Path("looked").exists()) == ([("confirmation", "s2")], True)


def test_an_approval_is_asked_for_where_nobody_may_run_the_check(engine, db):
    engine.catalog.add(protocol(PUBLISH | CHECKED | {"approval": True}))
    with type(engine)(db, runner=None) as unable:
        assert held(unable.session("chat").start("Deploy")) == [("confirmation", "s1")]


@pytest.mark.parametrize("while_asked", [True, False])
def test_the_approver_hears_of_a_call_that_was_made_in_spite_of_the_lock(
    start, session, engine, while_asked
):
    start("Build", PUBLISH | {"approval": True})
    if while_asked:
        session.update(1, "done", "built")
        assert "in spite" not in engine.holds()[0].reason
    session.after_tool("publish", {})
    if not while_asked:
        session.update(1, "done", "built")
    assert "in spite of its lock" in engine.holds()[0].reason


def test_nobody_is_asked_until_each_pin_matches_a_file(start, session, engine):
    Path("plan").touch()
    run = start(PUBLISH | {"approval": {"pins": ["plan", "*.sql"]}})
    assert (held(run), "*.sql" in run.holds[0].reason) == ([("waiting", "s1")], True)
    engine.answer(run.holds[0].id, "resolved")
    assert held(session.status()) == [("waiting", "s1")]
    Path("1.sql").touch()
    assert held(session.resume()) == [("confirmation", "s1")]
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    Path("1.sql").unlink()
    assert session.before_tool("publish", {})


@pytest.mark.parametrize(("commits", "holds"), [(False, []), (True, [("redo", "s1")])])
def test_going_back_over_edits_needs_no_operator(start, session, commits, holds):
    start({"title": "Fix", "unlocks": ["Edit(src/**)", "Bash(git commit *)"]}, "Test")
    make(session, "Write", {"file_path": "src/a.py", "content": ""})
    if commits:
        make(session, "Bash", {"command": "git commit -a"})
    session.update(1, "done", "fixed")
    session.call("protocol", {"op": "redo", "index": 1, "reason": "A test fails"})
    assert held(session.status()) == holds


@pytest.fixture
def parked(start, session, engine):
    engine.catalog.add(protocol("Patch", name="Hotfix"))
    run = start("Build", PUBLISH)
    session.update(1, "done", "built")
    with refused("run_active", "pause it"):
        session.start("Hotfix")
    session.pause("The site is down")
    assert run.id[:8] in session.call("protocol", {"op": "start", "name": "Hotfix"}).text
    return engine.run(run.id)


def test_a_parked_run_keeps_its_locks_until_it_is_resumed(parked, session):
    assert (parked.parked, [step.text for step in session.todo()]) == (True, ["Patch"])
    assert session.before_tool("publish", {})
    with refused("run_active"):
        session.resume(parked.id)
    session.update(1, "done", "patched")
    session.finish("Patched")
    session.new_turn()
    assert session.before_tool("publish", {})
    assert parked.id[:8] in session.reminder()
    assert session.resume().parked is False
    assert [step.status for step in session.todo()] == ["done", "done", "pending"]
    make(session, "publish")
    assert session.finish("Out").id == parked.id


def test_two_paused_runs_take_turns(parked, session):
    hotfix = session.pause("It can wait")
    assert session.call("protocol", {"op": "resume", "id": parked.id[:8]}).ok
    assert [(run.name, run.parked) for run in session.runs() if run.parked] == [("Hotfix", True)]
    session.cancel("Not today")
    assert session.resume().id == hotfix.id


@pytest.mark.parametrize("how", ["cancel", "hand_over"])
def test_a_parked_run_can_leave_without_disturbing_the_other(parked, session, engine, how):
    assert getattr(engine, how)(parked.id, "elsewhere").parked is False
    assert session.status().name == "Hotfix"
    with refused("no_run", "parked: none"):
        session.resume(parked.id)


def test_a_run_whose_call_is_under_way_is_not_parked(start, session):
    start(PUBLISH)
    assert session.before_tool("publish", {}) is None
    session.pause("Wait")
    with refused("run_active", "has not been seen to end"):
        session.start("Deploy")


def test_a_call_that_was_only_observed_is_not_asked_for_again(start, session, engine):
    start(PUBLISH | {"approval": True}, mode="observe")
    make(session, "publish")
    assert "in spite of its lock" in engine.holds()[0].reason
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    assert (held(session.status()), "call publish" in session.reminder()) == (
        [("repeat", "s1")],
        False,
    )
    engine.answer(engine.holds()[0].id, "done", by="bo")
    assert session.finish("It was out already").status == "done"


def test_a_call_whose_approval_is_void_is_told_why_and_the_approver_is_asked(
    start, session, engine
):
    Path("wheel").write_text("approved")
    run = start(PUBLISH | {"approval": {"pins": ["wheel"]}, "check": "touch checked; false"})
    engine.answer(run.holds[0].id, "approve", by="bo")
    Path("checked").unlink()
    Path("wheel").write_text("rebuilt")
    assert "again, as the last one no longer covers it" in session.before_tool("publish", {})
    (hold,) = engine.holds()
    assert ("check was not run" in hold.reason, Path("checked").exists()) == (True, False)
    engine.answer(hold.id, "approve", by="bo")
    assert session.before_tool("publish", {}) is None


def test_a_step_of_an_ended_run_points_to_the_open_run(start, session):
    start("Build", "Ship")
    session.update(1, "done", "Built")
    session.update(2, "failed", "It is down")
    session.fail("Again")
    session.start("Deploy")
    with refused("run_closed", 'The open run is at step 3 "Build"'):
        session.update(1, "done", "Built")
