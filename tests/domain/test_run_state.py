"""What can be asked of a run: its steps by name, and what its protocols declare."""

import pytest

from bythebook.domain.run import steps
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
        ({"check": "true", "description": "More", "timeout": 1} | GROUP, ["is_plain"]),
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
    assert not Run(on_failure=[{"title": "Tell"}]).declared.is_plain


def test_a_lock_is_known_with_the_protocol_that_has_it():
    sub = document({"unlocks": ["pay"]}, name="Sub")
    run = Run({"unlocks": ["push"]}, {"uses": "Sub"}, used={"Sub": sub})
    assert run.declared.locks == (("push", ""), ("pay", "Sub"))
