"""What a run that continues a failed one takes over from it."""

import pytest

from bythebook.domain.events import ERASED
from bythebook.domain.progress import Carried, Evidence, SkipCause
from bythebook.domain.run import carrying, redo, steps
from bythebook.domain.run.guards import Caller
from support.rules import ACT, FAILED, OTHER_ID, PASSED, RUN_ID, Run, Unchecked, document, needing

MAKE, ASKED = {"run": "make"}, {"if": "It rains"}
GIVE, USE = {"title": "Give", "outputs": {"file": {}}}, {"title": "Use {{ file }}"}
EDITED = {"description": "In other words"}
TWO = {"steps": [{"title": "Save"}, {"title": "Load"}]}
REPEAT = {"repeat": {"until": "It works", "max": 3}}
EACH = {"title": "Do {{ db }}", "for_each": {"db": "file"}}
LISTED = {"title": "Do {{ db }}", "for_each": {"db": ["a", "b"]}}
UNDO = {"undo": {"title": "Undo"}}
CALL = {"uses": "Sub", "with": {"name": "shop"}}


class First(Run):
    """A run that is to fail, and to be continued."""

    def __init__(self, *titled, id=OTHER_ID, **fields):
        super().__init__(*titled, id=id, **fields)
        self.written = titled, fields

    def give(self, step, file):
        self.mark(step, outputs={"file": file})

    def continued(self, *edited, checks=None, id=RUN_ID, **changed):
        while self.running:
            self.give_up() if self.rollback else self.fail()
        titled, fields = self.written
        run = First(*edited or titled, id=id, **fields | changed | {"earlier": self.state})
        run.do(carrying.carry_over, self.state, checks=checks, of=self.id, by="cy")
        return run


def sub(*titled, **fields):
    fields = {"params": {"name": {}}} | fields
    return {"used": {"Sub": document(*titled or ("In",), name="Sub", **fields)}}


def test_a_step_is_found_by_its_title_though_its_number_has_moved():
    first = First("One", "Same", "Same", "Same")
    first.work("s1", "s2", "s3")
    run = first.continued("New", "Same", "One", "Same", "Same")
    twins = [each.carried and each.carried.step for each in run.progress]
    assert twins == [None, "s2", "s1", "s3", None]


def test_a_step_is_not_taken_for_a_post_check_of_the_same_title():
    first = First("It is up", post_checks=["It is up"])
    first.work("s1")
    assert first.continued().statuses == ["done", "pending"]


def test_steps_of_one_title_are_counted_in_each_list_apart():
    used = sub("Same", "Same")
    first = First("Other", {"steps": [{"title": "Same"}] * 3}, CALL, **used)
    first.work("s1", "s2.1", "s2.2", "s2.3", "s3.1")
    assert list(first.continued().open_steps) == ["s3.2"]


def test_a_step_that_has_been_edited_is_done_again():
    first = First("One", "Two")
    first.work("s1", "s2")
    assert first.continued({"title": "One"} | EDITED, "Two").to_do == ["One"]


def test_the_log_keeps_who_really_did_and_approved_a_step():
    first = First({"approval": True})
    first.answer("approve")
    first.mark("s1", by="dee")
    third = first.continued().continued(id="33333333")
    assert third.progress[0].carried == Carried(
        run_id=OTHER_ID, step="s1", closed_by="dee", approved_by=("bob",)
    )
    assert (third.approvers, third.approvers_of("s1")) == (("bob",), ("bob",))


def test_a_skip_is_carried_over_as_the_skip_that_it_was():
    first = First()
    first.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE)
    first.mark("s2", "skipped", cause=SkipCause.NOT_APPLICABLE)
    run = first.continued()
    assert [each.skip_cause for each in run.progress] == ["already_done", "not_applicable", None]
    assert [each[:2] for each in run.deviations] == [("not_applicable", "s2")]


