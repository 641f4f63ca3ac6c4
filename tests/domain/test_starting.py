"""Starting a run, and what it takes over from earlier runs of its protocol."""

from itertools import pairwise

import pytest

from bythebook.domain import protocol_lock
from bythebook.domain.documents import USUAL_SHELL, Skill
from bythebook.domain.events import ERASED
from bythebook.domain.progress import Artifact, Carried, SkipCause, StepStatus, Update
from bythebook.domain.protocol_lock import ProtocolLock
from bythebook.domain.run import (
    answers,
    carrying,
    ending,
    execution,
    holds,
    starting,
    steps,
    watching,
)
from bythebook.domain.run.events import CallBegan, ReconciledElsewhere
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import Answer, StepRef
from support.rules import (
    ACT,
    FAILED,
    OTHER_ID,
    PASSED,
    RUN_ID,
    Run,
    act,
    after,
    document,
    entry_of,
    refused,
)

MAKE, CHECKED = {"run": "make"}, {"check": "test -e x"}
GROUP = {"parallel": "g"}
DIR = {"params": {"dir": {}}}


def failed(run):
    run.do(ending.fail, "It broke")
    return run.state


def left_in_doubt(*titled, **fields):
    run = Run(*titled, id=OTHER_ID, **fields)
    run.interrupt("s1")
    return failed(run)


def test_start_freezes_the_entry_and_records_who_when_and_where():
    run = Run("One", post_checks=["Up"], given={"dir": "logs"}, **DIR)
    entry = run.entry
    assert (run.protocol_id, run.version, run.content_hash) == (entry.id, 1, entry.content_hash)
    assert (run.id, run.protocol, run.params) == (RUN_ID, entry.document, {"dir": "logs"})
    assert (run.user, run.users, run.started_at) == ("ana", ("ana",), ACT["at"])
    assert (run.session, run.folder, run.carried_from) == ("chat", "/srv", None)
    assert (run.status, run.statuses) == ("running", ["pending", "pending"])


def test_a_run_has_no_requester_and_no_watch_unless_it_is_started_with_them():
    plain, full = Run(), Run(start={"requested_by": "rae", "watched": True})
    assert (plain.requested_by, plain.watched) == (None, False)
    assert (full.requested_by, full.watched) == ("rae", True)
    full.do(starting.hand_over, "bob", "desk")
    assert full.watched is False  # the new session's host may report nothing


def test_a_protocol_that_is_used_is_frozen_too():
    inner = entry_of(document("One", name="Inner"))
    run = Run({"uses": "Inner"}, used={"Inner": inner.document})
    assert dict(run.used["Inner"]) == {
        "protocol_id": inner.id,
        "version": 1,
        "content_hash": inner.content_hash,
        "protocol": inner.document,
    }


def test_a_run_does_not_start_if_it_no_longer_fits_a_protocol_that_it_uses():
    inner = document("One", name="Inner", **DIR)
    with refused("invalid_document", '"Deploy" cannot start.', "dir"):
        Run({"uses": "Inner"}, used={"Inner": inner})


def test_a_warning_does_not_keep_a_run_from_starting():
    """Nothing uses the parameter."""
    used = {"Inner": document("One", name="Inner")}
    assert Run({"uses": "Inner"}, used=used, given={"dir": "logs"}, **DIR).running


def test_a_run_does_not_start_if_its_lists_would_make_too_many_steps():
    loop = {"for_each": {"a": "dir"}, "steps": [{"title": "In", "for_each": {"b": "dir"}}]}
    with refused("too_large", '"Deploy" cannot start.', "10,000"):
        Run(loop, given={"dir": "x," * 101}, **DIR)


def test_only_a_protocol_with_steps_starts():
    with refused("not_a_protocol", '"Tips" is a skill'):
        starting.runnable(entry_of(Skill(kind="skill", name="Tips")))
    with refused("invalid_document", "no steps"):
        starting.runnable(entry_of(document()))


def test_a_run_is_handed_to_another_session():
    run = Run()
    with refused("invalid_argument", "already in session chat of ana"):
        run.do(starting.hand_over, "ana", "chat")
    run.do(starting.hand_over, "bob", "desk")
    assert (run.user, run.session, run.users) == ("bob", "desk", ("ana", "bob"))


def test_a_continued_run_has_the_parameters_and_folder_of_the_first():
    earlier = failed(Run(id=OTHER_ID, given={"dir": "logs"}, **DIR))._replace(folder="/old")
    run = Run(earlier=earlier, **DIR)
    assert (run.params, run.folder, run.carried_from) == ({"dir": "logs"}, "/old", OTHER_ID)


