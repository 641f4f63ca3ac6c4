"""A lock outlives its run."""

import pytest

from bythebook.domain.run import ending, starting
from support.guard import ORDER, PAYS, policy, watched
from support.rules import OTHER_ID, Run

MAILS = {"unlocks": ["Bash(mail)"]}
APPROVED = PAYS | {"approval": True}


def cancel(run):
    run.do(ending.cancel, "Not now")


def reject(run):
    run.answer("reject", "No")


def locked(chat):
    return [line for line in ("pay", "mail", "drop 77", "drop 78") if chat.verdict(line)]


@pytest.mark.parametrize(
    "leave", [cancel, Run.fail, lambda run: run.do(starting.hand_over, "ana", "other")]
)
def test_the_locks_of_a_run_that_has_left_hold_until_the_user_writes(leave):
    chat = watched(PAYS, MAILS, forbids=["Bash(drop {{ order }})"], **ORDER)
    chat.follow(leave)
    assert (locked(chat), chat.cause("pay")) == (["pay", "mail", "drop 77"], "no_run")
    chat.recorder.hear_user()
    assert (locked(chat), chat.memory.kept) == ([], {})


def test_a_run_that_is_done_or_has_no_locks_keeps_none():
    chat = watched(PAYS)
    chat.follow(lambda run: run.work("s1"))
    chat.follow(lambda run: run.do(ending.finish, "Paid"))
    plain = watched("One")
    plain.follow(cancel)
    assert (chat.run, chat.streams, plain.streams) == (None, {}, {})


@pytest.mark.parametrize("refuse", [reject, lambda run: run.go_on(60)])
def test_a_refused_approval_keeps_its_call_locked_until_a_new_run_s_is_granted(refuse):
    chat = watched(PAYS | {"approval": {"expires": 60}}, MAILS, locks="run")
    chat.follow(refuse)
    chat.recorder.hear_user()
    assert (chat.run, locked(chat)) == (None, ["pay"])

    chat.run = Run(PAYS, MAILS | {"approval": True}, APPROVED, id=OTHER_ID, locks="run")
    assert chat.cause("pay") == "unapproved"
    for step in ("s1", "s2"):
        chat.follow(lambda run, step=step: run.work(step))
        assert chat.memory.kept
        chat.follow(lambda run: run.answer("approve"))
    assert (chat.memory.kept, chat.verdict("pay")) == ({}, ("permit", "s3"))


def test_a_grant_does_not_end_the_other_locks_that_are_kept():
    chat = watched(APPROVED, MAILS, locks="run")
    chat.follow(reject)
    chat.run = Run(APPROVED, id=OTHER_ID, locks="run")
    chat.follow(lambda run: run.answer("approve"))
    assert chat.cause("mail") == "locked"


@pytest.mark.parametrize(
    ("fields", "leave"),
    [
        ({"locks": "run"}, cancel),
        ({"locks": "run"}, lambda run: (run.answer("approve"), run.go_on(90), cancel(run))),
        ({}, reject),
    ],
)
def test_nothing_is_kept_of_an_approval_that_was_not_refused_or_that_the_catalog_guards(
    fields, leave
):
    chat = watched(PAYS | {"approval": {"expires": 60}}, **fields)
    chat.follow(leave)
    chat.recorder.hear_user()
    assert chat.memory.kept == {}


def test_what_is_kept_of_a_protocol_that_observes_only_observes():
    chat = watched(APPROVED, locks="run", mode="observe")
    chat.follow(reject)
    for _ in range(2):
        assert (chat.cause(), len(chat.weigh("pay")[2].observed)) == (None, 1)
        chat.recorder.hear_user()


def test_a_run_with_no_locks_of_its_own_is_bound_by_those_that_are_kept():
    chat = watched(PAYS)
    chat.follow(cancel)
    chat.run = Run("One", id=OTHER_ID, name="Plain")
    assert (chat.cause(), chat.book.runs[-2:]) == ("no_run", (OTHER_ID, "/srv"))


@pytest.mark.parametrize(("name", "cause"), [("Other", "required"), ("Deploy", None)])
def test_its_rules_are_kept_too_unless_the_same_protocol_runs_again(name, cause):
    rules = policy({"tool": "ship", "require": "args.id == order"}).rules
    chat = watched("One", rules=rules, **ORDER)
    chat.follow(cancel)
    assert [chat.cause(("ship", {"id": id_})) for id_ in ("77", "78")] == [None, "required"]
    chat.run = Run("One", id=OTHER_ID, name=name)
    assert chat.cause(("ship", {"id": "78"})) == cause


def test_what_is_kept_says_which_run_it_is_of():
    chat = watched(APPROVED, locks="run")
    run_id = chat.run.id
    chat.follow(reject)
    for _ in ("whole", "only what was refused"):
        assert {each.run_id for each in chat.book.runs.sources} == {run_id}
        chat.recorder.hear_user()


def test_a_refused_call_stays_locked_only_for_what_its_parameter_allows():
    step = {"unlocks": ["Bash(pay {{ env }})"], "approval": True}
    params = {"env": {"choices": ["eu", "us"], "default": "eu"}}
    chat = watched(step, locks="run", params=params)
    chat.follow(reject)
    chat.recorder.hear_user()
    assert [chat.cause(line) for line in ("pay us", "pay mars")] == ["no_run", None]


def test_the_kept_rules_of_a_protocol_that_observes_only_observe():
    chat = watched("One", mode="observe", rules=policy({"tool": "pay", "require": "false"}).rules)
    chat.follow(cancel)
    judgment = chat.weigh(("pay", {}))[2]
    assert (len(judgment.grounds), len(judgment.observed)) == (0, 1)


def test_a_grant_opens_only_its_own_call_of_those_that_were_refused():
    chat = watched(APPROVED | {"unlocks": ["Bash(pay *)", "Bash(mail)"]}, locks="run")
    chat.follow(reject)
    chat.run = Run(APPROVED, id=OTHER_ID, locks="run")
    chat.follow(lambda run: run.answer("approve"))
    assert [kept.refused for kept in chat.memory.kept.values()] == [("Bash(mail)",)]


def test_a_role_s_permission_does_not_stand_for_the_approval_that_was_refused():
    chat = watched(APPROVED, locks="run")
    chat.follow(reject)
    chat.recorder.hear_user()
    chat.run = Run(APPROVED | {"run": "make", "role": "ops"}, id=OTHER_ID, locks="run")
    (permission,) = (hold for hold in chat.run.holds if hold.kind == "permission")
    chat.follow(lambda run: run.answer("approve", hold=permission))
    assert chat.memory.kept
