"""Undoing what a failed run had begun."""

import pytest

from bythebook.domain.run import answers, ending, holds, rollback, steps
from bythebook.domain.run.events import CallEnded
from bythebook.domain.run.guards import Caller
from support.rules import ACT, FAILED, PASSED, Run, document, names, refused

MAKE, CHECKED, GROUP = {"run": "make"}, {"check": "test -e x"}, {"parallel": "g"}
TELL = {"on_failure": [{"title": "Tell"}]}
GIVE = {"title": "Give", "outputs": {"file": {}}}


def undoable(title, **undo):
    return {"title": title, "undo": {"title": f"Undo {title}"} | undo}


A, B, C = map(undoable, "ABC")


def test_the_steps_that_were_begun_are_undone_latest_first_and_then_comes_on_failure():
    run = Run(A, "Plain", B, C, **TELL)
    run.work("s1", "s2")
    run.mark("s3", "in_progress")
    run.fail()
    assert (run.status, run.rollback) == ("running", "running")
    assert (list(run.open_steps), run.to_do) == (["s3u", "s1u", "f1"], ["Undo B", "Undo A", "Tell"])


def test_the_order_is_that_in_which_they_were_first_begun():
    run = Run(A | GROUP, B | GROUP, C | GROUP)
    for step, status in [("s3", "in_progress"), ("s2", "done"), ("s1", "in_progress")]:
        run.mark(step, status)
    run.mark("s3", "pending")
    run.mark("s3", "in_progress")
    run.work("s3")
    assert rollback.undos_owed(run.state) == ("s1", "s2", "s3")
    assert [progress.begun for progress in run.progress] == [3, 2, 1]


def test_a_step_that_failed_is_undone_and_one_that_was_skipped_is_not():
    run = Run(A, B)
    run.mark("s1", "skipped")
    run.mark("s2", "failed")
    assert run.rollback is None
    run.fail()
    assert run.to_do == ["Undo B"]


def test_a_step_that_failed_before_anybody_could_begin_it_is_not_undone():
    run = Run(A | {"wait_for": "ticket"})
    run.answer("fail")
    assert (run.status, run.rollback) == ("failed", None)


def test_a_heading_is_undone_after_all_that_is_inside_it():
    run = Run(A | {"steps": [B, C]})
    run.work("s1.1", "s1.2")
    run.fail()
    assert run.to_do == ["Undo C", "Undo B", "Undo A"]


def test_each_pass_of_a_loop_is_undone_with_its_item():
    run = Run(undoable("{{ db }}") | {"for_each": {"db": ["a", "b", "c"]}})
    run.work("s1-1", "s1-2")
    run.fail()
    assert run.to_do == ["Undo b", "Undo a"]


def test_a_step_that_was_said_to_be_done_is_undone_though_its_check_refused():
    run = Run(A | {"steps": [{"title": "In"} | CHECKED]})
    for logged in (["StepMarked", "CheckRan"], ["CheckRan"]):
        with refused("check_failed"):
            run.mark("s1.1", checks={"s1.1": FAILED})
        assert names(run.log) == logged
    assert (run.statuses, rollback.undos_owed(run.state)) == (["in_progress"], ("s1",))


def test_a_refusal_begins_nothing_where_no_undo_could_be_owed():
    plain, undoing = Run(CHECKED), Run(undoable("A", **CHECKED))
    undoing.work("s1")
    undoing.fail()
    for run, step in [(plain, "s1"), (undoing, "s1u")]:
        with refused("check_failed"):
            run.mark(step, checks={step: FAILED})
        assert names(run.log) == ["CheckRan"]


def test_the_run_ends_as_failed_when_its_rollback_is_done():
    run = Run(**TELL)
    run.fail("It broke")
    run.work("f1")
    assert (run.status, run.rollback, run.reason, run.left) == ("failed", "done", "It broke", ())


def test_every_undo_is_tried_whatever_fails_and_the_log_names_what_was_left():
    run = Run(A, undoable("B", steps=[{"title": "Restore"}, {"title": "Drop the copy"}]), C, **TELL)
    run.work("s1", "s2", "s3")
    run.fail()
    run.work("s3u")
    run.mark("s2u.1", "failed")
    assert run.to_do == ["Undo A", "Tell"]
    run.work("s1u", "f1")
    assert (run.status, run.rollback, run.left) == ("failed", "failed", ("s2u.1", "s2u.2"))


def test_an_undo_that_fails_for_one_item_goes_on_with_the_next():
    run = Run(undoable("A", for_each={"db": ["a", "b"]}))
    run.work("s1")
    run.fail()
    run.mark("s1u-1", "failed")
    assert run.current == ["s1u-2"]


