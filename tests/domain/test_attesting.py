"""Whether a run vouches for a commit, and what a pass leaves open."""

import re

import pytest

from bythebook.domain import attesting
from bythebook.domain.attesting import Approved, Shown
from bythebook.domain.checkouts import Checkout, pin
from bythebook.domain.events import ERASED
from bythebook.domain.progress import SkipCause, StepStatus, Update
from bythebook.domain.run import carrying, ending, steps
from support.guard import PAYS, Chat, policy, watched
from support.rules import FAILED, OTHER_ID, PASSED, Run

COMMIT, OTHER = "a" * 40, "b" * 40
CLEAN, DIRTY = Checkout(commit=COMMIT, clean=True), Checkout(commit=COMMIT, clean=False)
ELSEWHERE = Checkout(commit=OTHER, clean=True)
PINS_HEAD = {"approval": {"pins": ["HEAD", "*.sql"]}}
MAKE = {"run": "make"}


def finished(run, began=CLEAN, ended=CLEAN):
    run.work(*run.open_steps)
    run.do(ending.finish, "All is well")
    return run.state._replace(started_on=began, finished_on=ended)


def lacking(*runs, unheeded=0, other_approver=False):
    approved = attesting.approved_in([*runs], (), COMMIT)
    return list(attesting.lacking([*runs], COMMIT, approved, unheeded, other_approver))


def doubts(*runs):
    approved = attesting.approved_in([*runs], (), COMMIT)
    return list(attesting.not_proven([*runs], COMMIT, approved))


def assert_says(found, *words):
    """There is one sentence if any words are given, and otherwise none."""
    assert len(found) == bool(words), found
    assert [word for word in words if word not in found[0]] == []


def shown_and_approved(lines, **fields):
    run = Run(PINS_HEAD, "After", **fields)
    run.go_on(works=True, checks={("s1", "pins"): PASSED._replace(output=lines)})
    run.answer("approve")
    return run


def continued(first, began=CLEAN, stopped=CLEAN, checks=None):
    """The run that finishes what the first began, and then the first."""
    earlier = first.fail()._replace(started_on=began, stopped_on=stopped)
    written = first.protocol.model_dump(by_alias=True, exclude_defaults=True)["steps"]
    run = Run(*written, earlier=earlier)
    run.do(carrying.carry_over, earlier, checks=checks, of=earlier.id)
    return finished(run), earlier


def test_a_run_that_was_done_on_a_clean_tree_leaves_nothing_to_say():
    run = finished(Run())
    assert lacking(run) == doubts(run) == []


def test_it_must_be_done():
    assert lacking(Run().fail()) == ["It is not done: it is failed."]


@pytest.mark.parametrize("ended", [DIRTY, Checkout(commit=COMMIT), None])
def test_its_tree_must_be_seen_to_be_clean_at_the_end(ended):
    assert_says(lacking(finished(Run(), ended=ended)), "not clean")


def test_each_deviation_counts_against_it():
    run = Run()
    for step in ("s1", "s2"):
        run.do(steps.waive, step, "No time")
    assert lacking(finished(run)) == ["It has 2 deviations, at s1, s2."]


def test_so_does_a_call_that_went_against_a_rule():
    assert_says(lacking(finished(Run()), unheeded=1), "1 call went against")


@pytest.mark.parametrize(
    ("began", "words"),
    [
        (Checkout(commit=COMMIT), [f"began at commit {COMMIT}."]),
        (DIRTY, [f"began at commit {COMMIT}, with uncommitted changes."]),
        (ELSEWHERE, [f"began at commit {OTHER}, with a clean tree."]),
        (Checkout(commit=OTHER, reported=True), [f"{OTHER}, as its client reported."]),
        (None, ["began at no known commit."]),
    ],
)
def test_a_run_may_begin_elsewhere_and_the_reader_is_told(began, words):
    run = finished(Run(), began)
    assert lacking(run) == []
    assert_says(doubts(run), *words)


def test_the_reader_is_told_what_is_only_a_client_s_word_and_what_was_erased():
    reported = Checkout(commit=COMMIT, clean=True, reported=True)
    assert_says(doubts(finished(Run(), ended=reported)), "client's word")
    assert_says(doubts(finished(Run())._replace(folder=ERASED)), "run 11111111. ", "erased")


# What the steps were proven on

THIS, OLD = "c" * 40, "d" * 40
CHECKED = {"check": "pytest"}


def proven(*seen, began=OLD, pinned=None):
    """A run with a check for each content. The step with the number `pinned` is approved."""
    run = Run(*(CHECKED | (PINS_HEAD if n == pinned else {}) for n, _ in enumerate(seen, 1)))
    for number, content in enumerate(seen, 1):
        step, result = f"s{number}", PASSED._replace(content=content)
        if number == pinned:
            read = result._replace(output=pin(COMMIT, True))
            run.go_on(works=True, checks={(step, "pins"): read, (step, "check"): FAILED})
            run.answer("approve")
        done = Update(StepStatus.DONE, "It passes")
        run.do(steps.update, step, done, checks={(step, "check"): result})
    start = Checkout(commit=OTHER, clean=True, content=began)
    return finished(run, start, Checkout(commit=COMMIT, clean=True, content=THIS))


