"""The approval of one exact call."""

from dataclasses import replace

import pytest

from bythebook.domain import erasure
from bythebook.domain.documents import Approval
from bythebook.domain.guard import holds, reading
from bythebook.domain.guard.judge import Judge
from bythebook.domain.run.guards import Caller
from support.guard import Chat, policy, watched
from support.rules import OTHER_ID, Run, act, after, at, names, refused

PAY = "pay", {"sum": 5}


def asking(*terms, tool="pay"):
    return Chat(policy(*({"tool": tool, "approval": each} for each in terms)))


def held(terms=True):
    chat = asking(terms)
    assert not chat.begin(PAY)
    return chat


def test_one_hold_shows_the_call_however_often_it_is_tried():
    chat, tries = asking(True), []
    for _ in range(3):
        assert not chat.begin(PAY)
        tries += chat.memory.waited.values()
        (hold,) = chat.holds
        assert [(e.cause, e.hold_id) for e in chat.log[-1].objections] == [("approval", hold.id)]
    shown = "ana", "chat", None, chat.log[-1].rules[0], Approval(), "pay", "", PAY[1], "/srv", None
    assert (hold[1:11], hold.opened_at, hold.expires_at, tries) == (shown, at(0), None, [1, 2, 3])


def test_tries_at_a_call_that_waits_add_up_whatever_comes_between_them():
    chat = Chat(policy({"tool": "pay", "approval": True}, {"tool": "drop", "require": "false"}))
    for call in (PAY, ("pay", {}), PAY, ("drop", {}), PAY):
        chat.begin(call)
    assert list(chat.memory.waited.values()) == [1, 3]
    chat.recorder.hear_user()
    assert chat.memory.waited == {}


@pytest.mark.parametrize("choice", ["approve", "reject"])
def test_they_are_forgotten_once_it_no_longer_waits(choice):
    chat = held()
    chat.answer(choice)
    chat.begin(PAY)
    assert chat.memory.waited == {}


def test_a_hold_names_the_run_in_which_its_call_was_made():
    chat = watched("One", catalog=[policy({"tool": "Bash(pay *)", "approval": True})])
    chat.begin("pay 5")
    assert [(hold.run_id, hold.summary) for hold in chat.holds] == [(chat.run.id, "pay 5")]


@pytest.mark.parametrize("outcome", ["ok", "failed", "unknown", "withdrawn"])
def test_the_very_same_call_passes_once_unless_it_never_began(outcome):
    chat = held()
    hold = chat.answer("approve")
    assert chat.cause(("pay", {"sum": 6})) == "approval"
    assert chat.begin(PAY)
    assert (chat.log[-1].approvals, chat.cause(PAY)) == ((hold.id,), "approval")
    chat.end(PAY, outcome)
    assert chat.begin(PAY) is (outcome == "withdrawn")
    assert len(chat.holds) == 2 - (outcome == "withdrawn")


def test_an_approval_is_for_one_session():
    chat = held()
    chat.answer("approve")
    other = asking(True)
    other.id, other.streams = "other", chat.streams
    assert not other.begin(PAY)
    assert chat.begin(PAY)


def test_a_command_is_approved_for_its_folder_and_a_tool_for_any():
    for tool, call, cause in (("Bash(pay)", "pay", "approval"), ("pay", PAY, None)):
        chat = asking(True, tool=tool)
        chat.begin(call)
        chat.answer("approve")
        assert (chat.cause(call), chat.cause(call, cwd="/srv/other")) == (None, cause)


def test_rules_that_ask_the_same_people_share_a_hold_and_others_each_have_their_own():
    chat = asking({"by": ["bob"]}, {"by": ["cy"]}, {"by": ["bob"]})
    chat.begin(PAY)
    assert sorted(hold.rule.number for hold in chat.holds) == [1, 2]
    for hold in chat.holds:
        assert chat.cause(PAY) == "approval"
        chat.answer("approve", hold.terms.by[0], hold=chat.holds.index(hold))
    assert chat.begin(PAY)
    assert [hold.used for hold in chat.holds] == [True, True]


