"""The values that steps give, and who sees them."""

import pytest

from bythebook.domain.progress import SkipCause
from bythebook.domain.run import answers, execution, outputs, steps
from bythebook.domain.run.events import OutputSupplied
from support.guard import watched
from support.rules import PASSED, Run, act, needing, refused

GIVE = {"title": "Give", "outputs": {"file": {}}}
MAYBE = {"title": "Give", "outputs": {"file": {"default": "none"}}}
USE = {"title": "Use {{ file }}"}
WRITE = {"title": "Write", "run": "make", "outputs": {"file": {"pattern": r"\w+"}}}
EACH = {"for_each": {"db": ["a", "b"]}}
GROUP = {"parallel": "g"}


def give(run, step, file):
    run.mark(step, outputs={"file": file})


def wrote(spec=WRITE, **outputs):
    run = Run(spec, USE)
    run.take_lease()
    run.attempt("s1", PASSED._replace(outputs=outputs))
    return run


def waived(*following):
    run = Run(GIVE, *following)
    run.do(steps.waive, "s1", "Moot")
    return run


def test_an_output_fills_the_text_of_later_steps():
    run = Run(GIVE, USE, given={"env": "live"}, params={"env": {}})
    assert run.title("s2") == "Use {{ file }}"
    give(run, "s1", 42)
    assert (run.title("s2"), run.progress[0].outputs) == ("Use 42", {"file": "42"})
    assert run.values() == run.values("s2") == {"env": "live", "file": "42"}


@pytest.mark.parametrize("given", [{}, {"file": None}])
def test_a_step_does_not_close_without_its_outputs(given):
    run = Run({"outputs": {"file": {}, "size": {}, "host": {}}})
    with refused("outputs_required", 'step 1 "No. 1" must give: file, host. Give each in'):
        run.mark("s1", outputs=given | {"size": "3"})


def test_a_default_stands_for_an_output_that_is_not_given():
    run = Run(MAYBE, USE)
    assert (run.title("s2"), run.values()) == ("Use none", {"file": "none"})
    run.work("s1")
    assert run.progress[0].outputs == {"file": "none"}


def test_the_first_default_that_is_declared_counts():
    other = {"outputs": {"file": {"default": "other"}}}
    assert Run(GIVE, MAYBE, other, GIVE).values() == {"file": "none"}


def test_only_a_declared_output_can_be_given():
    with refused("invalid_output", "no output 'size' in step 1", "Its outputs are: file."):
        Run(GIVE).mark("s1", outputs={"size": "3"})
    with refused("invalid_output", "It has none."):
        Run().mark("s1", outputs={"size": "3"})


def test_an_output_is_checked_as_a_parameter_is():
    with refused("invalid_output", "The output file starts with '-'"):
        give(Run(GIVE), "s1", "-rf")


def test_a_command_gives_what_it_wrote():
    run = wrote(file="a")
    run.do(execution.close_executed, "s1")
    assert run.title("s2") == "Use a"


def test_nobody_may_contradict_what_a_command_wrote():
    run = wrote(file="a")
    with refused("invalid_output", "step 1", "has already given file"):
        give(run, "s1", "b")
    give(run, "s1", "a")
    assert run.progress[0].evidence == "proven"


def test_a_command_that_wrote_nothing_leaves_its_step_open():
    with refused("outputs_required", "wrote no such NAME=VALUE line", "Give each in"):
        wrote().do(execution.close_executed, "s1")


def test_what_a_command_wrote_is_checked_too():
    with pytest.raises(Exception, match="is refused: file must match the pattern") as caught:
        wrote(file="a b").do(execution.close_executed, "s1")
    assert (caught.value.step, "wrote no such" in str(caught.value)) == ("s1", False)


def test_a_step_s_own_check_is_given_its_outputs():
    run = Run(GIVE | {"check": 'test -e "$PARAM_FILE"'})
    assert run.holds == ()
    with needing(run.id, "s1", "check", (("file", "a"),)):
        give(run, "s1", "a")


@pytest.mark.parametrize(
    "user",
    [
        USE,
        {"run": 'cat "$PARAM_FILE"'},
        {"check": 'test -e "$PARAM_FILE"'},
        {"if": {"value": "file", "is": ["a"]}},
        {"for_each": {"db": "file"}},
    ],
)
def test_a_run_is_held_for_an_output_that_nobody_gave(user):
    run = waived(user)
    assert (run.held, run.holds[0].field) == ([("waiting", "s2")], "file")
    assert run.holds[0].reason.startswith("Step s2 ")
    assert "needs the output file" in run.holds[0].reason


def test_an_output_that_is_not_used_is_not_missed():
    assert waived("Plain").holds == ()
    assert waived(USE | {"if": "It rains"}).holds == ()


def test_a_person_supplies_the_output_that_is_missing():
    run = waived(USE, USE)
    run.do(answers.set_field, "file", "a")
    assert (run.holds, run.to_do) == ((), ["Use a", "Use a"])


def test_approval_is_asked_only_once_the_outputs_can_be_shown():
    run = waived(USE | {"approval": True})
    assert run.held == [("waiting", "s2")]
    run.do(answers.set_field, "file", "a")
    assert run.held == [("confirmation", "s2")]


