"""No continuation of a run repeats an effect unasked."""

from pathlib import Path

import pytest

from bythebook import CommandResult, Engine
from bythebook.domain.run import carrying
from support.flow import held, says, trace
from support.helpers import protocol, refused

PAY, MAIL = says("pay"), {"title": "Mail", "run": "test -e mail"}
REPEAT = [("repeat", "s1")]


@pytest.fixture
def go_on(engine, client):
    def go_on(run, *edited):
        Path("mail").touch()
        if edited:
            engine.catalog.add(protocol(*edited))
        return client.executor.run("Deploy", from_run=run.id)

    return go_on


@pytest.mark.parametrize("edit", [{"description": "Now"}, {"title": "Settle"}, {"run": "exit 9"}])
def test_a_step_that_was_edited_is_held_and_can_be_left_as_done(drive, go_on, client, edit):
    run = go_on(drive(PAY, MAIL), PAY | edit, MAIL)
    assert held(run) == REPEAT
    client.answer(run.holds[0].id, "done")
    assert (client.executor.resume(run.id).status, trace()) == ("done", ["pay"])


def test_a_person_may_have_it_run_again(drive, go_on, client):
    run = go_on(drive(PAY, MAIL), PAY | {"retries": 1}, MAIL)
    client.answer(run.holds[0].id, "retry")
    assert (client.executor.resume(run.id).status, trace()) == ("done", ["pay", "pay"])


def test_an_effect_is_remembered_through_a_run_that_lacked_its_step(drive, go_on):
    between = go_on(drive(PAY, MAIL), {"title": "Break", "run": "false"})
    assert (held(go_on(between, PAY, MAIL)), trace()) == (REPEAT, ["pay"])


@pytest.mark.parametrize(("undo", "holds"), [("true", []), ("false", REPEAT)])
def test_only_an_undo_that_succeeded_frees_its_step(drive, go_on, undo, holds):
    assert held(go_on(drive(PAY | {"undo": {"title": "Refund", "run": undo}}, MAIL))) == holds


def test_what_follows_an_undone_step_is_held_when_it_is_reached(drive, go_on):
    run = go_on(drive(says("on", undo=says("off")), PAY, MAIL))
    assert (held(run), trace()) == ([("repeat", "s2")], ["on", "pay", "off", "on"])


def test_a_command_that_timed_out_is_held_and_one_that_plainly_failed_is_not(drive, go_on):
    assert go_on(drive(MAIL)).status == "done"
    assert held(go_on(drive({"title": "Slow", "run": "sleep 9", "timeout": 0.1}))) == REPEAT


def test_a_pass_is_known_by_its_item_though_its_list_is_given_anew(drive, go_on):
    def listing(items):
        return {"title": "List", "run": f"echo l={items} > $BYTHEBOOK_OUTPUT", "outputs": ["l"]}

    each = says("$PARAM_WHO", for_each={"who": "l"})
    first = drive(listing("a") | {"idempotent": True}, each, MAIL)
    run = go_on(first, listing("b,a"), each, MAIL)
    assert (held(run), trace()) == ([("repeat", "s2-2")], ["a", "b"])


def test_a_run_is_continued_only_once(drive, go_on):
    first = drive(MAIL, PAY)
    second = go_on(first)
    with refused("cannot_continue", second.id[:8]):
        go_on(first)


@pytest.mark.parametrize("is_changed", [True, False])
def test_an_approval_is_carried_over_only_while_its_files_are_unchanged(
    drive, go_on, engine, client, is_changed
):
    Path("plan").write_text("add a column")
    steps = PAY | {"approval": {"pins": ["plan"]}}, {"title": "Apply", "run": "false"}
    run = drive(*steps)
    engine.answer(run.holds[0].id, "approve", by="bo")
    second = go_on(client.executor.resume(run.id))
    if is_changed:
        Path("plan").write_text("drop the table")
    third = go_on(second)
    assert held(third) == [("confirmation", "s1")] * is_changed
    assert third.steps[0].approved_by == ("bo",) * (not is_changed)
    if is_changed:
        assert f"done in run {run.id[:8]}" in third.holds[0].reason
        engine.answer(third.holds[0].id, "approve", by="bo")
        assert held(engine.run(third.id)) == REPEAT


def test_all_the_checks_of_a_continuation_are_found_in_one_walk(engine, client, monkeypatch):
    engine.catalog.add(protocol(says("x", check="true", for_each={"it": list("abcdef")}), MAIL))
    first, walks, walk = client.executor.run("Deploy"), [], carrying._carried
    monkeypatch.setattr(carrying, "_carried", lambda *given: walks.append(1) or walk(*given))
    run = client.session("chat").start("Deploy", from_run=first.id)
    assert [step.status for step in run.steps] == ["done"] * 6 + ["pending"]
    assert len(walks) <= 4


@pytest.mark.parametrize("has_ended", [True, False])
@pytest.mark.parametrize(("first", "second"), [("Deploy", "Pay"), ("Pay", "Deploy")])
def test_an_interruption_holds_a_used_protocol_both_alone_and_as_a_part(
    engine, db, first, second, has_ended
):
    engine.catalog.add(protocol(PAY, name="Pay", params={"to": {"default": "ana"}}))
    engine.catalog.add(protocol({"title": "Settle", "uses": "Pay", "with": {"to": "ana"}}))
    with Engine(db, runner=lambda _: CommandResult(None)) as unlucky:
        run = unlucky.executor.run(first)
    if has_ended:
        engine.cancel(run.id, "Later")
    assert engine.executor.run("Pay", {"to": "bo"}).status == "done"
    (hold,) = engine.executor.run(second).holds
    assert (hold.kind, hold.command) == ("interrupted", PAY["run"])
    engine.answer(hold.id, "done")
    assert engine.executor.run(first).status == engine.executor.run(second).status == "done"


def test_a_copy_asks_about_each_command_until_one_had_not_been_run(engine):
    engine.catalog.add(protocol("Look", PAY, says("ship"), says("mail")))
    run = engine.executor.run("Deploy")
    engine.answer(run.holds[0].id, "done", note="I looked")
    engine.audit.copy("backup.db")
    with Engine("backup.db") as restored:
        for step, choice in [("s2", "done"), ("s3", "retry")]:
            asked = restored.executor.resume(run.id)
            assert held(asked) == [("repeat", step)]
            restored.answer(asked.holds[0].id, choice)
        assert (restored.executor.resume(run.id).status, trace()) == ("done", ["ship", "mail"])
        assert restored.audit.verify().findings == []


def test_a_copy_holds_an_agent_s_call_too(engine):
    engine.catalog.add(protocol({"title": "Pay", "unlocks": "pay", "done_by": "pay"}))
    engine.session("chat", "ana", watched=True).start("Deploy")
    engine.audit.copy("backup.db")
    with Engine("backup.db") as restored:
        session = restored.session("chat", "ana", watched=True)
        assert "may be a repeat" in session.reminder()
        assert session.before_tool("pay", {})