def test_no_hold_opens_and_no_approval_is_used_for_a_call_that_another_rule_refuses():
    chat = Chat(
        policy(
            {"tool": "pay", "approval": True}, {"tool": "pay", "require": "now.getSeconds() == 1"}
        )
    )
    assert (chat.begin(PAY), chat.holds) == (False, [])
    chat.seconds = 1
    chat.begin(PAY)
    chat.answer("approve")
    chat.seconds = 2
    assert (chat.begin(PAY), chat.holds[0].used) == (False, False)


def test_a_rejection_refuses_only_that_call_until_the_user_writes():
    chat = asking({"by": ["bob"]}, {"by": ["cy"]})
    chat.begin(PAY)
    by = chat.holds[0].terms.by[0]
    rejected = chat.answer("reject", by, hold=0)
    assert not chat.begin(PAY)
    assert [(e.cause, e.hold_id) for e in chat.log[-1].objections] == [("rejected", rejected.id)]
    assert chat.cause(("pay", {"sum": 6})) == "approval"
    chat.recorder.hear_user()
    assert (chat.cause(PAY), chat.log[-1].over) == ("approval", (rejected.id,))
    chat.begin(PAY)
    assert len(chat.holds) == 3


def test_a_turn_with_nothing_to_forget_records_nothing():
    chat = held()
    chat.recorder.hear_user()
    chat.answer("approve")
    chat.log = []
    chat.recorder.hear_user()
    assert (chat.log, chat.begin(PAY)) == ([], True)


def test_the_wait_for_an_answer_expires():
    (hold,) = held({"expires": 60}).holds
    assert list(holds.expire(hold, act(seconds=59))) == []
    expired = after(hold, holds.expire(hold, act(seconds=60)))
    assert (expired.status, expired.is_spent(at(0))) == ("withdrawn", True)
    assert list(holds.expire(expired, act(seconds=61))) == []
    with refused("hold_closed"):
        list(holds.answer(expired, "approve", "", Caller(act("bob"))))


def test_an_approved_call_has_as_long_again():
    chat = held({"expires": 60})
    chat.seconds = 50
    chat.answer("approve")
    causes = []
    for chat.seconds in (109, 110):
        causes.append(chat.cause(PAY))
    assert causes == [None, "approval"]


def test_as_many_people_approve_as_are_needed_and_one_rejects():
    chat = held({"count": 2})
    chat.answer("approve")
    with refused("already_approved"):
        chat.answer("approve")
    assert chat.cause(PAY) == "approval"
    hold = chat.answer("approve", "cy", "Fine")
    assert ([each.by for each in hold.approvals], hold.status) == (["bob"], "answered")
    assert (hold.answer[:5], chat.cause(PAY)) == (("approve", "Fine", "cy", "cli", at(0)), None)
    with refused("hold_closed"):
        chat.answer("reject", "di")
    assert held({"count": 2}).answer("reject").is_rejected


def test_a_note_decides_nothing():
    chat = held()
    hold = chat.answer(None, "ana", "Which order?")
    assert ([each.note for each in hold.guidance], hold.status) == (["Which order?"], "open")
    for choice in (None, "done"):
        with refused("unknown_choice", "approve or reject"):
            chat.answer(choice, note=" ")


@pytest.mark.parametrize(
    ("terms", "by", "more", "code"),
    [
        ({"by": ["@leads"]}, "bob", {}, "not_an_approver"),
        ({"by": ["ana"]}, "ana", {}, "four_eyes"),
        (True, "ana", {"four_eyes": True}, "four_eyes"),
    ],
)
def test_who_may_not_approve(terms, by, more, code):
    with refused(code, by):
        held(terms).answer("approve", by, **more)


def test_who_is_asked():
    people = [Caller(act("ana")), Caller(act("bob"), groups=frozenset(["leads"]))]
    for terms, asked in (("user", [1, 0]), ({"by": ["@leads"]}, [0, 1]), (True, [1, 1])):
        assert [holds.is_asked(held(terms).holds[0], each) for each in people] == asked
    assert held("user").answer("approve", "ana", four_eyes=True).status == "answered"


