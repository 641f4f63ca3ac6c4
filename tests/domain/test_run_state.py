"""What can be asked of a run: its steps, their records, and what its protocols declare."""

import pytest

from bythebook.domain.attachments import Attachment
from bythebook.domain.run import holds, starting, steps
from bythebook.domain.run.state import Driver
from support.rules import Run, document, refused

GROUP = {"parallel": "g"}


def test_a_step_is_found_by_its_id_in_either_case_or_by_its_number():
    run = Run("One", {"steps": [{"title": "In"}]}, post_checks=["Up"])
    assert [run.find_step(typed) for typed in ("S2.1", "p1", 1, "2")] == [
        "s2.1",
        "p1",
        "s1",
        "s2.1",
    ]
    with refused("no_such_step", "s2 is a heading"):
        run.find_step("s2")


@pytest.mark.parametrize("typed", [0, 4, "s9", "9" * 5000])
def test_a_step_that_is_not_there_is_refused_with_those_that_are(typed):
    with refused("no_such_step", "It has s1 to s3 and p1 to p1."):
        Run(post_checks=["Up"]).find_step(typed)


def test_only_an_open_step_or_post_check_can_close():
    run = Run("One", {"steps": [{"title": "In"}]}, post_checks=["Up"])
    run.work("s1")
    assert list(filter(run.can_close, run.instances)) == ["s2.1", "p1"]


def test_a_group_ends_with_its_heading():
    inner = [{"title": "In"} | GROUP] * 2
    assert Run({"steps": inner}, {"steps": inner}).current == ["s1.1", "s1.2"]


def test_a_run_has_reached_the_last_step_that_was_worked_on():
    run = Run(post_checks=["Up"])
    run.do(steps.waive, "s3", "Moot")
    assert run.reached == 0
    run.work("s1", "s2")
    assert run.reached == 2


def test_the_epoch_of_a_lease_is_known_while_it_is_in_force_or_was_stopped():
    run = Run()
    run.take_lease("mine")
    assert (run.epoch_of("mine"), run.epoch_of("other")) == (1, 0)
    assert run.fail(epoch=None).epoch_of("mine") == 1


def test_a_run_s_approvers_include_those_of_a_hold_that_needs_more():
    run = Run({"approval": True}, {"approval": {"count": 3}})
    run.answer("approve", by="bob")
    run.work("s1")
    run.answer("approve", by="cy")
    run.answer("approve", by="bob")
    assert run.approvers == ("bob", "cy")


@pytest.mark.parametrize(
    ("spec", "declares"),
    [
        ({"check": "true", "description": "More", "timeout": 1} | GROUP, []),
        ({"run": "make"}, ["has_effects"]),
        ({"wait": 60}, ["waits"]),
        ({"wait_for": "tag"}, ["fields"]),
        ({"outputs": {"file": {}}}, ["outputs"]),
        ({"unlocks": ["pay"]}, ["locks", "needs_watching"]),
        ({"forbids": ["pay"]}, ["needs_watching"]),
        ({"done_by": ["pay"]}, ["needs_watching", "has_effects"]),
    ],
)
def test_what_a_step_declares(spec, declares):
    assert [name for name, value in Run(spec).declared._asdict().items() if value] == declares


def test_a_protocol_s_own_keys_count_too():
    assert Run(forbids=["pay"]).declared.needs_watching


def test_a_lock_is_known_with_the_protocol_that_has_it():
    sub = document({"unlocks": ["pay"]}, name="Sub")
    run = Run({"unlocks": ["push"]}, {"uses": "Sub"}, used={"Sub": sub})
    assert run.declared.locks == (("push", ""), ("pay", "Sub"))


def test_a_post_check_is_not_among_the_steps_that_were_reached():
    run = Run("One", post_checks=["Up"])
    run.mark("s1", "skipped")
    run.do(holds.need_person, ["p1"])
    run.answer("done", "It is")
    assert run.reached == 0


def test_an_open_step_keeps_its_latest_note():
    run = Run()
    run.mark("s1", "in_progress", "Half are copied")
    run.mark("s1", "in_progress", "", "A summary")
    run.do(steps.give_feedback, "s1", "Go on")
    assert run.progress[0].note == "Half are copied"


def test_an_attachment_is_kept_with_its_step_and_who_gave_it():
    run = Run()
    run.do(steps.attach, "s1", "log.txt", 12, "abc")
    file = {"name": "log.txt", "size": 12, "sha256": "abc"}
    assert run.attachments == (Attachment(**file, step_id="s1", by="ana", at=run.now),)


def test_a_waiver_is_a_deviation_with_its_reason():
    run = Run()
    run.do(steps.waive, "s2", "Moot", by="bob")
    assert run.deviations == (("waived", "s2", "Moot", "bob", run.now),)


@pytest.mark.parametrize("status", ["in_progress", "done"])
def test_work_on_a_step_ends_a_pause(status):
    run = Run()
    run.do(starting.pause, "The user is at lunch")
    run.mark("s1", status)
    assert run.paused is None


def test_a_run_says_what_somebody_must_do_if_it_will_not_move_by_itself():
    def left(*titled):
        return Run(*titled, start={"driver": Driver.EXECUTOR})

    failing, undoing, driven, ended = Run(), Run({"undo": {"title": "Undo"}}, "Two"), left(), left()
    failing.mark("s1", "failed")
    undoing.work("s1")
    undoing.fail()
    driven.take_lease()
    ended.fail()
    assert [run.waits_for for run in (failing, undoing)] == ["fail it", "roll it back"]
    assert left().waits_for == Run().state._replace(parked=True).waits_for == "resume it"
    assert failing.state._replace(driver=Driver.SERVER).waits_for is None
    at_ease = Run(), driven, ended, left({"approval": True}), left({"wait": 60})
    assert {run.waits_for for run in at_ease} == {None}


def test_a_run_knows_its_protocols_and_where_each_lock_comes_from():
    run = Run({"uses": "Sub"}, used={"Sub": document({"unlocks": ["pay"]}, name="Sub")})
    assert run.protocol_ids == [run.protocol_id, run.used["Sub"].protocol_id]
    assert run.declared.locks == (("pay", "Sub"),)


def test_whoever_does_a_step_by_hand_has_worked_on_the_run_once():
    run = Run()
    for step in ("s1", "s2"):
        run.do(holds.need_person, [step])
        run.answer("done", "I did it")
    assert run.worked_on_by == ("bob",)
