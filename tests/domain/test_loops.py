"""`for_each` and `repeat`."""

import pytest

from bythebook.domain.events import ERASED
from bythebook.domain.run import flow, steps
from bythebook.domain.run.events import ItemsListed
from support.rules import ACT, PASSED, Run, document, needing, refused

DBS = {"params": {"dbs": {}}}
EACH = {"title": "Do {{ db }}", "for_each": {"db": "dbs"}}
FIND = {"title": "Find", "outputs": {"dbs": {}}}
TWO = {"steps": [{"title": "Save {{ db }}"}, {"title": "Load {{ db }}"}]}
TWICE = {"title": "Try", "repeat": {"until": "It works", "max": 2}}


def found(dbs, *following):
    run = Run(FIND, *following)
    run.mark("s1", outputs={"dbs": dbs})
    return run


def spent():
    run = Run(TWICE, "After")
    for step in ("s1-1", "s1-2"):
        run.work(step)
        run.decide(False)
    return run


def test_a_value_is_split_at_commas_and_lines():
    assert flow.items_in(" a b,X\n\nc, ") == ("a b", "X", "c")


def test_each_item_has_a_pass_in_order():
    run = Run(EACH | TWO, "After", given={"dbs": "a,b"}, **DBS)
    assert run.titles == ["Save a", "Load a", "Save b", "Load b", "After"]
    assert run.step_ids == ("s1-1.1", "s1-1.2", "s1-2.1", "s1-2.2", "s2")
    assert run.last("ItemsListed", "step", "count", "items") == ("s1", 2, ("a", "b"))


def test_lists_that_cannot_change_are_laid_out_at_the_start():
    literal = EACH | {"for_each": {"db": ["x", "-y"]}}
    run = Run("First", EACH, literal, given={"dbs": "a,b"}, **DBS)
    assert run.titles == ["First", "Do a", "Do b", "Do x", "Do -y"]
    assert run.last("ItemsListed", "settled") is True


def test_a_list_that_a_step_gives_has_one_pass_until_it_is_known():
    run = Run(FIND, EACH, "After")
    assert run.titles == ["Find", "Do {{ db }}", "After"]
    run.mark("s1", outputs={"dbs": "a,b,c"})
    assert run.titles == ["Find", "Do a", "Do b", "Do c", "After"]
    assert (run.last("ItemsListed", "settled"), run.settled_lists) == (False, {})


def test_a_loop_inside_another_is_listed_when_the_run_comes_to_it():
    inner = {"title": "{{ db }}{{ n }}", "for_each": {"n": ["1", "2"]}}
    run = Run("First", EACH | {"steps": [inner]}, given={"dbs": "a,b"}, **DBS)
    assert run.to_do == ["First", "a{{ n }}", "b{{ n }}"]
    run.work("s1", "s2-1.1-1", "s2-1.1-2")
    assert run.titles == ["First", "a1", "a2", "b1", "b2"]


def test_a_used_protocol_s_list_is_not_the_run_s_parameter_of_that_name():
    used = {"Sub": document(EACH, name="Sub", **DBS)}
    call = {"uses": "Sub", "with": {"dbs": "x,y"}}
    run = Run("First", call, given={"dbs": "a"}, used=used, **DBS)
    assert run.lists == {}
    run.work("s1")
    assert run.to_do == ["Do x", "Do y"]


def test_an_empty_list_leaves_out_its_steps_and_their_questions():
    asked = {"steps": [{"title": "In", "if": "It rains"} | TWO]}
    run = Run("First", EACH | asked, "After", given={"dbs": ","}, **DBS)
    assert run.statuses == ["pending"] * 4
    run.work("s1")
    why = "The list has no items."
    assert run.progress[1][:5] == ("skipped", run.now, why, "proven", "not_applicable")
    assert run.last("StepClosed", "decided_by") == "s2"
    assert (run.agenda, run.deviations) == ((("do", "s3"),), ())


def test_erased_items_still_have_their_passes():
    run = Run(FIND, EACH)
    state = ItemsListed(**ACT, step="s2", count=2).mutate(run.state)
    assert [state.title(step) for step in state.step_ids[1:]] == [f"Do {ERASED}"] * 2


def test_a_condition_on_the_variable_is_decided_for_each_item():
    run = Run(EACH | {"if": {"value": "db", "is_not": ["b"]}}, given={"dbs": "a,b,c"}, **DBS)
    run.work("s1-1")
    assert run.statuses == ["done", "skipped", "pending"]
    assert [ruling.point.id for ruling in run.rulings] == ["s1-1", "s1-2", "s1-3"]


def test_a_question_names_the_item_of_its_pass():
    run = Run(EACH | {"if": "{{ db }} is large"}, given={"dbs": "a"}, **DBS)
    assert run.question == "a is large"


def test_any_other_condition_is_decided_once_for_the_whole_loop():
    run = Run(EACH | {"if": "It is night"}, given={"dbs": "a,b"}, **DBS)
    run.decide(False)
    assert (run.statuses, run.agenda) == (["skipped", "skipped"], ())


