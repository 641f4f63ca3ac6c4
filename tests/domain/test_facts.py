"""What a session remembers of its calls. A fact may be unknown, and is never stale."""

from dataclasses import replace

import pytest

from bythebook.domain.events import ERASED
from bythebook.domain.expressions import Unevaluable, compiled
from bythebook.domain.facts import ENTRY_BYTES, MOST_ENTRIES, FactChange, Facts, by_name
from bythebook.domain.guard.ending import Ending
from bythebook.domain.guard.memory import Missed
from bythebook.domain.text import as_text
from support.guard import ORDER, SECRET, Chat, policy, watched
from support.rules import at

ORDERS = {"orders": {"from": ["get", "cancel"], "key": "args.id"}}
TESTED = {
    "tested": {"from": "Bash(pytest *)", "value": "true", "initial": False, "until": "Edit(**)"}
}
PUSH = {"tool": "Bash(git push *)", "require": "tested"}
EDIT = "Write", {"file_path": "a.py"}
LOOK = "look", {}


def get(id_):
    return "get", {"id": id_}


def knowing(**fact):
    return Chat(policy(facts={"it": {"from": "look"} | fact}))


def with_two_orders():
    chat = Chat(policy(facts=ORDERS))
    for id_ in (1, "2"):
        chat.make(get(id_), result='{"open": true}')
    assert chat.facts == {"orders": {"1": {"open": True}, "2": {"open": True}}}
    return chat


def after_testing():
    chat = Chat(policy(PUSH, facts=TESTED))
    assert chat.cause("git push") == "required"
    chat.make("pytest -q")
    assert chat.cause("git push") is None
    return chat


def test_a_fact_begins_as_it_says_and_may_build_on_its_old_value():
    assert (knowing().facts, knowing(key="1").facts) == ({"it": None}, {"it": {}})
    chat = knowing(value="it + result.n", initial=10)
    for n in (1, 2):
        chat.make(LOOK, result={"n": n})
    assert chat.facts == {"it": 13}


@pytest.mark.parametrize(
    ("outcome", "result", "value"),
    [
        ("ok", {"ok": True}, 2),
        ("ok", {"ok": False}, 1),
        ("ok", {}, None),
        ("unknown", {"ok": False}, None),
    ],
)
def test_only_a_call_whose_condition_holds_sets_it(outcome, result, value):
    chat = knowing(value="2", initial=1, **{"if": "result.ok"})
    chat.make(LOOK, outcome, result)
    assert chat.facts == {"it": value}


@pytest.mark.parametrize(
    ("outcome", "result", "left"),
    [
        ("failed", None, "12"),
        ("withdrawn", None, "12"),
        ("unknown", {"open": False}, "2"),
        ("ok", "x" * (ENTRY_BYTES - 2), "21"),
        ("ok", "x" * (ENTRY_BYTES - 1), "2"),
    ],
    ids=lambda each: str(each)[:9],
)
def test_an_entry_that_may_have_changed_and_cannot_be_kept_is_lost(outcome, result, left):
    chat = with_two_orders()
    chat.make(("cancel", {"id": 1}), outcome, result)
    assert "".join(chat.facts["orders"]) == left


@pytest.mark.parametrize("args", [{}, {"id": [1]}, {"id": "x" * (ENTRY_BYTES + 1)}])
def test_every_entry_is_lost_if_it_is_not_known_which_has_changed(args):
    chat = with_two_orders()
    chat.make(("cancel", args))
    assert chat.facts == {"orders": {}}


def test_a_value_that_cannot_be_evaluated_unsets_the_fact():
    chat = knowing(value="result.n", initial=1)
    chat.make(LOOK, result={})
    assert chat.facts == {"it": None}


def test_a_fact_is_unset_once_when_the_end_of_its_call_is_never_told():
    chat = with_two_orders()
    chat.begin(("cancel", {"id": 1}))
    revision = chat.memory.revision
    chat.recorder.end_turn()
    assert (chat.facts, chat.memory.revision) == ({"orders": {}}, revision + 1)
    chat.make(get(3), result=3)
    chat.recorder.end_turn()
    assert chat.facts == {"orders": {"3": 3}}


def test_a_fact_is_unset_if_its_call_is_given_up():
    chat = with_two_orders()
    chat.begin(("cancel", {"id": 1}))
    chat.recorder.end(chat.memory.open[0], chat.ending._replace(outcome="unknown", changes=()))
    assert chat.facts == {"orders": {}}


