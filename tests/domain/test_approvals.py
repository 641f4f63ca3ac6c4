"""Approvals: who may give one, how many are needed, what one covers, and when it lapses."""

import pytest

from bythebook.domain.progress import Outcome, StepStatus, Update
from bythebook.domain.run import answers, approvals, holds, starting, steps
from bythebook.domain.run.events import FieldSet, Started
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.state import Answer
from support.guard import PAYS, watched
from support.rules import ACT, FAILED, PASSED, RUN_ID, Run, act, after, at, names, needing, refused

APPROVED, MAKE, GROUP = {"approval": True}, {"run": "make"}, {"parallel": "g"}
DBA = {"run": "psql", "role": "dba"}
PINNED = {"approval": {"pins": ["*.sql"]}}


def approval(**terms):
    return {"approval": terms}


def reading(digests, step="s1"):
    """The terms of a caller who does the run, and finds its pinned files like this."""
    return {"works": True, "checks": {(step, "pins"): PASSED._replace(output=digests)}}


def approved_as(digests, *titled):
    run = Run(*titled)
    run.go_on(**reading(digests))
    run.answer("approve")
    return run


# Who may approve


@pytest.mark.parametrize(("person", "groups"), [("Ben", ()), ("ben", ()), ("cho", ("dba",))])
def test_a_named_person_or_a_member_of_a_named_group_may_approve(person, groups):
    run = Run(approval(by=["BEN", "@DBA"]))
    run.answer("approve", by=person, groups=frozenset(groups))
    assert run.state.approvers_of("s1") == (person,)


def test_nobody_else_may_approve_skip_or_waive_the_step():
    run = Run(approval(by=["ben", "@dba"]))
    for choice in ("approve", "skip"):
        with refused("not_an_approver", "eve may not", "These may: ben, @dba."):
            run.answer(choice, by="eve", groups=frozenset({"ops", "ben"}))
    with refused("not_an_approver"):
        run.do(steps.waive, "s1", "Moot", by="eve")


def test_skipping_the_step_through_another_hold_needs_its_approver_too():
    run = Run(approval(by=["ben"]) | DBA)
    permission = run.holds[1]
    with refused("not_an_approver"):
        run.answer("skip", hold=permission, by="eve")
    run.answer("approve", hold=permission, by="eve")
    assert run.held == [("confirmation", "s1")]


def test_only_an_approver_may_reject():
    run = Run(approval(by=["ben"]))
    with refused("not_an_approver"):
        run.answer("reject", by="cho")
    run.answer("reject", by="ben")
    assert run.status == "failed"


@pytest.mark.parametrize("terms", [{"by": ["ana", "rae"]}, {"count": 1}])
@pytest.mark.parametrize("person", ["ANA", "rae"])
def test_with_names_or_a_count_neither_starter_nor_requester_may_approve(terms, person):
    run = Run(approval(**terms), start={"requested_by": "Rae"})
    with refused("four_eyes", f"{person} started or requested"):
        run.answer("approve", by=person)


def test_being_handed_a_run_is_not_starting_it():
    run = Run(approval(count=1))
    run.do(starting.hand_over, "bob", "desk")
    with refused("four_eyes"):
        run.answer("approve", by="ana")
    run.answer("approve", by="bob")


def test_otherwise_only_four_eyes_keep_the_requester_from_approving():
    run = Run(approval(expires=60), start={"requested_by": "rae"})
    with refused("four_eyes", "rae started, requested or took part"):
        run.answer("approve", by="rae", four_eyes=True)
    run.answer("approve", by="rae")
    assert run.holds == ()


# How many


def test_a_count_needs_that_many_different_people():
    run = Run(approval(count=3) | GROUP, APPROVED | GROUP)
    other = run.holds[1]

    assert names(run.answer("approve", "Looks right", by="Ben")) == ["ApprovalGiven"]

    assert run.holds[0].approvals == (Answer("approve", "Looks right", "Ben", "cli", run.now),)
    assert run.holds[1] == other
    with refused("already_approved", "BEN has already approved"):
        run.answer("approve", by="BEN")
    run.answer("approve", by="cho")
    assert run.state.approvers_of("s1") == ()
    run.answer("approve", by="dee")
    assert (run.holds, run.state.approvers_of("s1")) == ((other,), ("Ben", "cho", "dee"))