def ids_in(sentences):
    return re.findall(r"Step (s\d)", " ".join(sentences))


@pytest.mark.parametrize(
    ("seen", "how", "outdated", "elsewhere"),
    [
        ([THIS, THIS], {}, [], []),
        ([OLD, THIS], {}, [], ["s1"]),
        ([OLD, OLD], {}, ["s2"], ["s1", "s2"]),
        ([THIS, OLD, THIS], {}, ["s2"], ["s2"]),
        ([OLD, THIS], {"began": THIS}, ["s1"], ["s1"]),
        ([OLD, THIS, THIS], {"pinned": 2}, ["s1"], ["s1"]),
        ([THIS, OLD], {"pinned": 2}, [], ["s2"]),
        ([OLD], {"pinned": 1}, ["s1"], ["s1"]),
    ],
)
def test_the_commit_must_hold_what_was_proven(seen, how, outdated, elsewhere):
    run = proven(*seen, **how)
    assert (ids_in(lacking(run)), ids_in(doubts(run))) == (outdated, elsewhere)


def test_the_approver_is_told_which_steps_were_proven_on_other_content():
    (hold,) = proven(OLD, THIS, THIS, pinned=3).past_holds
    assert ids_in([hold.reason.partition("as they are now")[2]]) == ["s1"]


# Approvals


@pytest.mark.parametrize(
    ("line", "lacks", "doubt"),
    [
        (pin(COMMIT, True), [], []),
        (pin(COMMIT, None), [], ["the tree was clean for step s1"]),
        (pin(COMMIT, False), ["step s1", "uncommitted changes"], []),
        (pin(OTHER, True), ["step s1", "does not show this commit"], []),
        (ERASED, ["step s1", "erased"], []),
    ],
)
def test_an_approval_that_pins_head_must_have_shown_this_commit(line, lacks, doubt):
    run = finished(shown_and_approved(f"{line}\n1f  a.sql\n2e  b.sql"))
    assert_says(lacking(run), *lacks)
    assert_says(doubts(run), *doubt)


def test_an_approval_shows_the_commit_and_what_is_known_of_the_tree():
    assert pin(COMMIT, True) == f"{COMMIT}  HEAD"
    assert "not looked for" in pin(COMMIT, None)


def test_each_step_s_approval_is_listed_and_of_a_loop_only_the_last():
    run = Run({"approval": True, "for_each": {"db": ["a", "b"]}}, {"approval": True})
    for person in ("bob", "cy", "dee"):
        run.answer("approve", by=person)
        run.work(last := run.current[0])
    found = attesting.approved_in([finished(run)], (), COMMIT)
    assert [(each.by, each.shown) for each in found] == [(("cy",), None), (("dee",), None)]
    assert found[-1].what == f"step {last}"


def test_so_is_the_last_approval_of_each_rule_s_calls():
    chat = Chat(policy({"tool": "pay", **PINS_HEAD}, {"tool": "ship", "approval": True}))
    for tool, person in (("pay", "bob"), ("pay", "cy"), ("ship", "dee")):
        chat.begin((tool, {"for": person}))
        chat.answer("approve", by=person)
    shown = [pin(OTHER, True), pin(COMMIT, True), None]
    used = [hold._replace(pins=line) for hold, line in zip(chat.holds, shown, strict=True)]
    assert attesting.approved_in([finished(Run())], used, COMMIT) == [
        Approved("a call under Shop@1 rule 1", ("cy",), Shown.CLEAN),
        Approved("a call under Shop@1 rule 2", ("dee",), None),
    ]


@pytest.mark.parametrize(
    ("approvers", "is_enough"), [([], False), (["ana", "Ana"], False), (["ana", "bob"], True)]
)
def test_a_pipeline_may_demand_an_approver_who_took_no_part(approvers, is_enough):
    run = Run(*[{"approval": True}] * len(approvers))
    for person in approvers:
        run.answer("approve", by=person)
        run.work(run.current[0])
    done = finished(run)
    assert lacking(done) == []
    assert (lacking(done, other_approver=True) == []) == is_enough


# Locks


def test_locks_must_have_been_watched():
    assert_says(lacking(finished(Run(PAYS))), "not watched")
    assert_says(lacking(finished(watched(PAYS).run)), "not watched")


def test_no_call_is_due_from_a_step_that_was_left_out_or_that_the_engine_ran():
    run = watched(PAYS | {"if": "It rains"}, PAYS | MAKE, "Plain").run
    run.decide(False)
    run.take_lease()
    run.attempt("s2", PASSED)
    assert lacking(finished(run)) == []


def test_a_host_that_reported_calls_may_still_have_missed_some():
    chat = watched(PAYS)
    chat.make("pay")
    run = finished(chat.run)
    assert lacking(run) == []
    assert_says(doubts(run), "It reported 1 call,")


# Somebody's word in place of a command


