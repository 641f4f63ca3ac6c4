"""What a host's reports of tool calls add to a run, and which of them close a step."""

from datetime import date

import pytest

from bythebook.domain.errors import Refused
from bythebook.domain.guard.recording import MOST_OPEN
from bythebook.domain.progress import Evidence, Execution, Outcome, SkipCause
from bythebook.domain.run import holds, steps, watching
from bythebook.domain.run.events import CallCounted
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import OpenCall
from bythebook.domain.run.watching import CALLS_RECORDED
from support.guard import GROUP, ORDER, PAYS, PAYS_ONCE, SECRET, SEES, Chat, policy, said, watched
from support.rules import ACT, FAILED, PASSED, Run, document, names, needing, refused

NAMING = ("rules", "holds")


def begin(chat, call="pay"):
    chat.begin(call)
    return [said(event, *NAMING) for event in chat.logged("ProtocolRun")]


def end(chat, call="pay", outcome="ok", result=None):
    """What the run is told, after the call's beginning if that had not been reported."""
    chat.end(call, outcome, result)
    told = [said(event, *NAMING) for event in chat.logged("ProtocolRun")]
    return [each for each in told if each[0] != "CallBegan"]


def ended(line="pay", outcome="ok", step="s1", **more):
    told = {"tool": "Bash", "summary": line, "outcome": outcome, "step": step}
    return [("CallEnded", told | more)]


def kinds(told):
    return [kind for kind, _ in told]


def lose_sight(chat):
    chat.log = []
    chat.recorder.end_turn()
    return chat.log


def test_an_unlocked_call_is_recorded_before_it_begins():
    chat = watched(PAYS_ONCE)
    call = {"tool": "Bash", "summary": "pay", "witness": "host", "step": "s1"}
    assert begin(chat) == [("CallBegan", call | {"once_only": ("s1",), "may_prove": ("s1",)})]
    assert str(*chat.run.last("CallBegan", "rules")) == "Deploy@1 unlocks 1"
    assert chat.run.open_calls == (OpenCall(1, "Bash", "s1", ("s1",), ("s1",), "host"),)
    (progress,) = chat.run.progress
    assert (progress.status, progress.begun) == ("in_progress", 1)
    assert progress.since == chat.run.last("CallBegan", "at")
    assert progress.execution == Execution("call 1", 1, None)
    assert chat.run.held == []


@pytest.mark.parametrize("first", [[], ["One"]])
def test_a_call_s_text_is_kept_in_its_run_alone_so_that_erasing_that_removes_it(first):
    chat = watched(*first, {"unlocks": ["pay"]})
    chat.begin(("pay", {"to": "Zelda"}))
    (in_run,), (_, in_session) = chat.logged("ProtocolRun"), chat.logged("Calls")
    assert (in_run.args, in_session.args) == ({"to": "Zelda"}, {})
    assert (in_session.in_run.run_id, in_session.in_run.number) == (chat.run.id, 1)


def test_a_call_keeps_what_its_step_has_done_so_far():
    chat = watched(PAYS | {"wait": 60})
    chat.run.go_on(60)
    assert chat.begin()
    assert chat.run.progress[0].waited


def test_calls_are_numbered_in_the_order_in_which_they_were_first_seen():
    chat = watched(PAYS)
    run = chat.run
    chat.begin("pay a")
    chat.end("ls")
    chat.begin("pay b")
    chat.begin("pay a")
    assert (run.calls, run.unlocked_calls, run.progress[0].execution) == (4, {"s1": 3}, None)
    assert end(chat, "pay b") == ended("pay b", began=3)
    assert end(chat, "pay a") == ended("pay a", began=4)
    assert (run.calls, [call.number for call in run.open_calls]) == (4, [1])


def test_an_unlocked_edit_is_not_counted_as_a_side_effect():
    chat = watched({"unlocks": ["Edit(docs/**)", "Bash(pay *)"]})
    chat.make("touch docs/a.md")
    assert chat.run.unlocked_calls == {"s1": 0}
    chat.make("touch docs/a.md && pay")
    assert chat.run.unlocked_calls == {"s1": 1}


