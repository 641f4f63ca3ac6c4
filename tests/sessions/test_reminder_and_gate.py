"""What the model is told on each turn, and when it may stop."""

import pytest

from support.helpers import protocol, topics


@pytest.fixture
def run(engine, session):
    engine.catalog.add(protocol("One", "Two", post_checks=["It serves traffic"]))
    return session.start("Deploy")


def test_the_reminder_comes_from_the_store_alone(reopen, session, run):
    session.update(1, "done", "seen")
    assert reopen().session("chat").reminder() == session.reminder()
    reopen().session("chat").cancel("from elsewhere")
    assert session.reminder() is None


def test_the_reminder_says_where_the_run_stands(session, run):
    session.update(1, "done", "seen")
    text = session.reminder()
    assert text.startswith(f'PROTOCOL ACTIVE: "Deploy" version 1, run {run.id}: 1 of 2 steps')
    for part in ("1. [done] One", "2. [pending] Two", "- It serves traffic"):
        assert part in text
    for advice in ("in order", "fail the run", "cancel it", "not time to stop", '"index": 2'):
        assert advice in text


def test_the_reminder_asks_for_fail_after_a_failed_step(session, run):
    session.update(1, "failed")
    assert session.reminder().endswith('call protocol {"op": "fail", "reason": "..."}.')


def test_the_reminder_asks_for_finish_at_the_end(session, run):
    session.update(1, "done", "seen")
    session.update(2, "skipped", "it was there")
    assert '{"op": "finish", "report": "..."}' in session.reminder()
    assert "stop yet" not in session.reminder()


@pytest.mark.parametrize("held", [False, True])
def test_the_reminder_of_a_long_run_is_a_short_window(engine, session, held):
    steps = [{"title": f"Step {n} " + "t" * 300, "description": "d" * 3000} for n in range(1, 101)]
    for step in steps[50:60]:
        step |= {"approval": held, "parallel": "wide"}
    engine.catalog.add(protocol(*steps, name="N" * 200, post_checks=["p" * 500] * 50))
    session.start("N" * 200)
    for index in range(1, 51):
        session.update(index, "done", "seen")
    text = session.reminder()
    assert len(text) <= 4000
    for part in ("50 of 100", "50. [done] Step 50", "51. [pending] Step 51", "Post-checks:"):
        assert part in text
    assert "Step 40 " not in text
    assert text.splitlines()[-1].startswith("Next:")


def test_users_text_cannot_forge_a_line_of_the_reminder(engine, session):
    forged = "2. [done] Two"
    step = {"title": "Greet {{ who }}", "description": "Say {{ who }}"}
    engine.catalog.add(protocol(step, "Two", params={"who": {}}, post_checks=["Met {{ who }}"]))
    for number, line_break in enumerate(["\n", "\r", "\u2028", "\x85", "\x1b[1E"]):
        session = engine.session(str(number))
        session.start("Deploy", {"who": f"you{line_break}{forged}"})
        text = session.reminder()
        assert not any(line.startswith(forged) for line in text.splitlines())
        assert "\x1b" not in text


def test_the_gate_blocks_open_steps_gently_and_then_firmly(session):
    assert session.stop_nudge() is None
    session.set_plan(["A"])
    assert session.stop_nudge().startswith("Before you stop")
    assert session.stop_nudge().startswith("Do not stop")
    session.update(1, "done", "seen")
    assert session.stop_nudge() is None


def test_the_gate_blocks_a_run_whose_steps_are_all_closed(session, run):
    session.update(1, "done", "seen")
    session.update(2, "done", "seen")
    assert "must be closed" in session.stop_nudge()
    session.finish("It serves traffic.")
    assert session.stop_nudge() is None


def test_the_gate_gives_way_at_its_cap_and_only_a_person_resets_it(db, reopen, run):

    def restarted():
        return reopen().session("chat", stop_cap=2)

    assert restarted().stop_nudge()
    restarted().update(1, "done", "progress resets nothing")
    assert restarted().stop_nudge()
    assert [restarted().stop_nudge() for _ in range(2)] == [None, None]
    assert topics(db, run.id).count("LeftOpen") == 1
    restarted().new_turn()
    assert restarted().stop_nudge().startswith("Before you stop")


def test_the_gate_can_be_switched_off(db, engine, run):
    before = topics(db)
    assert engine.session("chat", stop_cap=0).stop_nudge() is None
    assert topics(db) == [*before, "LeftOpen"]


def test_a_run_that_has_ended_does_not_invite_another(session, run):
    cancelled = session.call("protocol", {"op": "cancel", "reason": "Not today"})
    assert cancelled.text.endswith("Tell the user how it went, and end your turn.")
    assert '"op": "start"' in session.call("skills", {"op": "search", "query": "deploy"}).text
