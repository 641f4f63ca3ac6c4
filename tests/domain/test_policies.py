"""Rules that read a call's data: `require`, limits, and what a session's stream says of them."""

import pytest

from bythebook.domain.calls.call import Call
from bythebook.domain.facts import fact_ids
from bythebook.domain.guard import reading
from bythebook.domain.guard.counters import Counted, Counter, counter_id
from bythebook.domain.guard.memory import hold_id
from bythebook.domain.ids import memory_id
from support.guard import Chat, policy, said
from support.rules import act

NEVER = {"tool": "pay", "require": "false"}
ONCE = {"tool": "pay", "limit": {"max": 1}}


def pay(**args):
    return "pay", args


def let_through(chat, *calls):
    return [chat.make(call) for call in calls]


@pytest.mark.parametrize(
    ("rule", "args", "cause"),
    [
        ({"require": "args.sum < 5"}, {"sum": 4}, None),
        ({"require": "args.sum < 5"}, {"sum": 5}, "required"),
        ({"require": "args.sum < 5"}, {}, "unevaluable"),
        ({"require": "false", "if": "args.sum > 5"}, {"sum": 5}, None),
        ({"require": "false", "if": "args.sum > 5"}, {"sum": 6}, "forbidden"),
        ({"require": "false", "if": "args.sum > 5"}, {}, "forbidden"),
        ({"require": "session.user == args.by"}, {"by": "ana"}, None),
        ({"require": "now < timestamp(args.due)"}, {"due": "2031-01-01T00:00:00Z"}, None),
        ({"require": "now < timestamp(args.due)"}, {"due": "2029-01-01T00:00:00Z"}, "required"),
    ],
)
def test_a_rule_reads_the_call_and_leans_to_refusing(rule, args, cause):
    chat = Chat(policy({"tool": "pay"} | rule))
    assert chat.cause(pay(**args)) == cause
    assert chat.weigh(pay(**args))[2].decision == ("deny" if cause else "allow")


@pytest.mark.parametrize(
    "rule", [{"require": "args.sum < 5"}, {"limit": {"max": 1, "of": "args.sum"}}]
)
def test_what_cannot_be_evaluated_says_why(rule):
    (ground,) = Chat(policy({"tool": "pay"} | rule)).weigh(pay())[2].grounds
    assert (ground.objection.cause, "sum" in ground.finding.why) == ("unevaluable", True)


@pytest.mark.parametrize(
    ("where", "cause"),
    [
        ("session.id == 'chat'", "forbidden"),
        ("session.id == 'x'", None),
        ("session.repo == ''", "forbidden"),
    ],
)
def test_a_policy_binds_unless_its_where_is_false(where, cause):
    assert Chat(policy(NEVER, where=where)).cause(pay()) == cause


def test_every_rule_of_every_policy_is_consulted_and_a_final_one_is_told_first():
    full = {"tool": ["ship", "pay"], "limit": {"max": 0}}
    others = {"tool": "Bash(other)", "require": "false"}, {"tool": "pay", "require": "true"}
    chat = Chat(policy(full, *others), policy({"tool": "*", "require": "args.ok"}, name="Bank"))
    assert not chat.begin(pay(ok=False))
    opened, refusal = chat.log
    assert said(opened) == ("Opened", {"user": "ana", "session": "chat"})
    assert list(map(str, refusal.rules)) == ["Shop@1 rule 1", "Shop@1 rule 3", "Bank@1 rule 1"]
    causes = [(str(each.rule), each.cause) for each in refusal.objections]
    assert causes == [("Bank@1 rule 1", "required"), ("Shop@1 rule 1", "limit")]
    assert (refusal.tool, refusal.args, refusal.in_run) == ("pay", {"ok": False}, None)
    assert (chat.memory.user, chat.memory.session, chat.memory.calls) == ("ana", "chat", 1)


def test_a_call_that_nothing_is_about_leaves_no_record():
    chat = Chat(policy(NEVER))
    assert (chat.make("ls"), chat.streams) == (True, {})


def test_of_a_shell_call_only_the_line_is_kept():
    chat = Chat(policy({"tool": "Bash(pay *)", "require": "true"}))
    chat.begin(("Bash", {"command": "pay 5", "stdin": "private"}))
    began = chat.log[-1]
    assert (began.tool, began.summary, began.args) == ("Bash", "pay 5", {})
    assert list(map(str, began.rules)) == ["Shop@1 rule 1"]


