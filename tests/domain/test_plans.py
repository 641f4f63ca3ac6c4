"""A session's plan, where runs land in it, and the stop gate."""

from itertools import pairwise

import pytest

from bythebook.domain.events import ERASED
from bythebook.domain.plan import gate, rules
from bythebook.domain.plan.events import (
    Planned,
    PlannedStep,
    RestartNoticed,
    RunEnded,
    RunMovedAway,
    RunParked,
)
from bythebook.domain.plan.rules import Draft
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import Artifact, Progress, StepStatus, Update, step_status
from support.rules import (
    ACT,
    OTHER_ID,
    RUN_ID,
    Run,
    act,
    after,
    at,
    drafts,
    marked,
    names,
    planned,
    refused,
)


def inserted(plan, run_id, size=2, position=None):
    return after(plan, rules.insert(plan, Run(*[{}] * size, id=run_id).state, position, ACT))


def ended(plan, reached):
    return RunEnded(**ACT, reached=reached).mutate(plan)


def layout(plan):
    """Each position: an own step's title, or a run's id and its step's number."""
    steps = [plan.at(position) for position in range(1, plan.size + 1)]
    own = [position for position, step in enumerate(steps, 1) if isinstance(step, int)]
    assert own == [plan.position_of_own(number) for number in range(len(plan.own))]
    return " ".join(
        plan.own[step].title if isinstance(step, int) else step.run_id + str(step.number)
        for step in steps
    )


def test_replanning_keeps_the_unchanged_prefix_and_stores_only_the_rest():
    plan = planned("abcd")
    for number in range(4):
        plan = marked(plan, number, "done")
    assert list(rules.replan(plan, drafts("abcd"), None, ACT)) == []

    (event,) = rules.replan(plan, drafts("abxde"), None, ACT)

    assert event.tasks == tuple(draft.task for draft in drafts("xde"))
    statuses = [step.progress.status for step in event.mutate(plan).own]
    assert statuses == ["done", "done", "pending", "pending", "pending"]
    assert layout(planned("ab", plan)) == "a b"
    assert layout(planned("abcde", plan)) == "a b c d e"


def test_a_new_description_is_a_new_step():
    plan = marked(planned("a"), 0, "done")
    plan = after(
        plan, rules.replan(plan, [Draft(PlannedStep(title="a", description="more"))], None, ACT)
    )
    assert plan.own == (("a", "more", Progress()),)


def test_an_erased_plan_keeps_its_length():
    plan = planned("ab")
    (event,) = rules.replan(plan, drafts("axy"), None, ACT)
    erased = Planned(**ACT, kept=event.kept, added=event.added, tasks=())
    assert layout(erased.mutate(plan)) == f"a {ERASED} {ERASED}"


def test_an_own_step_needs_a_note_only_to_be_done_and_may_be_reopened():
    with refused("validation_required"):
        list(rules.update(planned("a"), 0, Update(StepStatus.DONE), ACT))
    made = (Artifact(name="log", path="a.log", type="text"),)
    plan = after(
        Plan(), rules.replan(Plan(), [Draft(PlannedStep(title="a", description="more"))], None, ACT)
    )
    plan = after(
        plan, rules.update(plan, 0, Update(StepStatus.DONE, "seen", "in short", made), ACT)
    )
    done = Progress("done", ACT["at"], "seen", summary="in short", artifacts=made)
    assert plan.own == (("a", "more", done),)
    plan = after(plan, rules.update(plan, 0, Update(StepStatus.PENDING), ACT))
    assert plan.own[0].progress == done._replace(status="pending", validation=None)


def test_a_status_is_one_of_five():
    assert step_status("in_progress") is StepStatus.IN_PROGRESS
    for wrong in ("finished", ["done"]):
        with refused("invalid_argument", "pending, in_progress, done, failed, skipped"):
            step_status(wrong)


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ("pending pending pending", "R1 R2 a b c"),
        ("done skipped pending", "a R1 R2 b c"),
        ("done failed pending", "a b R1 R2 c"),
        ("pending pending in_progress", "a b c R1 R2"),
    ],
)
def test_a_run_lands_after_the_last_step_that_was_worked_on(statuses, expected):
    plan = planned("abc")
    for number, status in enumerate(statuses.split()):
        plan = marked(plan, number, status)
    plan = inserted(plan, "R")
    assert layout(plan) == expected
    first = expected.split().index("R1") + 1
    assert (plan.run_position, plan.positions_of("R")) == (first, [first, first + 1])