def test_outputs_are_carried_over_and_given_to_the_check():
    first = First(GIVE | {"check": "ls"}, USE)
    check = ("s1", "check", (("file", "a"),))
    first.mark("s1", outputs={"file": "a"}, checks={check: PASSED})
    with needing(OTHER_ID, *check):
        first.continued()
    assert first.continued(checks={check: PASSED}).to_do == ["Use a"]


@pytest.mark.parametrize(
    ("wrote", "to_do"), [({"file": "a"}, ["Use a"]), ({}, ["Give", "Use {{ file }}"])]
)
def test_a_command_whose_step_never_closed_is_carried_over_if_it_gave_its_outputs(wrote, to_do):
    first = First(GIVE | MAKE, USE)
    first.take_lease()
    first.attempt("s1", PASSED._replace(outputs=wrote))
    assert first.continued().to_do == to_do


def test_a_command_that_was_only_reported_is_not_carried_over_as_proven():
    first = First(MAKE)
    first.take_lease()
    first.attempt("s1", PASSED._replace(evidence=Evidence.REPORTED))
    step = first.continued().progress[0]
    assert (step.evidence, step.skip_cause, step.carried.closed_by) == ("reported", None, "ana")


def test_nothing_that_uses_an_output_that_is_to_be_given_anew_is_carried_over():
    maybe = {"title": "Give", "outputs": {"file": {"default": "a"}}}
    following = (USE, {"title": "If", "if": {"value": "file", "is": ["a"]}}, EACH, "Plain")
    first = First(maybe, *following)
    first.work("s1", "s2", "s3", "s4-1", "s5")
    run = first.continued(maybe | EDITED, *following)
    assert (list(run.open_steps), run.rulings) == (["s1", "s2", "s3", "s4-1"], ())


def test_a_step_that_saw_another_value_is_done_again():
    maybe = [{"title": "Give", "outputs": {"file": {"default": each}}} | ASKED for each in "ab"]
    first = First(maybe[0], USE)
    first.decide(False)
    first.work("s2")
    assert first.continued(maybe[1], USE).to_do == ["Use b"]


def test_each_step_that_is_carried_over_keeps_the_value_that_it_saw():
    first = First("Waived", GIVE, USE, GIVE)
    first.do(steps.waive, "s1", "Moot")
    first.give("s2", "a")
    first.work("s3")
    first.give("s4", "b")
    run = first.continued()
    assert (run.to_do, run.title("s3"), run.values()) == (["Waived"], "Use a", {"file": "b"})


def test_nothing_stands_from_the_first_step_that_was_undone():
    first = First("One", UNDO | TWO, "Three")
    first.work("s1", "s2.1", "s2.2", "s3")
    first.fail()
    first.work("s2u")
    assert first.continued().to_do == ["Save", "Load", "Three"]


def test_a_step_whose_undo_was_never_begun_stands():
    first = First(UNDO, on_failure=[{"title": "No. 1"}])
    first.work("s1")
    assert first.continued().statuses == ["done"]


def test_a_step_that_was_to_be_done_again_is_not_carried_over():
    first = First()
    first.work("s1", "s2")
    first.do(redo.redo, "s1", "Wrong date")
    first.work("s1r1")
    run = first.continued()
    assert (run.to_do, run.progress[0].carried.step) == (["Two", "Three"], "s1r1")


def test_a_decision_stands_with_its_reason_and_its_evidence():
    first = First(ASKED, ASKED, ASKED)
    first.decide(False, "It is dry")
    first.decide(True, "Now it pours")
    run = first.continued()
    assert [ruling[1:4] for ruling in run.rulings] == [
        (False, "claimed", "Carried over from run 22222222: It is dry"),
        (True, "claimed", "Carried over from run 22222222: Now it pours"),
    ]
    assert (run.statuses, run.current) == (["skipped", "pending", "pending"], ["s2"])


def test_a_decision_follows_its_step_to_another_number():
    first = First({"title": "Cover"} | ASKED)
    first.decide(False)
    run = first.continued("New", {"title": "Cover"} | ASKED)
    assert run.statuses == ["pending", "skipped"]