@pytest.mark.parametrize(
    ("result", "words"), [(PASSED, []), (None, ["the command of step s1 succeeded"])]
)
def test_the_reader_is_told_of_a_command_that_was_only_said_to_be_done(result, words):
    run = Run(MAKE)
    if result:
        run.take_lease()
        run.attempt("s1", result)
    else:
        run.interrupt("s1")
        run.answer("done", "I looked")
    assert_says(doubts(finished(run)), *words)


@pytest.mark.parametrize(("result", "words"), [(PASSED, []), (FAILED, ["condition of step s1"])])
def test_and_of_a_condition_s_check_that_somebody_answered_for(result, words):
    run = Run({"if": {"check": "test -e x"}}, {"if": "It rains"})
    run.go_on(works=True, checks={("s1", "if"): result})
    if run.holds:
        run.answer("yes", "I looked")
    run.work("s1")
    run.decide(True)
    assert_says(doubts(finished(run)), *words)


# Runs that it continues


@pytest.mark.parametrize(
    ("began", "stopped"), [(CLEAN, CLEAN), (DIRTY, CLEAN), (CLEAN, ELSEWHERE), (CLEAN, None)]
)
def test_work_that_is_carried_over_must_have_begun_and_stopped_at_this_commit(began, stopped):
    first = Run(MAKE, "After", id=OTHER_ID)
    first.take_lease()
    first.attempt("s1", PASSED)
    runs = continued(first, began, stopped)
    assert_says(lacking(*runs), *[] if began == stopped else ["run 22222222, "])
    assert_says(doubts(*runs), "the start and the stop of run 22222222.")


def test_a_decision_is_work_too_and_a_run_that_did_nothing_does_not_count():
    first = Run({"if": "It rains"}, id=OTHER_ID)
    first.decide(True)
    assert_says(lacking(*continued(first, ELSEWHERE)), "run 22222222, ")
    idle = continued(Run(id=OTHER_ID), ELSEWHERE)
    assert lacking(*idle) == doubts(*idle) == []


@pytest.mark.parametrize(("commit", "words"), [(COMMIT, []), (OTHER, ["does not show this"])])
def test_an_approval_that_is_carried_over_shows_what_it_showed_then(commit, words):
    first = shown_and_approved(line := pin(commit, True), id=OTHER_ID)
    first.work("s1")
    runs = continued(first, checks={("s1", "pins"): PASSED._replace(output=line)})
    assert_says(lacking(*runs), *words)


def test_a_command_that_was_skipped_as_already_done_is_only_somebody_s_word_too():
    run = Run(MAKE | {"check": "test -e x"}, MAKE | {"if": "It rains"})
    run.mark("s1", "skipped", cause=SkipCause.ALREADY_DONE, checks={"s1": PASSED})
    run.decide(False)
    assert_says(doubts(finished(run)), "the command of step s1 succeeded")


def test_a_step_by_hand_is_in_doubt_only_until_the_folder_is_seen_to_hold_the_commit():
    run = Run("One", {"if": "It rains"}, CHECKED, "After")
    run.work("s1")
    run.decide(False)
    run.mark("s3", checks={"s3": PASSED._replace(content=THIS)})
    done = finished(run, ELSEWHERE, Checkout(commit=COMMIT, clean=True, content=THIS))
    assert ids_in(doubts(done)) == ["s1"]


@pytest.mark.parametrize(
    ("now", "early"),
    [
        (("Test", "Migrate", "Tell"), None),
        (("Migrate", "Test", "Tell"), "Test"),
        (("Test", "Back up", "Migrate"), "Migrate"),
    ],
)
def test_a_step_that_was_carried_over_from_before_its_turn_is_named(now, early):
    first = Run("Test", "Migrate", "Tell", id=OTHER_ID)
    first.work("s1", "s2")
    earlier = first.fail()._replace(started_on=CLEAN, stopped_on=CLEAN)
    run = Run(*now, earlier=earlier)
    run.do(carrying.carry_over, earlier, of=earlier.id)
    found = [each for each in doubts(finished(run), earlier) if "in their order" in each]
    assert_says(
        found, *[f'turn: Step s{now.index(early) + 1} "{early}" (carried over).'] if early else ()
    )


def test_what_rests_on_somebody_s_word_is_named():
    run = Run("Review", {"title": "Test", "if": "It changed"}, {"title": "Look", "check": "true"})
    run.work("s1")
    run.decide(False)
    run.mark("s3", checks={"s3": PASSED})
    assert list(attesting.claimed(run.state)) == [
        'That this was done: Step s1 "Review". Somebody said so.',
        'That this did not apply: Step s2 "Test". Somebody said so.',
    ]


@pytest.mark.parametrize(("pinned_by", "lacks"), [("ana", True), ("bob", False)])
def test_the_other_approver_must_be_of_the_commit_if_anybody_is(pinned_by, lacks):
    approved = [Approved("step s1", ("bob",), None), Approved("step s2", (pinned_by,), Shown.CLEAN)]
    assert bool(list(attesting.lacking([finished(Run())], COMMIT, approved, 0, True))) is lacks
