"""Saying what happened: a step that does not apply, and remarks on a run."""

import pytest

from bythebook.domain.progress import Progress, SkipCause
from bythebook.domain.run import steps
from bythebook.domain.run.events import CallBegan
from bythebook.domain.run.state import Note
from support.rules import ACT, Run, document, refused


def pass_over(run, step="s1", note="There is no cache"):
    return run.mark(step, "skipped", note, cause=SkipCause.NOT_APPLICABLE)


def held_for_deviating(run, step="s1", note="There is no cache"):
    with refused("held", "The protocol is strict", 'agrees that step 1 "One" does not apply'):
        pass_over(run, step, note)
    return run


def test_a_note_can_say_that_a_step_does_not_apply():
    run = Run({"outputs": {"size": {}}})
    pass_over(run)
    assert run.progress[0] == Progress(
        "skipped", run.now, "There is no cache", "claimed", "not_applicable", closed_by="ana"
    )
    assert run.deviations == (("not_applicable", "s1", "There is no cache", "ana", run.now),)


def test_the_note_must_say_why():
    with refused("validation_required", "that it does not apply"):
        pass_over(Run(), note=" ")


@pytest.mark.parametrize(
    "step", [{"run": "make"}, {"check": "true"}, {"approval": True}, {"done_by": ["refund"]}]
)
def test_a_step_with_more_to_it_needs_a_waiver(step):
    run = Run(step)
    if run.holds:
        run.answer("approve")
    with refused("waiver_required", 'step 1 "No. 1" does not apply'):
        pass_over(run)
    assert [(e.code, e.step, e.attempted) for e in run.log] == [
        ("waiver_required", "s1", "skipped")
    ]


def test_so_does_a_step_that_has_made_a_call_that_it_unlocked():
    run = Run({"unlocks": ["refund"]})
    run.happen(CallBegan(**ACT, tool="refund", step="s1", key="1", witness="host"))
    with refused("waiver_required"):
        pass_over(run)


def test_a_strict_protocol_puts_it_to_an_operator():
    run = held_for_deviating(Run(strict=True))
    assert (run.held, run.statuses[0]) == ([("deviation", "s1")], "pending")
    assert run.holds[0].reason == 'Step s1 "One" is said by ana not to apply: There is no cache'


def test_if_the_operator_agrees_the_step_is_skipped_for_the_whole_reason_given():
    reason = "x" * 2_000
    run = held_for_deviating(Run(strict=True), note=reason)
    assert run.holds[0].reason.endswith(f": {'x' * 999}…")
    run.answer("approve", "Fair enough")
    assert run.progress[0] == Progress(
        "skipped", run.now, reason, "claimed", "not_applicable", closed_by="bob"
    )


def test_if_the_operator_does_not_the_step_is_still_to_do():
    run = held_for_deviating(Run(strict=True))
    run.answer("reject")
    assert (run.status, run.holds, run.current, run.deviations) == ("running", (), ["s1"], ())


@pytest.mark.parametrize(("outer", "inner"), [(True, False), (False, True)])
def test_a_used_protocol_s_step_is_strict_if_either_protocol_is(outer, inner):
    used = {"Inner": document("One", name="Inner", strict=inner)}
    run = Run({"uses": "Inner"}, used=used, strict=outer)
    held_for_deviating(run, run.current[0])


def test_a_remark_may_come_after_the_end_and_changes_no_outcome():
    run = Run()
    run.do(lambda _, caller: steps.note("Slow today", caller))
    ended = run.fail()
    run.do(lambda _, caller: steps.note("It was the disk", caller), by="bob")
    assert run.state == ended._replace(
        notes=(*ended.notes, Note("It was the disk", "bob", run.now))
    )
    assert len(run.notes) == 2


def test_a_remark_is_not_blank():
    with refused("invalid_argument", "not blank"):
        Run().do(lambda _, caller: steps.note(" ", caller))


def test_a_skip_with_no_cause_is_put_to_an_operator_as_what_it_is():
    run = Run(strict=True)
    with refused("held"):
        run.mark("s1", "skipped")
    assert "with no cause" in run.holds[0].reason