def test_one_rejection_ends_it_even_from_somebody_who_had_approved():
    run = Run(approval(count=3))
    run.answer("approve", by="ben")
    run.answer("reject", "On second thoughts", by="ben")
    assert (run.status, run.reason) == ("failed", "On second thoughts")


def test_the_count_is_for_the_approval_and_not_for_the_step_s_other_holds():
    run = Run(approval(count=2) | DBA)
    run.answer("approve", hold=run.holds[1])
    assert run.held == [("confirmation", "s1")]


def test_the_count_begins_again_when_what_was_shown_changes():
    run = Run(approval(count=2))
    run.answer("approve", by="ben")
    run.do(answers.set_field, "target", "production")
    run.answer("approve", by="cho")
    assert [hold.approvers for hold in run.holds] == [("cho",)]


# Expiry


def test_the_run_fails_at_the_moment_when_its_approval_expires():
    run = Run(approval(expires=60, count=2))
    assert run.holds[0].expires_at == at(61)
    run.answer("approve")
    run.go_on(58)
    assert run.running
    run.go_on()
    assert (run.status, run.ended_at) == ("failed", at(61))
    assert run.last("HoldWithdrawn", "cause") == "expired"


def test_an_approval_that_came_in_time_does_not_expire():
    run = Run(approval(expires=60), APPROVED)
    run.answer("approve")
    run.go_on(1_000)
    run.mark("s1")
    run.go_on(1_000_000)
    assert (run.held, run.holds[0].expires_at) == ([("confirmation", "s2")], None)


# What it covers

CHANGES = [
    ("fields", (answers.set_field, "target", "production")),
    ("folder", (answers.move, "/elsewhere")),
]


@pytest.mark.parametrize("step", [APPROVED, DBA])
@pytest.mark.parametrize(("cause", "change"), CHANGES)
def test_a_hold_is_withdrawn_and_opened_anew_when_what_it_shows_changes(step, cause, change):
    run = Run(step)
    (shown,) = run.holds

    run.do(*change)

    assert run.last("HoldWithdrawn", "hold_id", "cause") == (shown.id, cause)
    (anew,) = run.holds
    assert (anew.kind, anew.fields, anew.folder) == (shown.kind, run.fields, run.folder)
    with refused("hold_closed", "withdrawn"):
        run.answer("approve", hold=run.hold(shown.id))


@pytest.mark.parametrize(("cause", "change"), CHANGES)
def test_an_approval_is_void_when_what_it_covered_changes(cause, change):
    run = Run(APPROVED)
    (given,) = run.holds
    run.answer("approve")

    run.do(*change)

    assert run.last("ApprovalVoided", "hold_id", "step", "cause") == (given.id, "s1", cause)
    assert (run.held, run.state.approvers_of("s1")) == ([("confirmation", "s1")], ())


def test_no_other_kind_of_hold_lapses():
    run = Run({"wait_for": "ticket"})
    before = run.holds
    run.do(answers.move, "/elsewhere")
    assert run.holds == before


@pytest.mark.parametrize(
    ("outcome", "voided"), [("failed", True), ("not_begun", True), ("succeeded", False)]
)
def test_an_approval_can_lapse_only_while_its_command_is_still_to_run(outcome, voided):
    run = Run(APPROVED | MAKE | {"retries": 1})
    run.answer("approve")
    run.take_lease()
    run.attempt("s1", Result(Outcome(outcome), None, 1, ""))
    run.do(answers.set_field, "target", "production")
    assert ("ApprovalVoided" in names(run.history)) == voided


def test_in_a_history_from_0_1_0_an_open_hold_showed_the_latest_fields():
    run = Run(APPROVED)
    stored = FieldSet.upcast({"field": "target", "value": "production"}, 1)
    (hold,) = FieldSet(**ACT, **stored).mutate(run.state).holds
    assert hold == run.holds[0]._replace(fields={"target": "production"})


# Pinned files