def test_a_condition_that_has_changed_is_decided_anew_with_all_inside_it():
    first = First(ASKED | TWO, "After")
    first.decide(True)
    first.work("s1.1", "s1.2", "s2")
    run = first.continued({"if": "It snows"} | TWO, "After")
    assert (run.question, run.to_do) == ("It snows", ["Save", "Load"])


def test_a_later_option_is_not_taken_while_an_earlier_one_is_undecided():
    def choice(condition):
        return {"one_of": [{"title": "A", "if": condition}, {"title": "B"}]}

    first = First(choice("It rains"))
    first.decide(False)
    first.work("s1.2")
    run = first.continued(choice("It snows"))
    assert (run.rulings, run.to_do) == ((), ["A", "B"])


def test_a_decision_about_one_item_is_not_taken_for_another():
    asked = LISTED | {"if": "{{ db }} is large"}
    first = First(asked)
    first.decide(False)
    run = first.continued(asked | {"for_each": {"db": ["x", "b"]}})
    assert run.question == "x is large"


def test_a_decision_stands_though_a_step_inside_has_changed_an_output():
    titled = (GIVE, ASKED | {"steps": [GIVE]})
    first = First(CALL, **sub(*titled))
    first.give("s1.1", "a")
    first.decide(True)
    first.give("s1.2.1", "b")
    assert first.continued().agenda == ()


def test_a_list_that_a_step_gave_is_carried_over_with_the_passes_that_were_done():
    first = First(GIVE, EACH)
    first.give("s1", "a,b,c")
    first.work("s2-1", "s2-2")
    assert first.continued().to_do == ["Do c"]


def test_a_list_that_was_never_reached_is_not_taken_for_empty():
    first = First(GIVE, "Two", EACH)
    first.give("s1", "a")
    assert first.continued().lists == {}


def test_a_list_from_another_value_is_listed_anew():
    both = {"outputs": {"file": {}, "other": {}}}
    first = First(both, EACH)
    first.mark("s1", outputs={"file": "a", "other": "b"})
    first.work("s2-1")
    assert first.continued(both, EACH | {"for_each": {"db": "other"}}).to_do == ["Do b"]


def test_the_passes_of_a_repeat_are_carried_over():
    first = First("Waived", REPEAT)
    first.do(steps.waive, "s1", "Moot")
    for step in ("s2-1", "s2-2"):
        first.work(step)
        first.decide(False)
    assert list(first.continued().open_steps) == ["s1", "s2-3"]


def test_an_until_is_asked_again_if_a_step_of_its_pass_is_done_again():
    first = First(REPEAT | TWO)
    first.do(steps.waive, "s1-1.1", "Moot")
    first.work("s1-1.2")
    first.decide(True)
    assert first.continued().agenda == (("do", "s1-1.1"), ("until", "s1-1"))


def test_an_until_that_a_redo_put_again_is_not_carried_over():
    first = First(ASKED, REPEAT | TWO)
    first.decide(False)
    first.work("s2-1.1", "s2-1.2")
    first.decide(True)
    first.do(redo.redo, "s2-1.2", "Wrong date")
    first.work("s2-1.2r1")
    assert first.continued().agenda == (("until", "s2-1"),)


def test_a_used_protocol_is_carried_over_as_far_as_it_got():
    first = First(CALL, **sub("In", "Next"))
    first.work("s1.1")
    run = first.continued()
    assert (run.to_do, run.arguments) == (["Next"], {"s1": {"name": "shop"}})


def test_a_used_protocol_that_was_never_reached_is_not_entered_early():
    assert First("One", CALL, **sub()).continued().arguments == {}


def test_a_used_protocol_that_is_given_other_values_is_done_again():
    first = First(CALL, **sub())
    first.work("s1.1")
    run = first.continued("New", CALL | {"title": "No. 1", "with": {"name": "blog"}})
    assert (run.to_do, run.arguments) == (["New", "In"], {})