def test_a_run_lands_where_it_is_told_to():
    plan = marked(planned("ab"), 1, "done")
    assert layout(inserted(plan, "R", position=0)) == "R1 R2 a b"
    assert layout(inserted(plan, "R", position=1)) == "a R1 R2 b"
    with refused("no_such_step", "1 to 2"):
        inserted(plan, "R", position=3)


@pytest.mark.parametrize(
    ("reached", "expected"),
    [
        (0, "S1 S2 a R1 R2 R3 b"),
        (1, "a R1 S1 S2 R2 R3 b"),
        (2, "a R1 R2 S1 S2 R3 b"),
        (3, "a R1 R2 R3 S1 S2 b"),
    ],
)
def test_a_later_run_lands_after_what_an_ended_one_reached(reached, expected):
    plan = ended(inserted(planned("ab"), "R", 3, position=1), reached)
    assert (plan.run_id, plan.run_position, plan.run_size) == (None, 0, 0)
    assert layout(inserted(plan, "S")) == expected


def test_an_ended_run_can_be_split_again_and_again():
    plan = ended(inserted(planned("a"), "R", 5, position=1), 4)
    plan = ended(inserted(plan, "S", position=2), 0)
    assert layout(plan) == "a R1 S1 S2 R2 R3 R4 R5"
    assert layout(inserted(plan, "T", position=1)) == "a T1 T2 R1 S1 S2 R2 R3 R4 R5"
    plan = inserted(plan, "T")
    assert layout(plan) == "a R1 S1 S2 R2 R3 R4 T1 T2 R5"
    assert plan.positions_of("R") == [2, 5, 6, 7, 10]
    plan = ended(plan, 0)
    assert layout(inserted(plan, "U", 1)) == "a R1 S1 S2 R2 R3 R4 U1 T1 T2 R5"


def test_replanning_leaves_the_running_run_and_clears_the_ended_ones():
    plan = inserted(ended(inserted(planned("ab"), "R"), 2), "S", position=4)
    assert layout(plan) == "R1 R2 a b S1 S2"
    assert layout(planned("ab", plan)) == "a b S1 S2"
    assert layout(planned("xyz", plan)) == "x y S1 S2 z"
    assert layout(planned("x", plan)) == "x S1 S2"
    assert planned("x", plan).run_position == 2
    assert planned("ab", ended(plan, 2)) == Plan(own=plan.own)


def test_a_run_s_steps_that_the_agent_sends_back_are_not_doubled():
    """An own step that has a run step's title stays."""
    run = Run("x", "y", "y", id="R")
    plan = after(plan := planned("x"), rules.insert(plan, run.state, 1, ACT))
    assert layout(planned("xaxyyb", plan, run)) == "x R1 R2 R3 a b"
    assert layout(planned("xyayy", plan, run)) == "x R1 R2 R3 y a"
    assert list(rules.replan(plan, drafts("x"), run.state, ACT)) == []


def test_a_run_that_is_handed_over_leaves_the_plan():
    before = ended(inserted(planned("a"), "R"), 2)
    assert RunMovedAway(**ACT).mutate(inserted(before, "S")) == before


def test_positions_count_from_one():
    plan = inserted(planned("a"), "R")
    for position in (0, 4):
        with refused("no_such_step", f"no step {position}. Its steps are 1 to 3."):
            plan.at(position)
    with refused("no_such_step", "It is empty"):
        Plan().at(1)
    for position in (True, "1"):
        with refused("invalid_argument"):
            plan.at(position)


def test_a_plan_has_ten_thousand_steps_at_most():
    run_steps = inserted(Plan(), "R")
    full = planned("a", run_steps)._replace(own=planned("a").own * 9_998)
    many = drafts("a") * 9_998
    assert list(rules.replan(full, many, None, ACT)) == []
    with refused("too_large", "10,001", "10,000"):
        list(rules.replan(run_steps, many + drafts("b"), None, ACT))
    with refused("too_large", "10,001"):
        inserted(ended(full, 0), "S", 1)


def test_a_session_has_one_running_run():
    run = Run().state
    rules.require_no_run(None)
    assert rules.require_run(run) is run
    with refused("run_active", '"Deploy" version 1', run.id):
        rules.require_no_run(run)
    with refused("no_run"):
        rules.require_run(None)