def test_an_approval_covers_its_pinned_files():
    chat = asking({"pins": ["plan.txt"]}, tool="Bash(pay)")
    chat.begin("pay")
    assert chat.answer("approve").pins == "('plan.txt',) as it was"
    assert (chat.cause("ls && pay"), chat.cause("touch plan.txt && pay")) == (
        "approval",
        "not_alone",
    )
    causes = []
    for chat.pinned in ("edited", None, "as it was"):
        causes.append(chat.cause("pay"))
    assert causes == ["approval", "unevaluable", None]


@pytest.mark.parametrize(
    ("how", "decision", "consent", "causes"),
    [
        ("hold", "deny", None, ["approval"]),
        ("prompt", "ask", "prompt", []),
        ("interrupt", "ask", None, []),
        ("approved", "allow", "approved", []),
        ("declined", "deny", None, ["rejected"]),
    ],
)
def test_a_host_may_ask_its_own_user_and_nobody_else(how, decision, consent, causes):
    judgment = asking("user").weigh(PAY, how)[2]
    assert (judgment.decision, judgment.consent) == (decision, consent)
    assert [each.objection.cause for each in judgment.grounds] == causes
    assert asking(True).cause(PAY, asking=how) == "approval"


def test_the_log_says_what_the_host_knew_of_its_user_s_answer():
    chat = asking("user")
    chat.begin(PAY, asking="approved")
    assert (names(chat.log), chat.log[-1].consent) == (["Opened", "Began"], "approved")


@pytest.mark.parametrize(
    ("first", "outcome", "call_id", "passes"),
    [
        ("approved", "ok", "c1", False),
        ("approved", "withdrawn", "c1", True),
        ("approved", "ok", None, True),
        ("prompt", "ok", "c1", True),
    ],
)
def test_one_answer_in_a_host_passes_one_call(first, outcome, call_id, passes):
    chat = asking("user")
    chat.begin(PAY, asking=first, call_id=call_id)
    chat.end(PAY, outcome, call_id=call_id)
    assert chat.cause(PAY, asking="prompt", call_id=call_id) is None
    assert chat.cause(PAY, asking="approved", call_id="c2") is None
    assert chat.begin(PAY, asking="approved", call_id=call_id) is passes
    assert len(chat.holds) == (not passes)


def test_a_run_s_log_names_a_call_s_hold_and_who_approved_it():
    chat = watched("One", catalog=[policy({"tool": "pay", "approval": {"count": 2}})])
    chat.begin(PAY)
    with refused("four_eyes"):
        chat.answer("approve", "ana")
    hold = [chat.answer("approve", by) for by in ("bob", "cy")][-1]
    chat.begin(PAY)
    assert chat.run.last("CallRefused", "holds") == (hold.id,)
    assert chat.run.last("CallBegan", "holds", "approved_by") == ((hold.id,), ("bob", "cy"))
    assert held().answer("reject").approvers == ()


def test_a_call_that_needs_no_approval_does_not_begin_the_count_of_tries_again():
    chat = Chat(policy({"tool": "pay", "approval": True}, {"tool": "look", "require": "true"}))
    for call in (PAY, ("look", {}), PAY):
        chat.begin(call)
    assert list(chat.memory.waited.values()) == [2]


def test_a_hold_cannot_be_erased_while_it_shows_its_call():
    chat = held()
    with refused("held", f"Hold {chat.holds[0].id[:8]} still"):
        erasure.erase(chat.holds[0], "It was asked for", act())
    assert erasure.erase(chat.answer("reject"), "It was asked for", act()).by == "ana"


def test_it_is_the_clock_that_lets_a_hold_expire_whoever_looks():
    (expired,) = holds.expire(held({"expires": 60}).holds[0], act("bob", 60))
    assert (expired.by, expired.via) == ("system", "clock")


def test_a_hold_that_has_closed_says_how():
    chat = held({"expires": 60})
    (hold,) = chat.holds
    lapsed = after(hold, holds.expire(hold, act(seconds=60)))
    for closed, how in ((lapsed, "expired"), (chat.answer("reject"), "reject, by bob")):
        with refused("hold_closed", how):
            list(holds.answer(closed, "approve", "", Caller(act("cy"))))