def test_a_used_protocol_that_now_refuses_its_values_holds_the_run():
    first = First(GIVE, CALL | {"with": {"name": "{{ file }}"}}, **sub())
    first.give("s1", "shop")
    run = first.continued(**sub(params={"name": {"pattern": "[0-9]+"}}))
    assert run.held == [("waiting", "s2")]


def test_a_used_protocol_s_post_checks_come_after_any_step_of_it_that_is_done_again():
    first = First(CALL, CALL, **sub("In", "Next", post_checks=["Up"]))
    first.do(steps.waive, "s1.1", "Moot")
    first.work("s1.2", "s1.p1", "s2.1", "s2.2", "s2.p1")
    assert list(first.continued().open_steps) == ["s1.1", "s1.p1"]


def test_a_step_inside_a_loop_is_done_again_for_another_item():
    loop = LISTED | {"steps": [{"title": "Save {{ db }}"}]}
    first = First(loop)
    first.work("s1-1.1", "s1-2.1")
    assert first.continued(loop | {"for_each": {"db": ["x", "b"]}}).to_do == ["Save x"]


def test_a_step_inside_a_used_protocol_is_not_judged_by_the_run_s_own_values():
    first = First(CALL, params={"name": {"default": "blog"}}, **sub())
    first.work("s1.1")
    assert first.continued().to_do == []


def test_what_is_carried_over_leaves_an_earlier_step_first():
    choice = {"one_of": [{"title": "A"} | ASKED, {"title": "B"}]}
    first = First("Waived", choice, {"repeat": {"until": "It works", "max": 1}})
    first.do(steps.waive, "s1", "Moot")
    first.decide(True)
    first.work("s2.1", "s3-1")
    first.decide(False)
    assert first.continued().agenda == (("do", "s1"), ("no_pass", "s3-1"))


def test_a_continued_run_has_the_approvers_of_both():
    first = First({"approval": True}, "Plain", {"approval": True})
    first.answer("approve", by="bob")
    first.work("s1")
    run = first.continued()
    run.work("s2")
    run.answer("approve", by="dee")
    assert run.approvers == ("dee", "bob")


def inheriting(first, step, *titled, **fields):
    run = Run(*titled, **fields)
    run.do(carrying.inherit, [(first.state, step)])
    return run


def interrupted(step, *titled, **fields):
    first = First(*titled, **fields)
    first.interrupt(step)
    return first


def test_the_hold_for_an_interrupted_step_says_whether_its_run_is_open():
    first = interrupted("s1", MAKE)
    reason = inheriting(first, "s1", MAKE).holds[0].reason
    assert "when this one began. Nobody had then said whether it took effect." in reason
    assert reason.endswith("anew, where resume would not.")
    first.fail()
    reason = inheriting(first, "s1", MAKE).holds[0].reason
    assert "which ended before anybody said" in reason
    assert reason.endswith("anew, where --from would not.")


def test_an_interrupted_step_that_matches_none_still_holds_the_run():
    run = inheriting(interrupted("s1", MAKE), "s1", "Other")
    assert run.held == [("interrupted", None)]
    assert run.holds[0].reason.startswith("Step s1")
    assert run.holds[0].reason.endswith("so an answer closes none.")


def test_done_for_an_interrupted_step_does_not_stand_in_for_the_new_run_s_approval():
    run = inheriting(interrupted("s1", MAKE), "s1", MAKE | {"approval": {"by": ["dee"]}})
    run.answer("done", hold=run.holds[-1])
    assert run.held == [("confirmation", "s1")]
    run.answer("approve", by="dee")
    assert run.held == [("repeat", "s1")]
    assert "in run 22222222" in run.holds[0].reason
    run.answer("done")
    assert (run.statuses, run.approvers_of("s1")) == (["done"], ("dee",))


def test_done_closes_an_interrupted_step_that_the_new_run_has_approved():
    run = inheriting(interrupted("s1", MAKE), "s1", MAKE | {"approval": True})
    run.answer("approve")
    run.answer("done")
    assert run.statuses == ["done"]


