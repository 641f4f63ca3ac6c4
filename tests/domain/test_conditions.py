"""Conditions, and the choice among the options of a `one_of`."""

import pytest

from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run import holds, steps
from bythebook.domain.run.guards import Result
from support.guard import watched
from support.rules import FAILED, PASSED, Run, document, names, needing, refused

ENV = {"params": {"env": {"default": "live"}}}
LIVE, DEV = ({"if": {"value": "env", "is": [env]}} for env in ("live", "dev"))
ASKED, CHECKED = {"if": "It is raining"}, {"if": {"check": "test -e x"}}
NO = Result(Outcome.FAILED, 1, 0.5, "")


def options(*conditions):
    return {"one_of": [{"title": "ABC"[n]} | each for n, each in enumerate(conditions)]}


def checked(result):
    run = Run(CHECKED, "After")
    run.go_on(works=True, checks={("s1", "if"): result})
    return run


def test_a_step_whose_condition_holds_is_to_be_done():
    run = Run(LIVE, **ENV)
    assert run.current == ["s1"]
    assert run.rulings == ((("if", "s1"), True, "proven", "env is 'live'.", "ana", run.now),)


def test_a_step_whose_condition_does_not_hold_is_left_out_with_the_reason():
    run = Run(DEV, "After", **ENV)
    assert run.progress[0][:5] == ("skipped", run.now, "env is 'live'.", "proven", "not_applicable")
    assert run.last("StepClosed", "decided_by") == "s1"
    assert (run.current, run.deviations, run.steps_begun) == (["s2"], (), 0)


def test_a_condition_is_decided_only_when_the_run_comes_to_it():
    run = Run("First", DEV, **ENV)
    assert (run.rulings, run.undecided, run.question) == ((), None, None)
    run.work("s1")
    assert run.statuses == ["done", "skipped"]


def test_a_heading_that_is_left_out_takes_its_steps_and_their_questions_with_it():
    within = [{"title": "In"} | ASKED, {"title": "Plain"}, {"title": "Last"} | options(ASKED)]
    run = Run(DEV | {"steps": within}, ASKED, **ENV)
    assert run.statuses == ["skipped", "skipped", "skipped", "pending"]
    assert run.agenda == (("if", "s2"), ("do", "s2"))


def test_a_condition_in_words_is_a_question_and_its_answer_a_claim():
    run = Run({"if": "{{ env }} is busy"}, **ENV)
    assert (run.question, run.current) == ("live is busy", [])
    run.decide(True, "The graph is red", by="bob")
    assert run.rulings[0][1:6] == (True, "claimed", "The graph is red", "bob", run.now)
    assert (run.question, run.current) == (None, ["s1"])


def test_an_answer_of_no_leaves_the_step_out_as_a_claim():
    run = Run(ASKED)
    run.decide(False, "It is dry")
    assert run.progress[0][:5] == ("skipped", run.now, "It is dry", "claimed", "not_applicable")


def test_an_answer_needs_a_question_and_a_reason():
    for run in (Run(), Run(CHECKED)):
        with refused("no_question", "no question"):
            run.decide(True)
    with refused("reason_required", "needs a reason"):
        Run(ASKED).decide(True, " ")


def test_nobody_answers_for_a_run_that_another_drives():
    run = Run(ASKED)
    run.take_lease()
    with refused("busy"):
        run.decide(True, epoch=None)


def test_a_run_whose_step_has_failed_has_no_question():
    run = Run("First", ASKED)
    run.mark("s1", "failed")
    assert run.question is None
    with refused("step_failed", "step 1"):
        run.decide(True)


@pytest.mark.parametrize(("answer", "choice"), [(True, "yes"), (False, "no")])
def test_an_answer_also_closes_the_hold_that_asked_a_person(answer, choice):
    run = Run(ASKED)
    run.do(holds.need_person, [])
    run.decide(answer, "I looked")
    assert (run.holds, run.past_holds[0].answer[:2]) == ((), (choice, "I looked"))


def test_an_answer_does_not_get_past_another_hold():
    run = Run(ASKED)
    run.do(holds.ask, "Which region?", None, False)
    with refused("held", "Which region?"):
        run.decide(True)
    assert run.last("AttemptRefused", "step", "attempted") == (None, "decide")


def test_a_decision_lets_the_same_refusal_be_logged_again():
    run = Run(ASKED)
    with refused("out_of_order"):
        run.mark("s1")
    run.decide(True)
    assert run.refusals == ()


def test_a_condition_s_check_is_run_only_by_whoever_does_the_run():
    run = Run(CHECKED)
    assert (run.undecided, run.holds) == (("if", "s1"), ())
    with needing(run.id, "s1", "if"):
        run.go_on(works=True)
    run.take_lease()
    run.go_on(works=True, epoch=None)
    with needing(run.id, "s1", "if"):
        run.go_on(works=True)


