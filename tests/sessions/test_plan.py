"""A session's plan, and where a run's steps go in it."""

import copy
import dataclasses

import pytest

from support.helpers import protocol, refused, statuses


@pytest.fixture(autouse=True)
def _deploy(engine):
    engine.catalog.add(protocol("One", "Two"))


def texts(session):
    steps = session.todo()
    assert [step.index for step in steps] == list(range(1, len(steps) + 1))
    return [step.text for step in steps]


def test_a_plan_is_set_updated_and_read(reopen, session):
    session.set_plan(["A", {"title": "B", "description": "More"}, "C", "D", "E"])
    for index, status in enumerate(["done", "failed", "skipped", "in_progress"], 1):
        session.update(index, status, "seen")
    steps = reopen().session("chat").todo()
    assert statuses(steps) == ["done", "failed", "skipped", "in_progress", "pending"]
    assert (steps[1].index, steps[1].text, steps[1].description) == (2, "B", "More")


def test_a_bad_index_or_status_is_refused(session):
    session.set_plan(["A"])
    for index in (0, -1, 2):
        with refused("no_such_step", "Its steps are 1 to 1"):
            session.update(index, "done", "seen")
    for index in ("1", True, None):
        with refused("invalid_argument"):
            session.update(index, "done", "seen")
    with refused("invalid_argument", "pending, in_progress, done, failed, skipped"):
        session.update(1, "finished", "seen")


@pytest.mark.parametrize("tasks", ["A", None, [1], [" "], [{"titel": "A"}], [{"title": 1}]])
def test_a_bad_plan_is_refused(session, tasks):
    with refused("invalid_argument"):
        session.set_plan(tasks)


def test_a_plan_has_a_limit(session):
    with refused("too_large", "10,001 steps; the limit is 10,000"):
        session.set_plan(["A"] * 10_001)
    session.set_plan(["A"] * 9_999)
    with refused("too_large", "10,001 steps"):
        session.start("Deploy")
    assert session.status() is None


def test_an_own_step_needs_a_note_to_be_done(session):
    session.set_plan(["A"])
    with refused("validation_required"):
        session.update(1, "done")


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ({}, ["One", "Two", "A", "B", "C"]),
        ({1: "done"}, ["A", "One", "Two", "B", "C"]),
        ({2: "in_progress"}, ["A", "B", "One", "Two", "C"]),
        ({1: "done", 3: "failed"}, ["A", "B", "C", "One", "Two"]),
        ({1: "done", 2: "skipped"}, ["A", "One", "Two", "B", "C"]),
    ],
)
def test_a_run_lands_after_the_last_step_that_was_worked_on(session, marks, expected):
    session.set_plan(["A", "B", "C"])
    for index, status in marks.items():
        session.update(index, status, "seen")
    before = statuses(session.todo())
    run = session.start("Deploy")
    assert texts(session) == expected
    assert [step.index for step in run.steps] == [expected.index(t) + 1 for t in ("One", "Two")]
    assert [step.status for step in session.todo() if step.run_id is None] == before


def test_a_run_lands_after_a_given_position(session):
    session.set_plan(["A", "B"])
    with refused("no_such_step"):
        session.start("Deploy", after=3)
    session.start("Deploy", after=1)
    session.update(4, "done", "seen")
    assert [(s.text, s.status) for s in session.todo()][2:] == [("Two", "pending"), ("B", "done")]


def test_a_run_may_land_inside_one_that_was_cancelled(engine, session):
    first = session.start("Deploy")
    session.update(1, "done", "seen")
    session.cancel("again")
    second = session.start("Deploy")
    assert [(step.origin, step.run_id, step.step_id) for step in session.todo()] == [
        ("protocol", first.id, "s1"),
        ("protocol", second.id, "s1"),
        ("protocol", second.id, "s2"),
        ("protocol", first.id, "s2"),
    ]
    assert [(s.index, s.text, s.status, s.validation) for s in engine.run(first.id).steps] == [
        (1, "One", "done", "seen"),
        (4, "Two", "skipped", "Run cancelled: again"),
    ]
    with refused("run_closed"):
        session.update(4, "done", "late")


@pytest.mark.parametrize("tasks", [[], ["Two", "One"], ["One"], ["One", "Two, reworded"]])
def test_setting_the_plan_leaves_the_runs_steps(session, tasks):
    run = session.start("Deploy")
    session.update(1, "done", "seen")
    steps = session.set_plan(tasks)
    kept = [(step.text, step.status) for step in steps if step.run_id == run.id]
    assert kept == [("One", "done"), ("Two", "pending")]
    own = [step.text for step in steps if step.origin == "agent"]
    assert own == [task for task in tasks if "reworded" in task]


def test_an_own_step_may_share_its_title_with_a_runs_step(session):
    session.set_plan(["One"])
    session.update(1, "done", "seen")
    session.start("Deploy")
    assert statuses(session.set_plan(["One", "One", "Two", "Later"])) == ["done"] + ["pending"] * 3
    assert texts(session) == ["One", "One", "Two", "Later"]


def test_setting_the_plan_clears_an_ended_runs_steps(engine, session):
    run = session.start("Deploy")
    session.cancel("not now")
    session.set_plan(["A"])
    assert texts(session) == ["A"]
    assert [step.index for step in engine.run(run.id).steps] == [1, 2]


def test_a_sub_agent_has_its_own_plan_and_no_run_tools(session):
    session.start("Deploy")
    child = session.child("researcher")
    child.set_plan(["Look around"])
    child.update(1, "done", "seen")
    assert (texts(child), statuses(session.todo())) == (["Look around"], ["pending", "pending"])
    assert not {"protocol", "skills"} & {tool.name for tool in child.tools()}
    assert child.call("protocol", {"op": "status"}).code == "sub_agent"
    for command in (child.start, child.ask, child.finish, child.cancel, child.fail):
        with refused("sub_agent"):
            command("Deploy")
    with refused("sub_agent"):
        child.execute()


def test_a_step_left_in_progress_is_pointed_out_once_after_a_restart(reopen, session):
    session.start("Deploy")
    session.update(1, "in_progress")
    assert session.restart_notice() is None
    restarted = reopen().session("chat")
    assert "Step 1 was left in_progress" in restarted.call("todo", {"op": "read"}).text
    assert "was left" not in restarted.call("todo", {"op": "read"}).text
    assert reopen().session("chat").restart_notice() is None


def test_sessions_share_nothing(engine, session):
    session.start("Deploy")
    while session.stop_nudge():
        pass
    for other in (engine.session("chat-2"), engine.session("chat", user="ben")):
        assert (other.todo(), other.reminder(), other.runs()) == ([], None, [])
        other.set_plan(["A"])
        assert other.stop_nudge()


@pytest.mark.parametrize("name", ["", " \t", "two\nlines", "nul\0", None])
def test_a_blank_or_unprintable_session_id_is_refused(engine, name):
    with refused("invalid_argument"):
        engine.session(name)


@pytest.mark.parametrize("read", [lambda step: step, copy.deepcopy, dataclasses.replace])
def test_a_reply_that_is_read_late_shows_the_step_as_it_then_was(engine, session, read):
    engine.catalog.add(protocol("One"))
    session.start("Deploy")
    reply = session.update(1, "in_progress")
    then = session.todo()[0]
    session.update(1, "done", "seen")
    assert then == read(reply)
    assert (type(reply), vars(reply)) == (type(then), vars(then))
