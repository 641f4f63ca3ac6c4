"""Going back to a closed step."""

import pytest

from bythebook.domain.progress import SkipCause
from bythebook.domain.run import execution, holds, redo, steps
from bythebook.domain.run.events import CallBegan, CallEnded, TaskLaunched
from support.rules import ACT, PASSED, Run, document, refused

MAKE, APPROVED, ASKED = {"run": "make"}, {"approval": True}, {"if": "It rains"}
GIVE, USE = {"title": "Give", "outputs": {"file": {}}}, {"title": "Use {{ file }}"}
TWO = {"steps": [{"title": "Save"}, {"title": "Load"}]}
EACH, REPEAT = {"for_each": {"db": ["a", "b"]}}, {"repeat": {"until": "It works", "max": 3}}
WATCHED, GROUP = {"start": {"watched": True}}, {"parallel": "g"}


def back(run, step, **terms):
    run.do(redo.redo, step, "Wrong date", **terms)
    return list(run.open_steps)


def execute(run, *step_ids):
    run.take_lease()
    for step in step_ids:
        run.attempt(step, PASSED)
        run.do(execution.close_executed, step)
    run.do(execution.end_lease, "lease", {})
    run.epoch = None


def call(run, step, **more):
    run.happen(CallBegan(**ACT, tool="pay", step=step, key="k", witness="w", **more))


def give(run, step, file):
    run.mark(step, outputs={"file": file})


def test_the_step_and_the_closed_ones_after_it_are_done_again_as_new_steps():
    run = Run("One", "Two", "Three", "Four")
    run.work("s1", "s2", "s3")
    assert back(run, "s2") == ["s2r1", "s3r1", "s4"]
    assert run.statuses == ["done"] * 3 + ["pending"] * 3
    assert run.last("Redone", "step", "reason") == ("s2", "Wrong date")


def test_a_step_can_be_gone_back_to_twice_and_after_the_last():
    run = Run("One")
    run.work("s1")
    run.work(*back(run, "s1"))
    assert back(run, "s1r1") == ["s1r2"]


def test_going_back_needs_a_reason_and_control_of_a_run_that_can_go_on():
    run = Run()
    run.work("s1")
    with refused("reason_required", "needs a reason"):
        run.do(redo.redo, "s1", " ")
    run.mark("s2", "failed")
    with refused("step_failed", "step 2"):
        back(run, "s1")
    run.fail()
    with refused("run_closed"):
        back(run, "s1")


def test_nobody_goes_back_to_an_open_step_or_during_a_rollback():
    run = Run(on_failure=[{"title": "Tell"}])
    with refused("cannot_redo", 'step 1 "One"', "still open"):
        back(run, "s1")
    run.work("s1")
    run.fail()
    with refused("cannot_redo", "rolling back"):
        back(run, "s1")


def test_a_step_that_a_condition_left_out_is_not_gone_back_to():
    run = Run("One", "Two", ASKED)
    run.do(steps.waive, "s1", "Moot")
    run.work("s2")
    run.decide(False)
    with refused("cannot_redo", "a condition left it out"):
        back(run, "s3")
    assert back(run, "s2") == ["s2r1", "s3r1"]
    run.work("s2r1")
    assert run.question == "It rains"


@pytest.mark.parametrize(("asked", "step"), [(ASKED, "s2"), (ASKED | TWO, "s2.1")])
def test_nor_is_one_that_was_waived_before_its_condition_held(asked, step):
    run = Run("One", asked, "Three")
    run.do(steps.waive, step, "Moot")
    run.work("s1")
    if run.question:
        run.decide(False)
    with refused("cannot_redo", "before its condition held"):
        back(run, step)


def test_a_step_that_somebody_said_did_not_apply_can_be_gone_back_to():
    run = Run("One")
    run.mark("s1", "skipped", cause=SkipCause.NOT_APPLICABLE)
    assert back(run, "s1") == ["s1r1"]


