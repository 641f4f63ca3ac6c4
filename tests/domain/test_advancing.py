"""What a run does by itself, and what it needs next."""

from datetime import timedelta

import pytest

from bythebook.domain.progress import Outcome
from bythebook.domain.run import answers, ending, holds, steps
from bythebook.domain.run.actions import next_action
from bythebook.domain.run.advance import is_at_rest, needs_roles
from bythebook.domain.run.events import CallBegan, CallEnded, TaskLaunched
from support.rules import ACT, PASSED, Run, at, document, names

MAKE, CHECKED, GROUP = {"run": "make"}, {"check": "test -e x"}, {"parallel": "g"}
WAIT, PAY = {"wait": 60}, {"done_by": ["pay"]}
PINNED = {"approval": {"pins": ["*.sql"]}}
PAYING = CallBegan(**ACT, tool="pay", step="s1", once_only=("s1",), key="k", witness="w")


def paid(step="s1"):
    return CallEnded(**ACT, tool="pay", step=step, outcome="ok", proves=(step,))


def test_a_wait_begins_when_the_run_comes_to_it():
    run = Run("First", WAIT)
    assert run.due_at is None
    run.work("s1")
    assert run.due_at == run.now + timedelta(seconds=60)
    assert next_action(run.state) == ("sleep", ("s2",))


def test_a_step_that_only_waits_closes_itself_on_time():
    run = Run(WAIT, "After")
    run.go_on(59)
    assert run.current == ["s1"]
    run.go_on()
    assert run.progress[0][:4] == ("done", at(61), "The wait is over.", "proven")
    assert (run.current, run.due_at) == (["s2"], None)


@pytest.mark.parametrize(
    ("more", "action"),
    [
        (MAKE, "execute"),
        (CHECKED, "verify"),
        (PAY, "ask_person"),
        ({"unlocks": ["pay"]}, "ask_person"),
        ({"outputs": {"file": {}}}, "ask_person"),
        (CHECKED | PAY, "ask_person"),
        (CHECKED | {"unlocks": ["pay"]}, "ask_person"),
        (CHECKED | {"outputs": {"file": {}}}, "ask_person"),
    ],
)
def test_a_step_that_has_more_to_do_stays_open_after_its_wait(more, action):
    run = Run(WAIT | more)
    assert next_action(run.state).kind == "sleep"
    run.go_on(60)
    assert (next_action(run.state), run.due_at) == ((action, ("s1",)), None)


def test_the_waits_of_a_group_run_side_by_side():
    run = Run(GROUP | CHECKED, GROUP | PINNED | WAIT, GROUP | WAIT, GROUP | {"wait": 30})
    assert [run.waits_until(step) for step in run.step_ids] == [None, None, at(61), at(31)]
    assert run.due_at == at(31)


def test_a_wait_begins_only_once_its_step_is_approved():
    run = Run(WAIT | {"approval": True})
    assert run.due_at is None
    run.answer("approve")
    assert run.due_at == run.now + timedelta(seconds=60)


def test_a_wait_does_not_end_while_the_run_is_held_or_has_a_failed_step():
    held, broken = Run(WAIT), Run(GROUP | WAIT, GROUP)
    held.do(holds.ask, "Is this right?", None, False)
    broken.mark("s2", "failed")
    for run in (held, broken):
        run.go_on(60)
        assert run.is_open("s1")
    assert broken.due_at is None


def test_a_step_closes_when_its_call_is_seen_to_succeed():
    run = Run(PAY, PAY)
    run.happen(paid())
    assert run.progress[0][:4] == ("done", run.now, "The host saw its call succeed.", "observed")
    assert run.current == ["s2"]


def test_a_call_does_not_close_a_step_whose_task_is_running():
    run = Run(PAY)
    run.happen(TaskLaunched(**ACT, step="s1", host="h", ref="1", description="Build"), paid())
    assert run.current == ["s1"]


def test_a_call_that_is_running_holds_the_run_only_once_that_has_failed():
    run = Run(PAY | {"undo": {"title": "Refund"} | PAY})
    run.happen(PAYING)
    assert run.holds == ()
    run.fail()
    assert run.held == [("interrupted", "s1")]
    run.answer("done")
    run.happen(PAYING.model_copy(update={"step": "s1u", "once_only": ("s1u",)}))
    assert run.holds == ()


def test_a_call_whose_end_proves_nothing_holds_the_run():
    run = Run(PAY)
    unknown = CallEnded(**ACT, tool="pay", step="s1", outcome="unknown", began=1, unsure=True)
    run.happen(PAYING, unknown)
    assert run.held == [("interrupted", "s1")]


def test_a_command_that_could_not_begin_holds_the_run():
    run = Run(MAKE)
    run.take_lease()
    run.attempt("s1", PASSED._replace(outcome=Outcome.NOT_BEGUN))
    assert run.held == [("waiting", "s1")]
    assert "could not begin" in run.holds[0].reason


def test_a_run_fails_when_an_approval_expires():
    run = Run({"approval": {"expires": 60}})
    assert run.due_at == at(61)
    run.go_on(60)
    assert (run.status, run.reason) == ("failed", 'Step s1 "No. 1" was not approved in time.')
    assert run.last("HoldWithdrawn", "hold_id", "cause") == (run.past_holds[0].id, "expired")