@pytest.mark.parametrize(
    ("call", "outcome", "holds"),
    [
        (EDIT, "ok", False),
        (EDIT, "unknown", False),
        (EDIT, "failed", True),
        (EDIT, "withdrawn", True),
        ("touch a.py && false", "failed", False),
        ("pytest || true", "ok", True),
    ],
)
def test_a_call_sets_a_fact_back_unless_it_surely_had_no_effect(call, outcome, holds):
    chat = after_testing()
    chat.make(call, outcome)
    assert chat.facts == {"tested": holds}


def test_a_line_that_hides_its_failure_does_not_set_a_fact():
    chat = Chat(policy(facts=TESTED))
    chat.make("pytest || true")
    assert chat.facts == {"tested": None}


def test_a_dry_run_does_not_touch_a_fact_unless_the_pattern_names_one():
    for pattern, value in (("Bash(plan *)", 0), ("Bash(plan --dry-run)", 1)):
        chat = knowing(value="1", initial=0, **{"from": pattern})
        chat.make("plan --dry-run")
        assert chat.facts == {"it": value}


@pytest.mark.parametrize(
    ("order", "holds"),
    [
        ("TEet", False),
        ("ETet", False),
        ("ETte", False),
        ("TEte", False),
        ("TtE", False),
        ("EeTt", True),
        ("ETt", True),
    ],
)
def test_tests_that_overlap_an_edit_prove_nothing(order, holds):
    """A capital is a call's beginning. An edit that never ends must not hold later tests back."""
    chat = Chat(policy(facts=TESTED))
    for letter in order:
        (chat.begin if letter.isupper() else chat.end)({"t": "pytest", "e": EDIT}[letter.lower()])
    assert chat.facts == {"tested": holds}


def test_the_revision_moves_only_with_what_a_rule_would_see():
    chat, revisions = Chat(policy({"tool": "Bash(ls)", "require": "true"}, facts=TESTED)), []
    for call, outcome in (("pytest", "ok"), ("ls", "ok"), (EDIT, "failed")):
        chat.begin(call)
        revisions.append(chat.memory.revision)
        chat.end(call, outcome)
        revisions.append(chat.memory.revision)
    assert revisions == [0, 1, 1, 1, 2, 3]


def test_what_the_rest_of_a_line_changes_is_taken_as_changed():
    chat = after_testing()
    assert chat.cause("pytest && git push") is None
    assert chat.cause("sed -i s/a/b/ a.py && git push") == "required"


@pytest.mark.parametrize(
    ("line", "is_allowed"),
    [
        ("pytest && git push", True),
        ("sed -i s/a/b/ a.py && pytest > log 2>&1 && git commit -am x && git push", True),
        ("pytest && git push origin $(git branch --show-current) 2>&1 | tail -3", True),
        ('cd api; pytest && git commit -m "$(cat <<END\nA; b\nEND\n)" && git push', True),
        ("pytest || { git push; exit 1; }", False),
        ("pytest && echo passed; git push", False),
        ("pytest | tail && git push", False),
        ("pytest > >(git push)", False),
        ("if pytest; then true; else git push; exit 1; fi", False),
        ("pytest && sed -i s/a/b/ a.py && git push", False),
        ("git push && pytest", False),
        ("git push && pytest && git push", False),
        ("! pytest && git push", False),
        ("pytest --help && git push", False),
        ("cd ../other && pytest && git push", True),
        ("cd ../other && pytest && touch a.py && git push", False),
        ("cd ../other && pytest && cd ../third && git push", False),
        ("pytest && git -C ../other push", False),
        ('cd "$DIR" && pytest && git push', False),
        ("cd ../other; pytest && git push", False),
        *((f"pytest {joint} git push", False) for joint in (";", "||", "|", "&", "\n")),
        ("set -o pipefail && pytest | git push", False),
    ],
)
def test_a_command_counts_for_those_that_run_only_once_it_has_succeeded(line, is_allowed):
    assert (Chat(policy(PUSH, facts=TESTED)).cause(line) is None) is is_allowed


@pytest.mark.parametrize(
    ("fact", "known", "cause"),
    [
        ({"from": "Bash(look)", "value": "args.command"}, "look", "unevaluable"),
        ({"from": "Bash(look)", "key": "'k'", "value": "1"}, {"k": 1}, "unevaluable"),
        ({"from": ["Bash(look)"], "key": "'k'", "value": "1", "until": "Bash(look)"}, {}, None),
    ],
)
def test_a_fact_that_the_same_line_sets_is_not_known_yet(fact, known, cause):
    chat = Chat(policy({"tool": "Bash(pay)", "require": "size(it) < 9"}, facts={"it": fact}))
    chat.make("look")
    assert (chat.facts, chat.cause("look && pay")) == ({"it": known}, cause)


