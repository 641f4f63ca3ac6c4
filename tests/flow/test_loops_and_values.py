from datetime import timedelta

import pytest

from support.flow import held, outline, says, trace
from support.helpers import protocol, refused

GIVES = {"title": "Find", "run": 'echo "dbs=a,b" >> "$BYTHEBOOK_OUTPUT"', "outputs": {"dbs": {}}}


def test_each_item_has_a_pass_and_the_reminder_says_which(start, session):
    loop = {
        "title": "Migrate {{ db }}",
        "for_each": {"db": "dbs"},
        "steps": ["Dump {{ db }}", "Go"],
    }
    run = start(loop, params={"dbs": {}}, given={"dbs": "users, orders\nlogs"})
    assert [step.text for step in run.steps[::2]] == ["Dump users", "Dump orders", "Dump logs"]
    session.update(1, "done", "seen")
    session.update(2, "done", "seen")
    assert "Migrate orders, 2 of 3" in session.reminder()


def test_a_list_that_a_command_gives_makes_the_plan_grow(start, session):
    session.set_plan(["My own"])
    start(GIVES, says("$PARAM_DB", for_each={"db": "dbs"}))
    for _ in range(3):
        assert session.call("protocol", {"op": "execute"}).ok
    assert trace() == ["a", "b"]
    assert [step.origin for step in session.todo()] == ["protocol"] * 3 + ["agent"]


def test_a_step_gives_its_outputs_before_it_closes(start, session):
    start({"title": "Pick", "outputs": {"tag": {"pattern": r"v\d+"}}}, "Push {{ tag }}")
    with refused("outputs_required", "tag"):
        session.update(1, "done", "picked")
    with refused("invalid_output", "pattern"):
        session.update(1, "done", "picked", outputs={"tag": "latest"})
    session.update(1, "done", "picked", outputs={"tag": "v2"})
    assert session.status().steps[1].text == "Push v2"


def test_an_output_that_a_waiver_left_unset_holds_the_step_that_needs_it(start, engine, client):
    run = start(GIVES, says("$PARAM_DBS"))
    run = engine.waive(run.id, 1, "Known already")
    assert held(run) == [("waiting", "s2")]
    engine.set_field(run.id, "dbs", "c")
    assert (client.executor.resume(run.id).status, trace()) == ("done", ["c"])


def test_a_secret_is_never_kept_as_an_output(drive, monkeypatch, engine):
    monkeypatch.setenv("PARAM_KEY", "hunter2-hunter2")
    leaks = GIVES | {"run": 'echo "dbs=$PARAM_KEY" >> "$BYTHEBOOK_OUTPUT"'}
    with refused("outputs_required"):
        drive(leaks, params={"key": {"secret": True}})
    assert "hunter2" not in engine.audit.export(engine.runs()[0].id)


def test_a_loop_ends_when_its_condition_holds(drive):
    until = {"check": "test $(wc -l < trace) = 3"}
    run = drive(says("again", repeat={"until": until, "max": 5}))
    assert (run.status, [each.answer for each in run.decisions]) == ("done", [False, False, True])
    assert len({step.step_id for step in run.steps}) == 3


def test_a_loop_that_has_had_all_its_passes_holds_the_run(drive):
    run = drive(says("again", repeat={"until": {"check": "false"}, "max": 2}))
    assert ([kind for kind, _ in held(run)], trace()) == (["blocked"], ["again"] * 2)


def test_each_pass_needs_its_own_approval_and_has_its_own_execution_id(drive, engine, client):
    run = drive(says("$BYTHEBOOK_EXECUTION_ID", approval=True, for_each={"n": ["1", "2"]}))
    for done in range(2):
        assert len(trace()) == done
        engine.answer(run.holds[0].id, "approve", by="bo")
        run = client.executor.resume(run.id)
    assert (run.status, len(set(trace()))) == ("done", 2)


def test_a_used_protocol_is_frozen_and_gives_its_outputs(start, engine, client):
    inner = {"name": "Back up", "params": {"db": {}}}
    dump = {"title": "Dump", "run": 'echo "file=$PARAM_DB.sql" >> "$BYTHEBOOK_OUTPUT"'}
    verified = [{"title": "It is there", "check": "echo checked >> trace"}]
    engine.catalog.add(protocol(dump | {"outputs": {"file": {}}}, post_checks=verified, **inner))
    run = start({"title": "Save", "uses": "Back up", "with": {"db": "x"}}, says("$PARAM_FILE"))
    engine.catalog.add(protocol(says("changed"), **inner))
    run = client.executor.resume(run.id)
    assert (run.status, trace()) == ("done", ["checked", "x.sql"])
    assert [(each.name, each.version) for each in run.uses] == [("Back up", 1)]