def test_a_refusal_is_recorded_at_the_step_in_hand():
    chat = watched("One", {"approval": True}, PAYS)
    refusal = {"tool": "Bash", "summary": "pay", "cause": "locked"}
    assert begin(chat) == [("CallRefused", refusal | {"step": "s1"})]
    chat.run.work("s1")
    assert begin(chat) == [("CallRefused", refusal | {"step": "s2", "while_held": True})]
    assert str(*chat.run.last("CallRefused", "rules")) == "Deploy@1 unlocks 1"
    assert (chat.run.calls, chat.run.open_calls) == (2, ())


def test_a_call_belongs_to_the_step_that_failed_and_to_none_once_all_are_closed():
    chat = watched("One", "Two")
    chat.run.mark("s1", "failed")
    assert end(chat, "ls") == ended("ls")
    chat = watched("One")
    chat.run.work("s1")
    assert end(chat, "ls") == ended("ls", step=None)


def test_a_call_belongs_to_the_step_at_which_it_began():
    chat = watched(PAYS, "Two")
    chat.begin()
    chat.run.work("s1")
    assert end(chat) == ended(began=1)


def test_a_call_that_succeeds_closes_every_current_step_that_names_it():
    chat = watched(GROUP, SEES | GROUP, SEES | GROUP, SEES)
    assert end(chat) == ended(step="s2", began=1, proves=("s2", "s3"))
    assert chat.run.statuses == ["pending", "done", "done", "pending"]
    seen = Execution("call 1", 1, None, Outcome.SUCCEEDED, evidence=Evidence.OBSERVED)
    assert (chat.run.progress[1].execution, chat.run.last_proven) == (seen, ("s2", "s3"))


def test_a_call_that_began_before_its_step_was_current_does_not_close_it():
    chat = watched("Fix it", SEES)
    chat.begin()
    chat.run.work("s1")
    assert end(chat) == ended(began=1)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [
        ("pay 77", "failed"),
        ("pay 77", "unknown"),
        ("pay 77 || true", "ok"),
        ("cd /tmp && pay 77", "ok"),
        ("pay 78", "ok"),
    ],
)
def test_any_other_call_is_only_recorded(line, outcome):
    chat = watched({"done_by": ["Bash(pay {{ order }})"]}, **ORDER)
    assert end(chat, line, outcome) == ended(line, outcome, began=1)
    assert (chat.run.statuses, chat.run.held) == (["pending"], [])
    chat.end("pay 77")
    assert chat.run.statuses == ["done"]


def test_a_pass_of_a_loop_is_closed_by_the_call_for_its_own_item():
    wanted = {"tool": "Bash", "args": {"command": "pay {{ x }}"}, "result": {"paid": True}}
    chat = watched({"done_by": [wanted], "for_each": {"x": ["a", "b"]}})
    chat.make("pay a", result={"paid": False})
    assert list(chat.ending.unproven.values()) == ['its result must have {"paid": true}']
    for item in "baa":
        chat.make(f"pay {item}", result={"paid": True})
    assert (chat.run.statuses, chat.run.held) == (["done", "pending"], [])


@pytest.mark.parametrize(
    ("result", "outputs", "why"),
    [
        ({"id": "77", "total": 50.0}, {"total": "50"}, None),
        ({"id": "77", "total": {"b": 1, "a": 1.5}}, {"total": '{"a": 1.5, "b": 1}'}, None),
        ({"id": "78", "total": 50}, {}, "this must hold: result.id == order"),
        ({"id": "77", "total": SECRET}, {}, "an output would hold a secret"),
    ],
)
def test_a_step_s_condition_and_outputs_are_read_from_the_result(result, outputs, why):
    wanted = {"tool": "look", "if": "result.id == order"}
    chat = watched({"done_by": [wanted], "outputs": {"total": {"from": "result.total"}}}, **ORDER)
    chat.make(("look", {}), result=result)
    assert chat.run.last("CallEnded", "outputs").get("s1", {}) == outputs
    assert (bool(chat.run.last_proven), chat.ending.unproven.get("s1")) == (not why, why)


def test_a_call_proves_nothing_while_the_run_is_held():
    chat = watched(SEES | GROUP, GROUP | {"approval": True})
    assert end(chat) == ended(began=1)
    assert chat.run.last("CallBegan", "while_held")


def test_a_call_proves_nothing_before_its_step_s_delay_is_over():
    assert end(watched(SEES | {"wait": 60})) == ended(began=1)