def test_a_secret_is_not_kept_and_still_compares():
    same = "args.keys[0] == it.keys[1] && it.name == 'ana' && args.keys[0] in seen"
    facts = {
        "it": {"from": "look"},
        "seen": {"from": "look", "key": "result.keys[1]", "value": "1"},
    }
    chat = Chat(policy({"tool": "pay", "require": same}, facts=facts))
    chat.make(LOOK, result={"name": "ana", "keys": [5, f"{SECRET}-1"]})
    assert SECRET not in str(chat.log)
    assert [change.sealed for change in chat.log[-1].changes] == [True, True]
    causes = [chat.cause(("pay", {"keys": [f"{SECRET}-{n}"]})) for n in (1, 2)]
    assert causes == [None, "required"]


def test_a_fact_outlasts_a_new_version_but_is_of_one_policy_and_session():
    (chat := knowing()).make(LOOK, result=1)
    chat.publish(later := policy(PUSH, facts={"it": {"from": "look"}}))
    assert chat.facts == {"it": 1}
    assert Chat(later, id="other", streams=chat.streams).facts == {"it": None}
    assert Chat(later.model_copy(update={"name": "Bank"}), streams=chat.streams).facts == {
        "it": None
    }


def mailing(*sources, **keys):
    private = {"from": list(sources), "value": "true", "initial": False, "until": "forget"}
    return policy({"tool": "mail", "require": "!private"}, facts={"private": private}, **keys)


@pytest.mark.parametrize(
    ("before", "cause"), [([], None), (["look"], "unevaluable"), (["look", "forget"], None)]
)
def test_a_fact_that_calls_have_set_is_unknown_once_its_meaning_changes(before, cause):
    chat, mail = Chat(mailing("look")), ("mail", {})
    for tool in before:
        chat.make((tool, {}))
    chat.publish(mailing("look", "peek"))
    assert chat.cause(mail) == cause
    chat.make(("peek", {}))
    assert (chat.cause(mail), len(chat.memory.facts.single)) == ("required", 1)
    chat.make(("forget", {}))
    assert (chat.cause(mail), chat.memory.facts) == (None, Facts())


def test_a_map_whose_meaning_has_changed_knows_only_its_new_entries():
    chat = with_two_orders()
    rule = {"tool": "pay", "require": "!(args.id in orders)"}
    chat.publish(policy(rule, facts={"orders": {"from": "get", "key": "args.id"}}))
    chat.make(get(3), result={})
    causes = [chat.cause(("pay", {"id": n})) for n in (1, 3, 4)]
    assert causes == ["unevaluable", "required", "unevaluable"]
    assert list(chat.memory.facts.maps.values()) == [{"3": {}}]


@pytest.mark.parametrize(
    "between",
    [
        None,
        policy(PUSH, facts={"tested": {"from": "x"}}),
        policy(PUSH, facts=TESTED, where="false"),
    ],
)
def test_a_fact_that_may_have_missed_a_call_is_not_revived(between):
    chat = after_testing()
    chat.publish(between)
    chat.publish(policy(PUSH, facts=TESTED))
    assert chat.cause("git push") == "unevaluable"
    chat.make("pytest")
    assert chat.cause("git push") is None


def test_a_protocol_s_facts_are_kept_in_its_run_and_a_policy_s_in_the_session():
    own = policy({"tool": "pay", "require": "mine == order"}, facts={"mine": {"from": "look"}})
    chat = watched(
        "One",
        catalog=[policy(facts={"it": {"from": "look"}})],
        params={"order": {}},
        given={"order": "77"},
        rules=own.rules,
        facts=own.facts,
    )
    chat.make(LOOK, result="77 ")
    chat.make(LOOK, result='"77"')
    assert [len(each.single) for each in (chat.run.facts, chat.memory.facts)] == [1, 1]
    assert chat.cause(("pay", {})) is None
    chat.begin(LOOK)
    chat.recorder.end_turn()
    assert (chat.cause(("pay", {})), chat.facts) == ("unevaluable", {"it": None})


