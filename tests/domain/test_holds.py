"""Holds: when they open, and what each answer does."""

import pytest

from bythebook.domain.errors import Refused
from bythebook.domain.ids import derived_id
from bythebook.domain.progress import Progress
from bythebook.domain.roles import RolePolicy, Roles
from bythebook.domain.run import answers, ending, holds, starting, steps
from bythebook.domain.run.actions import next_action
from bythebook.domain.run.events import FieldSet
from bythebook.domain.run.state import Answer
from support.rules import FAILED, PASSED, Run, names, refused

APPROVED, CHECKED = {"approval": True}, {"check": "test -e x"}
WAITS, DBA = {"wait_for": "ticket"}, {"run": "psql", "role": "dba"}


def ask(run, question="Which one?", field=None, review=False):
    return run.do(holds.ask, question, field, review)


def test_a_step_that_needs_approval_holds_the_run_once_it_is_reached():
    run = Run("One", APPROVED)
    assert run.holds == ()
    run.mark("s1")

    (hold,) = run.holds
    assert (hold.kind, hold.step_id, hold.opened_at) == ("confirmation", "s2", run.now)
    assert hold.reason == 'Step s2 "No. 2" needs approval.'
    with refused("held", f"(confirmation, hold {hold.id[:8]}): {hold.reason}"):
        run.mark("s2", "in_progress")
    assert [(e.code, e.step, e.attempted) for e in run.log] == [("held", "s2", "in_progress")]


def test_an_approval_covers_one_step_and_is_not_asked_for_again():
    run = Run(APPROVED, APPROVED)
    (hold,) = run.holds

    run.answer("approve", "Go on")

    answered = run.hold(hold.id)
    assert answered.status == "answered"
    assert answered.answer == Answer("approve", "Go on", "bob", "cli", run.now)
    assert (run.holds, run.statuses) == ((), ["pending", "pending"])
    with refused("hold_closed", f"Hold {hold.id[:8]} was already answered: approve, by bob"):
        run.answer("reject", hold=answered)
    run.mark("s1")
    assert run.held == [("confirmation", "s2")]
    assert run.hold(run.holds[0].id) == run.holds[0]
    assert run.hold("another") is None


def test_hold_ids_differ_within_a_run_and_between_runs():
    runs = [Run(APPROVED | WAITS | DBA, APPROVED, id=run_id) for run_id in "ab"]
    for run in runs:
        run.do(steps.waive, "s1", "Moot")
    ids = [hold.id for run in runs for hold in run.past_holds + run.holds]
    assert ids == [derived_id(run_id, number) for run_id in "ab" for number in "1234"]


def test_skip_waives_the_step_and_reject_fails_the_run():
    run = Run(APPROVED, APPROVED)
    run.answer("skip")
    words = "bob answered skip to a confirmation hold."
    assert run.progress[0] == Progress(
        "skipped", run.now, words, "claimed", "waived", closed_by="bob"
    )
    run.answer("reject", "Too risky")
    assert (run.status, run.reason) == ("failed", "Too risky")
    assert run.progress[1].skip_cause == "abandoned"


def test_a_note_with_no_choice_is_guidance_for_that_hold():
    run = Run(APPROVED | WAITS)
    first, second = run.holds
    run.answer(None, "Ask Eve")
    given = Answer(None, "Ask Eve", "bob", "cli", run.now)
    assert run.holds == (first._replace(guidance=(given,)), second)
    run.answer(None, "Or Sam")
    assert [said.note for said in run.holds[0].guidance] == ["Ask Eve", "Or Sam"]


@pytest.mark.parametrize(("choice", "note"), [("done", "Yes"), (None, " ")])
def test_an_unknown_choice_is_refused(choice, note):
    run = Run(APPROVED)
    with refused("unknown_choice", "approve, skip, reject"):
        run.answer(choice, note)
    assert run.log == []


def test_one_member_that_needs_approval_holds_its_whole_group():
    run = Run({"parallel": "g"}, APPROVED | {"parallel": "g"})
    assert run.held == [("confirmation", "s2")]
    with refused("held"):
        run.mark("s1")