def test_a_policy_that_observes_refuses_and_holds_nothing_and_its_objections_are_tallied():
    trial = policy(NEVER, {"tool": "pay", "approval": True}, name="Trial", mode="observe")
    chat = Chat(trial, policy({"tool": "pay", "require": "args.ok"}))
    assert let_through(chat, pay(ok=True), pay(ok=False), pay(ok=False)) == [True, False, False]
    assert [each.cause for each in chat.log[-1].observed] == ["forbidden", "approval"]
    assert chat.holds == []
    assert [(str(rule), *counts) for rule, *counts in chat.memory.tallies.values()] == [
        ("Trial@1 rule 1", 0, 3),
        ("Trial@1 rule 2", 0, 3),
        ("Shop@1 rule 1", 2, 0),
    ]


def test_rules_that_came_during_a_call_only_observe_it():
    chat = Chat(policy(NEVER), policy(NEVER, name="Trial", mode="observe"))
    judgment = chat.weigh(pay())[2].as_observed()
    observed = [each.rule.id.entry for each in judgment.observed]
    assert (judgment.decision, observed) == ("allow", ["Shop", "Trial"])


# Limits


@pytest.mark.parametrize(
    ("outcome", "counts"),
    [("ok", True), ("unknown", True), ("failed", False), ("withdrawn", False)],
)
def test_a_call_counts_from_its_permit_unless_it_surely_had_no_effect(outcome, counts):
    chat = Chat(policy(ONCE))
    assert chat.begin(pay())
    assert chat.cause(pay()) == "limit"
    chat.end(pay(), outcome)
    assert (chat.log[-1].outcome, chat.memory.open) == (outcome, ())
    assert chat.cause(pay()) == ("limit" if counts else None)


def test_a_refused_call_does_not_count_and_one_that_is_made_regardless_does():
    chat = Chat(policy(ONCE | {"require": "args.ok"}))
    assert not chat.make(pay(ok=False))
    assert chat.cause(pay(ok=True)) is None
    chat.end(pay(ok=False))
    assert chat.cause(pay(ok=True)) == "limit"


def test_a_limit_is_for_each_value_however_a_model_writes_it_and_across_sessions():
    shop = policy({"tool": "pay", "limit": {"max": 1, "per": "args.id"}})
    one = Chat(shop)
    other = Chat(shop, id="other", streams=one.streams)
    assert one.make(pay(id=7))
    assert let_through(other, pay(id="7"), pay(id=7.0), pay(id=7.5)) == [False, False, True]


@pytest.mark.parametrize(
    ("change", "goes_on"),
    [
        ({"else": "Enough.", "tool": ["ship", "pay"], "limit": {"max": 1.5}}, True),
        ({"tool": ["pay"]}, False),
        ({"if": "true"}, False),
        ({"limit": {"max": 1, "per": "''"}}, False),
        ({"limit": {"max": 1, "of": "1"}}, False),
    ],
)
def test_a_new_version_goes_on_counting_unless_it_changes_what_counts(change, goes_on):
    rule = ONCE | {"tool": ["pay", "ship"]}
    (chat := Chat(policy(rule))).make(pay())
    assert Chat(policy(rule | change), streams=chat.streams).make(pay()) is not goes_on
    assert Chat(policy(rule, name="Another"), streams=chat.streams).make(pay())


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        (100, " +0100.0", True),
        ("Ab", "aB ", True),
        ([7, "A"], ["07", "a"], True),
        ([7], [8], False),
        ("7.5", "7", False),
        ("10", "1", False),
    ],
)
def test_two_spellings_that_a_tool_may_take_for_one_id_share_a_limit(first, second, is_one):
    chat = Chat(policy({"tool": "pay", "limit": {"max": 1, "per": "args.id"}}))
    assert let_through(chat, pay(id=first), pay(id=second)) == [True, not is_one]


def test_a_sum_is_exact():
    chat = Chat(policy({"tool": "pay", "limit": {"max": 0.3, "of": "args.sum"}}))
    sums = (0.1, "0.2", 0.01, 0)
    assert let_through(chat, *(pay(sum=each) for each in sums)) == [True, True, False, True]


@pytest.mark.parametrize("amount", [-1, "NaN", "Infinity", "five", "1e24", None])
def test_an_amount_must_be_a_number_that_makes_no_room(amount):
    chat = Chat(policy({"tool": "pay", "limit": {"max": 5, "of": "args.sum"}}))
    (ground,) = chat.weigh(pay(sum=amount))[2].grounds
    assert (ground.objection.cause, "not negative" in ground.finding.why) == ("unevaluable", True)