@pytest.mark.parametrize(("step", "more"), [(PAYS_ONCE, {"proves": ("s1",)}), (SEES, {})])
def test_a_call_that_was_let_through_once_counts_though_a_hold_has_opened_since(step, more):
    chat = watched(step)
    chat.begin()
    chat.run.do(holds.ask, "Which card?", None, False)
    assert end(chat) == ended(began=1, **more)


def test_a_call_that_a_host_made_in_spite_of_a_lock_is_marked_and_proves_nothing():
    refund = document(PAYS, name="Refund", locks="always")
    for chat, ahead_of in ((watched(SEES, PAYS), ("s2",)), (watched(SEES, catalog=[refund]), ())):
        assert end(chat) == ended(began=1)
        marks = chat.run.last("CallBegan", "despite_lock", "unlocked", "ahead_of")
        assert marks == (True, False, ahead_of)
        assert len(chat.logged("Calls")[1].ignored) == 1


def test_a_lock_that_only_observes_lets_an_early_call_through_and_it_proves_nothing():
    chat = watched(SEES, PAYS, mode="observe")
    assert chat.make()
    assert chat.run.last("CallBegan", "despite_lock", "would_refuse") == (False, True)
    assert chat.run.statuses == ["pending", "pending"]


def test_a_policy_that_only_observes_does_not_keep_a_call_from_closing_its_step():
    trial = policy({"tool": "Bash(pay *)", "require": "false"}, mode="observe")
    chat = watched(PAYS_ONCE, catalog=[trial])
    assert chat.make()
    assert (chat.run.statuses, chat.run.last("CallBegan", "rules")[0].entry) == (["done"], "Shop")


def test_an_unlocked_call_counts_though_its_beginning_was_not_reported():
    assert end(watched(PAYS_ONCE)) == ended(began=1, proves=("s1",))


@pytest.mark.parametrize("outcome", ["failed", "withdrawn"])
def test_a_call_that_failed_or_never_began_leaves_its_step_open_to_another(outcome):
    chat = watched(PAYS_ONCE)
    chat.begin()
    assert end(chat, "pay", outcome) == ended("pay", outcome, began=1)
    assert (chat.run.progress[0].execution.outcome, chat.run.held) == (Outcome.FAILED, [])


@pytest.mark.parametrize(
    ("line", "outcome", "args"),
    [
        ("pay", "unknown", {}),
        ("pay || true", "ok", {}),
        ("pay | tee log", "ok", {}),
        ("pay && mail", "failed", {}),
        ("pay", "ok", {"run_in_background": True}),
    ],
)
@pytest.mark.parametrize("pattern", ["Bash(pay)", {"tool": "Bash", "args": {"command": "pay"}}])
def test_a_call_that_may_have_had_its_one_effect_holds_the_run(pattern, line, outcome, args):
    chat, call = watched(PAYS | {"done_by": [pattern]}), ("Bash", {"command": line, **args})
    chat.begin(call)
    assert end(chat, call, outcome) == ended(line, outcome, began=1, unsure=True)
    assert (chat.run.held, chat.ending.goes_on) == ([("interrupted", "s1")], bool(args))


def test_a_call_that_proves_its_step_by_one_of_its_patterns_is_not_in_doubt():
    chat = watched(PAYS | {"done_by": ["Bash(pay *)", {"tool": "Bash", "result": {"a": 1}}]})
    chat.begin("pay a")
    assert end(chat, "pay a") == ended("pay a", began=1, proves=("s1",))


@pytest.mark.parametrize(("paid", "more"), [(True, {"proves": ("s1",)}), (False, {"unsure": True})])
def test_a_result_other_than_the_one_wanted_is_no_plain_failure(paid, more):
    wanted = {"tool": "Bash", "args": {"command": "pay {{ order }}"}, "result": {"paid": True}}
    chat = watched(PAYS | {"done_by": [wanted, "Bash(confirm)"]}, **ORDER)
    chat.begin("pay 77")
    assert end(chat, "pay 77", result={"paid": paid}) == ended("pay 77", began=1, **more)
    assert bool(chat.run.held) is not paid


def test_a_second_call_holds_the_run_only_if_the_first_one_s_witness_is_another():
    chat = watched(PAYS_ONCE)
    chat.begin()
    assert kinds(begin(chat)) == ["CallRefused"]
    chat.witness = "restarted host"
    chat.begin()
    assert chat.run.held == [("interrupted", "s1")]