def test_a_protocol_that_uses_a_missing_one_does_not_start(start, engine):
    with refused("not_found", "Back up"):
        start({"title": "Save", "uses": "Back up"})
    assert engine.runs() == []


def test_a_wait_ends_by_the_clock_and_the_turn_may_end_meanwhile(start, session, clock):
    start({"title": "Settle", "wait": "10m"}, "Look")
    assert session.stop_nudge() is None
    with refused("waiting"):
        session.update(1, "done", "long enough")
    clock.advance(600)
    assert "Current step 2: Look" in session.reminder()


def test_the_executor_sleeps_through_a_wait(drive):
    run = drive({"title": "Settle", "wait": "1m"}, says("a"))
    assert (run.status, trace()) == ("done", ["a"])
    assert timedelta(minutes=1) <= run.ended_at - run.started_at < timedelta(seconds=63)


def test_going_back_makes_new_steps_and_asks_for_approval_again(start, session, engine):
    start("Draft", {"title": "Review", "approval": True}, "Send")
    session.update(1, "done", "drafted")
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    session.update(2, "done", "reviewed")
    run = session.redo(1, "A typo")
    assert [how for _, how in outline(run)] == ["done", "done", "pending", "pending", "pending"]
    session.update(3, "done", "drafted again")
    assert [hold.text for hold in engine.holds()] == ["Review"]


def test_going_back_over_a_side_effect_needs_an_operator(start, session, engine):
    start(says("a"), "Look")
    session.execute()
    with refused("held", "side effect"):
        session.redo(1, "It was wrong")
    engine.answer(engine.holds()[0].id, "approve", by="bo")
    session.execute()
    assert trace() == ["a", "a"]


def test_a_note_may_follow_the_end_and_changes_no_outcome(drive, client):
    run = client.note(drive(says("a")).id, "It was the wrong host")
    assert (run.status, [each.text for each in run.notes]) == ("done", ["It was the wrong host"])


def test_bash_does_not_let_a_pipe_hide_a_failure(drive):
    assert drive({"title": "Go", "run": "false | cat"}, shell="bash").status == "failed"


def test_an_empty_list_makes_no_pass(drive):
    nothing = GIVES | {"run": 'echo "dbs=" >> "$BYTHEBOOK_OUTPUT"'}
    run = drive(nothing, says("$PARAM_DB", for_each={"db": "dbs"}), says("end"))
    assert (run.status, trace()) == ("done", ["end"])


@pytest.mark.parametrize(("line", "why"), [(r"dbs=a\nB=1", "B may begin"), ("dbs=-a", "refused")])
def test_a_default_does_not_stand_in_for_a_value_that_was_lost(drive, engine, line, why):
    lossy = {"run": f"printf '{line}' >> $BYTHEBOOK_OUTPUT", "outputs": {"dbs": {"default": "all"}}}
    with refused("outputs_required", why):
        drive(GIVES | lossy)
    owner = engine.runs()[0]
    given = engine.session(owner.session, owner.user).update(
        1, "done", "I looked", outputs={"dbs": "a"}
    )
    assert given.outputs == {"dbs": "a"}


@pytest.mark.parametrize("text", ["false | cat", "cd gone; true"])
def test_a_failure_anywhere_in_a_check_proves_nothing_unless_sh_is_asked_for(drive, text):
    with refused("check_failed"):
        drive(says("a", check=text))
    assert drive(says("a", check=text), shell="sh").status == "done"


def test_a_run_keeps_the_shell_that_was_usual_when_it_began(start, client, monkeypatch):
    with monkeypatch.context() as as_before:
        as_before.setattr("bythebook.domain.run.starting.USUAL_SHELL", "sh")
        run = start({"title": "Go", "run": "false | cat"})
    assert client.executor.resume(run.id).status == "done"
    assert client.executor.run("Deploy").status == "failed"


def test_only_a_declared_secret_is_a_secret(engine, monkeypatch):
    monkeypatch.setenv("PARAM_ENV", "production")
    engine.catalog.add(protocol(says("$PARAM_ENV"), params={"env": {}}))
    assert engine.executor.run("Deploy", {"env": "production"}).params == {"env": "production"}