def test_closing_a_step_withdraws_its_holds_and_no_other():
    run = Run(*[APPROVED | {"parallel": "g"}] * 2)
    run.do(steps.waive, "s1", "Moot")
    assert run.held == [("confirmation", "s2")]
    assert [(hold.step_id, hold.status) for hold in run.past_holds] == [("s1", "withdrawn")]


def test_no_hold_opens_after_a_step_has_failed():
    run = Run("One", APPROVED)
    run.mark("s1", "failed")
    assert run.holds == ()
    with refused("step_failed"):
        ask(run)


def test_a_role_asks_unless_it_has_a_policy():
    run = Run(DBA)
    assert run.held == [("permission", "s1")]
    assert run.holds[0].reason.startswith('Step s1 "No. 1" runs a command, and its role, dba,')
    run.answer("approve")
    assert run.holds == ()
    assert Run(DBA, roles=Roles({"dba": RolePolicy.ALLOW})).holds == ()
    assert Run({"role": "dba"}).holds == ()


def test_each_kind_of_hold_needs_its_own_answer():
    run = Run(APPROVED | DBA, roles=Roles({"dba": RolePolicy.ALLOW}))
    run.roles = Roles({})
    run.answer("approve")
    assert run.held == [("permission", "s1")]


def test_a_wait_ends_by_an_answer():
    run = Run(WAITS, WAITS)
    assert run.holds[0].reason == 'Step s1 "No. 1" waits for the field ticket.'
    run.answer("resolved")
    run.mark("s1")
    run.answer("fail", "It never came")
    assert (run.status, run.failed_step) == ("failed", "s2")
    assert run.progress[1] == Progress(
        "failed", run.now, "It never came", "claimed", closed_by="bob"
    )


def test_setting_a_field_releases_only_the_waits_for_it():
    run = Run({"wait_for": "other", "parallel": "g"}, WAITS | {"parallel": "g"}, WAITS)
    assert names(run.do(answers.set_field, "ticket", "T-1")) == ["FieldSet", "HoldAnswered"]
    assert run.do(answers.set_field, "ticket", "T-1") == []

    assert run.held == [("waiting", "s1")]
    run.do(answers.set_field, "other", "x")
    run.mark("s1")
    run.mark("s2")
    assert (run.holds, run.fields) == ((), {"ticket": "T-1", "other": "x"})


def test_a_sweep_releases_a_wait_whose_field_an_earlier_release_set():
    run = Run(WAITS)
    run.do(lambda _, caller: [FieldSet(**caller.metadata, field="ticket", value="T-1")])
    assert run.held == [("waiting", "s1")]
    assert [event.choice for event in run.do(answers.wake)] == ["resolved"]


def test_a_sweep_never_gives_permission():
    run = Run(WAITS | APPROVED | DBA)
    run.do(answers.set_field, "ticket", "T-1")
    assert names(run.do(answers.wake)) == ["WakeWithheld"]
    withheld = [(hold.kind, hold.wake_withheld) for hold in run.holds]
    assert withheld == [("confirmation", False), ("permission", True)]
    assert run.do(answers.wake) == []


@pytest.mark.parametrize("value", [" ", "a\0b"])
def test_a_field_needs_a_value_that_a_command_can_be_given(value):
    with refused("invalid_argument", "ticket"):
        Run().do(answers.set_field, "ticket", value)


def test_asking_again_yields_the_same_hold():
    run = Run()
    for field, review in [(None, False), ("ticket", False), (None, True)]:
        (opened,) = ask(run, field=field, review=review)
        assert ask(run, "In other words?", field, review) == []
        assert (opened.step, opened.reason, opened.asked_by_agent) == ("s1", "Which one?", True)
    assert [hold.kind for hold in run.holds] == ["waiting", "waiting", "review"]
    found = [
        holds.asked(run.state, *how) for how in [(None, False), ("ticket", False), (None, True)]
    ]
    assert found == list(run.holds)


def test_a_question_is_not_blank_and_does_not_wait_for_what_is_there():
    run = Run()
    run.do(answers.set_field, "ticket", "T-1")
    with refused("question_required"):
        ask(run, " ")
    with refused("field_set", "T-1"):
        ask(run, field="ticket")
    with refused("invalid_argument"):
        ask(run, field="free text")