def test_a_closed_step_keeps_the_value_that_it_saw():
    run = Run(GIVE, USE | {"steps": [USE]}, GIVE, USE)
    give(run, "s1", "a")
    run.work("s2.1")
    give(run, "s3", "b")
    assert [run.title(step) for step in ("s2", "s2.1", "s4")] == ["Use a", "Use a", "Use b"]


def test_a_step_that_is_waived_beforehand_has_seen_nothing_yet():
    run = Run(GIVE, {"steps": [USE, USE]})
    run.do(steps.waive, "s2.1", "Moot")
    give(run, "s1", "a")
    assert run.titles[1:] == ["Use a", "Use a"]


def test_a_member_of_a_group_does_not_change_what_the_others_see():
    run = Run(GIVE, GIVE | GROUP, USE | GROUP, USE | GROUP, USE)
    give(run, "s1", "a")
    give(run, "s2", "b")
    run.work("s3")
    assert run.titles[2:] == ["Use a", "Use a", "Use b"]


def test_a_member_of_a_group_sees_what_it_gives_itself():
    run = Run(GROUP, GIVE | GROUP)
    run.work("s1")
    give(run, "s2", "a")
    assert run.values("s2") == {"file": "a"}


def test_an_until_sees_what_its_pass_gave():
    until = {"repeat": {"until": {"value": "file", "is": ["b"]}, "max": 3}}
    run = Run(until | {"steps": [{"title": "First"}, GIVE]})
    for number, file in enumerate("ab", 1):
        run.work(f"s1-{number}.1")
        give(run, f"s1-{number}.2", file)
    assert [ruling.holds for ruling in run.rulings] == [False, True]


def test_a_pass_of_a_repeat_sees_what_the_last_one_gave():
    run = Run({"repeat": {"until": "It works", "max": 2}, "steps": [USE, MAYBE]})
    run.work("s1-1.1")
    give(run, "s1-1.2", "a")
    run.decide(False)
    assert run.title("s1-2.1") == "Use a"


def test_a_pass_of_a_for_each_sees_nothing_that_another_gave():
    run = Run(EACH | {"steps": [GIVE, USE]}, USE)
    give(run, "s1-1.1", "a")
    assert run.to_do == ["Use a", "Give", "Use {{ file }}", "Use a"]


def test_nor_does_it_in_a_loop_that_is_gone_through_a_second_time():
    inner = {"title": "Inner", "for_each": {"n": ["1", "2"]}, "steps": [GIVE, USE]}
    run = Run(EACH | {"steps": [inner]})
    for each in ("s1-1.1-1", "s1-1.1-2", "s1-2.1-1"):
        give(run, f"{each}.1", each)
        run.work(f"{each}.2")
    run.do(steps.waive, "s1-2.1-2.1", "Moot")
    assert run.held == [("waiting", "s1-2.1-2.2")]


def test_an_output_from_before_a_loop_goes_from_pass_to_pass():
    run = Run(GIVE, EACH | {"steps": [USE, GIVE]})
    give(run, "s1", "start")
    run.work("s2-1.1")
    give(run, "s2-1.2", "a")
    assert (run.title("s2-1.1"), run.title("s2-2.1")) == ("Use start", "Use a")


def test_a_secret_or_an_erased_parameter_is_not_shown():
    run = Run(given={"env": "live"}, params={"env": {}, "key": {"secret": True}})
    assert run.fill("{{ env }} {{ key }} {{ end }}") == "live [secret] {{ end }}"
    assert run.state._replace(params={}).fill("{{ env }}") == "[erased]"


def test_an_output_that_is_read_from_a_call_comes_from_nowhere_else():
    look = {"done_by": ["look"], "outputs": {"fee": {"from": "result"}}}
    chat = watched(look)
    with refused("invalid_output", "fee can only be read"):
        chat.run.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE)
    chat.make(("look", {}), result=9)
    with refused("invalid_output", "fee can only be read"):
        chat.run.mark("s1", outputs={"fee": "1"})
    chat.run.mark("s1")
    assert chat.run.values() == {"fee": "9"}


@pytest.mark.parametrize(
    ("spec", "written", "value"),
    [
        ({"default": "a"}, {}, "a"),
        ({}, {"x": "b"}, "b"),
        ({}, {}, ""),
        ({"default": "a"}, {outputs.UNREAD: "It is too large"}, ""),
    ],
)
def test_empty_text_leaves_an_output_to_its_command_or_to_a_default_that_may_stand(
    spec, written, value
):
    run = Run({"run": "make", "outputs": {"x": spec}})
    run.take_lease()
    run.attempt("s1", PASSED._replace(outputs=written))
    run.mark("s1", outputs={"x": ""})
    assert run.values() == {"x": value}


def test_whoever_gives_an_output_has_worked_on_the_run():
    run = Run("One", {"outputs": {"x": {}}})
    run.mark("s1", by="bob")
    run.mark("s2", outputs={"x": "1"}, by="cy")
    run.happen(OutputSupplied(**act("dee"), step="s2", name="x", value="2"))
    assert run.worked_on_by == ("cy", "dee")
