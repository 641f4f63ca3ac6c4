"""Approvals, permissions, questions and waits."""

from pathlib import Path

import pytest

from support.helpers import protocol, refused, statuses, topics

GUARDED = {
    "title": "Delete {{ dir }}",
    "approval": True,
    "run": "echo deleted >> log",
    "check": "true",
}
PARAMS = {"dir": {"default": "old"}}


@pytest.fixture
def hold(engine, session):
    """A run that has reached the first of its two approvals."""
    engine.catalog.add(
        protocol("One", GUARDED, {"title": "Three", "approval": True}, params=PARAMS)
    )
    session.start("Deploy")
    assert engine.holds() == []
    session.update(1, "done", "seen")
    (opened,) = engine.holds()
    return opened


def test_reaching_a_step_that_needs_approval_holds_the_run(session, hold):
    assert (hold.kind, hold.status, hold.step_id) == ("confirmation", "open", "s2")
    assert (hold.run_id, hold.choices) == (session.status().id, ("approve", "skip", "reject"))
    assert hold.reason.startswith('Step s2 "Delete old" needs approval.')
    assert (hold.command, hold.params, hold.folder) == (
        GUARDED["run"],
        {"dir": "old"},
        str(Path.cwd()),
    )


def test_there_is_no_way_round_a_hold(engine, session, hold):
    for status in ("in_progress", "done", "skipped", "failed", "done"):
        for index in (2, 3):
            with refused("held", hold.id[:8]):
                session.update(index, status, "The user approved it.")
    with refused("held"):
        session.execute()
    session.set_plan(["One", "Three"])
    with refused("steps_open"):
        session.finish("Done.")
    session.new_turn()
    assert engine.holds() == [hold]

    session.cancel("Let me try again")
    again = session.start("Deploy")
    session.update(again.steps[0].index, "done", "seen")
    with refused("held"):
        session.execute()
    assert not Path("log").exists()


def test_a_held_agent_is_told_to_wait_and_may_stop(session, hold):
    session.set_plan(["Something of my own"])
    assert session.stop_nudge() is None
    assert 'Step s2 "Delete old" needs approval' in session.reminder()
    assert "tell the user what the run is held on, and wait" in session.reminder()
    assert "stop yet" not in session.reminder()


def test_an_approval_outlives_a_restart_and_covers_one_step_of_one_run(reopen, clock, hold):
    answered = reopen(channel="chat-ops").answer(hold.id[:8], "approve", by="ben", note="Go ahead")
    assert (answered.status, answered.answer.by, answered.answer.via) == (
        "answered",
        "ben",
        "chat-ops",
    )
    assert hold.opened_at < answered.answer.at <= clock.time
    engine = reopen()
    session = engine.session("chat")
    session.update(2, "in_progress")
    session.update(2, "pending")
    assert engine.holds() == []
    assert "ben: Go ahead" in session.reminder()

    assert [later.step_id for later in session.execute().holds] == ["s3"]
    other = engine.session("other")
    other.start("Deploy")
    other.update(1, "done", "seen")
    assert [later.step_id for later in other.status().holds] == ["s2"]


def test_skip_passes_the_step_and_the_run_goes_on(engine, session, hold):
    engine.answer(hold.id, "skip")
    run = session.status()
    assert (run.status, run.steps[1].status, run.steps[1].skip_cause) == (
        "running",
        "skipped",
        "waived",
    )


def test_reject_fails_the_run_and_frees_the_session(engine, session, hold):
    engine.answer(hold.id, "reject", note="Not on a Friday")
    run = engine.run(hold.run_id)
    assert (run.status, run.reason, session.status()) == ("failed", "Not on a Friday", None)


def test_an_unknown_choice_leaves_the_hold_to_be_answered(engine, hold):
    for choice in ("retry", "", None):
        with refused("unknown_choice", "approve, skip, reject"):
            engine.answer(hold.id, choice)
    assert engine.answer(hold.id, "approve").status == "answered"


def test_a_late_or_second_answer_is_refused(engine, session, hold):
    first = engine.answer(hold.id, "skip", request_id="r")
    assert engine.answer(hold.id, "skip", request_id="r") == first
    with refused("hold_closed", "already answered: skip, by ana"):
        engine.answer(hold.id, "approve")
    (later,) = engine.holds()
    session.cancel("Too slow")
    assert engine.holds() == []
    with refused("hold_closed", "withdrawn"):
        engine.answer(later.id, "approve")