def test_only_whoever_does_the_run_asks_for_an_approval_with_pins():
    run = Run(PINNED)
    assert run.holds == ()
    with refused("held", 'First, step 1 "No. 1" needs approval.'):
        run.mark("s1")
    with needing(RUN_ID, "s1", "pins"):
        run.go_on(works=True)

    run.go_on(**reading("a.sql 1"))

    assert [(hold.reason, hold.pins) for hold in run.holds] == [
        ('Step s1 "No. 1" needs approval.', "a.sql 1")
    ]


def test_a_step_with_no_pins_has_no_files_read():
    run = Run(approval(count=1))
    run.go_on(works=True)
    assert [hold.pins for hold in run.holds] == [None]


@pytest.mark.parametrize("result", [None, FAILED])
def test_nobody_is_asked_while_the_files_cannot_be_read(result):
    run = Run(PINNED)
    run.go_on(works=True, checks={("s1", "pins"): result})
    assert run.held == [("waiting", "s1")]
    assert ("--commands" in run.holds[0].reason) == (result is None)
    run.go_on(**reading("a.sql 1"))
    assert run.held == [("confirmation", "s1")]


def test_a_hold_stands_until_its_files_are_seen_to_have_changed():
    run = Run(PINNED)
    run.go_on(**reading("a.sql 1"))
    (shown,) = run.holds
    run.go_on()
    run.go_on(**reading("a.sql 1"))
    assert run.holds == (shown,)

    run.go_on(**reading("a.sql 2"))

    assert run.last("HoldWithdrawn", "hold_id", "cause") == (shown.id, "pins")
    assert [hold.pins for hold in run.holds] == ["a.sql 2"]


def test_a_changed_file_voids_the_approval_and_leaves_the_role_s_permission():
    run = Run(PINNED | DBA)
    run.go_on(**reading("a.sql 1"))
    run.answer("approve")
    run.answer("approve")

    run.go_on(**reading("a.sql 2"))

    assert run.last("ApprovalVoided", "cause") == "pins"
    assert run.held == [("confirmation", "s1")]


def test_under_a_lease_only_its_holder_reads_the_files():
    run = approved_as("a.sql 1", PINNED | MAKE)
    run.take_lease()
    run.go_on(works=True, epoch=None)
    with needing(RUN_ID, "s1", "pins"):
        run.go_on(works=True)


def test_a_command_may_change_its_own_pinned_files():
    run = approved_as("a.sql 1", PINNED | MAKE)
    run.take_lease()
    run.start_command("s1")
    run.go_on(**reading("a.sql 2"))
    assert run.state.approvers_of("s1") == ("bob",)


def test_a_review_of_no_step_needs_no_particular_approver():
    run = Run(approval(by=["ben"]))
    run.do(steps.waive, "s1", "Moot", by="ben")
    run.do(holds.ask, "All well?", None, True)
    run.answer("approve", by="eve")
    assert run.holds == ()


@pytest.mark.parametrize("second", ["skip", "waive"])
def test_getting_past_a_step_takes_as_many_people_as_approving_it(second):
    run = Run(approval(count=2))
    run.answer("approve", by="dee")
    run.answer("skip", "It is moot", by="ben")
    assert (run.statuses, run.holds[0].guidance[0].by) == (["pending"], "ben")
    with refused("already_approved"):
        run.do(steps.waive, "s1", "Still moot", by="Ben")
    run.answer("skip", by="cho") if second == "skip" else run.do(steps.waive, "s1", "So", by="cho")
    assert (run.progress[0].skip_cause, run.holds) == ("waived", ())


def test_a_hurried_caller_reads_the_pins_and_runs_no_check():
    with needing(RUN_ID, "s1", "pins"):
        Run(PINNED).go_on(works=True, hurried=True)
    run = Run(APPROVED | {"check": "test -e x"})
    run.go_on(works=True, hurried=True)
    run.go_on(works=True, checks={"s1": FAILED})
    assert [hold.reason for hold in run.holds] == ['Step s1 "No. 1" needs approval.']


def test_an_approver_is_told_if_the_step_s_call_has_been_made_meanwhile():
    chat = watched(PAYS | APPROVED)
    (hold,) = chat.run.holds
    assert approvals.reason_of(chat.run.state, hold) == hold.reason
    chat.end("pay")
    assert "already been made" in approvals.reason_of(chat.run.state, hold)
    assert approvals.reason_of(chat.run.state, hold._replace(kind="review")) == hold.reason


