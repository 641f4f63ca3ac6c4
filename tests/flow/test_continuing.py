"""No continuation of a run repeats an effect unasked."""

from pathlib import Path

import pytest

from bythebook import CommandResult, Engine
from bythebook.domain.run import carrying
from support.flow import held, says, trace
from support.helpers import protocol, refused

PAY, MAIL = says("pay"), {"title": "Mail", "run": "test -e mail"}
BREAK = {"title": "Break", "run": "false"}
REPEAT, REPEAT_INSIDE = [("repeat", "s1")], [("repeat", "s1.1")]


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


def answered(client, run, choice):
    client.answer(run.holds[0].id, choice, note="I looked")
    return client.executor.resume(run.id)


def test_what_an_undo_did_before_it_failed_is_held(drive, go_on, client):
    first = drive(PAY | {"undo": {"title": "Back", "steps": [says("refund"), MAIL]}}, BREAK)
    run = answered(client, go_on(first), "done")
    assert held(run) == [("repeat", "s1u.1")]
    run = answered(client, run, "done")
    assert (run.rollback, run.left, trace()) == ("done", [], ["pay", "refund"])
    assert (held(go_on(run)), trace()) == ([], ["pay", "refund"] * 2)


def test_on_failure_is_held_unless_it_is_idempotent(engine, client, go_on):
    on_failure = [says("page", idempotent=True), says("refund")]
    engine.catalog.add(protocol(PAY, BREAK, on_failure=on_failure))
    run = go_on(client.executor.run("Deploy"))
    assert (held(run), trace()) == ([("repeat", "f2")], ["pay", "page", "refund", "page"])


def test_a_step_is_no_repeat_of_an_undo_with_its_command(drive, go_on, engine, client):
    engine.catalog.add(protocol(MAIL, says("up"), on_failure=[says("up")]))
    assert go_on(client.executor.run("Deploy")).status == "done"


@pytest.mark.parametrize(
    ("own", "outer", "holds"), [("false", "true", REPEAT_INSIDE), ("true", "false", [])]
)
def test_the_nearest_undo_says_whether_a_step_was_undone(drive, go_on, own, outer, holds):
    pay = PAY | {"undo": {"title": "Refund", "run": own}}
    heading = {"title": "Settle", "steps": [pay], "undo": {"title": "Tidy", "run": outer}}
    assert held(go_on(drive(heading, MAIL))) == holds


KEYED = {"title": "Pay", "run": "echo $BYTHEBOOK_EXECUTION_ID >> trace; false", "idempotent": True}


@pytest.mark.parametrize(
    "edited", [[], [says("x") | {"run": "true"}, KEYED], [KEYED | {"title": "Settle"}]]
)
def test_a_command_keeps_its_key_through_continuations(drive, go_on, edited):
    go_on(go_on(drive(KEYED), *edited))
    assert trace() == trace()[:1] * 3


def test_a_command_that_was_undone_gets_a_new_key(drive, go_on):
    go_on(drive(KEYED | {"undo": {"title": "Refund", "run": "true"}}))
    assert len(set(trace())) == 2


def test_no_two_passes_or_namesakes_share_a_key(drive, go_on):
    step = KEYED | {"run": "echo $BYTHEBOOK_EXECUTION_ID >> trace"}
    loop = step | {"for_each": {"who": ["a", "b"]}}
    go_on(drive(says("on", undo=says("off")), step, step, loop, MAIL))
    assert (trace()[1:5], len(set(trace()[1:5]))) == (trace()[7:], 4)


@pytest.mark.parametrize("end", ["kill -9 $$", "yes | head -1", "timeout 0.01 sleep 9"])
def test_a_command_that_a_signal_cut_short_is_held(drive, go_on, end):
    run = go_on(drive(PAY | {"run": f"{PAY['run']}; {end}"}))
    assert (held(run), trace()) == (REPEAT, ["pay"])