def test_a_hold_knows_who_asked_for_its_run_and_who_took_part():
    shop = policy({"tool": "pay", "approval": True})
    chat = watched("One", "Two", catalog=[shop])
    chat.run.state = chat.run.state._replace(askers=("ana", "bob"), worked_on_by=("cy",))
    chat.begin(PAY)
    (hold,) = chat.holds
    assert (hold.askers, set(hold.involved)) == (("ana", "bob"), {"ana", "bob", "cy"})
    assert chat.log[-1].holds == (hold.id,)


def test_an_approval_under_one_run_s_rule_is_none_under_the_next_run_s():
    rules = policy({"tool": "pay", "approval": True}).rules
    chat = watched("One", rules=rules)
    chat.begin(PAY)
    chat.answer("approve")
    chat.run = Run("One", id=OTHER_ID, rules=rules)
    assert chat.cause(PAY) == "approval"


def test_a_hold_that_has_lapsed_is_forgotten_when_the_user_writes():
    chat = held({"expires": 60})
    chat.seconds = 60
    chat.recorder.hear_user()
    assert chat.memory.asked == {}


def test_an_approval_is_for_the_call_that_was_both_shown_and_digested():
    def cause(**changes):
        shown, read, _ = chat.weigh(call)
        judge = Judge(chat, chat.book, chat.memory, None, at(0))
        return [g.objection.cause for g in judge.weigh(shown._replace(**changes), read).grounds]

    chat, call = asking(True), ("pay", {"sum": 5, "to": "bob"})
    chat.begin(call)
    chat.answer("approve")
    assert cause(args={"to": "bob", "sum": 5}) == []
    assert cause(args={"sum": 500}) == cause(digest="another") == ["approval"]


def test_a_rule_whose_pins_cannot_be_read_says_so():
    chat = asking({"pins": ["*.sql"]})
    chat.pinned = None
    assert [g.finding.why for g in chat.weigh(PAY)[2].grounds] == ["its pins cannot be read"]


def test_a_run_knows_who_approved_its_calls():
    chat = watched("One", catalog=[policy({"tool": "pay", "approval": True})])
    for _ in range(2):
        chat.begin(PAY)
        chat.answer("approve")
        chat.make(PAY)
    assert chat.run.call_approvers == ("bob",)


def asking_about_strangers(terms):
    rule = {"tool": "pay", "if": "!known", "approval": terms}
    return Chat(policy(rule, facts={"known": {"from": "look", "value": "true", "initial": False}}))


@pytest.mark.parametrize(
    ("choice", "cause", "next_turn"),
    [(None, "approval", "approval"), ("reject", "rejected", None), ("approve", None, None)],
)
def test_a_question_stands_when_its_rule_would_no_longer_ask(choice, cause, next_turn):
    chat = asking_about_strangers(True)
    assert not chat.begin(PAY)
    if choice:
        chat.answer(choice)
    chat.make(("look", {}))
    assert (chat.cause(PAY), chat.cause(("pay", {"sum": 6}))) == (cause, None)
    chat.recorder.hear_user()
    assert chat.cause(PAY) == next_turn


@pytest.mark.parametrize("how", ["interrupt", "declined"])
def test_so_does_a_question_in_the_host_until_the_user_writes(how):
    chat = asking_about_strangers("user")
    if how == "declined":
        chat.begin(PAY, asking=how)
    else:
        for _ in range(2):
            chat.recorder.ask_user(chat.weigh(PAY)[0])
        assert names(chat.log) == ["Opened", "UserAsked"]
    chat.make(("look", {}))
    assert chat.weigh(PAY, asking="interrupt")[2].decision == "ask"
    assert chat.cause(PAY, asking="declined") == "rejected"
    chat.recorder.hear_user()
    assert chat.weigh(PAY, asking="interrupt")[2].decision == "allow"