def test_a_refusal_for_another_cause_interrupts_nothing():
    chat = watched(PAYS_ONCE, forbids=["Bash(drop)"])
    chat.begin()
    chat.witness = "another host"
    assert kinds(begin(chat, "drop")) == ["CallRefused"]


def test_losing_sight_of_a_call_holds_only_a_step_that_it_leaves_in_doubt():
    chat = watched(PAYS)
    chat.begin()
    assert lose_sight(chat) == []
    chat = watched(PAYS | {"done_by": ["Bash(pay)", "Bash(confirm)"], "check": "true"})
    chat.begin()
    chat.end("confirm")
    assert lose_sight(chat) == []


@pytest.mark.parametrize(("outcome", "status"), [("ok", "done"), ("failed", "in_progress")])
def test_a_call_that_was_only_slow_ends_the_hold_that_took_it_for_interrupted(outcome, status):
    chat = watched(PAYS_ONCE)
    chat.begin()
    lose_sight(chat)
    (hold,) = chat.run.holds
    _, withdrawal = end(chat, "pay", outcome)
    assert withdrawal == ("HoldWithdrawn", {"hold_id": hold.id, "cause": "ended"})
    assert (chat.run.held, chat.run.statuses) == ([], [status])


def test_the_hold_stays_if_the_call_s_end_says_nothing_or_is_another_call_s():
    chat = watched(PAYS_ONCE)
    chat.begin()
    lose_sight(chat)
    assert end(chat, "ls") == ended("ls", while_held=True)
    assert end(chat, "pay", "unknown") == ended("pay", "unknown", began=1, unsure=True)


def test_a_slow_call_ends_the_holds_of_just_the_steps_that_it_proves():
    hidden = {"unlocks": ["Bash(mail)"], "done_by": ["Bash(mail)"]}
    chat = watched(PAYS_ONCE | GROUP, hidden | GROUP, SEES | GROUP)
    chat.begin("mail; pay")
    lose_sight(chat)
    assert end(chat, "mail; pay")[0][1]["proves"] == ("s1", "s3")
    assert chat.run.held == [("interrupted", "s2")]


def test_a_call_s_end_leaves_any_other_hold_on_its_step():
    chat = watched(PAYS_ONCE)
    chat.begin()
    chat.run.do(holds.ask, "Which card?", None, False)
    assert kinds(end(chat)) == ["CallEnded"]


@pytest.mark.parametrize(
    ("result", "goes_on", "status", "cause"),
    [
        (PASSED, True, "done", "locked"),
        (Result(Outcome.FAILED, 1, 0.5, ""), False, "pending", "permit"),
        (Result(Outcome.FAILED, 1, 0.5, ""), True, "in_progress", "repeat"),
        (FAILED, False, "in_progress", "repeat"),
        (None, False, "in_progress", "repeat"),
    ],
)
def test_after_a_time_out_the_check_says_yes_no_or_neither(result, goes_on, status, cause):
    chat = watched(PAYS_ONCE | {"check": "paid"})
    chat.make("pay", "unknown")
    with needing(chat.run.id, "s1"):
        chat.run.do(watching.settle_by_check, "s1", goes_on)
    chat.run.do(watching.settle_by_check, "s1", goes_on, checks={"s1": result})
    assert (chat.run.statuses, chat.cause()) == ([status], cause)
    assert bool(chat.run.held) is (cause == "repeat")


@pytest.mark.parametrize("more", [{}, {"check": "paid", "outputs": {"receipt": {}}}])
def test_a_person_decides_if_no_check_can(more):
    chat = watched(PAYS_ONCE | more)
    chat.make("pay", "unknown")
    assert chat.run.do(watching.settle_by_check, "s1", False) == []


def test_past_the_limit_a_call_that_no_rule_is_about_is_only_counted():
    chat = watched({"done_by": ["Bash(check)"]}, PAYS, forbids=["Bash(drop)"])
    chat.run.state = chat.run.state._replace(calls=CALLS_RECORDED - 1)
    log = end(chat, "ls") + end(chat, "ls") + end(chat, "drop") + end(chat, "check")
    assert kinds(log) == ["CallEnded", "CallCounted", "CallEnded", "CallEnded"]
    chat.end("ls")
    assert (chat.run.calls, chat.run.last_proven) == (CALLS_RECORDED + 4, ())
    assert kinds(begin(chat) + end(chat)) == ["CallBegan", "CallEnded"]