@pytest.mark.parametrize(
    ("titled", "step"), [(("One", "Two"), "s2"), ((ASKED | TWO,), "s1.2"), ((EACH,), "s1-2")]
)
def test_going_back_never_leads_forward(titled, step):
    run = Run(*titled)
    run.do(steps.waive, step, "Moot")
    with refused("cannot_redo", "has not come to it yet"):
        back(run, step)


def test_nor_does_it_lead_out_of_a_repeat():
    run = Run(REPEAT, "After")
    run.work("s1-1")
    run.do(steps.waive, "s2", "Moot")
    with refused("cannot_redo", "has not come to it yet"):
        back(run, "s2")


def test_nobody_goes_back_while_the_current_step_s_work_is_running():
    busy, waiting = Run("One", MAKE), Run()
    busy.work("s1")
    busy.take_lease()
    busy.start_command("s2")
    waiting.work("s1")
    waiting.happen(TaskLaunched(**ACT, step="s2", host="h", ref="1", description="Build"))
    for run in (busy, waiting):
        with refused("cannot_redo", "still running"):
            back(run, "s1")


def test_approvals_are_asked_again():
    run = Run(APPROVED, APPROVED)
    run.answer("approve")
    run.work("s1")
    run.answer("approve")
    back(run, "s1")
    assert run.held == [("confirmation", "s1r1")]
    assert (run.approvers_of("s1"), run.approvers_of("s2")) == (("bob",), ())


def test_a_hold_that_will_be_opened_again_is_withdrawn():
    run = Run("One", APPROVED)
    run.work("s1")
    back(run, "s1")
    assert (run.holds, run.past_holds[0].status) == ((), "withdrawn")


def test_going_back_escapes_no_other_hold():
    run = Run()
    run.work("s1")
    run.do(holds.ask, "Is this right?", None, True)
    with refused("held", "Is this right?"):
        back(run, "s1")
    assert run.last("AttemptRefused", "step", "attempted") == ("s1", "redo")


def test_a_wait_that_has_begun_is_set_aside_and_begins_anew():
    run = Run("One", {"wait": 60})
    run.work("s1")
    assert back(run, "s1") == ["s1r1", "s2r1"]
    why = "Set aside by a redo: Wrong date"
    assert run.progress_of("s2")[:5] == ("skipped", run.now, why, None, "abandoned")
    with refused("cannot_redo", "it was set aside"):
        back(run, "s2")


def test_an_open_step_whose_command_has_run_is_set_aside():
    run = Run("One", MAKE | {"idempotent": True})
    run.work("s1")
    run.take_lease()
    run.attempt("s2", PASSED)
    assert back(run, "s1") == ["s1r1", "s2r1"]


def test_what_led_to_the_step_is_not_decided_again():
    run = Run({"one_of": [{"title": "A"} | ASKED | TWO, {"title": "B"}]}, "After")
    run.decide(True)
    run.work("s1.1.1", "s1.1.2")
    back(run, "s1.1.1")
    assert run.agenda == (("do", "s1.1.1r1"), ("do", "s1.1.2r1"), ("do", "s2"))


def test_the_later_passes_of_a_for_each_are_done_again():
    run = Run(GIVE, {"title": "Do {{ db }}", "for_each": {"db": "file"}})
    give(run, "s1", "a,b,c")
    run.work("s2-1", "s2-2", "s2-3")
    assert back(run, "s2-2") == ["s2-2r1", "s2-3r1"]
    assert run.to_do == ["Do b", "Do c"]


def test_a_list_that_cannot_change_is_not_listed_again():
    run = Run("One", {"title": "Do {{ db }}"} | EACH)
    run.work("s1", "s2-1")
    back(run, "s1")
    assert run.agenda == (("do", "s1r1"), ("do", "s2-1r1"), ("do", "s2-2"))
    run.work("s1r1", "s2-1r1")
    back(run, "s2-1r1")
    assert run.to_do == ["Do a", "Do b"]