def test_it_also_has_the_fields_and_the_requester_and_knows_the_first_run():
    first = Run(id="first", start={"requested_by": "rae"})
    first.do(answers.set_field, "ticket", "T-1")
    second = Run(id="second", earlier=first.fail())
    third = Run(earlier=second.fail(), start={"requested_by": "sam"})
    assert [run.requested_by for run in (second, third)] == ["rae", "sam"]
    assert [run.first_run_id for run in (first, second, third)] == ["first"] * 3
    assert third.fields == {"ticket": "T-1"}


def test_in_a_history_from_0_1_0_the_first_run_is_the_one_that_was_continued():
    started = Run(earlier=Run(id=OTHER_ID).fail()).history[0]
    assert started.model_copy(update={"first_run_id": None}).mutate(None).first_run_id == OTHER_ID


def test_only_the_same_work_that_did_not_finish_is_continued():
    first = Run(id=OTHER_ID, given={"dir": "logs"}, **DIR)
    running, ended = first.state, failed(first)
    for earlier, given, why in [
        (running, {}, "it is running"),
        (ended._replace(protocol_id="other"), {}, 'it ran "Deploy", not'),
        (ended._replace(folder=ERASED), {}, "have been erased"),
        (ended, {"dir": "tmp"}, "other parameters"),
    ]:
        with refused("cannot_continue", "Run 22222222 cannot", why):
            Run(earlier=earlier, given=given, **DIR)


def test_what_was_done_is_carried_over_and_a_waiver_is_not():
    titled, made = ("One", "Two", "Three", MAKE, "Five"), (Artifact(name="a", path="a", type="t"),)
    first = Run(*titled, id=OTHER_ID)
    first.do(steps.waive, "s1", "Moot")
    first.do(steps.update, "s2", Update(StepStatus.DONE, "seen", "in short", made))
    first.mark("s3", "skipped", "there", cause=SkipCause.ALREADY_DONE)
    run = Run(*titled, earlier=failed(first))

    run.do(carrying.carry_over, first.state)

    assert run.statuses == ["pending", "done", "skipped", "pending", "pending"]
    note = "Carried over from run 22222222: seen"
    assert run.progress[1][:7] == ("done", run.now, note, "claimed", None, "in short", made)
    assert run.progress[1].carried == Carried(run_id=OTHER_ID, step="s2", closed_by="ana")


def test_a_step_is_carried_over_only_while_its_check_passes():
    """The last step's command had succeeded, and only its check had not."""
    titled = (CHECKED, CHECKED, CHECKED, MAKE | CHECKED)
    first = Run(*titled, id=OTHER_ID)
    for step in ("s1", "s2", "s3"):
        first.mark(step, checks={step: PASSED})
    first.take_lease()
    first.attempt("s4", PASSED)
    run = Run(*titled, earlier=failed(first))

    checks = {"s1": None, "s2": FAILED, "s3": PASSED, "s4": PASSED}
    run.do(carrying.carry_over, first.state, checks=checks, of=OTHER_ID)

    assert run.statuses == ["pending", "pending", "done", "done"]
    assert run.progress[3][:4] == ("done", run.now, "Carried over from run 22222222.", "proven")
    assert run.checks_run == {"s2": 1, "s3": 1, "s4": 1}


def test_a_command_that_succeeded_is_carried_over_though_its_step_never_closed():
    """The worker died between the completion record and the closing of the step."""
    first = Run(MAKE, id=OTHER_ID)
    first.take_lease()
    first.attempt("s1", PASSED)
    run = Run(MAKE, earlier=failed(first))

    run.do(carrying.carry_over, first.state)

    assert (run.statuses, run.progress[0].evidence) == (["done"], "proven")


def test_a_step_that_was_failed_is_not_carried_over_on_its_command_s_word():
    group = [MAKE | {"parallel": "g"}] * 2
    first = Run(*group, id=OTHER_ID)
    first.take_lease()
    first.attempt("s1", PASSED)
    first.attempt("s2", PASSED)
    first.mark("s1", "failed")
    run = Run(*group, earlier=failed(first))

    run.do(carrying.carry_over, first.state)

    assert run.statuses == ["pending", "done"]