@pytest.mark.parametrize(("choice", "held"), [("done", [("repeat", "s2")]), ("retry", [])])
def test_an_interrupted_step_is_not_closed_ahead_of_its_turn(choice, held):
    step = {"title": "Make"} | MAKE
    run = inheriting(interrupted("s1", step), "s1", "Before", step)
    run.answer(choice)
    assert (run.to_do, run.held) == (["Before", "Make"], [])
    run.work("s1")
    assert run.held == held


def test_nor_is_it_failed_ahead_of_its_turn():
    step = {"title": "Make"} | MAKE
    run = inheriting(interrupted("s1", step), "s1", "Before", step)
    run.answer("fail")
    assert (run.status, run.statuses) == ("failed", ["skipped", "skipped"])


def test_an_interrupted_pass_is_matched_by_its_item():
    first = interrupted("s1-1", LISTED | MAKE)
    run = inheriting(first, "s1-1", LISTED | MAKE | {"for_each": {"db": ["b", "a"]}})
    assert run.held == [("interrupted", "s1-2")]


def test_an_interrupted_pass_is_not_matched_to_one_whose_item_is_unknown():
    first = interrupted("s1-1.1", LISTED | {"steps": [{"title": "In"} | MAKE]})
    run = inheriting(first, "s1-1.1", GIVE, EACH | {"steps": [{"title": "In"} | MAKE]})
    assert run.held == [("interrupted", None)]


def test_an_interrupted_pass_of_a_repeat_is_matched():
    first = interrupted("s1-1", REPEAT | MAKE)
    assert inheriting(first, "s1-1", REPEAT | MAKE).held == [("interrupted", "s1-1")]


def test_an_interrupted_undo_is_matched_to_no_step():
    first = First({"undo": {"title": "Undo"} | MAKE})
    first.work("s1")
    first.fail()
    first.interrupt("s1u")
    assert inheriting(first, "s1u", MAKE).held == [("interrupted", None)]


@pytest.mark.parametrize(("key", "holds"), [({"secret": True}, 1), ({"default": "a"}, 0)])
def test_an_erased_run_holds_the_next_only_if_it_had_no_parameters_to_tell_it_by(key, holds):
    first = interrupted("s1", MAKE, params={"key": key})
    first.state = first.state._replace(folder=ERASED, params={})
    assert len(inheriting(first, "s1", MAKE, params={"key": key}).holds) == holds


def test_a_run_is_told_of_an_answer_only_if_it_is_held_for_that_step():
    first = interrupted("s1", MAKE)
    twin, unanswered = inheriting(first, "s1", MAKE), first.holds[0]
    first.answer("retry")
    answered = first.past_holds[0]

    def told(hold):
        events = carrying.tell_twin(twin.state, first.state, hold, Caller(ACT))
        return [(event.hold_id, event.note) for event in events]

    note = "Run 22222222 was held for this too, and was answered: retry."
    assert told(answered) == [(twin.holds[0].id, note)]
    assert told(unanswered) == told(answered._replace(step_id="s2")) == []


def test_an_open_run_is_told_that_its_interrupted_step_was_answered_for_elsewhere():
    first = interrupted("s1", MAKE)
    run = inheriting(first, "s1", MAKE)
    unanswered = run.holds[0]
    run.answer("done")
    answered = run.past_holds[0]

    def told(hold):
        events = carrying.report_back(first.state, run.state, hold, Caller(ACT))
        return [(event.step, event.run_id, event.choice) for event in events]

    assert told(answered) == [("s1", RUN_ID, "done")]
    assert told(unanswered) == told(answered._replace(inherited_from=None)) == []
    first.fail()
    assert told(answered) == []


NO = FAILED._replace(exit_code=1)
CHECKED = {"check": "test -e x"}