@pytest.mark.parametrize("choice", ["reject", "skip", None])
def test_an_undo_that_is_not_approved_is_left_and_the_next_is_tried(choice):
    run = Run(A, undoable("B", approval={"expires": 60}))
    run.work("s1", "s2")
    run.fail()
    run.answer(choice) if choice else run.go_on(61)
    run.work("s1u")
    assert (run.rollback, run.left) == ("failed", ("s2u",))


def test_an_undo_that_a_condition_leaves_out_is_not_owed():
    run = Run(undoable("A", **{"if": "It was sent"}))
    run.work("s1")
    run.fail()
    run.decide(False)
    assert (run.rollback, rollback.reversed_steps(run.state)) == ("done", set())


@pytest.mark.parametrize("sign", ["asked", "noted", "called", None])
def test_a_step_by_hand_is_undone_if_anything_shows_that_it_was_begun(sign):
    run = Run(A)
    if sign == "asked":
        run.do(holds.need_person, ["s1"])
    elif sign == "noted":
        run.mark("s1", "pending", "Half of it is copied")
    elif sign == "called":
        run.happen(CallEnded(**ACT, tool="Bash", step="s1", outcome="ok"))
    run.fail()
    assert run.to_do == ["Undo A"] * bool(sign)


def test_a_step_inside_an_undo_is_part_of_the_rollback():
    run = Run(undoable("A", steps=[{"title": "In"}]))
    run.work("s1")
    run.fail()
    run.mark("s1u.1", "failed")
    assert (run.rollback, run.left) == ("failed", ("s1u.1",))


def test_cancelling_undoes_nothing_and_says_what_it_leaves():
    run = Run(A, B)
    run.work("s1")
    run.do(ending.cancel, "Not today")
    assert (run.status, run.left) == ("cancelled", ("s1",))


def test_an_interrupted_step_is_reconciled_before_it_is_undone_and_is_not_tried_again():
    run = Run(A | MAKE)
    run.take_lease()
    run.start_command("s1")
    run.fail(epoch=None)
    assert (run.held, run.to_do) == ([("interrupted", "s1")], ["A", "Undo A"])
    assert run.choices(run.holds[0]) == ("done", "fail")
    run.answer("fail")
    assert (run.rollback, run.failed_step, run.current) == ("running", None, ["s1u"])


def test_an_interrupted_undo_may_be_tried_again():
    run = Run(undoable("A", **MAKE))
    run.work("s1")
    run.fail()
    run.interrupt("s1u")
    assert run.choices(run.holds[0]) == ("done", "retry", "fail")


def test_an_undo_sees_the_outputs_that_its_step_saw():
    run = Run(undoable("{{ file }}") | GIVE, GIVE)
    run.mark("s1", outputs={"file": "a"})
    run.mark("s2", outputs={"file": "b"})
    run.fail()
    assert run.to_do == ["Undo a"]


def test_an_undo_sees_what_its_own_steps_give():
    run = Run(GIVE, undoable("B", steps=[GIVE, {"title": "Use {{ file }}"}]))
    run.mark("s1", outputs={"file": "a"})
    run.work("s2")
    run.fail()
    run.mark("s2u.1", outputs={"file": "b"})
    assert (run.to_do, run.values("s2")) == (["Use b"], {"file": "a"})


def test_an_undo_that_is_a_loop_sees_what_its_step_saw():
    run = Run(undoable("{{ db }} in {{ file }}", for_each={"db": "file"}) | GIVE, GIVE)
    run.mark("s1", outputs={"file": "a,b"})
    run.mark("s2", outputs={"file": "c"})
    run.fail()
    assert run.to_do == ["Undo a in a,b", "Undo b in a,b"]
    assert [each.id for each in run.covering("s1u-1")] == ["s1u-1"]


def test_a_command_that_failed_gives_its_undo_what_it_wrote():
    run = Run(GIVE | MAKE | {"undo": {"title": "Remove {{ file }}"}})
    run.take_lease()
    run.attempt("s1", FAILED._replace(outputs={"file": "a"}))
    run.fail()
    assert run.to_do == ["Remove a"]


def test_an_undo_is_held_for_an_output_that_its_step_never_gave():
    run = Run(GIVE | {"undo": {"title": "Remove {{ file }}"}})
    run.mark("s1", "failed")
    run.fail()
    assert run.held == [("waiting", "s1u")]
    run.do(answers.set_field, "file", "a")
    assert run.to_do == ["Remove a"]


def test_the_headings_around_a_step_cover_it_but_not_its_undo():
    run = Run({"for_each": {"db": ["a"]}, "steps": [A]})
    run.work("s1-1.1")
    run.fail()
    covering = [[each.id for each in run.covering(s)] for s in ("s1-1.1", "s1-1.1u", "s1")]
    assert covering == [["s1-1.1", "s1-1"], ["s1-1.1u"], ["s1"]]