def test_a_rejection_outweighs_an_approval_under_other_terms():
    chat = held()
    chat.answer("approve")
    chat.publish(policy({"tool": "pay", "approval": {"count": 2}}))
    chat.begin(PAY)
    rejected = chat.answer("reject")
    chat.publish(policy({"tool": "pay", "approval": True}))
    assert not chat.begin(PAY)
    assert [(e.cause, e.hold_id) for e in chat.log[-1].objections] == [("rejected", rejected.id)]
    chat.recorder.hear_user()
    assert (chat.cause(PAY), chat.memory.in_question) == ("approval", {})


def test_a_command_that_was_rejected_in_one_folder_is_asked_about_in_another():
    chat = asking(True, tool="Bash(pay *)")
    chat.begin("pay 5")
    chat.answer("reject")
    assert (chat.cause("pay 5"), chat.cause("pay 5", cwd="/srv/a")) == ("rejected", "approval")


ASKS = {"tool": "pay", "approval": True}


@pytest.mark.parametrize(
    ("between", "passes"),
    [
        (policy(ASKS, {"tool": "drop", "require": "false"}), True),
        (policy(ASKS | {"tool": ["wipe", "pay"]}), True),
        (None, False),
        (policy(ASKS, mode="observe"), False),
        (policy(ASKS, where="session.user == 'bob'"), False),
        (policy({"tool": "pay", "require": "true"}), False),
    ],
)
def test_an_approval_ends_if_its_call_could_be_made_without_it(between, passes):
    chat = held()
    chat.answer("approve")
    chat.publish(between)
    if not passes:
        chat.publish(policy(ASKS))
    assert chat.begin(PAY) is passes
    if not passes:
        chat.answer("approve")
        assert chat.begin(PAY)


def test_a_rejection_ends_after_a_day_if_the_user_is_never_heard():
    chat = held()
    chat.answer("reject")
    causes = [chat.cause(PAY) for chat.seconds in (86_399, 86_400)]
    assert causes == ["rejected", "approval"]


def test_a_session_s_log_names_who_approved_a_call():
    chat = held()
    chat.answer("approve", "cy")
    chat.begin(PAY)
    assert chat.logged("Calls")[-1].approved_by == ("cy",)


@pytest.mark.parametrize(("line", "pins"), [("cd api && pay", 1), ("cd ../other && pay", 2)])
def test_a_command_that_runs_elsewhere_is_pinned_there_too(line, pins):
    chat = asking({"pins": ["HEAD"]}, tool="Bash(pay)")
    chat.begin(line)
    assert chat.holds[0].pins.count("HEAD") == pins
    assert chat.holds[0].pins.endswith("/other") is (pins == 2)


def test_one_whose_folder_is_not_known_cannot_be_pinned():
    chat = asking({"pins": ["HEAD"]}, tool="Bash(pay)")
    sight = replace(chat.sight('cd "$DIR" && pay'), pins=lambda _, at: None if at else "here")
    assert [each.why for each in reading.read(sight).findings] == ["its pins cannot be read"]


def test_each_gap_ends_the_approvals_from_before_it():
    chat = held()
    for between in (None, policy(ASKS, mode="observe")):
        chat.answer("approve")
        chat.publish(between)
        chat.publish(policy(ASKS))
        assert not chat.begin(PAY)


def test_a_question_about_a_tool_stands_in_any_folder():
    chat = held()
    chat.answer("reject")
    chat.publish(policy(ASKS | {"if": "false"}))
    assert chat.cause(PAY, cwd="/other") == "rejected"


@pytest.mark.parametrize("first", ["user", True])
def test_a_question_under_one_rule_wakes_no_other_whose_if_is_false(first):
    lead = {"tool": "pay", "if": "args.sum > 150", "approval": {"by": ["lead"]}}
    chat = Chat(policy({"tool": "pay", "approval": first}, lead))
    if first == "user":
        chat.recorder.ask_user(chat.weigh(PAY)[0])
    else:
        assert [chat.begin(PAY), chat.begin(PAY), len(chat.holds)] == [False, False, 1]
        chat.answer("approve")
    assert chat.begin(PAY, asking="approved")