def test_all_the_checks_that_are_needed_are_asked_for_at_once():
    first = First(CHECKED, CHECKED, CHECKED)
    for step in ("s1", "s2", "s3"):
        first.mark(step, checks={step: PASSED})
    with pytest.raises(Unchecked) as caught:
        first.continued()
    (need,) = caught.value.args
    assert [each.step for each in (need, *need.more)] == ["s1", "s2", "s3"]


@pytest.mark.parametrize(("now", "stands"), [(NO, True), (PASSED, False), (None, False)])
def test_a_check_that_left_a_step_out_must_say_so_again(now, stands):
    first = First({"if": CHECKED}, "After")
    first.go_on(works=True, checks={("s1", "if"): NO})
    with needing(OTHER_ID, "s1", "if"):
        first.continued()
    assert bool(first.continued(checks={("s1", "if"): now}).rulings) == stands


def test_so_must_one_that_ended_a_loop():
    first = First({"repeat": {"until": CHECKED, "max": 3}}, "After")
    first.work(*first.current)
    point = first.undecided.id
    first.go_on(works=True, checks={(point, "until"): PASSED})
    with needing(OTHER_ID, point, "until"):
        first.continued()


@pytest.mark.parametrize(("text", "stands"), [("now == now", True), ("now.getHours() == 1", False)])
def test_an_answer_that_the_engine_gave_stands_only_if_it_would_give_it_again(text, stands):
    first = First("One", {"if": {"expr": text}})
    first.go_on(60 * 60)
    first.work("s1")
    assert first.continued().rulings[0].reason.startswith("Carried over") == stands


@pytest.mark.parametrize(
    ("answer", "status", "stands"),
    [(False, None, False), (True, None, False), (True, "in_progress", True), (True, "done", True)],
)
def test_after_a_step_that_is_to_be_done_again_an_answer_stands_only_if_work_rests_on_it(
    answer, status, stands
):
    first = First("One", "Two", ASKED, "After")
    first.work("s1", "s2")
    first.decide(answer)
    if status:
        first.mark("s3", status)
    run = first.continued({"title": "One"} | EDITED, "Two", ASKED, "After")
    assert bool(run.rulings) == stands


def test_a_step_that_is_new_does_not_put_an_answer_in_doubt():
    first = First(ASKED | {"title": "Cover"}, "After")
    first.decide(False)
    assert first.continued("New", ASKED | {"title": "Cover"}, "After").rulings


def test_a_step_whose_approval_pinned_files_is_carried_over_only_while_they_are_the_same():
    def reading(digests):
        return {("s1", "pins"): PASSED._replace(output=digests)}

    first = First({"approval": {"pins": ["*.sql"]}}, "After")
    first.go_on(works=True, checks=reading("a.sql 1"))
    first.answer("approve")
    first.work("s1")
    second = first.continued(checks=reading("a.sql 1"))
    for run, id_ in ((first, RUN_ID), (second, "33333333")):
        found = (reading("a.sql 1"), reading("a.sql 2"), {("s1", "pins"): None})
        statuses = [run.continued(checks=each, id=id_).statuses[0] for each in found]
        assert statuses == ["done", "pending", "pending"]


def test_an_answer_stands_only_for_a_question_that_reads_the_same():
    loop = {"for_each": {"db": ["a"]}, "steps": [{"title": "Do", "if": "Is {{ db }} up?"}]}
    first = First(loop, "After")
    first.decide(False)
    assert first.continued().to_do == ["After"]


def test_a_pass_that_a_condition_led_to_is_kept_whatever_it_would_say_now():
    first = First({"repeat": {"until": {"expr": "now.getHours() == 0"}, "max": 3}}, "After")
    first.go_on(60 * 60)
    first.work(*first.current)
    run = first.continued()
    assert [each.holds for each in run.rulings] == [False]


@pytest.mark.parametrize("change", [{"folder": "/other"}, {"fields": {"ticket": "8"}}])
def test_an_approved_step_is_not_carried_over_if_its_folder_or_a_field_has_changed(change):
    first = First("One", {"approval": True}, "After")
    first.state = first.state._replace(fields={"ticket": "7"})
    first.work("s1")
    first.answer("approve")
    first.work("s2")
    first.state = first.state._replace(**change)
    assert first.continued().statuses[1] == "pending"