def using(*titled, **fields):
    sub = document(undoable("{{ name }}"), "Two", name="Sub", params={"name": {}}, **fields)
    return Run(*titled, used={"Sub": sub}, **TELL)


CALL, TIDY = {"uses": "Sub", "with": {"name": "shop"}}, {"on_failure": [{"title": "Tidy"}]}


def test_a_used_protocol_that_the_run_is_in_the_middle_of_recovers_first():
    run = using(CALL, **TIDY)
    run.work("s1.1")
    run.fail()
    assert list(run.open_steps) == ["s1.1u", "s1.f1", "f1"]
    assert run.to_do == ["Undo shop", "Tidy", "Tell"]
    assert [each.id for each in run.covering("s1.f1")] == ["s1.f1"]


def test_so_does_one_whose_last_step_failed():
    run = using(CALL, "After", **TIDY)
    run.work("s1.1")
    run.mark("s1.2", "failed")
    assert rollback.frames_to_recover(run.state) == ("s1",)


def test_one_that_is_over_or_not_entered_or_says_nothing_has_no_recovery():
    over = using(CALL, **TIDY)
    over.work("s1.1", "s1.2")
    assert over.agenda == ()
    for run in (over, using(CALL | {"if": "It rains"}, **TIDY), using(CALL)):
        assert rollback.frames_to_recover(run.state) == ()


def test_a_step_counts_as_undone_once_its_undo_is_begun_or_answered_for():
    run = Run(A, undoable("B", steps=[{"title": "In"}]), undoable("C", **CHECKED))
    run.work("s1", "s2", "s3")
    run.fail()
    assert rollback.undone(run.state) == set()
    run.mark("s3u", "skipped", checks={"s3u": PASSED})
    run.mark("s2u.1", "in_progress")
    assert rollback.undone(run.state) == {"s2", "s3"}


def test_an_undo_that_is_waived_was_not_done():
    run = Run(A)
    run.work("s1")
    run.fail()
    run.do(steps.waive, "s1u", "It is harmless")
    assert (run.rollback, run.deviations[0][:2]) == ("failed", ("waived", "s1u"))


def test_the_rest_of_an_undo_that_has_failed_is_set_aside_with_its_holds():
    parts = [{"title": "Stop"}, {"title": "Drop"}]
    run = Run({"undo": {"title": "Undo", "steps": parts}}, "Two", on_failure=[{"title": "Tell"}])
    run.work("s1")
    run.fail()
    first, second, _ = run.open_steps
    run.do(holds.need_person, [first])
    run.happen(ending.failure(run.state, None, "It is stuck", Caller(ACT)))
    assert (run.left, run.holds, run.to_do) == ((first,), (), ["Tell"])
    aside = run.progress_of(second)
    assert (aside.since, aside.validation) == (ACT["at"], "Set aside: It is stuck")


@pytest.mark.parametrize("trace", [{"summary": "Half done"}, {"artifacts": ("a.log",)}])
def test_any_trace_of_work_on_a_step_by_hand_makes_its_undo_owed(trace):
    run = Run({"undo": {"title": "Undo"}})
    state = run.state.with_progress("s1", run.progress_of("s1")._replace(**trace))
    assert rollback.undos_owed(state) == ("s1",)


def test_what_ends_a_rollback_is_named_with_the_run():
    run = Run({"undo": {"title": "Undo"}}, "Two")
    run.work("s1")
    run.fail()
    with refused("rolling_back", "`fail 11111111 --give-up`"):
        run.fail()
    with refused("reason_required", "Giving up"):
        run.give_up(" ")


@pytest.mark.parametrize(("choice", "how"), [("retry", "done"), ("skip", "failed")])
def test_an_undo_whose_loop_needed_a_pass_more_is_done_and_one_that_gave_up_is_not(choice, how):
    undo = {"title": "Undo", "repeat": {"until": "It is gone", "max": 1}}
    run = Run({"undo": undo}, "Two")
    run.work("s1")
    run.fail()
    run.work(*run.current)
    run.decide(False)
    run.answer(choice, "I looked")
    if run.running:
        run.work(*run.current)
        run.decide(True)
    assert run.rollback == how


@pytest.mark.parametrize("was_interrupted", [False, True])
def test_a_loop_that_is_failed_at_its_last_pass_is_left_and_that_pass_stays_done(was_interrupted):
    run = Run("One", on_failure=[{"title": "Tell", "repeat": {"until": "Heard", "max": 1}} | MAKE])
    run.fail()
    (step,) = run.current
    if was_interrupted:
        run.interrupt(step)
        run.answer("done")
    else:
        run.take_lease()
        run.attempt(step, PASSED)
        run.mark(step)
    run.decide(False)
    run.answer("fail", epoch=None)
    assert (run.status, run.rollback, run.progress_of(step).status) == ("failed", "failed", "done")