def test_an_exclusive_protocol_has_one_running_run():
    run, other = Run(exclusive=True), Run(exclusive=True, id=OTHER_ID)
    lock = after(ProtocolLock(), protocol_lock.enter(ProtocolLock(), run.state, ACT))
    with refused("exclusive", "run 11111111 is still open"):
        list(protocol_lock.enter(lock, other.state, ACT))
    assert list(protocol_lock.follow(lock, failed(other), ACT)) == []
    assert after(lock, protocol_lock.follow(lock, failed(run), ACT)) == ProtocolLock()
    assert list(protocol_lock.enter(ProtocolLock(), Run().state, ACT)) == []


def test_an_interrupted_step_outlives_its_run_until_it_is_settled():
    older, newer = StepRef(RUN_ID, "s9"), StepRef(OTHER_ID, "s1")
    lock = ProtocolLock(interrupted_steps=(older,))
    lock = after(lock, protocol_lock.follow(lock, left_in_doubt(MAKE, MAKE), ACT))
    assert lock.interrupted_steps == (older, newer)
    later = Run(MAKE)
    later.do(carrying.inherit, [(left_in_doubt(MAKE, MAKE), "s1")])
    later.answer("done")
    lock = after(lock, protocol_lock.follow(lock, later.state, ACT))
    assert lock.interrupted_steps == (older,)
    assert list(protocol_lock.follow(lock, later.state, ACT)) == []


def test_an_idempotent_step_leaves_no_doubt():
    run = Run(MAKE | {"idempotent": True})
    run.interrupt("s1", survivors={"s1": [7]})
    assert protocol_lock.interrupted_in(failed(run)) == []


def test_the_next_run_with_those_parameters_is_held():
    earlier = left_in_doubt(MAKE, given={"dir": "logs"}, **DIR)
    elsewhere = earlier._replace(id="another", params={"dir": "tmp"})
    run = Run(MAKE, given={"dir": "logs"}, params={"dir": {}, "new": {"default": "1"}})

    run.do(carrying.inherit, [(elsewhere, "s1"), (earlier, "s1")])

    (hold,) = run.holds
    assert (hold.kind, hold.step_id, hold.inherited_from) == ("interrupted", "s1", (OTHER_ID, "s1"))
    assert hold.reason.startswith('Step s1 "No. 1" was interrupted in run 22222222, ')
    assert execution.earlier_commands(run.state, "s1") == {(OTHER_ID, "s1")}


@pytest.mark.parametrize(
    ("edited", "same"),
    [
        ([MAKE | {"title": "Build"}] * 2, "s1"),
        ([MAKE, {"title": "Build", "run": "ninja", "idempotent": True}], "s2"),
        (["First", MAKE], "s2"),
        ([MAKE, MAKE], None),
    ],
)
def test_the_hold_finds_its_step_in_an_edited_protocol(edited, same):
    """By its place if nothing changed, else by its title, else by its command."""
    earlier = left_in_doubt(*[MAKE | {"title": "Build"}] * 2)
    run = Run(*edited)
    run.do(carrying.inherit, [(earlier, "s1")])
    assert run.do(execution.release_idempotent, {}) == []
    assert run.held == [("interrupted", same)]


def test_settling_an_old_doubt_does_not_touch_a_step_that_is_closed():
    run = Run(MAKE, MAKE)
    run.do(steps.waive, "s1", "Moot")
    run.do(carrying.inherit, [(left_in_doubt(MAKE, MAKE), "s1")])
    run.answer("retry")
    assert (run.holds, run.statuses) == ((), ["skipped", "pending"])


def test_an_open_run_s_doubts_are_its_interrupted_steps_and_its_lost_calls():
    run = Run(MAKE | GROUP, {"unlocks": ["pay"], "done_by": ["pay"]} | GROUP)
    run.interrupt("s1")
    began = CallBegan(**ACT, tool="pay", step="s2", once_only=("s2",), key="1", witness="host")
    run.happen(began)
    assert protocol_lock.interrupted_in(run.state) == ["s1"]
    assert protocol_lock.interrupted_in(run.state, run.open_calls) == ["s1", "s2"]


def test_a_question_at_a_step_whose_call_is_running_makes_no_doubt_of_its_own():
    run = Run({"unlocks": ["pay"], "done_by": ["pay"]})
    began = CallBegan(**ACT, tool="pay", step="s1", once_only=("s1",), key="1", witness="host")
    run.happen(began)
    run.do(holds.ask, "Is it slow?", None, False)
    assert protocol_lock.interrupted_in(run.state) == []


