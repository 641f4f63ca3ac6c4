from pathlib import Path

import pytest

from bythebook import StoreUnavailable
from bythebook.guard import deciding, routes
from support.flow import held
from support.helpers import protocol, refused

CHECKED = {"tool": "check_order", "args": {"id": "{{ order }}"}, "result": {"refundable": True}}
REFUND = protocol(
    {"title": "Check order {{ order }}", "done_by": CHECKED},
    {
        "title": "Refund it",
        "approval": True,
        "unlocks": ["issue_refund", "Bash(stripe refunds *)"],
        "done_by": "issue_refund",
    },
    name="Refund",
    params={"order": {}},
    forbids=["Bash(git push --force*)", "Edit(policies/**)"],
    locks="always",
)


@pytest.fixture
def session(client):
    return client.session("chat", watched=True)


@pytest.fixture
def run(engine, session):
    engine.catalog.add(REFUND)
    return session.start("Refund", {"order": "77"})


@pytest.fixture
def approved(run, session, engine):
    session.after_tool("check_order", {"id": "77"}, ok=True, result={"refundable": True})
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    return run


def test_a_call_is_refused_until_its_step_is_current_and_approved(run, session, engine, client):
    assert 'Next: call check_order(id="77")' in session.before_tool("issue_refund", {})
    assert session.after_tool("check_order", {"id": "78"}, True, {"refundable": True}) is None
    said = session.after_tool("check_order", {"id": "77"}, True, {"refundable": False})
    assert said.startswith('That does not close step 1, as its result must have {"refundable": t')
    news = session.after_tool("check_order", {"id": "77"}, True, '{"refundable": true}')
    assert news.startswith("Step 1 is done.")
    assert "Held" in session.before_tool("Bash", {"command": "ls && sudo stripe refunds create"})
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    assert session.before_tool("issue_refund", {}) is None
    assert '"op": "finish"' in session.after_tool("issue_refund", {})
    assert [step.evidence for step in session.finish("Refunded").steps] == ["observed"] * 2
    assert [(c.tool, c.step_id, c.outcome, c.while_held) for c in client.audit.calls(run.id)] == [
        ("issue_refund", "s1", "refused", False),
        *[("check_order", "s1", "ok", False)] * 3,
        ("Bash", "s2", "refused", True),
        ("issue_refund", "s2", "ok", False),
    ]


def test_a_note_cannot_close_a_step_that_a_call_closes(run, session):
    with refused("call_required", "check_order"):
        session.update(1, "done", "I checked")


def test_forbidden_calls_are_refused_to_sub_agents_too(run, session):
    for agent in (session, session.child("helper")):
        assert "forbidden" in agent.before_tool("Edit", {"file_path": "policies/a.md"})
        assert "forbidden" in agent.before_tool("Bash", {"command": "git push --force origin"})
        assert agent.before_tool("Bash", {"command": "echo 'git push --force'"}) is None


def test_a_step_forbids_in_every_engine_that_reads_its_run(start, session, reopen):
    start({"title": "Look", "forbids": "peek"})
    for agent in (session, reopen().session("chat")):
        assert "forbidden during step 1" in agent.before_tool("peek", {})


def test_a_standing_lock_holds_where_no_run_is_open_until_the_protocol_is_retired(engine, session):
    engine.catalog.add(REFUND)
    assert '"name": "Refund"' in session.before_tool("issue_refund", {})
    assert "forbidden" in session.before_tool("Bash", {"command": "git push --force"})
    engine.catalog.retire("Refund")
    assert session.before_tool("issue_refund", {}) is None


def test_a_call_with_no_end_is_not_made_twice_and_holds_the_run_at_the_next_turn(approved, session):
    assert session.before_tool("issue_refund", {}) is None
    assert "is not repeated" in session.before_tool("issue_refund", {})
    assert session.status().holds == []
    session.new_turn()
    assert held(session.status()) == [("interrupted", "s2")]


def test_another_engine_takes_a_call_with_no_end_for_interrupted(approved, session, reopen):
    session.before_tool("issue_refund", {})
    assert reopen().session("chat").before_tool("issue_refund", {})
    assert held(session.status()) == [("interrupted", "s2")]


def test_a_call_that_failed_may_be_made_again(approved, session):
    session.before_tool("issue_refund", {})
    assert session.after_tool("issue_refund", {}, ok=False) is None
    assert session.before_tool("issue_refund", {}) is None