def test_a_list_that_a_step_gave_is_listed_again():
    run = Run(GIVE, {"title": "Do {{ db }}", "for_each": {"db": "file"}})
    give(run, "s1", "a,b,c")
    back(run, "s1")
    give(run, "s1r1", "x,y")
    assert run.to_do == ["Do x", "Do y"]


def test_the_until_of_a_pass_is_asked_again():
    run = Run(REPEAT | TWO, "After")
    run.work("s1-1.1", "s1-1.2")
    back(run, "s1-1.2")
    assert run.agenda == (("do", "s1-1.2r1"), ("until", "s1-1"), ("do", "s2"))


def test_the_until_of_a_single_step_is_about_its_new_instance():
    run = Run(REPEAT)
    run.work("s1-1")
    back(run, "s1-1")
    assert run.agenda == (("do", "s1-1r1"), ("until", "s1-1r1"))


def test_a_used_protocol_s_post_checks_are_done_again():
    sub = document(TWO, "Send", post_checks=["Up", "Fast"], name="Sub")
    run = Run({"uses": "Sub"}, used={"Sub": sub})
    run.work("s1.1.1", "s1.1.2", "s1.2", "s1.p1")
    assert back(run, "s1.1.2") == ["s1.1.2r1", "s1.2r1", "s1.p1r1", "s1.p2"]
    run.work("s1.1.2r1", "s1.2r1", "s1.p1r1", "s1.p2")
    assert back(run, "s1.p2") == ["s1.p2r1"]


def test_the_step_sees_the_outputs_that_it_saw_the_first_time():
    run = Run(GIVE, USE, GIVE)
    give(run, "s1", "a")
    run.work("s2")
    give(run, "s3", "b")
    for step in ("s2", "s2r1"):
        back(run, step)
        assert run.to_do[0] == "Use a"
        run.work(run.current[0])


def test_a_pass_that_is_gone_back_to_has_its_own_outputs_again():
    run = Run(EACH | {"steps": [GIVE, USE]})
    give(run, "s1-1.1", "a")
    run.work("s1-1.2")
    give(run, "s1-2.1", "b")
    back(run, "s1-1.2")
    assert (run.holds, run.to_do[0]) == ((), "Use a")


def test_an_output_that_was_wrong_is_not_used_again():
    run = Run(GIVE, USE)
    give(run, "s1", "wrong")
    back(run, "s1")
    run.do(steps.waive, "s1r1", "Moot")
    assert run.held == [("waiting", "s2")]
    assert run.values("s1") == {"file": "wrong"}


def test_an_open_member_of_a_group_sees_the_new_outputs():
    run = Run(GIVE, USE | GROUP, USE | GROUP)
    give(run, "s1", "a")
    run.work("s2")
    back(run, "s1")
    give(run, "s1r1", "b")
    assert (run.to_do, run.title("s2")) == (["Use b", "Use b"], "Use a")


def test_an_operator_must_agree_before_a_command_is_repeated():
    run = Run("One", MAKE)
    run.work("s1")
    execute(run, "s2")
    with refused("held", 'repeat a side effect (Step s2 "No. 2")'):
        back(run, "s1")
    assert (run.held, run.to_do) == ([("redo", "s1")], [])
    assert run.holds[0].reason.endswith('did: Step s2 "No. 2". Why: Wrong date')
    run.answer("approve")
    assert (run.to_do, run.last("Redone", "reason")) == (["One", "No. 2"], "Wrong date")


def test_the_operator_is_shown_five_effects_and_the_start_of_a_long_reason():
    run = Run(*[MAKE] * 6)
    execute(run, *run.step_ids)
    with refused("held", 'Step s1 "No. 1"', 'Step s5 "No. 5")'):
        run.do(redo.redo, "s1", "x" * 600)
    assert len(run.holds[0].reason.partition("Why: ")[2]) == 500