def test_exit_0_is_yes_and_exit_1_is_no():
    assert checked(NO).rulings[0][1:4] == (False, "proven", "`test -e x` exited 1.")
    yes = checked(PASSED._replace(evidence=Evidence.REPORTED)).rulings[0]
    assert (yes.holds, yes.evidence) == (True, "reported")
    assert yes.reason.startswith("`test -e x` exited 0.\n")
    assert yes.reason.endswith("fine")


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (FAILED, ["exited 3", "no such file"]),
        (Result(Outcome.TIMED_OUT, 1, 9, ""), ["timed out"]),
        (None, ["nobody here may run", "test -e x"]),
    ],
)
def test_any_other_ending_holds_the_run_and_is_never_taken_for_no(result, words):
    run = checked(result)
    assert (run.held, run.rulings) == ([("condition", "s1")], ())
    assert all(each in run.holds[0].reason for each in ['Step s1 "No. 1"', *words])


def test_a_held_run_decides_nothing():
    run = checked(FAILED)
    run.go_on(works=True, checks={("s1", "if"): PASSED})
    assert run.rulings == ()


def test_the_conditions_of_a_parallel_group_come_before_any_of_its_steps():
    group = {"parallel": "g"}
    run = Run(group, group | ASKED, group | ASKED, ASKED)
    run.decide(False)
    assert run.current == []
    run.decide(True)
    assert run.current == ["s1", "s3"]


def test_a_step_that_is_waived_beforehand_is_not_asked_about():
    run = Run("First", ASKED, ASKED)
    run.do(steps.waive, "s2", "Moot")
    assert run.agenda == (("do", "s1"), ("if", "s3"), ("do", "s3"))


def test_the_first_option_that_holds_is_taken():
    run = Run(options(DEV, LIVE, LIVE), "After", **ENV)
    assert (run.step_ids, run.to_do) == (("s1.1", "s1.2", "s1.3", "s2"), ["B", "After"])
    assert run.progress[2].validation == "Another option was taken: B"
    assert run.last("StepClosed", "decided_by") == "s1.2"
    assert run.agenda == (("do", "s1.2"), ("do", "s2"))


def test_the_last_option_needs_no_condition():
    run = Run(options(DEV, {}), **ENV)
    assert run.to_do == ["B"]
    assert run.rulings[1][1:4] == (True, "proven", "No earlier option held.")


def test_an_option_that_is_taken_keeps_its_own_questions():
    run = Run(options(LIVE | {"steps": [{"title": "In"} | ASKED]}, ASKED), **ENV)
    assert run.agenda == (("if", "s1.1.1"), ("do", "s1.1.1"))


def test_a_condition_inside_a_heading_leaves_its_neighbours_alone():
    run = Run({"steps": [{"title": "In"} | LIVE, {"title": "Next"}]}, **ENV)
    assert run.to_do == ["In", "Next"]


def test_an_option_may_be_a_loop():
    run = Run(options(LIVE | {"for_each": {"db": ["a", "b"]}}, {}), **ENV)
    assert list(run.open_steps) == ["s1.1-1", "s1.1-2"]
    assert len(run.rulings) == 1


def test_a_run_is_held_when_no_option_holds():
    run = Run(options(DEV), "After", **ENV)
    assert run.held == [("blocked", "s1")]
    assert run.holds[0].reason.startswith('Step s1 "No. 1" has no option that holds.')


def test_going_on_without_an_option_is_a_deviation():
    run = Run(options(DEV), "After", **ENV)
    run.answer("skip", "None is needed")
    assert run.deviations == (("no_option", "s1", "None is needed", "bob", run.now),)
    assert run.current == ["s2"]


def test_options_are_tried_again_as_new_steps():
    run = Run(options(ASKED), "After")
    for _ in range(2):
        run.decide(False)
        assert names(run.answer("retry")) == ["HoldAnswered", "Unblocked"]
    run.decide(True)
    assert run.step_ids == ("s1.1", "s1.1r1", "s1.1r2", "s2")
    assert (run.current, run.deviations) == (["s1.1r2"], ())


def test_two_steps_that_are_written_alike_are_no_group():
    run = Run(*[{"title": "Same"} | ASKED] * 2)
    run.decide(True)
    assert run.current == ["s1"]


@pytest.mark.parametrize(("total", "answer"), [("7", True), ("8", False)])
def test_an_expression_reads_the_step_s_values_and_the_time(total, answer):
    text = "total == 7 && now.getFullYear() == 2030"
    run = Run(
        {"steps": [{"title": "Pay", "if": {"expr": text}}], "for_each": {"total": [total]}}, "After"
    )
    assert run.rulings[0][1:4] == (answer, "proven", f"`{text}` is {str(answer).lower()}.")


def test_one_that_cannot_be_evaluated_is_put_to_a_person():
    run = Run({"if": {"expr": "1 / 0 > 1"}})
    assert run.held == [("condition", "s1")]
    assert all(words in run.holds[0].reason for words in ("divides by zero", "1 / 0 > 1"))


@pytest.mark.parametrize("is_used", [False, True])
def test_it_reads_the_facts_of_its_own_protocol(is_used):
    steps, facts = ["One", {"if": {"expr": "fee > 5"}}], {"fee": {"from": ["look"]}}
    if is_used:
        chat = watched({"uses": "Sub"}, used={"Sub": document(*steps, name="Sub", facts=facts)})
    else:
        chat = watched(*steps, facts=facts)
    chat.make(("look", {}), result=9)
    chat.run.work(*chat.run.current)
    assert [each.holds for each in chat.run.rulings] == [True]