def room(chat):
    return max(n for n in range(99) if chat.cause(pay(sum=n)) is None)


def within(*limits):
    rules = [{"max": most, "of": "args.sum", "within": seconds} for most, seconds in limits]
    return Chat(policy(*({"tool": "pay", "limit": each} for each in rules)))


def test_each_call_leaves_the_window_in_its_turn():
    chat, rooms = within((20, 60)), []
    for chat.seconds, amount in ((0, 1), (30, 2), (59, 4), (60, 8), (90, 0), (119, 0), (120, 0)):
        rooms.append(room(chat))
        assert chat.make(pay(sum=amount))
    assert rooms == [20, 19, 17, 14, 8, 12, 20]


@pytest.mark.parametrize(
    ("failing", "rooms"), [(1, [6, 8, 12]), (2, [8, 8, 12]), (4, [10, 12, 12])]
)
def test_a_call_that_failed_gives_back_only_its_own_part_of_the_window(failing, rooms):
    chat, found = within((20, 60)), []
    for chat.seconds, amount in ((0, 1), (30, 2), (40, 4), (60, 8)):
        assert chat.begin(pay(sum=amount))
    chat.end(pay(sum=failing), "failed")
    for chat.seconds in (60, 90, 100):
        found.append(room(chat))
    assert found == rooms


@pytest.mark.parametrize("first", [{}, {"within": 10}])
def test_a_new_version_that_looks_further_back_forgets_no_call(first):
    chat = Chat(policy({"tool": "pay", "limit": {"max": 20, "of": "args.sum"} | first}))
    for chat.seconds, amount in ((0, 1), (20, 2), (40, 4), (60, 8)):
        assert chat.begin(pay(sum=amount))
    chat.end(pay(sum=1), "failed")
    chat.shelf = within((20, 100)).shelf
    assert room(chat) == 6
    chat.seconds = 140
    assert room(chat) == 12


def test_a_clock_that_is_behind_makes_no_room():
    chat = within((5, 60))
    for chat.seconds in (100, 10):
        assert chat.make(pay(sum=2))
    chat.seconds = 159
    assert room(chat) == 1


@pytest.mark.parametrize("order", [1, -1])
def test_a_short_and_a_long_limit_on_the_same_calls_count_each_once(order):
    chat = within(*[(4, 10), (9, 100)][::order])
    for chat.seconds in (0, 20):
        assert room(chat) == 4
        assert chat.begin(pay(sum=4))
        assert [each.within for each in chat.logged("Counter")] == [100]
    chat.seconds = 40
    assert room(chat) == 1


@pytest.mark.parametrize(
    ("line", "outcome", "left"),
    [
        ("pay; pay", "ok", 1),
        ("pay --dry-run", "ok", 3),
        ("frob pay --dry-run", "ok", 2),
        ("pay", "failed", 3),
        ("pay && mail", "failed", 2),
        ("frob pay", "failed", 2),
    ],
)
def test_a_line_counts_for_each_command_that_may_have_had_its_effect(line, outcome, left):
    chat = Chat(policy({"tool": "Bash(pay *)", "limit": {"max": 3}}))
    assert chat.make(line, outcome)
    assert sum(let_through(chat, *["pay"] * 4)) == left


def test_a_line_that_may_repeat_a_counted_call_is_refused():
    chat = Chat(policy({"tool": "Bash(pay *)", "limit": {"max": 3}}))
    assert chat.cause("while true; do pay; done") == "not_alone"


def test_a_session_s_stream_opens_once_and_numbers_its_calls_and_holds():
    chat = Chat(policy({"tool": "pay", "approval": True}, {"tool": "look", "require": "true"}))
    chat.begin(("look", {}))
    assert said(chat.log[0])[0] == "Opened"
    chat.begin(("look", {}))
    assert (len(chat.log), [call.number for call in chat.memory.open]) == (1, [1, 2])
    for amount in (1, 2):
        chat.begin(pay(sum=amount))
    assert chat.memory.holds == 2


def test_a_call_that_was_made_regardless_names_what_was_against_it():
    chat = Chat(policy(NEVER))
    chat.end(pay())
    assert [each.cause for each in chat.log[-2].ignored] == ["forbidden"]


def test_a_large_amount_counts_like_any_other():
    chat = Chat(policy({"tool": "pay", "limit": {"max": 10**12, "of": "args.sum"}}))
    assert let_through(chat, pay(sum=10**12), pay(sum=1)) == [True, False]