def test_an_answer_stays_in_doubt_past_a_step_that_is_new():
    cover = ASKED | {"title": "Cover"}
    first = First("One", cover, "After")
    first.work("s1")
    first.decide(False)
    assert not first.continued({"title": "One"} | EDITED, "New", cover, "After").rulings


def test_an_approval_of_files_is_not_carried_past_a_step_that_may_rewrite_them():
    same = {("s2", "pins"): PASSED._replace(output="a.sql 1")}
    review = {"title": "Review", "approval": {"pins": ["*.sql"]}}
    first = First("Plan", review, "Tell")
    first.mark("s1")
    first.go_on(works=True, checks=same)
    first.answer("approve")
    first.work("s2", "s3")
    assert first.continued(checks=same).to_do == []
    run = first.continued({"title": "Plan"} | EDITED, review, "Tell", checks=same)
    assert run.to_do == ["Plan", "Review"]


@pytest.mark.parametrize(
    ("later", "is_carried"),
    [({}, True), ({"approval": True}, False), ({"check": "sh limit"}, False), (MAKE, False)],
)
def test_whatever_could_read_a_value_is_done_again_with_the_step_that_gave_it(later, is_carried):
    later = {"title": "Later"} | later
    first, passes = First(GIVE, later), {"s2": PASSED}
    first.give("s1", "10")
    if first.holds:
        first.answer("approve")
    if "run" in later:
        first.take_lease()
        first.attempt("s2", PASSED)
    first.mark("s2", checks=passes)
    assert first.continued(checks=passes).to_do == []
    assert ("Later" not in first.continued(GIVE | EDITED, later, checks=passes).to_do) is is_carried
    other = {"title": "New", "outputs": {"other": {}}}
    assert first.continued(other, GIVE, later, checks=passes).to_do == ["New"]


def test_so_is_a_condition_that_a_script_decided():
    guarded = {"title": "Pay", "if": {"check": "sh limit"}}
    first = First(GIVE, guarded)
    first.mark("s1", outputs={"file": "10"}, works=True, checks={("s2", "if"): PASSED})
    first.work("s2")
    assert len(first.continued().rulings) == 1
    assert first.continued(GIVE | EDITED, guarded).rulings == ()


@pytest.mark.parametrize(
    ("now", "left"),
    [
        (("Stage", "Sign", "Ship"), ["Sign", "Ship"]),
        (("Sign", "Sign", "Stage", "Sign", "Ship"), ["Sign", "Sign", "Sign", "Ship"]),
    ],
)
def test_no_step_is_taken_for_its_namesake_once_one_has_come_or_gone(now, left):
    first = First("Sign", "Stage", "Sign", "Ship")
    first.work("s1", "s2")
    assert first.continued(*now).to_do == left


def test_a_condition_in_words_stands_though_a_value_that_it_does_not_use_is_given_anew():
    first = First(GIVE, ASKED, "After")
    first.give("s1", "10")
    first.decide(True)
    first.work("s2")
    assert len(first.continued(GIVE | EDITED, ASKED, "After").rulings) == 1


def test_a_step_that_never_saw_a_value_stands_though_that_is_given_anew():
    checked, again = {"title": "Look", "check": "true"}, GIVE | {"title": "Give it"}
    first, passes = First(checked, GIVE), {"s1": PASSED}
    first.mark("s1", checks=passes)
    first.give("s2", "10")
    assert first.continued(again, checked, checks=passes).to_do == ["Give it"]


def test_a_wait_is_not_carried_past_a_step_that_is_done_afresh():
    soak = {"title": "Soak", "wait": 60}
    first = First("Canary", soak, "All")
    first.work("s1")
    first.go_on(60)
    assert first.continued().to_do == ["All"]
    assert "Soak" in first.continued({"title": "Canary"} | EDITED, soak, "All").to_do