@pytest.mark.parametrize(
    ("first", "between", "to", "is_held"),
    [
        ("Deploy", "Pay", "ana", True),
        ("Pay", "Deploy", "ana", True),
        ("Pay", "Pay", "ana", True),
        ("Deploy", "Pay", "bo", False),
    ],
)
def test_what_another_run_has_done_meanwhile_is_held(engine, client, first, between, to, is_held):
    params = {"to": {"default": "ana"}}
    engine.catalog.add(protocol(MAIL | {"idempotent": True}, PAY, name="Pay", params=params))
    engine.catalog.add(protocol({"title": "Settle", "uses": "Pay", "with": {"to": "ana"}}))
    failed = client.executor.run(first)
    Path("mail").touch()
    other = client.executor.run(between, {"to": to} if between == "Pay" else {})
    run = client.executor.run(first, from_run=failed.id)
    assert [other.id[:8] in hold.reason for hold in run.holds] == [True] * is_held
    assert trace() == ["pay"] * (2 - is_held)


@pytest.mark.parametrize("keeps_it", [True, False])
def test_an_undo_that_an_earlier_run_left_is_left_until_it_is_done(drive, go_on, client, keeps_it):
    on, pay = says("on", undo=says("off")), PAY | {"undo": says("refund")}
    first = drive(on, pay, "Look")
    client.cancel(first.id, "Later")
    run = go_on(first, on, BREAK, *[pay | {"retries": 1}] * keeps_it)
    assert (run.rollback, run.left) == ("failed", [f"Say refund (of run {first.id[:8]})"])
    run = answered(client, go_on(run, pay, BREAK), "done")
    assert (run.rollback, run.left, trace()) == ("done", [], ["on", "pay", "off", "refund"])


def test_whoever_is_asked_for_a_step_again_is_told_that_it_was_done(drive, go_on, client):
    first = answered(client, drive(says("on", undo=says("off")), "Wire it", MAIL), "done")
    (hold,) = go_on(first).holds
    assert hold.kind == "manual"
    assert f"done in run {first.id[:8]}" in hold.reason


@pytest.mark.parametrize(
    ("first_step", "is_noticed"), [("Look", True), ("Look", False), (MAIL, False)]
)
def test_a_copy_holds_a_continuation_of_a_run_that_it_was_given(engine, first_step, is_noticed):
    engine.catalog.add(protocol(first_step, PAY))
    run = engine.executor.run("Deploy")
    engine.audit.copy("backup.db")
    with Engine("backup.db") as restored:
        if run.status == "running":
            if is_noticed:
                answered(restored, run, "done")
            restored.cancel(run.id, "Restored")
        restored.catalog.add(protocol(PAY))
        assert held(restored.executor.run("Deploy", from_run=run.id)) == REPEAT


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


LOCK, CREATE = says("on", undo=says("off")), {"title": "Create", "run": "touch db"}
ABSENT, PRESENT = {"if": {"check": "test ! -e db"}}, {"if": {"check": "test -e db"}}


@pytest.mark.parametrize(
    "steps",
    [
        [{"title": "Set up", "steps": [CREATE, MAIL]} | ABSENT],
        [{"title": "Credit", "one_of": [CREATE | ABSENT, PAY]}, MAIL],
        [{"title": "Credit", "one_of": [PAY | PRESENT, CREATE]}, MAIL],
        [says("drop") | PRESENT, CREATE, MAIL],
    ],
)
def test_a_condition_that_the_run_itself_changed_is_put_to_a_person(drive, go_on, steps):
    run = go_on(drive(LOCK, *steps))
    assert ([hold.kind for hold in run.holds], trace()) == (["condition"], ["on", "off", "on"])


def test_a_rejected_approval_does_not_lapse_with_its_condition(drive, go_on, client):
    run = drive(LOCK, PAY | ABSENT | {"approval": True})
    client.answer(run.holds[0].id, "reject")
    client.executor.resume(run.id)
    Path("db").touch()
    run = go_on(run)
    assert held(run) == [("condition", "s2")]
    assert held(answered(client, run, "yes")) == [("confirmation", "s2")]


def test_a_condition_is_decided_afresh_when_all_was_undone(drive, go_on):
    run = drive({"title": "All", "steps": [PAY | ABSENT, MAIL], "undo": says("off")})
    Path("db").touch()
    assert (go_on(run).status, trace()) == ("done", ["pay", "off"])


@pytest.mark.parametrize("has_changed", [True, False])
@pytest.mark.parametrize("how", [PRESENT, {"repeat": {"until": ABSENT["if"], "max": 2}}])
def test_a_check_that_found_nothing_due_is_run_again(drive, go_on, how, has_changed):
    run = drive(PAY | how, MAIL)
    if has_changed:
        Path("db").touch()
    run = go_on(run)
    assert [hold.kind for hold in run.holds] == ["condition"] * has_changed
    assert (run.status == "done") != has_changed