def test_a_session_that_is_full_drops_new_entries_and_still_replaces_old_ones():
    nearly = Facts(maps={"a": dict.fromkeys(map(str, range(MOST_ENTRIES - 1)))})
    changes = [FactChange(fact="b", key=key, value=n) for n, key in enumerate("xyx")]
    assert nearly.after(changes).maps["b"] == {"x": 2}
    assert "b" not in nearly.maps


@pytest.mark.parametrize("in_a_run", [False, True])
@pytest.mark.parametrize("key", [None, "'k'"])
@pytest.mark.parametrize(("second", "holds"), [(1, True), (2, False)])
def test_of_two_calls_that_overlap_and_disagree_neither_is_believed(in_a_run, key, second, holds):
    read = "it['k']" if key else "it"
    shop = policy(
        {"tool": "pay", "require": f"{read} in [1, 2]"}, facts={"it": {"from": "look", "key": key}}
    )
    chat = watched("One", rules=shop.rules, facts=shop.facts) if in_a_run else Chat(shop)
    looks = [("look", {"n": n}) for n in (1, 2)]
    for look in looks:
        chat.begin(look)
    for look, result in zip(looks, (1, second), strict=True):
        chat.end(look, result=result)
    assert (chat.cause(("pay", {})) is None) is holds


def test_calls_that_overlap_may_add_up_or_set_different_entries():
    spent = {"from": "get", "value": "spent + result", "initial": 0}
    chat = Chat(policy(facts=ORDERS | {"spent": spent}))
    for id_ in (1, 2):
        chat.begin(get(id_))
    for id_ in (2, 1):
        chat.end(get(id_), result=id_)
    assert chat.facts == {"orders": {"1": 1, "2": 2}, "spent": 3}


def test_a_fact_that_was_erased_does_not_read_as_it_began():
    chat = knowing(initial=5)
    chat.begin(LOOK)
    before = chat.memory
    chat.end(LOOK, result=1)
    erased = chat.log[-1].model_copy(update={"changes": (), "entries": None}).mutate(before)
    assert list(erased.facts.single.values()) == [None]
    assert erased.revision > chat.memory.revision


def test_what_was_judged_in_an_outage_is_recorded_and_unsets_what_it_may_have_changed():
    chat = after_testing()
    (entry,), chat.log = chat.shelf.entries, []
    refusal = Missed(at=at(1), tool="Bash", rule=entry.rules[0].id, refused=True)
    edit = Missed(at=at(2), tool="Write", facts=(entry.fact_ids["tested"],))
    chat.recorder.catch_up((refusal, edit))
    assert (chat.log[0].calls, chat.facts) == ((refusal,), {"tested": None})


def test_a_book_knows_whether_any_fact_is_kept():
    own = watched("One", facts=policy(facts=ORDERS).facts)
    chats = knowing(), own, watched({"unlocks": ["pay"]}, catalog=[policy(PUSH)])
    assert [chat.book.has_facts for chat in chats] == [True, True, False]


def test_a_reader_sees_facts_by_name_unless_two_share_one():
    kept = Facts({"a 1": 1, "b 1": 2}), Facts(maps={"b 2": {"k": 3}})
    assert by_name(*kept) == {"a": 1, "b 1": 2, "b 2": {"k": 3}}


@pytest.mark.parametrize(
    ("line", "holds"),
    [
        ("touch a.py && pytest", True),
        ("pytest > log 2>&1", True),
        ("pytest && touch a.py", False),
        ("pytest && touch a.py && pytest", False),
        ("touch a.py & pytest", False),
    ],
)
def test_tests_count_if_their_line_s_edits_are_over_when_they_pass(line, holds):
    chat = Chat(policy(facts=TESTED))
    chat.make(line)
    assert chat.facts == {"tested": holds}


def test_a_call_touches_only_the_facts_that_name_it():
    chat = Chat(policy(facts=TESTED | ORDERS))
    chat.make("pytest")
    chat.make(get(1), result=1)
    chat.make(EDIT, "unknown")
    assert chat.facts == {"tested": False, "orders": {"1": 1}}


def seen_by(chat, text):
    """What an expression makes of the policy's facts."""
    (entry,) = chat.shelf.entries
    try:
        return compiled(text).value(chat.book.facts.of(entry.facts, entry.fact_ids))
    except Unevaluable as error:
        return "unknown" if "nobody knows" in str(error) else str(error)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1 in orders", "unknown"),
        ("orders[2].open", True),
        ("3 in orders", False),
        ("size(orders)", "unknown"),
        ("orders.exists(id, id == '2')", True),
        ("orders.all(id, id == '2')", "unknown"),
    ],
)
def test_an_entry_that_was_lost_is_not_taken_for_absent(text, value):
    chat = with_two_orders()
    chat.make(("cancel", {"id": 1}), "unknown")
    assert seen_by(chat, text) == value