def test_a_reply_from_the_user_answers_only_the_agent_s_plain_question():
    run = Run(WAITS | APPROVED)
    ask(run, field="ticket")
    ask(run, review=True)
    before = run.holds
    ask(run)

    assert [event.choice for event in run.do(answers.hear_user)] == ["resolved"]
    assert run.holds == before


def test_an_answer_to_the_agent_s_own_question_does_not_stand_for_a_review():
    run = Run(CHECKED)
    ask(run, review=True)
    run.answer("approve")
    with refused("held"):
        run.mark("s1", checks={"s1": None})


def test_a_question_about_no_step_can_fail_the_run():
    run = Run("One")
    run.mark("s1")
    ask(run)
    assert names(run.answer("fail")) == ["HoldAnswered", "Failed"]


def test_a_person_s_work_needs_a_note_and_its_check():
    run = Run("One", CHECKED)
    run.do(holds.need_person, ["s1"])
    assert (run.held, run.holds[0].reason) == ([("manual", "s1")], 'Step s1 "One" needs a person.')
    with refused("validation_required", "step done"):
        run.answer("done")
    run.answer("done", "Did it")
    assert run.progress[0] == Progress(
        "done", run.now, "Did it", "claimed", begun=1, closed_by="bob"
    )

    run.do(holds.need_person, ["s2"])
    with refused("check_failed"):
        run.answer("done", "Did it", checks={"s2": FAILED})
    assert run.held == [("manual", "s2")]
    run.answer("done", "Did it", checks={"s2": PASSED})
    assert run.progress[1].evidence == "proven"


def test_the_executor_needs_a_person_for_post_checks_with_no_check():
    run = Run("One", post_checks=["Up", CHECKED, "Quiet"])
    run.do(steps.waive, "p3", "Moot")
    run.mark("s1")
    assert next_action(run.state) == ("ask_person", ("p1",))
    run.do(holds.need_person, ["p1"])
    assert run.holds[0].reason == 'Post-check p1 "Up" needs a person.'


def test_where_nobody_may_run_a_check_a_review_stands_in_for_it():
    run = Run(CHECKED, CHECKED)
    with refused("held", 'the check of step 1 "No. 1"'):
        run.mark("s1", note="I looked", checks={"s1": None})
    assert run.held == [("review", "s1")]
    assert run.holds[0].reason.startswith('Step s1 "No. 1" has a check')
    assert run.holds[0].reason.endswith("may run. ana says: I looked")
    run.answer("approve")
    run.mark("s1", checks={"s1": None})
    assert run.progress[0].evidence == "claimed"


def test_post_checks_are_put_to_review_all_at_once():
    run = Run("One", post_checks=[CHECKED, "Up", CHECKED, CHECKED])
    run.mark("s1")
    run.do(steps.waive, "p4", "Moot")
    nobody = {"p1": None, "p3": None}
    with refused("held"):
        run.do(ending.finish, "All well", checks=nobody)
    assert run.held == [("review", "p1"), ("review", "p3")]
    assert run.holds[0].reason.endswith("ana says: All well")
    run.answer("approve")
    run.answer("approve")
    run.do(ending.finish, "All well", checks=nobody)
    assert "The check was not run" in run.progress_of("p1").validation


@pytest.mark.parametrize("person", ["ANA", "cho"])
def test_with_four_eyes_neither_starter_nor_worker_lets_a_step_through(person):
    run = Run(APPROVED, {"run": "make"})
    run.do(starting.hand_over, "Eve", "chat")
    run.do(starting.hand_over, "cho", "chat")
    terms = {"by": person, "four_eyes": True}
    for choice in ("approve", "skip"):
        with refused("four_eyes", f"{person} started, requested or took part"):
            run.answer(choice, **terms)
    with refused("four_eyes"):
        run.do(steps.waive, "s1", "Moot", **terms)
    run.answer("skip", by="eve", four_eyes=True)  # she had it, and did nothing
    run.interrupt("s2")
    with refused("four_eyes"):
        run.answer("done", **terms)
    run.answer("fail", **terms)
    assert run.status == "failed"