def test_a_command_that_is_earlier_idempotent_or_unbegun_needs_no_leave():
    run = Run(MAKE, MAKE | {"idempotent": True}, MAKE)
    execute(run, "s1", "s2")
    assert back(run, "s2") == ["s2r1", "s3"]


def test_an_operator_must_agree_before_an_unlocked_call_is_repeated():
    run = Run({"unlocks": ["pay"]}, **WATCHED)
    run.work("s1")
    back(run, "s1")
    call(run, "s1r1")
    run.work("s1r1")
    with refused("held", "Step s1r1"):
        back(run, "s1r1")


def test_a_call_that_was_seen_only_as_it_ended_counts_too():
    run = Run({"unlocks": ["pay"], "done_by": ["pay"]}, **WATCHED)
    run.happen(CallEnded(**ACT, tool="pay", step="s1", outcome="ok", proves=("s1",)))
    with refused("held", "side effect"):
        back(run, "s1")


def test_a_host_that_reports_no_calls_may_have_made_the_one_that_was_unlocked():
    run = Run("One", {"unlocks": ["pay"]} | TWO)
    run.work("s1")
    run.work(back(run, "s1")[0], "s2.1")
    with refused("held", "side effect (Step s2.1"):
        back(run, "s2.1")


def test_going_back_may_take_a_run_to_10000_steps():
    run = Run("One", "Two")
    run.work("s1", "s2")
    earlier = {f"old{n}": run.progress[0] for n in range(9_997)}
    run.state = run.state._replace(
        step_ids=(*earlier, *run.step_ids),
        progress=run.state.progress | earlier,
        instances=run.instances | dict.fromkeys(earlier, run.instances["s1"]),
    )
    with refused("too_large", "10,000 steps"):
        back(run, "s1")
    assert back(run, "s2") == ["s2r1"]


def test_an_open_step_keeps_its_id_however_often_the_run_goes_back():
    run = Run("One", "Two")
    run.work("s1", "s2")
    run.work(back(run, "s1")[0])
    assert back(run, "s1r1") == ["s1r2", "s2r1"]


def test_an_output_that_was_taken_back_does_not_return_with_another_redo():
    run = Run(GIVE, "Two")
    give(run, "s1", "wrong")
    back(run, "s1")
    run.do(steps.waive, "s1r1", "Moot")
    run.work("s2")
    back(run, "s2")
    assert run.values() == {}


@pytest.mark.parametrize("answer", ["yes", "no"])
def test_an_answer_that_would_drop_an_approval_after_going_back_is_its_approver_s(answer):
    run = Run("One", ASKED | {"approval": {"by": ["cy"]}}, "After")
    run.work("s1")
    run.decide(True)
    back(run, "s1")
    run.work("s1r1")
    run.decide(False)
    assert [kind for kind, _ in run.held] == ["condition"]
    with refused("not_an_approver"):
        run.answer("no")
    run.answer(answer, by="cy")
    assert [kind for kind, _ in run.held] == ["confirmation"] * (answer == "yes")


@pytest.mark.parametrize(
    ("step", "first", "second"),
    [(ASKED, True, False), (ASKED | APPROVED, False, False), (ASKED | APPROVED, False, True)],
)
def test_any_other_answer_may_change(step, first, second):
    run = Run("One", step, "After")
    run.work("s1")
    run.decide(first)
    back(run, "s1")
    run.work("s1r1")
    run.decide(second)
    assert run.rulings[-1].holds is second
    assert len(run.rulings) == 2


def test_so_may_one_that_follows_from_a_new_value_or_is_to_another_question():
    proven = APPROVED | {"if": {"expr": "file == 'big'"}}
    run = Run(ASKED, GIVE, proven, ASKED | APPROVED, "After")
    run.decide(True)
    run.work("s1")
    give(run, "s2", "big")
    back(run, "s2")
    give(run, "s2r1", "small")
    run.decide(False)
    assert run.to_do == ["After"]