def test_it_is_known_again_once_it_is_set():
    chat = with_two_orders()
    for id_ in (1, 2):
        chat.make(get(id_), "unknown")
    chat.make(get(1), result=1)
    assert (seen_by(chat, "orders[1]"), seen_by(chat, "2 in orders")) == (1, "unknown")
    chat.make(get(2), result=2)
    assert seen_by(chat, "size(orders)") == 2


def test_past_a_hundred_lost_entries_any_may_have_been():
    changes = [FactChange(fact="a", key=str(n), how="unset") for n in range(101)]
    assert len(Facts().after(changes[:100]).lost["a"]) == 100
    assert Facts().after(changes).lost == {"a": None}


def end_turn(chat):
    chat.recorder.end_turn()


def give_up(chat):
    chat.recorder.end(chat.memory.open[0], Ending("unknown"))


def disagree(chat):
    chat.make(("look", {"again": True}), result=1)
    chat.end(LOOK, result=2)


@pytest.mark.parametrize("lose", [end_turn, give_up, disagree])
def test_a_fact_that_is_unset_is_not_taken_for_null(lose):
    chat = knowing()
    chat.begin(LOOK)
    lose(chat)
    assert seen_by(chat, "it == null") == "unknown"


def test_calls_that_disagree_lose_only_the_entry_of_the_fact_that_both_set():
    facts = {name: {"from": name, "key": "args.id"} for name in ("get", "look")}
    chat = Chat(policy(facts=facts))
    first, second, other = get(1), ("get", {"id": 1, "again": True}), ("look", {"id": 1})
    chat.make(get(2), result=2)
    for call in (first, other):
        chat.begin(call)
    chat.make(second, result=0)
    for call in (first, other):
        chat.end(call, result=1)
    assert chat.facts == {"get": {"2": 2}, "look": {"1": 1}}


def test_a_result_that_says_it_is_an_error_sets_no_fact():
    chat = knowing(value="1", initial=0)
    chat.make(LOOK, result={"isError": True})
    assert seen_by(chat, "it") == "unknown"


def test_a_map_that_the_same_line_sets_is_not_known_to_lack_a_key():
    fact = {"from": "Bash(look)", "key": "'k'", "value": "1"}
    chat = Chat(policy({"tool": "Bash(pay)", "require": "!('k' in it)"}, facts={"it": fact}))
    (ground,) = chat.weigh("look && pay")[2].grounds
    assert "nobody knows" in ground.finding.why


def test_a_protocol_s_fact_is_touched_only_by_calls_for_its_own_values():
    fact = {"from": "Bash(check {{ order }})", "until": "Bash(amend {{ order }})", "value": "true"}
    own = policy({"tool": "Bash(pay)", "require": "ok == true"}, facts={"ok": fact})
    chat = watched("One", rules=own.rules, facts=own.facts, **ORDER)
    lines = ("check 78", "check 77", "amend 78", "amend 77", "check 78; amend 77 && check 77")
    causes = [chat.make(line) and chat.cause("pay") for line in (*lines, "check 77 && amend 78")]
    assert causes == ["required", None, None, "required", None, None]


def test_an_edit_that_plainly_failed_does_not_spoil_the_tests_beside_it():
    chat = Chat(policy(facts=TESTED))
    chat.begin("pytest")
    chat.make(EDIT, "failed")
    chat.end("pytest")
    assert chat.facts == {"tested": True}


def test_a_call_whose_text_was_erased_makes_a_client_s_copy_of_the_facts_old():
    chat = knowing()
    before = chat.memory
    chat.begin(LOOK)
    erased = chat.log[-1].model_copy(update={"key": ERASED}).mutate(before)
    assert erased.revision > chat.memory.revision


def test_a_secret_that_is_known_only_by_its_field_s_name_is_sealed_too():
    def mask(fields):
        return {name: "***" if name == "password" else each for name, each in fields.items()}

    sight = knowing().sight(LOOK)
    sight.mask = mask
    assert sight.sealed("open sesame", "result.user.password").startswith("*** sealed:")
    assert sight.sealed("ana", "result.password.owner") == "ana"
    assert [sight.sealed(each, "password") for each in (7, ["a"], {"a": "b"})] == ["***"] * 3