def test_an_approval_is_asked_again_when_what_it_covered_changes():
    run = Run({"approval": True})
    run.answer("approve")
    run.do(answers.move, "/elsewhere")
    assert names(run.history[-2:]) == ["ApprovalVoided", "HoldOpened"]


def test_a_command_that_reads_a_field_waits_for_it():
    run = Run({"check": 'test "$FIELD_TAG"', "approval": True}, {"wait_for": "tag"})
    assert (run.held, run.holds[0].field) == ([("waiting", "s1"), ("confirmation", "s1")], "tag")
    assert run.holds[0].reason == 'Step s1 "No. 1" waits for the field tag.'


def test_it_does_not_wait_for_a_field_whose_name_only_begins_alike():
    assert Run({"run": 'echo "$FIELD_TAG_NAME"'}, {"wait_for": "tag"}).holds == ()


def test_it_does_not_wait_before_its_condition_is_decided():
    assert Run({"run": 'echo "$FIELD_TAG"', "if": "It rains"}, {"wait_for": "tag"}).holds == ()


def test_policies_matter_only_while_a_current_step_has_a_role():
    run = Run("First", MAKE | {"role": "ops"})
    assert not needs_roles(run.state)
    run.work("s1")
    assert needs_roles(run.state)


@pytest.mark.parametrize(
    ("titled", "action"),
    [
        ((GROUP, GROUP | MAKE, GROUP | MAKE), ("execute", ("s2", "s3"))),
        ((GROUP, GROUP | CHECKED, GROUP | WAIT), ("ask_person", ("s1", "s2"))),
        (({"if": "It rains"},), ("answer", ("s1",))),
        (({"if": {"check": "true"}},), ("decide", ("s1",))),
        ((GROUP | MAKE, GROUP | PINNED), ("decide", ("s2",))),
        (({"approval": True},), ("wait", ())),
    ],
)
def test_the_next_action(titled, action):
    assert next_action(Run(*titled).state) == action


def test_an_approved_command_is_to_be_executed():
    run = Run(MAKE | {"approval": True})
    run.answer("approve")
    assert next_action(run.state) == ("execute", ("s1",))


def test_a_used_protocol_s_post_check_needs_only_its_check():
    sub = document("In", post_checks=[CHECKED, "Looks right"], name="Sub")
    run = Run({"uses": "Sub"}, used={"Sub": sub})
    run.work("s1.1")
    assert next_action(run.state) == ("verify", ("s1.p1",))
    run.mark("s1.p1", checks={"s1.p1": PASSED})
    assert next_action(run.state) == ("ask_person", ("s1.p2",))


def test_a_person_answers_for_the_post_checks_that_have_no_check_and_then_the_run_finishes():
    run = Run("One", post_checks=[CHECKED, "Looks right"])
    run.work("s1")
    assert next_action(run.state) == ("ask_person", ("p2",))
    run.do(holds.need_person, ["p2"])
    run.answer("done", "It does")
    assert next_action(run.state) == ("finish", ())


def test_a_run_with_a_failed_step_is_to_be_failed_and_then_needs_nothing():
    run = Run()
    run.mark("s1", "failed")
    assert next_action(run.state) == ("fail", ())
    run.do(ending.fail, "It broke")
    assert next_action(run.state) == ("wait", ())


def test_a_wait_keeps_what_is_known_of_its_step():
    run = Run("First", WAIT | CHECKED)
    run.do(steps.give_feedback, "s2", "Be patient")
    run.work("s1")
    run.go_on(60)
    assert (run.progress[1].waited, run.progress[1].feedback) == (True, "Be patient")


def test_an_approval_that_expires_is_due_in_a_run_that_also_waits():
    assert Run({"approval": {"expires": 30}}, WAIT).due_at == at(31)


def test_a_run_is_at_rest_at_a_plain_step_and_once_it_has_ended():
    assert is_at_rest(Run(MAKE, WAIT).state)
    assert is_at_rest(Run(WAIT).fail())


@pytest.mark.parametrize(
    "step", [PINNED, WAIT, {"role": "dba"}, {"if": "It rains"}, {"outputs": {"x": {}}}]
)
def test_it_is_not_at_a_step_that_may_move_by_itself(step):
    assert not is_at_rest(Run(step).state)


def test_nor_while_it_is_held_rolls_back_or_has_an_effect_to_account_for():
    held, undoing, paying = Run(), Run({"undo": {"title": "Undo"}}, "Two"), Run(PAY)
    held.do(holds.ask, "Which one?", None, False)
    undoing.work("s1")
    paying.happen(PAYING)
    doubts = {"restored": True}, {"called_early": ("s1",)}, {"effects": {"mark": ("run", "s1")}}
    runs = held.state, undoing.fail(), paying.state, *(Run().state._replace(**d) for d in doubts)
    assert list(filter(is_at_rest, runs)) == []


def test_an_approver_is_told_of_a_check_that_already_passes_and_the_log_has_it():
    run = Run(CHECKED | {"approval": True})
    run.go_on(works=True, checks={"s1": PASSED})
    assert "already passes" in run.holds[0].reason
    assert run.last("CheckRan", "step", "outcome") == ("s1", "succeeded")