@pytest.mark.parametrize("step", [APPROVED, {"run": "make", "role": "dba"}])
def test_with_four_eyes_what_was_approved_keeps_its_fields(step):
    """Commands read fields as they do parameters."""
    run = Run(step, "Two")
    run.do(answers.set_field, "target", "staging", four_eyes=True)
    run.answer("approve")
    with refused("four_eyes"):
        run.do(answers.set_field, "target", "production", four_eyes=True)
    run.do(answers.set_field, "target", "preview", by="bob", four_eyes=True)
    run.do(steps.waive, "s1", "Moot")
    run.do(answers.set_field, "target", "production", four_eyes=True)
    assert run.fields == {"target": "production"}


def test_four_eyes_leave_a_person_their_own_work():
    run = Run()
    run.do(holds.need_person, ["s1"])
    run.answer("done", "Did it", by="ana", four_eyes=True)
    assert run.statuses[0] == "done"


def test_an_approval_leaves_its_step_as_it_was():
    """Only "retry" forgets that a command has run."""
    run = Run({"run": "make"})
    run.take_lease()
    run.attempt("s1", PASSED)
    before = run.progress
    ask(run, review=True)
    run.answer("approve")
    assert run.progress == before


def test_a_post_check_that_was_approved_is_not_put_to_review_again():
    run = Run("One", post_checks=[CHECKED, CHECKED])
    run.mark("s1")
    run.do(
        lambda run, caller: holds.opened(run, [holds.HoldRequest("review", "p2", "Well?")], caller)
    )
    run.answer("approve")
    with refused("held"):
        run.do(ending.finish, "All well", checks={"p1": None})
    assert run.held == [("review", "p1")]


@pytest.mark.parametrize(
    ("note", "end"), [("I looked", "may run. bob says: I looked"), ("", "may run.")]
)
def test_a_person_s_word_for_a_check_that_nobody_may_run_goes_to_review_too(note, end):
    run = Run(CHECKED | {"run": "make"})
    run.interrupt("s1")
    with refused("held"):
        run.answer("done", note, checks={"s1": None})
    assert run.held == [("interrupted", "s1"), ("review", "s1")]
    assert run.holds[1].reason.endswith(end)


def test_a_stall_on_a_denied_role_holds_that_role_s_step():
    member = {"run": "make", "parallel": "g"}
    run = Run(member, member | {"role": "dba"}, roles=Roles({"dba": RolePolicy.DENY}))
    with pytest.raises(Refused) as denied:
        run.start_command("s1")
    run.do(holds.stalled, denied.value)
    assert run.held == [("waiting", "s2")]


def test_a_stall_holds_the_step_that_is_blocked_or_else_the_current_one():
    run = Run(CHECKED | {"parallel": "g"}, CHECKED | {"parallel": "g"})
    with pytest.raises(Refused) as failed:
        run.mark("s2", checks={"s2": FAILED})
    other = Refused("secret_missing", "Set the key.")
    for refusal in (failed.value, other):
        run.do(holds.stalled, refusal)
    assert run.held == [("waiting", "s2")]
    run.do(steps.waive, "s2", "Moot")
    assert run.do(holds.stalled, failed.value) == []
    run.do(holds.stalled, other)
    assert (run.held, run.holds[0].reason[:12]) == ([("waiting", "s1")], "Set the key.")
    run.answer("resolved")
    run.do(steps.waive, "s1", "Moot")
    run.do(holds.stalled, other)
    assert run.held == [("waiting", None)]


def test_a_need_that_is_listed_twice_opens_one_hold():
    run = Run()
    run.do(holds.need_person, ["s1", "s1"])
    assert run.held == [("manual", "s1")]


def test_a_long_claim_is_cut_in_its_review_and_a_long_reason_in_a_refusal():
    run = Run(CHECKED)
    with refused("held"):
        run.mark("s1", note="x" * 2_000, checks={"s1": None})
    assert run.holds[0].reason.endswith(f"says: {'x' * 999}…")
    with refused("held", f": {run.holds[0].reason[:399]}… Only"):
        run.mark("s1")