def test_a_value_has_one_text_whatever_the_order_of_its_keys():
    assert as_text({"b": at(0).date(), "a": 1}) == '{"a": 1, "b": "2030-01-01"}'


def test_a_result_is_kept_whole_though_an_expression_could_not_give_it():
    chat = knowing()
    chat.make(LOOK, result={"ratio": float("inf")})
    assert chat.facts == {"it": {"ratio": float("inf")}}


def test_a_key_may_be_as_long_as_an_entry():
    chat = Chat(policy(facts=ORDERS))
    chat.make(get("x" * ENTRY_BYTES), result=1)
    assert list(chat.facts["orders"].values()) == [1]


def test_the_seal_of_a_secret_never_changes_as_it_is_stored():
    sealed = knowing().sight(LOOK).sealed(SECRET, "result")
    assert sealed == "*** sealed:8d00a6fc-6c37-8ee9-aacb-0d9d08253626"


def test_a_fact_that_was_erased_is_not_taken_for_null():
    chat = knowing()
    chat.begin(LOOK)
    before = chat.memory
    chat.end(LOOK, result=1)
    erased = chat.log[-1].model_copy(update={"changes": (), "entries": None}).mutate(before)
    assert list(erased.facts.lost.values()) == [None]


def test_a_policy_s_fact_is_set_during_a_run_with_facts_of_its_own():
    own = policy(facts={"mine": {"from": "get"}})
    chat = watched("One", catalog=[policy(facts={"it": {"from": "look"}})], facts=own.facts)
    chat.make(LOOK, result=1)
    assert chat.facts == {"it": 1}


def test_a_line_that_sets_a_fact_to_what_it_is_leaves_it_known():
    assert after_testing().cause("pytest; git push") is None


def test_a_command_is_not_let_through_by_the_fact_that_it_sets_itself():
    rule = {"tool": "Bash(pytest *)", "require": "tested"}
    assert Chat(policy(rule, facts=TESTED)).cause("cd a && pytest") == "required"


def why(chat, call):
    return [each.finding.why for each in chat.weigh(call)[2].grounds]


def test_what_a_command_found_in_the_project_says_nothing_of_another_folder():
    chat = after_testing()
    assert why(chat, "cd api && git push") == []
    for line in ("cd ../lib && git push", "git -C ../lib push", "cd ../lib; git push"):
        (reason,) = why(chat, line)
        assert reason.startswith("`tested` is unset, as it is about the project's repository")
        assert reason.endswith("with &&")
    assert chat.cause("git push", cwd="/lib") == "unevaluable"


def test_what_a_tool_found_holds_in_any_folder():
    facts = {"tested": {"from": ["Bash(pytest *)", "ci"], "value": "true"}}
    chat = Chat(policy(PUSH, facts=facts))
    chat.make(("ci", {}))
    assert chat.cause("cd ../lib && git push") is None


@pytest.mark.parametrize(
    ("line", "is_its_own"),
    [
        ("git branch", True),
        ("cd api && export A=1 && git branch 2>/dev/null", True),
        ("set -e && source env && . env && bash -c 'git branch'", True),
        ("git branch && git status", False),
        ("echo start; git branch", False),
        ("git branch > name", False),
        ("git branch &>/dev/null", False),
        ("git branch > name 2> errors", False),
        ("bash -c 'git branch' 1>> name", False),
    ],
)
def test_a_line_s_output_is_a_command_s_result_only_if_it_is_all_its_own(line, is_its_own):
    facts = {
        "branch": {"from": "Bash(git branch)"},
        "looked": {"from": "Bash(git branch)", "value": "true"},
    }
    chat = Chat(policy({"tool": "commit", "require": "branch != 'main'"}, facts=facts))
    chat.make(line, result="topic")
    assert chat.facts == {"branch": "topic" if is_its_own else None, "looked": True}
    assert ("must be alone" in "".join(why(chat, ("commit", {})))) is not is_its_own


@pytest.mark.parametrize(("line", "closes"), [("count", True), ("count && ls", False)])
def test_nor_is_it_a_step_s_output_otherwise(line, closes):
    chat = watched({"done_by": ["Bash(count)"], "outputs": {"n": {"from": "result"}}})
    chat.make(line, result="7")
    assert bool(chat.ending.proves) is closes