def test_the_oldest_of_too_many_calls_with_no_end_is_given_up():
    chat = watched(PAYS)
    chat.begin()
    key = ("Calls", chat.recorder.id)
    (first,) = chat.memory.open
    others = (first._replace(number=n, in_run=None) for n in range(2, MOST_OPEN))
    chat.streams[key] = chat.memory._replace(open=(first, *others), calls=MOST_OPEN - 1)
    assert kinds(begin(chat)) == ["CallBegan"]
    given_up = {"tool": "Bash", "step": "s1", "outcome": "unknown", "began": 1}
    assert begin(chat)[0] == ("CallEnded", given_up)
    assert len(chat.memory.open) == MOST_OPEN


def test_a_watch_begins_once():
    run = Run(PAYS)
    assert names(run.do(watching.watch)) == ["WatchBegan"]
    assert run.watched is True
    assert run.do(watching.watch) == []


def test_a_watch_ends_the_review_that_stood_in_for_a_call():
    run = Run(SEES)
    with refused("held"):
        run.mark("s1")
    (hold,) = run.holds
    _, withdrawal = run.do(watching.watch)
    assert said(withdrawal) == ("HoldWithdrawn", {"hold_id": hold.id, "cause": "watched"})


def test_a_watch_leaves_an_approval_open():
    assert names(Run(SEES | {"approval": True}).do(watching.watch)) == ["WatchBegan"]


@pytest.mark.parametrize("closed", [[], ["s1"]])
def test_a_watch_leaves_a_review_that_the_agent_asked_for(closed):
    run = Run(PAYS if closed else SEES)
    run.work(*closed)
    run.do(holds.ask, "Is this right?", None, True)
    assert names(run.do(watching.watch)) == ["WatchBegan"]


def test_a_call_belongs_to_the_step_whose_key_it_used_unless_a_rule_was_against_it():
    never = policy({"tool": "Bash(pay all)", "require": "false"})
    trial = policy({"tool": "Bash(pay *)", "require": "false"}, name="Trial", mode="observe")
    chat = watched(GROUP, PAYS | GROUP, catalog=[never, trial])
    chat.begin("pay one")
    assert chat.run.last("CallBegan", "step", "unlocked") == ("s2", True)
    chat.begin("pay all")
    assert chat.run.last("CallRefused", "would_refuse")
    chat.end("pay all")
    assert chat.run.last("CallBegan", "step", "unlocked") == ("s1", False)


@pytest.mark.parametrize(
    ("wanted", "why"),
    [({}, ""), ({"on": date(2030, 1, 1)}, 'its result must have {"on": "2030-01-01"}')],
)
def test_a_call_that_did_not_prove_its_step_is_told_what_result_was_wanted(wanted, why):
    chat = watched({"done_by": [{"tool": "pay", "result": wanted}]})
    chat.make(("pay", {}), result={"isError": True})
    assert chat.ending.unproven == {"s1": why}


@pytest.mark.parametrize(("outcome", "unsure"), [("ok", ()), ("failed", ()), ("unknown", ("s1",))])
def test_a_run_knows_which_steps_its_last_call_left_in_doubt(outcome, unsure):
    chat = watched(PAYS_ONCE, "After")
    chat.make("pay", outcome)
    assert chat.run.last_unsure == unsure
    assert CallCounted(**ACT).mutate(chat.run.state).last_unsure == ()


def test_a_call_s_end_proves_and_interrupts_nothing_once_its_step_has_closed():
    for then in (Chat.end, lambda it: it.recorder.end_turn()):
        chat = watched(PAYS_ONCE, "After")
        chat.begin()
        chat.run.do(steps.waive, "s1", "It is paid")
        then(chat)
        assert (chat.run.last_proven, chat.run.holds) == ((), ())


def test_a_call_that_is_made_while_the_run_is_held_is_no_sign_of_work_on_its_step():
    chat = watched({"approval": True}, forbids=["drop"])
    chat.end("ls")
    assert chat.run.called_at is None


@pytest.mark.parametrize(("is_watched", "words"), [(False, "reports none"), (True, "none was")])
def test_a_review_of_a_call_that_was_not_seen_says_whether_it_could_have_been(is_watched, words):
    run = Run(SEES, start={"watched": is_watched})
    with pytest.raises(Refused):
        run.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE)
    assert words in run.holds[0].reason