def test_a_doubt_is_settled_when_the_stopped_worker_says_how_its_command_ended():
    run = Run(MAKE)
    run.take_lease()
    run.start_command("s1")
    in_doubt = run.fail(epoch=None)
    lock = after(ProtocolLock(), protocol_lock.follow(ProtocolLock(), in_doubt, ACT))
    assert list(protocol_lock.follow(lock, in_doubt, ACT)) == []
    assert not protocol_lock.must_follow(in_doubt, in_doubt)

    run.do(execution.end_command, "s1", PASSED)

    assert protocol_lock.must_follow(in_doubt, run.state)
    assert after(lock, protocol_lock.follow(lock, run.state, ACT)) == ProtocolLock()


def test_the_end_of_a_run_matters_to_the_others_if_it_was_exclusive_or_leaves_a_doubt():
    plain, exclusive, interrupted = Run(), Run(exclusive=True), Run(MAKE)
    interrupted.interrupt("s1")
    runs = (plain, exclusive, interrupted)
    assert not any(protocol_lock.must_follow(run.state, run.state) for run in runs)
    assert [protocol_lock.must_follow(run.state, run.fail()) for run in runs] == [False, True, True]
    assert not protocol_lock.must_follow(exclusive.state, exclusive.state)


def test_so_does_the_answer_to_an_inherited_hold_once():
    run = Run(MAKE | {"approval": True})
    run.do(carrying.inherit, [(left_in_doubt(MAKE), "s1")])
    states = [run.state]
    for choice in ("approve", "retry"):
        run.answer(choice)
        states.append(run.state)
    follows = [protocol_lock.must_follow(*pair) for pair in pairwise([*states, run.state])]
    assert follows == [False, True, False]


def test_a_step_that_is_failed_for_an_earlier_run_s_doubt_is_not_undone_here():
    step = MAKE | {"undo": {"title": "Clean"}}
    earlier = Run(step, id=OTHER_ID)
    earlier.interrupt("s1")
    run = Run(step)
    run.do(carrying.inherit, [(earlier.state, "s1")])
    run.answer("fail")
    assert (run.status, run.rollback) == ("failed", None)


def test_an_answer_in_a_later_run_is_guidance_on_that_step_s_own_hold():
    run = Run(MAKE | GROUP, MAKE | GROUP)
    run.take_lease()
    for step in run.step_ids:
        run.start_command(step)
    run.crash()
    first, second = run.holds

    run.happen(ReconciledElsewhere(**ACT, step="s1", run_id=OTHER_ID, choice="done"))

    note = "Run 22222222 was held for this too, and was answered: done."
    told = first._replace(guidance=(Answer(None, note, "ana", "cli", ACT["at"]),))
    assert run.holds == (told, second)
    assert protocol_lock.interrupted_in(run.state) == ["s2"]


def test_only_those_whom_a_protocol_names_start_it():
    protocols = [document("One"), document("One", name="Pay", started_by=["bob", "@ops"])]
    starting.require_starter(protocols, Caller(act("bob")))
    with refused("forbidden", 'ana may not start "Pay"', "bob, @ops"):
        starting.require_starter(protocols, Caller(act("ana")))


@pytest.mark.parametrize(
    ("sees", "is_watched"), [((), True), (("pay",), False), (("pay", "ship"), True)]
)
def test_a_host_that_sees_only_some_tools_watches_only_a_run_about_those(sees, is_watched):
    steps = {"unlocks": ["pay"]}, {"done_by": ["ship"]}
    assert Run(*steps, start={"watched": True, "sees": sees}).watched == is_watched
    run = Run(*steps)
    run.do(lambda state, caller: watching.watch(state, caller=caller, sees=sees))
    assert run.watched == is_watched


def test_a_run_that_continues_another_has_its_values_its_folder_and_its_people():
    first = Run(params={"env": {}}, given={"env": "eu"}, start={"requested_by": "bob"})
    kept = {"folder": "/other", "fields": {"ticket": "7"}, "worked_on_by": ("cy",)}
    earlier = first.fail()._replace(askers=("dee",), **kept)
    run = Run(params={"env": {}}, id=OTHER_ID, earlier=earlier)
    assert (run.params, run.folder, run.fields) == ({"env": "eu"}, "/other", {"ticket": "7"})
    assert (run.requested_by, set(run.involved)) == ("bob", {"ana", "bob", "cy", "dee"})
    assert run.askers == ("ana", "bob", "dee")


def test_a_run_keeps_the_shell_that_was_usual_when_it_began():
    assert Run().shell == USUAL_SHELL