@pytest.mark.parametrize(
    ("kept", "asked", "cause"),
    [
        (7, "7", "required"),
        (7, 8, None),
        *((7, other, "unevaluable") for other in ("007", " 7", "7.0")),
        ("007", 7, "unevaluable"),
        ("acc_1", "ACC_1", "unevaluable"),
    ],
)
def test_a_key_in_another_spelling_is_neither_there_nor_absent(kept, asked, cause):
    chat = Chat(policy({"tool": "pay", "require": "!(args.id in orders)"}, facts=ORDERS))
    chat.make(get(kept))
    assert chat.cause(("pay", {"id": asked})) == cause


@pytest.mark.parametrize(("outcome", "left"), [("ok", {"01": 0}), ("unknown", {})])
def test_a_call_under_another_spelling_leaves_no_stale_entry(outcome, left):
    chat = Chat(policy({"tool": "pay", "require": "!(args.id in orders)"}, facts=ORDERS))
    chat.make(get(1), result=1)
    chat.make(("cancel", {"id": "01"}), outcome, 0)
    assert (chat.facts["orders"], chat.cause(("pay", {"id": "001"}))) == (left, "unevaluable")
    chat.make(get(1), result=2)
    assert chat.facts["orders"] == {"1": 2}


@pytest.mark.parametrize(
    ("fact", "outcome", "result", "reason"),
    [
        ({}, "ok", "x" * ENTRY_BYTES, "its value is over 64 KiB"),
        ({"value": "result.idd"}, "ok", {}, "`result.idd` is missing"),
        ({"if": "result.ok"}, "ok", {}, "`result.ok` is missing"),
        ({}, "unknown", {}, "nobody knows"),
    ],
    ids=lambda each: str(each)[:9],
)
@pytest.mark.parametrize("key", [{}, {"key": "1"}])
def test_a_refusal_says_which_fact_is_unset_and_why(key, fact, outcome, result, reason):
    facts = {"it": {"from": "look"} | key | fact}
    chat = Chat(policy({"tool": "pay", "require": "size(it) > 0"}, facts=facts))
    chat.make(LOOK, outcome, result)
    assert why(chat, ("pay", {}))[0].startswith(f"`it` is unset, as {reason}")


def test_so_does_one_for_a_single_entry():
    chat = Chat(policy({"tool": "pay", "require": "args.id in orders"}, facts=ORDERS))
    assert chat.cause(("pay", {"id": 1})) == "required"
    chat.make(get(1), result="x" * ENTRY_BYTES)
    chat.make(get(2))
    reasons = [why(chat, ("pay", {"id": id_}))[0] for id_ in (1, "02")]
    assert reasons[0].startswith("`orders` is unset, as its value is over")
    assert reasons[1].startswith("`orders` has this key with other zeros")


@pytest.mark.parametrize(("key", "require"), [({"key": "1"}, "!(1 in it)"), ({}, "it == null")])
@pytest.mark.parametrize(
    ("line", "reason"), [("look && pay", "nobody knows"), ("cd ../lib && pay", "it is about")]
)
def test_and_one_for_a_fact_that_its_own_line_leaves_unknown(key, require, line, reason):
    facts = {"it": {"from": "Bash(look)"} | key}
    chat = Chat(policy({"tool": "Bash(pay)", "require": require}, facts=facts))
    assert why(chat, line)[0].startswith(f"`it` is unset, as {reason}")


def test_a_map_that_is_set_back_forgets_its_spellings():
    facts = {"orders": ORDERS["orders"] | {"until": "wipe"}}
    chat = Chat(policy({"tool": "pay", "require": "!(args.id in orders)"}, facts=facts))
    chat.make(get(1))
    chat.make(("wipe", {}))
    assert chat.cause(("pay", {"id": "01"})) is None


def test_calls_that_overlap_under_two_spellings_are_about_one_entry():
    chat = Chat(policy(facts=ORDERS))
    chat.begin(get("01"))
    chat.make(get(1), result="new")
    chat.end(get("01"), result="old")
    assert chat.facts == {"orders": {}}


def in_a_work_tree(chat, root):
    plain = Chat.sight

    def sight(call, known=None, cwd=None):
        seen = plain(chat, call, known)
        seen.call.root = seen.call.cwd = root
        seen.twin = lambda folder: "/srv"
        return seen

    chat.sight = sight


def test_what_commands_found_in_one_work_tree_is_unknown_in_another():
    chat, causes = after_testing(), []
    for root in ("/one", "/two", "/srv"):
        in_a_work_tree(chat, root)
        causes.append(chat.cause("git push"))
        chat.make("pytest")
        causes.append(chat.cause("git push"))
    assert causes == ["unevaluable", None] * 3