def test_a_run_is_shown_to_those_whom_it_asks_and_those_who_have_answered():
    def asked():
        return [p for p in ("bob", "cy") if approvals.is_asked_about(run.state, Caller(act(p)))]

    run = Run(approval(by=["bob"]))
    assert asked() == ["bob"]
    run.answer("approve")
    assert asked() == ["bob"]
    run.do(holds.ask, "Which one?", None, False)
    assert asked() == ["bob", "cy"]


def test_an_answer_that_comes_too_late_is_told_so():
    run = Run(approval(expires=60))
    run.go_on(60)
    with refused("hold_closed", "expired"):
        run.answer("approve", hold=run.past_holds[0])


def test_a_first_waiver_is_shown_to_whoever_is_asked_next():
    run = Run(approval(count=2))
    run.do(steps.waive, "s1", "No need", by="bob")
    assert run.holds[0].guidance == ((None, "Would waive it: No need", "bob", "cli", run.now),)


UNTOLD = {"if": {"check": "test -e x"}}


def unanswered(*titled):
    """A run whose first condition's check has said neither yes nor no."""
    run = Run(*titled)
    run.go_on(works=True, checks={(run.undecided.id, "if"): FAILED})
    return run


def test_an_answer_that_leaves_out_an_approval_takes_those_who_would_give_it():
    step = UNTOLD | approval(by=["bob", "cy"], count=2)
    run = unanswered(step, "After")
    with refused("not_an_approver", "bob, cy"):
        answers.allowed(run.state, run.holds[0], "no", Caller(act("eve")))
    assert names(run.answer("no", by="bob")) == ["WaiverGiven"]
    run.answer("no", by="cy")
    assert run.to_do == ["After"]
    for choice in ("yes", "retry"):
        assert names(unanswered(step).answer(choice, by="eve"))[0] == "HoldAnswered"


def test_so_does_a_yes_that_leaves_out_another_option():
    options = [{"title": "Wait"} | UNTOLD, {"title": "Pay"} | approval(by=["bob"])]
    with refused("not_an_approver"):
        unanswered({"one_of": options}).answer("yes", by="eve")


def test_so_does_going_on_with_none_of_the_options():
    options = [
        {"title": "Live", "if": "It is live"} | approval(by=["bob", "cy"], count=2),
        {"title": "Test", "if": "It is a test", "steps": [{"title": "In"} | approval(by=["dee"])]},
    ]
    run = Run({"one_of": options}, {"title": "After"} | approval(by=["eve"]))
    run.decide(False)
    run.decide(False)
    with refused("not_an_approver", "bob, cy"):
        run.answer("skip", by="eve")
    for person in ("bob", "cy"):
        assert names(run.answer("skip", by=person)) == ["WaiverGiven"]
    assert [said.by for said in run.holds[0].guidance] == ["bob", "cy"]
    run.answer("skip", by="dee")
    assert run.held == [("confirmation", "s2")]


def test_an_answer_to_a_plain_question_takes_nobody_in_particular():
    run = Run({"if": "It rains"} | approval(by=["bob"]))
    run.do(holds.need_person, [])
    run.answer("no", by="eve")
    assert run.to_do == []


def test_an_approval_that_cannot_be_asked_for_names_the_step_s_own_pins():
    run = Run({"for_each": {"db": ["shop"]}} | approval(pins=["{{ db }}.sql"]))
    run.go_on(works=True, checks={(run.current[0], "pins"): FAILED})
    assert "(shop.sql)" in run.holds[0].reason


def test_a_step_is_named_to_its_approver_though_its_check_already_passes():
    run = Run(APPROVED | {"check": "test -e x"})
    run.go_on(works=True, checks={"s1": PASSED})
    assert run.holds[0].reason.startswith('Step s1 "No. 1" needs approval. Its check')


def waiting_for_a_person():
    run = approved_as("a.sql 1", PINNED, "After")
    run.do(holds.need_person, ["s1"])
    return run


def test_the_pins_are_read_again_before_a_person_closes_the_step():
    run = waiting_for_a_person()
    with needing(RUN_ID, "s1", "pins"):
        run.answer("done", "I did it")
    with refused("held", 'The pins of step 1 "No. 1" cannot be read here'):
        run.answer("done", "I did it", checks={("s1", "pins"): None})
    run.go_on(checks={("s1", "pins"): None})
    run.answer("done", "I did it", checks=reading("a.sql 1")["checks"])
    assert run.to_do == ["After"]