def test_a_counter_keeps_only_the_calls_in_its_window_and_one_for_all_before():
    counter = Counter()
    for second in range(0, 50, 10):
        counter = Counted(**act(seconds=second), call=str(second), amount="1", within=15).mutate(
            counter
        )
    assert (counter.calls, counter.total) == (("20", "30", "40"), 5)


def test_a_call_is_counted_with_the_longest_window_of_its_limits():
    chat = Chat(policy(*({"tool": "pay", "limit": {"max": 9, "within": w}} for w in (60, 10))))
    chat.begin(pay())
    assert [event.within for event in chat.logged("Counter")] == [60]
    unending = Chat(policy(ONCE))
    unending.begin(pay())
    assert [event.within for event in unending.logged("Counter")] == [None]


def test_what_is_given_back_is_the_very_call_that_was_counted():
    chat = Chat(policy(ONCE))
    chat.begin(pay())
    (counted,) = chat.logged("Counter")
    chat.end(pay(), "failed")
    assert [event.call for event in chat.logged("Counter")] == [counted.call]


def test_a_call_does_not_meet_the_rules_of_other_tools():
    (entry,) = Chat(policy(NEVER, {"tool": "ship", "require": "false"})).shelf.entries
    assert entry.index.find(Call("ship", {})) == [1]


def test_the_session_is_looked_up_only_for_a_rule_that_reads_it():
    sight = Chat().sight(pay(sum=1))
    sight.session = lambda: pytest.fail("It was looked up.")
    assert sight.holds("args.sum == 1", {})


def test_the_ids_of_stored_streams_never_change():
    (entry,) = Chat(policy(ONCE)).shelf.entries
    assert memory_id("ana", "chat") == "4984c113-a9ff-88a0-a442-bfe6a5a9f2ed"
    assert hold_id("ana", "chat", 0) == "e2c57b19-a684-845b-affb-cacb9b0a1d11"
    assert counter_id(entry.rules[0], "") == "dd836a02-956e-8bfd-ad92-042c0ff4ebda"
    assert fact_ids("shop", policy(facts={"it": {"from": "look"}}).facts) == {"it": "it 413d4016"}


@pytest.mark.parametrize(("length", "is_one"), [(200, True), (201, False)])
def test_an_id_is_read_as_a_number_up_to_200_characters(length, is_one):
    chat = Chat(policy({"tool": "pay", "limit": {"max": 1, "per": "args.id"}}))
    assert let_through(chat, pay(id=7), pay(id="7".zfill(length))) == [True, not is_one]


def test_a_failure_behind_an_unknown_wrapper_counts_whatever_other_limits_say():
    rules = ({"tool": f"Bash({name} *)", "limit": {"max": 1}} for name in ("pay", "frob"))
    chat = Chat(policy(*rules))
    chat.make("frob pay", "failed")
    assert chat.cause("pay") == "limit"


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        *((each, True) for each in ("./pay.sh", "bash pay.sh", "bin/pay", "npm run pay")),
        *((each, False) for each in ("pay", "/usr/bin/pay", "npm publish")),
    ],
)
def test_a_dry_run_of_a_script_counts_as_the_script_may_ignore_it(command, counts):
    chat = Chat(
        policy({"tool": f"Bash({command.removeprefix('/usr/bin/')} *)", "limit": {"max": 1}})
    )
    assert let_through(chat, f"{command} --dry-run", command) == [True, not counts]


def test_a_uuid_is_one_id_with_or_without_its_hyphens():
    chat = Chat(policy({"tool": "pay", "limit": {"max": 1, "per": "args.id"}}))
    ids = "0190a8f2-7b3c-4d5e-8f60-1a2b3c4d5e6f", "0190A8F27B3C4D5E8F601A2B3C4D5E6F", "a-b", "ab"
    assert let_through(chat, *(pay(id=each) for each in ids)) == [True, False, True, True]


@pytest.mark.parametrize(("per", "counters"), [("session.id", 4), ("args.id", 1)])
def test_a_count_for_each_session_is_for_each_user_too(per, counters):
    shop = policy({"tool": "pay", "limit": {"max": 1, "per": per}})
    chats = [Chat(shop, id=each) for each in ("one", "two")]
    sights = [c.sight(pay(id=1), c.book._replace(user=u)) for c in chats for u in ("ann", "bob")]
    assert len({reading.read(each).findings[0].per for each in sights}) == counters


def test_an_id_that_looks_like_a_power_of_ten_is_only_itself():
    chat = Chat(policy({"tool": "pay", "limit": {"max": 1, "per": "args.id"}}))
    assert let_through(chat, pay(id="1e2"), pay(id=100)) == [True, True]