def test_what_a_tool_found_is_known_in_each():
    chat = Chat(policy({"tool": "pay", "require": "args.id in orders"}, facts=ORDERS))
    chat.make(get(1))
    in_a_work_tree(chat, "/one")
    assert chat.cause(("pay", {"id": 1})) is None


@pytest.mark.parametrize(("where", "binds"), [("/srv", True), ("/one", True), ("/other", False)])
def test_a_policy_for_a_project_binds_in_its_work_trees(where, binds):
    chat = Chat(policy({"tool": "pay", "require": "false"}, where=f"session.folder == '{where}'"))
    sight = replace(chat.sight(("pay", {})), session=lambda: {"folder": "/one"})
    assert bool([*replace(sight, twin={"/one": "/srv"}.get).sources()]) is binds


@pytest.mark.parametrize(
    ("line", "is_allowed"),
    [
        ("ship api", True),
        ("ship ./a.py", True),
        ("ship api | tee log && touch a.py", True),
        ("touch a.py && ship", False),
        ("ship & touch a.py", False),
        ("ship; touch a.py; ship", False),
        ("for n in 1 2; do ship; touch a.py; done", False),
    ],
)
def test_only_what_may_come_before_a_command_sets_its_fact_back(line, is_allowed):
    chat = Chat(policy({"tool": "Bash(ship *)", "require": "tested"}, facts=TESTED))
    chat.make("pytest")
    assert (chat.cause(line) is None) is is_allowed


def test_a_fact_with_a_condition_is_not_said_to_be_set_by_joining():
    chat = Chat(policy(PUSH, facts={"tested": TESTED["tested"] | {"if": "true"}}))
    assert "&&" not in why(chat, "cd ../lib && pytest && git push")[0]


@pytest.mark.parametrize(("call", "kept"), [("look", "mainX "), (LOOK, "mainX \r\n")])
def test_a_command_s_result_is_without_its_last_line_break(call, kept):
    chat = knowing(**{"from": ["look", "Bash(look)"]})
    chat.make(call, result="mainX \r\n")
    assert chat.facts == {"it": kept}


def test_a_null_is_no_value_for_an_output():
    chat = watched({"done_by": ["look"], "outputs": {"payee": {"from": "result.payee"}}})
    chat.make(LOOK, result={"payee": None})
    assert chat.ending.unproven == {"s1": "its result has no value for payee"}


@pytest.mark.parametrize(
    ("args", "result", "holds"),
    [
        *(({}, {key: 0}, True) for key in ("exit_code", "exitCode", "returncode", "return_code")),
        ({"cwd": "api"}, '{"exit_code": 0}', True),
        ({"cwd": "../other"}, {"exit_code": 0}, False),
        ({}, {"exit_code": 1}, False),
        ({}, "1 failed, with no exit_code", False),
        ({}, {"stdout": "1 failed"}, False),
    ],
)
def test_a_shell_tool_of_one_s_own_proves_only_by_an_exit_code_in_the_root(args, result, holds):
    chat = Chat(policy(PUSH, facts=TESTED))
    assert chat.cause(("shell", {"cmd": "pytest && git push"})) is None
    chat.make(("shell", {"cmd": "pytest"} | args), result=result)
    assert (chat.cause("git push") is None) is holds


@pytest.mark.parametrize(
    ("pattern", "line", "holds"),
    [
        ("make * test", "make -C api test", True),
        ("make * test", "make -C ../other test", False),
        ("make -C ../other test", "make -C ../other test", True),
    ],
)
def test_a_command_that_moves_itself_out_of_the_project_sets_nothing(pattern, line, holds):
    chat = knowing(value="true", **{"from": f"Bash({pattern})"})
    chat.make(line)
    assert bool(chat.facts["it"]) is holds


def test_a_repository_inside_the_project_is_another_place():
    chat = Chat(policy(PUSH, facts=TESTED))
    chat.make("cd lib && pytest")
    assert chat.cause("git push")
    chat.make("cd api && pytest")
    lines = "git push", "cd lib && git push", "cd lib && pytest && git push"
    assert [chat.cause(line) for line in lines] == [None, "unevaluable", None]


def test_a_run_s_facts_are_the_same_in_any_work_tree():
    chat = watched("One", rules=policy(PUSH).rules, facts=policy(facts=TESTED).facts)
    chat.make("pytest")
    in_a_work_tree(chat, "/one")
    assert chat.cause("git push") is None