def test_a_step_left_in_progress_before_a_restart_is_pointed_out_once():
    run = Run({"parallel": "g"}, {"parallel": "g"}, id="R")
    run.mark("s2", "in_progress")
    plan = after(plan := planned("abc"), rules.insert(plan, run.state, 1, ACT))
    plan = marked(marked(marked(plan, 0, "done"), 1, "in_progress", 5), 2, "in_progress", 10)
    assert rules.stale_positions(plan, run.state, at(10)) == [3, 4]
    assert rules.stale_positions(plan, None, at(11)) == [4, 5]

    noticed = RestartNoticed(**act("ana", 10)).mutate(plan)
    assert rules.stale_positions(noticed, run.state, at(20)) == [5]
    run.take_lease()
    assert rules.stale_positions(plan, run.state, at(10)) == [4]


def test_the_gate_blocks_while_there_is_work_that_is_not_held():
    open_steps, closed = planned("a"), marked(planned("a"), 0, "failed")
    assert gate.has_work(open_steps, None)
    assert gate.has_work(closed, Run().state)
    assert list(gate.try_to_stop(closed, None, 3, ACT)) == []
    assert list(gate.try_to_stop(open_steps, Run({"approval": True}).state, 3, ACT)) == []


@pytest.mark.parametrize("cap", [0, 2])
def test_the_gate_gives_way_at_its_cap_until_a_person_speaks(cap):
    fresh = plan = planned("a")
    assert list(gate.begin_turn(plan, ACT)) == []
    for expected in [["StopBlocked"]] * cap + [["GateGaveWay"], []]:
        events = list(gate.try_to_stop(plan, None, cap, ACT))
        assert names(events) == expected
        plan = after(plan, events)
        assert after(plan, gate.begin_turn(plan, ACT)) == fresh


def test_an_own_step_has_no_outputs():
    with refused("invalid_output", "Use its summary"):
        marked(planned("a"), 0, "done", outputs={"file": "a.sql"})


def test_a_plan_follows_its_run_as_that_grows_and_ends():
    run = Run("One", "Two", id="R", on_failure=[{"title": "Tell"}])
    plan = ended(inserted(planned("a"), "Q", 1), 1)
    plan = after(plan, rules.insert(plan, run.state, None, ACT))
    assert list(rules.follow(plan, run.state, ACT)) == []
    run.mark("s1")

    plan = after(plan, rules.follow(plan, run.fail(), ACT))
    assert (layout(plan), plan.run_id, plan.run_size) == ("Q1 R1 R2 R3 a", "R", 3)

    plan = after(plan, rules.follow(plan, run.give_up(), ACT))
    assert (plan.run_id, layout(inserted(plan, "S", 1))) == (None, "Q1 R1 S1 R2 R3 a")
    assert list(rules.follow(plan, run.state, ACT)) == []


def test_only_a_run_s_start_its_growth_and_its_end_matter_to_the_plan():
    run = Run(on_failure=[{"title": "Tell"}])
    states = [None, run.state]
    run.mark("s1")
    states += [run.state, run.fail(), run.give_up()]
    assert [rules.must_follow(*pair) for pair in pairwise(states)] == [True, False, True, True]


def test_a_run_that_lands_just_before_an_ended_one_does_not_split_it():
    plan = inserted(ended(inserted(Plan(), "R"), 0), "S")
    assert [block.run_id for block in plan.blocks] == ["S", "R"]


def with_two_parked():
    plan = planned("a")
    for run_id in (RUN_ID, OTHER_ID):
        plan = RunParked(**ACT).mutate(inserted(plan, run_id))
    assert (plan.parked, plan.run_id, layout(plan)) == ((RUN_ID, OTHER_ID), None, "a")
    return plan


def test_a_parked_run_is_found_by_the_start_of_its_id_or_as_the_latest():
    plan = with_two_parked()
    assert rules.parked_run(plan, None) == OTHER_ID
    assert rules.parked_run(plan, "11111111-AA") == RUN_ID
    with refused("no_run", "parked: 11111111, 22222222."):
        rules.parked_run(plan, "3")
    with refused("no_run", "parked: none."):
        rules.parked_run(Plan(), None)


def test_a_run_is_parked_until_it_is_resumed_ends_or_is_handed_over():
    plan, run = with_two_parked(), Run()
    assert list(rules.follow(plan, run.state, ACT)) == []
    resumed = inserted(plan, RUN_ID)
    for later in (
        resumed,
        after(plan, rules.let_go(plan, run.state, ACT)),
        after(plan, rules.follow(plan, run.fail(), ACT)),
    ):
        assert later.parked == (OTHER_ID,)
    assert names(rules.let_go(resumed, run.state, ACT)) == ["RunMovedAway"]