def test_a_step_that_another_run_has_undone_is_not_carried_over(drive, go_on, client):
    first = drive(LOCK, MAIL | {"approval": True})
    client.cancel(first.id, "Not today")
    answered(client, client.executor.run("Deploy"), "approve")
    assert (trace(), held(go_on(first))) == (["on", "on", "off"], REPEAT)


def rejected(drive, engine, client, *steps):
    run = drive(LOCK, *steps)
    if run.holds[0].kind == "question":
        run = answered(client, run, "yes")
    engine.answer(run.holds[0].id, "reject", by="bo")
    Path("db").touch()
    return client.executor.resume(run.id)


@pytest.mark.parametrize("how", [ABSENT, {"if": "It is owed"}])
def test_an_answer_that_leaves_a_step_out_takes_those_who_must_approve_it(
    drive, go_on, engine, client, how
):
    pay = PAY | {"approval": {"by": ["bo", "cy"], "count": 2}}
    ship = says("ship", approval={"by": ["di"]})
    run = go_on(rejected(drive, engine, client, {"title": "All", "steps": [pay, ship]} | how))
    if how is not ABSENT:
        run = answered(client, run, "no")
    assert held(run) == [("condition", "s2")]
    with refused("four_eyes"):
        client.answer(run.holds[0].id, "no")
    with refused("not_an_approver"):
        engine.answer(run.holds[0].id, "no", by="eve")
    assert engine.answer(run.holds[0].id, "no", by="bo").status == "open"
    with refused("already_approved"):
        engine.answer(run.holds[0].id, "no", by="bo")
    assert engine.answer(run.holds[0].id, "no", by="di").status == "open"
    assert engine.answer(run.holds[0].id, "no", by="cy").status == "answered"
    assert (client.executor.resume(run.id).status, trace()) == ("done", ["on", "off", "on"])


def test_taking_an_option_leaves_out_the_approval_of_a_later_one(drive, go_on, engine, client):
    options = [says("free") | PRESENT, PAY | {"approval": {"by": ["bo"]}}]
    run = go_on(rejected(drive, engine, client, {"title": "Settle", "one_of": options}))
    with refused("four_eyes"):
        client.answer(run.holds[0].id, "yes")
    assert held(answered(client, run, "no")) == [("confirmation", "s2.2")]


@pytest.mark.parametrize("is_late", [True, False])
@pytest.mark.parametrize("sign", "<>")
def test_an_expression_is_evaluated_again(drive, go_on, clock, sign, is_late):
    how = {"if": {"expr": f"now {sign} timestamp('2030-01-02T00:00:00Z')"}}
    run = drive(says("on"), PAY | how, MAIL)
    clock.advance(2 * 86400 * is_late)
    assert held(go_on(run)) == [("condition", "s2")] * is_late


@pytest.mark.parametrize("answer", ["yes", "no"])
@pytest.mark.parametrize("is_redone", [True, False])
def test_words_are_asked_again_after_a_step_that_is_done_again(
    drive, go_on, client, answer, is_redone
):
    scan, fix = says("scan", idempotent=True), {"title": "Fix", "if": "It found any"}
    run = answered(client, drive(scan, fix | {"run": "true", "approval": True}, MAIL), answer)
    if answer == "yes":
        client.cancel(run.id, "Later")
    run = go_on(run, scan | {"retries": int(is_redone)}, fix | {"run": "true"}, MAIL)
    assert held(run) == [("question", "s2")] * is_redone


@pytest.mark.parametrize(
    ("condition", "kind"),
    [("{{ n }} is large", "question"), ({"value": "n", "is": "9"}, "condition")],
)
def test_a_condition_whose_value_has_changed_is_not_carried_over(
    drive, go_on, client, condition, kind
):
    def steps(n):
        count = {"title": "Count", "run": "true", "outputs": {"n": {"default": n}}} | PRESENT
        return count, PAY | {"if": condition, "approval": True}, MAIL

    run = drive(*steps("1"))
    if kind == "question":
        run = answered(client, run, "no")
    assert held(go_on(run, *steps("9"))) == [(kind, "s2")]