def test_an_item_that_a_command_would_read_as_an_option_is_refused():
    with refused("invalid_parameter", "Step s1", "'-rf'"):
        Run(EACH, given={"dbs": "a,-rf"}, **DBS)
    run = found("a,-rf", EACH)
    assert run.held == [("waiting", "s2")]
    assert "'-rf'" in run.holds[0].reason


def test_a_list_may_have_1000_items():
    assert len(found("a," * 1000, EACH).step_ids) == 1001
    run = found("a," * 1001, EACH)
    assert "has 1,001 items; the limit is 1,000" in run.holds[0].reason


def test_a_list_may_take_a_run_to_10000_steps():
    wide = EACH | {"steps": [{"title": "In"}] * 100 + [{"title": "Asked", "if": "It rains"}]}
    assert len(found("a," * 99, wide).step_ids) == 10_000
    run = found("a," * 99, wide, "One more")
    assert "would make 10,001 steps; the limit is 10,000" in run.holds[0].reason


@pytest.mark.parametrize(("items", "width"), [(1001, 1), (1000, 11)])
def test_a_list_that_is_known_to_be_too_large_is_refused(items, width):
    loop = {"for_each": {"db": ["a"] * items}, "steps": [{"title": "In"}] * width}
    with refused("too_large", "Step s1", "the limit is"):
        Run(loop)


def test_a_repeat_does_its_step_and_then_asks():
    run = Run(TWICE, "After")
    assert (run.current, run.question) == (["s1-1"], None)
    run.work("s1-1")
    assert run.question == "It works"
    run.decide(True)
    assert (run.step_ids, run.current) == (("s1-1", "s2"), ["s2"])
    assert run.rulings[0].point == ("until", "s1-1")


def test_each_no_adds_a_pass_before_the_steps_that_follow():
    run = Run(TWICE | {"steps": [{"title": "Read"}, {"title": "Fix"}]}, "After")
    run.work("s1-1.1", "s1-1.2")
    run.decide(False)
    assert list(run.open_steps) == ["s1-2.1", "s1-2.2", "s2"]
    assert (run.number("s2"), run.step_at(3)) == (5, "s1-2.1")


def test_a_step_that_was_closed_beforehand_keeps_its_position():
    run = Run(TWICE, "Waived", "After")
    run.do(steps.waive, "s2", "Moot")
    run.work("s1-1")
    run.decide(False)
    assert run.step_ids == ("s1-1", "s2", "s1-2", "s3")


def test_an_until_may_be_a_check():
    run = Run({"repeat": {"until": {"check": "make test"}, "max": 2}})
    run.work("s1-1")
    with needing(run.id, "s1-1", "until"):
        run.go_on(works=True)
    run.go_on(works=True, checks={("s1-1", "until"): PASSED})
    assert run.agenda == ()


def test_a_repeat_may_have_a_condition_of_its_own():
    run = Run(TWICE | {"if": "It is broken"})
    assert run.question == "It is broken"
    run.decide(False)
    assert (run.statuses, run.agenda) == (["skipped"], ())


def test_a_choice_may_be_repeated():
    run = Run(TWICE | {"one_of": [{"title": "A", "if": "It rains"}, {"title": "B"}]})
    run.decide(True)
    assert run.agenda == (("do", "s1-1.1"), ("until", "s1-1"))


def test_reaching_max_holds_the_run():
    run = spent()
    assert (run.held, run.step_ids) == ([("blocked", "s1-2")], ("s1-1", "s1-2", "s2"))
    assert 'Step s1-2 "Try" has had 2 passes' in run.holds[0].reason


def test_one_more_pass_is_a_deviation():
    run = spent()
    run.answer("retry", "Nearly there")
    assert run.deviations == (("extra_pass", "s1-2", "Nearly there", "bob", run.now),)
    assert list(run.open_steps) == ["s1-3", "s2"]
    run.work("s1-3")
    run.decide(False)
    assert run.held == [("blocked", "s1-3")]


def test_going_on_though_the_until_does_not_hold_is_a_deviation():
    run = spent()
    run.answer("skip", "Good enough")
    assert run.deviations == (("no_pass", "s1-2", "Good enough", "bob", run.now),)
    assert run.current == ["s2"]


def test_a_list_is_measured_at_the_start_wherever_it_is():
    loop = {"for_each": {"db": ["a"] * 1000}, "steps": [{"title": "In"}] * 10}
    with refused("too_large", "10,001 steps"):
        Run("First", loop)


def test_a_repeat_s_own_condition_is_not_asked_again_when_its_passes_are_spent():
    run = Run({"if": "It is broken", "repeat": {"until": "It works", "max": 1}})
    run.decide(True)
    run.work("s1-1")
    run.decide(False)
    assert (run.held, run.question) == ([("blocked", "s1-1")], None)