def test_they_are_not_once_its_command_has_begun():
    run = approved_as("a.sql 1", PINNED | MAKE, "After")
    run.interrupt("s1")
    run.go_on(**reading("a.sql 2"))
    run.answer("done", "It went through")
    assert (run.to_do, run.approvers_of("s1")) == (["After"], ("bob",))


def test_a_person_s_hold_goes_with_the_approval_and_they_are_told_why():
    run = waiting_for_a_person()
    (manual,) = run.holds
    run.go_on(**reading("a.sql 2"))
    assert run.held == [("confirmation", "s1")]
    assert run.last("HoldWithdrawn", "hold_id", "cause") == (manual.id, "pins")
    assert "needs approval again" in run.holds[0].reason
    with refused("hold_closed", 'The approval of step 1 "No. 1" is void'):
        run.answer("done", "I did it", hold=run.hold(manual.id))


def test_any_other_hold_on_the_step_stays():
    run = approved_as("a.sql 1", PINNED)
    run.do(holds.ask, "Which one?", None, False)
    run.go_on(**reading("a.sql 2"))
    assert run.held == [("waiting", "s1"), ("confirmation", "s1")]


def test_a_hurried_caller_asks_again_at_once_and_says_that_the_check_was_not_run():
    run, terms = Run(PINNED | {"check": "test -e x"}), reading("a.sql 1")
    run.go_on(hurried=True, **terms)
    assert run.holds == ()
    run.go_on(works=True, checks=terms["checks"] | {"s1": FAILED})
    run.answer("approve")
    run.go_on(hurried=True, **reading("a.sql 2"))
    (hold,) = run.holds
    assert hold.reason.startswith("Step s1")
    assert "Its check was not run" in hold.reason


def test_only_a_step_s_approver_has_it_run_again_after_an_interruption():
    def interrupted():
        run = Run(approval(by=["bob"]) | MAKE)
        run.answer("approve")
        run.interrupt("s1")
        return run

    with refused("not_an_approver"):
        interrupted().answer("retry", by="eve")
    assert "RerunAllowed" in names(interrupted().answer("retry", by="bob"))
    assert "StepClosed" in names(interrupted().answer("done", "I looked", by="eve"))


@pytest.mark.parametrize(("version", "head"), [(3, "HEAD"), (2, "[H]EAD")])
def test_pins_are_filled_in_and_head_is_a_file_in_a_run_of_an_earlier_release(version, head):
    step = approval(pins=["HEAD", "{{ db }}.sql"]) | {"for_each": {"db": ["shop"]}}
    started, *rest = Run(step).history
    fields = dict(started) if version == 3 else Started.upcast(dict(started), version)
    run = after(None, [Started(**fields), *rest])
    assert approvals.patterns(run, *run.current) == (head, "shop.sql")


@pytest.mark.parametrize("choice", ["approve", "reject", "skip"])
def test_under_four_eyes_nobody_answers_a_review_of_their_own_work(choice):
    run = Run("One")
    run.do(steps.update, "s1", Update(StepStatus.IN_PROGRESS, "", needs_approval="Is it right?"))
    with refused("four_eyes"):
        run.answer(choice, by="ana", four_eyes=True)


def test_an_approver_is_told_of_a_step_that_was_proven_on_other_files():
    run = Run({"check": "pytest"}, PINNED)
    run.mark("s1", checks={"s1": PASSED._replace(content="a" * 40)})
    run.go_on(works=True, checks={("s2", "pins"): PASSED._replace(output="1", content="b" * 40)})
    assert run.holds[0].reason.endswith('as they are now: Step s1 "No. 1".')


def test_a_check_is_run_for_an_approver_only_before_they_are_asked():
    run, failing = Run(APPROVED | {"check": "true"}), {"s1": FAILED}
    run.go_on(works=True, checks=failing)
    run.go_on(works=True)
    run.answer("approve")
    run.go_on(works=True)
    assert (names(run.history).count("HoldOpened"), run.holds) == (1, ())