def test_steps_that_are_moved_and_retitled_keep_their_own_keys(drive, go_on):
    step = KEYED | {"run": "echo $BYTHEBOOK_EXECUTION_ID >> trace"}
    loop = step | {"title": "Each", "for_each": {"who": ["a", "b"]}}
    edited = step | {"title": "Settle"}, {"title": "All", "steps": [loop | {"title": "Every"}]}
    go_on(drive(step, loop, MAIL), {"title": "New", "run": "true"}, *edited)
    assert (trace()[:3], len(set(trace()))) == (trace()[3:], 3)


def test_a_key_that_was_undone_under_another_title_is_not_used_again(drive, go_on):
    undone = KEYED | {"title": "Settle", "undo": {"title": "Refund", "run": "true"}}
    go_on(go_on(drive(KEYED), undone), KEYED)
    assert trace()[0] == trace()[1] != trace()[2]


SETTLE = {"title": "Settle", "uses": "Pay", "with": {"to": "ana"}}
SETTLE_EACH = SETTLE | {"for_each": {"who": ["ana"]}, "with": {"to": "{{ who }}"}}


@pytest.fixture
def pay_alone(engine, client):
    engine.catalog.add(protocol(PAY, name="Pay", params={"to": {}}))
    return lambda to="ana": client.executor.run("Pay", {"to": to})


@pytest.mark.parametrize("settle", [SETTLE, SETTLE_EACH])
def test_a_used_protocol_by_itself_is_held_for_what_a_failed_run_did_in_it(
    pay_alone, drive, client, settle
):
    failed = drive(settle, MAIL)
    assert pay_alone("bo").status == "done"
    client.cancel(pay_alone().id, "Not sure")
    run = pay_alone()
    assert (held(run), trace()) == (REPEAT, ["pay"] * 2)
    assert failed.id[:8] in run.holds[0].reason
    assert answered(client, run, "done").status == pay_alone().status == "done"


def test_it_is_held_while_that_run_still_rolls_back(pay_alone, drive):
    assert drive(SETTLE, MAIL, on_failure=["Tell somebody"]).rollback == "running"
    assert held(pay_alone()) == REPEAT


def test_it_is_not_held_once_that_was_undone_or_finished(pay_alone, drive, go_on):
    drive(SETTLE | {"undo": says("refund")}, MAIL)
    assert pay_alone().status == "done"
    assert go_on(drive(SETTLE, MAIL)).status == pay_alone().status == "done"


def test_a_pass_is_held_for_what_its_protocol_did_alone_meanwhile(pay_alone, drive, go_on):
    failed = drive(MAIL, SETTLE_EACH)
    pay_alone()
    assert (held(go_on(failed)), trace()) == ([("repeat", "s2-1.1")], ["pay"])


def test_done_for_an_earlier_run_s_command_does_not_close_a_step_whose_pins_have_changed(
    db, engine, client, session
):
    engine.catalog.add(protocol(PAY))
    with Engine(db, runner=lambda _: CommandResult(None)) as lost:
        lost.cancel(lost.executor.run("Deploy").id, "Start again")
    Path("sum").write_text("10")
    engine.catalog.add(protocol(PAY | {"approval": {"pins": ["sum"]}}))
    session.start("Deploy")
    run = session.resume()
    asked = {hold.kind: hold.id for hold in run.holds}
    engine.answer(asked["confirmation"], "approve", by="bo")
    Path("sum").write_text("1000")
    client.answer(asked["interrupted"], "done")
    run = client.executor.resume(run.id)
    assert held(run) == [("confirmation", "s1")]
    engine.answer(run.holds[0].id, "approve", by="bo")
    assert (held(client.executor.resume(run.id)), trace()) == (REPEAT, [])


@pytest.mark.parametrize("answered", [0, 1])
def test_each_run_that_is_held_for_one_command_is_told_of_an_answer(db, engine, client, answered):
    engine.catalog.add(protocol(PAY))
    with Engine(db, runner=lambda _: CommandResult(None)) as lost:
        runs = [lost.executor.run("Deploy") for _ in range(3)]
    client.answer(runs[answered].holds[0].id, "retry")
    assert client.executor.resume(runs[answered].id).status == "done"
    (hold,) = client.executor.resume(runs[2].id).holds
    (said,) = hold.guidance
    assert (
        said.note == f"Run {runs[answered].id[:8]} was held for this too, and was answered: retry."
    )
    assert trace() == ["pay"]
