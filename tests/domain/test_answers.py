"""Answers to the holds that lie between steps, and to those that wait for an output."""

import pytest

from bythebook.domain.run import answers, ending, holds, steps
from support.rules import FAILED, PASSED, Run, document, names, refused

ASKS, CHECKS = {"if": "It is full"}, {"if": {"check": "test -e x"}}
NEEDS_FILE = ({"outputs": {"file": {"pattern": r"\w+\.sql"}}}, "Apply {{ file }}")


def questioned():
    run = Run(ASKS, "Two")
    run.do(holds.need_person, [])
    return run


def with_broken_condition():
    run = Run(CHECKS, "Two")
    run.go_on(works=True, checks={("s1", "if"): FAILED})
    return run


def without_file():
    run = Run(*NEEDS_FILE)
    run.do(steps.waive, "s1", "Moot")
    return run


def test_the_executor_puts_a_question_to_a_person():
    run = questioned()
    assert run.held == [("question", "s1")]
    assert run.holds[0].reason == 'Step s1 "No. 1" asks whether this holds: It is full'


def test_a_condition_that_the_engine_decides_is_no_question():
    assert Run(CHECKS).do(holds.need_person, []) == []


@pytest.mark.parametrize("held", [questioned, with_broken_condition])
@pytest.mark.parametrize(("choice", "to_do"), [("yes", ["No. 1", "Two"]), ("no", ["Two"])])
def test_a_person_s_yes_or_no_decides_a_condition_as_a_claim(held, choice, to_do):
    run = held()
    run.answer(choice, "I looked")
    assert (run.holds, run.to_do) == ((), to_do)
    assert run.last("ConditionDecided", "evidence", "reason", "by") == (
        "claimed",
        "I looked",
        "bob",
    )


def test_a_condition_that_is_retried_is_tested_again():
    run = with_broken_condition()
    assert names(run.answer("retry", works=True, checks={("s1", "if"): PASSED})) == ["HoldAnswered"]
    assert run.last("ConditionDecided", "holds", "evidence") == (True, "proven")


@pytest.mark.parametrize("choice", ["yes", "no"])
def test_with_four_eyes_the_starter_may_answer_a_question_but_not_for_a_check(choice):
    questioned().answer(choice, by="ana", four_eyes=True)
    with refused("four_eyes"):
        with_broken_condition().answer(choice, by="ana", four_eyes=True)


def test_failing_at_a_question_fails_the_run_and_not_a_step_that_was_never_reached():
    run = questioned()
    assert names(run.answer("fail", "Nobody knows")) == ["HoldAnswered", "Failed"]
    assert (run.reason, run.failed_step) == ("Nobody knows", None)


def test_nothing_passes_an_open_question():
    run = Run(ASKS, "Two")
    with refused("out_of_order", 'Before step 2 "Two", answer', "holds: It is full"):
        run.mark("s2")
    with refused("steps_open", "\n- and decide has answered whether this holds: It is full"):
        run.do(ending.finish, "All well")


def test_a_field_gives_the_output_that_a_hold_waits_for():
    run = without_file()
    with refused("invalid_parameter", "file must match"):
        run.do(answers.set_field, "file", "a.txt")
    run.do(answers.set_field, "file", "a.sql")
    assert (run.to_do, run.fields, run.holds) == (["Apply a.sql"], {}, ())
    assert run.past_holds[0].answer[:2] == ("resolved", "file is set.")


def test_any_other_field_is_only_a_field():
    run = without_file()
    run.do(holds.ask, "Which ticket?", "ticket", False)
    assert names(run.do(answers.set_field, "ticket", "T-1")) == ["FieldSet", "HoldAnswered"]


def test_a_sweep_does_not_take_an_earlier_field_for_the_output_of_that_name():
    run = Run(*NEEDS_FILE)
    run.do(answers.set_field, "file", "a.sql")
    run.do(steps.waive, "s1", "Moot")
    assert run.do(answers.wake) == []
    run.do(answers.set_field, "file", "a.sql")
    assert run.to_do == ["Apply a.sql"]


@pytest.mark.parametrize(("asked", "to_do"), [(True, ["Clean"]), (False, [])])
def test_a_step_that_fails_at_a_wait_is_undone_only_if_the_agent_was_at_work_on_it(asked, to_do):
    run = Run({"undo": {"title": "Clean"}, "wait_for": None if asked else "ticket"})
    if asked:
        run.do(holds.ask, "Which one?", None, False)
    run.answer("fail")
    assert run.to_do == to_do


def test_a_person_who_says_that_a_step_is_done_has_begun_it_though_its_check_refuses():
    run = Run({"check": "test -e x", "undo": {"title": "Clean"}})
    run.do(holds.need_person, ["s1"])
    with refused("check_failed"):
        run.answer("done", "Did it", checks={"s1": FAILED})
    run.fail()
    assert run.to_do == ["Clean"]


def test_failing_at_a_heading_s_hold_closes_no_step_as_failed():
    inner = document("One", name="Inner", params={"env": {"choices": ["staging"]}})
    step = {"uses": "Inner", "with": {"env": "{{ env }}"}}
    run = Run(step, used={"Inner": inner}, params={"env": {"default": "production"}})
    assert run.held == [("waiting", "s1")]
    assert names(run.answer("fail")) == ["HoldAnswered", "Failed"]