def test_a_seen_call_closes_its_step_only_once_the_check_passes(start, session):
    start({"title": "Build", "done_by": "Bash(make)", "check": "test -f built"}, "Ship")
    assert "does not close step 1" in session.after_tool("Bash", {"command": "make || true"})
    assert "stays open" in session.after_tool("Bash", {"command": "make"})
    Path("built").touch()
    assert "Current step 2: Ship" in session.after_tool("Bash", {"command": "make"})


def test_a_call_that_hides_its_result_is_told_what_would_close_the_step(start, session):
    start({"title": "Build", "done_by": "Bash(make)"})
    news = session.after_tool("Bash", {"command": "make | tail"})
    assert news.endswith("Next: call Bash(make). That closes step 1.")
    assert session.after_tool("Bash", {"command": "make | tail"}, ok=False) is None
    assert session.after_tool("Bash", {"command": "ls | tail"}) is None


def test_a_hidden_result_does_not_invite_a_second_side_effect(start, session):
    start({"title": "Pay", "unlocks": "Bash(pay)", "done_by": "Bash(pay)"})
    assert session.before_tool("Bash", {"command": "pay | tail"}) is None
    news = session.after_tool("Bash", {"command": "pay | tail"})
    assert "Held (interrupted" in news
    assert "call Bash(pay)" not in news


def test_neither_a_secret_nor_a_result_nor_a_files_contents_is_stored(
    run, session, engine, monkeypatch
):
    engine.catalog.add(protocol("Log in", params={"key": {"secret": True}}))
    monkeypatch.setenv("PARAM_KEY", "hunter2-hunter2")
    session.after_tool("Bash", {"command": "login hunter2-hunter2"}, True, "private result")
    session.after_tool("Edit", {"file_path": "a.txt", "content": "private " * 500_000})
    assert [call.summary for call in engine.audit.calls(run.id)] == ["login ***", "a.txt"]
    assert "private" not in engine.audit.export(run.id)


def test_while_the_store_is_away_only_what_was_locked_is_refused(run, session, engine, monkeypatch):
    def away(*_):
        raise StoreUnavailable("It is away.")

    with monkeypatch.context() as patch:
        patch.setattr(engine._repository.store, "heads", away)
        patch.setattr(engine._repository.store, "insert_events", away)
        assert "cannot be reached" in session.before_tool("issue_refund", {})
        assert "forbidden" in session.before_tool("Edit", {"file_path": "policies/a"})
        assert session.before_tool("Bash", {"command": "ls"}) is None
        assert session.after_tool("Bash", {"command": "ls"}) is None


@pytest.mark.parametrize("by_tool", [False, True])
def test_locks_that_could_not_be_read_at_the_start_let_nothing_through(
    session, engine, monkeypatch, by_tool
):
    def away(*_):
        raise StoreUnavailable("It is away.")

    engine.catalog.add(REFUND)
    start = {"name": "Refund", "params": {"order": "77"}}
    with monkeypatch.context() as patch:
        patch.setattr(deciding, "settle", away)
        patch.setattr(routes, "report_call", away)
        session.call("protocol", {"op": "start"} | start) if by_tool else session.start(**start)
        assert "It is away" in session.before_tool("issue_refund", {})
        assert "It is away" in session.before_tool("Bash", {"command": "make"})
        assert session.before_tool("Read", {"file_path": "a"}) is None
    assert session.before_tool("Bash", {"command": "ls"}) is None


def test_a_host_that_reports_no_calls_is_told_so_and_needs_a_review(engine, client):
    engine.catalog.add(REFUND)
    session = client.session("plain")
    reply = session.call("protocol", {"op": "start", "name": "Refund", "params": {"order": "7"}})
    assert "locks are not enforced" in reply.text
    with refused("held", "review"):
        session.update(1, "done", "I checked")
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    assert session.update(1, "done", "I checked").evidence == "claimed"


def test_a_paused_run_lets_the_turn_end_and_keeps_its_locks(approved, session, engine):
    assert "pause" in session.stop_nudge()
    session.pause("The user said to wait")
    assert session.stop_nudge() is None
    assert session.before_tool("issue_refund", {})
    session.resume()
    assert session.before_tool("issue_refund", {}) is None


def test_the_log_shows_each_turn_that_ended_with_the_run_open(run, session, engine):
    session.new_turn()
    session.pause("The user said to wait")
    session.stop_nudge()
    session.stop_nudge()
    session.new_turn()
    assert [e.kind for e in engine.audit.log(run.id)].count("LeftOpen") == 2