def test_guidance_leaves_each_kind_of_approval_open(engine, session):
    engine.catalog.add(protocol(GUARDED | {"role": "dba"}, params=PARAMS))
    session.start("Deploy")
    session.ask("Is this the right folder?", review=True)
    before = engine.holds()
    assert [hold.kind for hold in before] == ["confirmation", "permission", "review"]
    for hold in before:
        engine.answer(hold.id, note="Yes, approve, but ask ben first")
    assert [(hold.id, hold.guidance[0].note) for hold in engine.holds()] == [
        (hold.id, "Yes, approve, but ask ben first") for hold in before
    ]
    assert "ask ben first" in session.reminder()


def test_no_member_of_a_group_starts_until_every_hold_is_answered(engine, session):
    members = [{"title": name, "run": f"touch {name}", "parallel": "all"} for name in "abc"]
    members[1]["approval"], members[2]["role"] = True, "dba"
    engine.catalog.add(protocol(*members))
    first, second = session.start("Deploy").holds
    assert [(h.kind, h.step_id) for h in (first, second)] == [
        ("confirmation", "s2"),
        ("permission", "s3"),
    ]
    assert first.id != second.id
    engine.answer(first.id, "approve")
    with refused("held"):
        session.update(1, "in_progress")
    assert engine.executor.resume(first.run_id).holds == [second]
    assert not any(Path(name).exists() for name in "abc")
    engine.answer(second.id, "approve")
    assert engine.executor.resume(first.run_id).status == "done"


def test_a_roles_policy_allows_or_denies(engine, session):
    members = [{"title": name, "run": f"touch {name}", "parallel": "all"} for name in "ab"]
    members[1]["role"] = "intern"
    engine.catalog.add(protocol(*members))
    with refused("invalid_argument"):
        engine.set_role("intern", "maybe")
    engine.set_role("intern", "deny")
    session.start("Deploy")
    with refused("role_denied", "intern"):
        session.execute()
    assert not Path("a").exists()
    engine.set_role("intern", "allow")
    assert statuses(session.execute().steps) == ["done", "done"]
    assert engine.roles() == {"intern": "allow"}


def test_a_policy_that_is_tightened_reaches_a_run_that_is_open(engine, session):
    engine.set_role("dba", "allow")
    engine.catalog.add(protocol({"title": "A", "run": "touch a", "role": "dba"}))
    session.start("Deploy")
    engine.set_role("dba", "ask")
    with refused("held", "permission"):
        session.execute()


def test_the_users_reply_resolves_a_question_but_not_a_missing_field(engine, session):
    engine.catalog.add(protocol())
    run = session.start("Deploy")
    asked = {
        session.call("protocol", {"op": "ask", "question": f"Try {n}?"}).data["hold_id"]
        for n in range(5)
    }
    gap = session.ask("Which ticket?", field="ticket")
    assert (len(asked), gap.kind, gap.asked_by_agent, gap.choices) == (
        1,
        "waiting",
        True,
        ("resolved", "fail"),
    )
    session.new_turn()
    assert engine.holds() == [gap]
    engine.answer(gap.id, "resolved")
    assert session.update(1, "done", "seen").run_id == run.id


def test_an_agents_own_question_does_not_stand_in_for_a_wait(engine, session):
    engine.catalog.add(protocol({"title": "A", "wait_for": "ticket"}))
    (wait,) = session.start("Deploy").holds
    session.ask("May I go on?")
    session.new_turn()
    assert engine.holds() == [wait]


def test_setting_a_field_releases_the_waits_for_it(engine):
    engine.catalog.add(
        protocol({"title": "A", "wait_for": "ticket", "run": 'echo "$FIELD_TICKET" > got'})
    )
    runs = [engine.session(name).start("Deploy") for name in "abc"]
    for run in runs[:2]:
        engine.set_field(run.id, "ticket", "OPS-1")
    engine.set_field(runs[2].id, "other", "value")
    assert [hold.run_id for hold in engine.holds()] == [runs[2].id]
    engine.session("a").execute()
    assert Path("got").read_text() == "OPS-1\n"


def test_a_sweep_never_gives_permission(db, engine, session):
    engine.catalog.add(
        protocol("One", {"title": "A", "wait_for": "ticket", "run": "true", "role": "dba"})
    )
    run = session.start("Deploy")
    engine.set_field(run.id, "ticket", "OPS-1")
    session.update(1, "done", "seen")
    assert [engine.sweep(), engine.sweep()] == [0, 0]
    assert [hold.kind for hold in engine.holds()] == ["permission"]
    assert topics(db, run.id).count("WakeWithheld") == 1
