"""Policies: rules that read a call's data, with no run open."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from unittest.mock import Mock
from uuid import UUID

import pytest

from bythebook import Refused, StoreUnavailable
from bythebook.guard import deciding, routes
from support.helpers import protocol

ORDERS = {"orders": {"from": ["get_order", "cancel_order"], "key": "args.id"}}
TESTED = {
    "tested": {"from": "Bash(pytest *)", "value": "true", "initial": False, "until": "Edit(**)"}
}
PUSH = {"tool": "Bash(git push *)", "require": "tested", "else": "Run the tests."}
EDIT = "Write", {"file_path": "a.py", "content": "x"}
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def publish(engine):
    def publish(*rules, name="Shop", **keys):
        text = json.dumps({"kind": "policy", "name": name, "rules": rules} | keys)
        return engine.catalog.add(f"---\n{text}\n---\n")

    return publish


def sh(line):
    return "Bash", {"command": line}


def record(engine):
    return engine.audit.feed(limit=1000).items


def make(session, tool, args=None, ok=True, result=None):
    """Returns the refusal, or makes the call."""
    if (refusal := session.before_tool(tool, args)) is None:
        session.after_tool(tool, args, ok, result)
    return refusal


def test_a_rule_reads_what_an_earlier_call_returned(publish, session, client):
    publish(
        {"tool": "cancel_order", "require": "args.id in orders", "else": "Look it up."},
        {"tool": "cancel_order", "require": "orders[args.id].open", "else": "It is closed."},
        facts=ORDERS,
    )
    assert make(session, "cancel_order", {"id": 7}) == "Refused: Look it up."
    make(session, "get_order", {"id": "7"}, result='{"open": true}')
    assert make(client.session("other"), "cancel_order", {"id": 7}) == "Refused: Look it up."
    assert make(session.child("helper"), "cancel_order", {"id": 7}, result={"open": False}) is None
    assert make(session, "cancel_order", {"id": "7"}) == "Refused: It is closed."

    calls = client.audit.calls(session="chat")
    assert [call.outcome for call in calls] == ["refused", "ok", "ok", "refused"]
    assert [str(call.rule) for call in calls[::3]] == ["Shop@1 rule 1", "Shop@1 rule 2"]
    assert calls[0].args == {"id": 7}


@pytest.mark.parametrize(("ok", "is_kept"), [(False, True), (None, False)])
def test_a_fact_is_never_stale_after_a_call_that_may_have_had_an_effect(
    publish, session, ok, is_kept
):
    publish({"tool": "cancel_order", "require": "orders[args.id].open"}, facts=ORDERS)
    for id_ in "12":
        make(session, "get_order", {"id": id_}, result={"open": True})
    assert make(session, "cancel_order", {"id": "1"}, ok) is None
    assert (session.explain("cancel_order", {"id": "1"}).decision == "allow") is is_kept
    assert session.explain("cancel_order", {"id": "2"}).decision == "allow"


def test_a_fact_is_unset_if_the_end_of_its_call_is_never_told(publish, session):
    publish({"tool": "cancel_order", "require": "orders[args.id].open"}, facts=ORDERS)
    make(session, "get_order", {"id": "1"}, result={"open": True})
    assert session.before_tool("cancel_order", {"id": "1"}) is None
    session.new_turn()
    assert session.before_tool("cancel_order", {"id": "1"})


def test_a_result_too_large_to_keep_unsets_its_entry(publish, session):
    publish({"tool": "cancel_order", "require": "args.id in orders"}, facts=ORDERS)
    make(session, "get_order", {"id": "1"}, result={"open": True})
    make(session, "get_order", {"id": "1"}, result={"notes": "word " * 600_000})
    assert make(session, "cancel_order", {"id": "1"})


def test_an_edit_sets_a_fact_back_unless_it_plainly_failed(publish, session):
    publish(PUSH, facts=TESTED)
    assert make(session, *sh("git push")) == "Refused: Run the tests."
    make(session, *sh("pytest -q || true"))
    assert make(session, *sh("git push"))
    make(session, *sh("pytest -q"))
    make(session, *EDIT, ok=False)
    assert make(session, *sh("pytest && git push")) is None
    assert make(session, *sh("sed -i s/a/b/ a.py && git push"))
    make(session, *EDIT)
    assert make(session, *sh("git push"))


@pytest.mark.parametrize("order", ["TEet", "ETet", "ETte", "TEte"])
def test_tests_that_overlap_an_edit_prove_nothing(publish, session, order):
    publish(PUSH, facts=TESTED)
    calls = {"t": sh("pytest"), "e": EDIT}
    for letter in order:
        (session.before_tool if letter.isupper() else session.after_tool)(*calls[letter.lower()])
    assert make(session, *sh("git push"))


def test_a_push_is_refused_while_an_edit_is_under_way(publish, session):
    publish(PUSH, facts=TESTED)
    make(session, *sh("pytest"))
    session.before_tool(*EDIT)
    assert make(session, *sh("git push"))


def test_a_fact_may_build_on_its_old_value(publish, session):
    spent = {"from": "pay", "value": "spent + args.amount", "initial": 0}
    publish({"tool": "pay", "require": "spent + args.amount <= 10"}, facts={"spent": spent})
    assert [bool(make(session, "pay", {"amount": n})) for n in (4, 5.5, 1, 0.5)] == [0, 0, 1, 0]


def test_a_secret_in_a_fact_is_not_stored_and_still_compares(publish, session, engine):
    login = {"from": "log_in", "value": "result.token"}
    publish({"tool": "pay", "require": "args.token == token"}, facts={"token": login})
    make(session, "log_in", result={"token": TOKEN})
    assert make(session, "pay", {"token": TOKEN}) is None
    assert make(session, "pay", {"token": TOKEN[:-1] + "x"})
    assert TOKEN not in str(record(engine))


def test_what_cannot_be_evaluated_leans_to_refusing(publish, session):
    publish(
        {"tool": "pay", "if": "args.amount > 200", "require": "false"},
        {"tool": "ship", "require": "args.to != 'Mars'"},
    )
    assert make(session, "pay", {"amount": 5}) is None
    assert "forbidden" in make(session, "pay", {"sum": 500})
    assert "Shop@1 rule 2 cannot be evaluated" in make(session, "ship", {})


def test_a_limit_counts_across_sessions_and_versions(publish, client):
    rule = {"tool": "refund", "limit": {"max": 1, "per": "args.id"}}
    publish(rule)
    assert make(client.session("a"), "refund", {"id": 7}, ok=False) is None
    assert make(client.session("a"), "refund", {"id": 7}, ok=None) is None
    publish({"tool": "other", "require": "false"}, rule)
    assert "limit of 1" in make(client.session("b"), "refund", {"id": "7"})
    assert make(client.session("b"), "refund", {"id": 8}) is None


def test_a_limit_adds_exactly_within_its_time(publish, session, clock):
    publish({"tool": "pay", "limit": {"max": 0.3, "of": "args.sum", "within": "1h"}})
    assert make(session, "pay", {"sum": 0.1}) is None
    clock.advance(1800)
    assert make(session, "pay", {"sum": 0.2}, ok=False) is None
    assert make(session, "pay", {"sum": 0.2}) is None
    assert make(session, "pay", {"sum": 0.1})
    assert "not negative" in make(session, "pay", {"sum": -1})
    clock.advance(1800)
    assert make(session, "pay", {"sum": 0.2})
    assert make(session, "pay", {"sum": 0.1}) is None


@pytest.mark.parametrize("line", ["pay; pay; pay", "for n in 1 2 3; do pay; done"])
def test_a_line_cannot_pass_a_limit(publish, session, line):
    publish({"tool": "Bash(pay *)", "limit": {"max": 2}})
    assert make(session, *sh(line))
    assert make(session, *sh("pay && false"), ok=False) is None
    assert make(session, *sh("pay")) is None
    assert make(session, *sh("pay"))


def test_racing_sessions_cannot_pass_a_limit(publish, client):
    publish({"tool": "pay", "limit": {"max": 3}})
    with ThreadPoolExecutor(6) as pool:
        refusals = list(pool.map(lambda n: client.session(f"s{n}").before_tool("pay"), range(12)))
    assert refusals.count(None) == 3


def test_a_crowd_on_one_limit_takes_turns(publish, engine, monkeypatch):
    publish({"tool": "pay", "limit": {"max": 1000}})
    store, crowd, tries = engine._repository.store, 60, []
    insert = store.insert_events

    def slowly(*given, **named):
        tries.append(time.sleep(0.01))
        insert(*given, **named)

    monkeypatch.setattr(store, "insert_events", slowly)
    with ThreadPoolExecutor(crowd) as pool:
        sessions = [engine.session(f"s{n}") for n in range(crowd)]
        assert not any(pool.map(lambda each: each.before_tool("pay"), sessions))
    assert len(tries) <= 6 * crowd


def test_an_approval_is_of_one_exact_call_and_passes_it_once(publish, session, engine):
    publish({"tool": "refund", "if": "args.amount > 200", "approval": {"by": ["@leads"]}})
    engine.change_group("leads", add=["ben", "ana"])
    big = "refund", {"amount": 300, "id": "7"}
    verdicts = [session.judge(*big) for _ in range(3)]
    assert [each.ends_turn for each in verdicts] == [False, False, True]
    (hold,) = engine.holds()
    assert (hold.kind, hold.tool, hold.args, hold.name) == ("call", *big, "Shop")
    assert hold.id[:8] in verdicts[0].text
    for person, code in (("cy", "not_an_approver"), ("ana", "four_eyes")):
        with pytest.raises(Refused) as caught:
            engine.answer(hold.id, "approve", by=person)
        assert caught.value.code == code
    engine.answer(hold.id, "approve", by="ben")

    assert session.explain("refund", {"amount": 3000, "id": "7"}).asks
    assert make(session, "refund", {"id": "7", "amount": 300}, ok=False) is None
    assert "waits for approval" in make(session, *big)
    assert engine.holds()[0].id != hold.id


def test_a_model_that_goes_round_a_call_that_waits_has_its_turn_ended(publish, session):
    publish(
        {"tool": "pay", "approval": True}, {"tool": "mail", "limit": {"max": 0}, "else": "Pay."}
    )
    verdicts = [session.judge(tool) for tool in ("pay", "mail") * 3]
    assert [each.ends_turn for each in verdicts] == [False] * 4 + [True, False]
    assert verdicts[1].text == "Refused: Pay."


def test_a_call_that_never_began_keeps_its_approval(publish, session, engine):
    publish({"tool": "pay", "approval": True, "limit": {"max": 1}})
    session.before_tool("pay")
    engine.answer(engine.holds()[0].id, "approve", by="ben")
    assert session.before_tool("pay") is None
    session.after_tool("pay", made=False)
    assert make(session, "pay") is None


def test_a_rejection_refuses_only_that_call_until_the_user_writes(publish, session, engine):
    publish({"tool": "pay", "approval": True})
    session.before_tool("pay", {"n": 1})
    engine.answer(engine.holds()[0].id, "reject", by="ben")
    assert "was rejected" in session.before_tool("pay", {"n": 1})
    assert engine.holds() == []
    assert "waits for approval" in session.before_tool("pay", {"n": 2})
    session.new_turn()
    assert "waits for approval" in session.before_tool("pay", {"n": 1})


def test_no_hold_opens_for_a_call_that_another_rule_refuses(publish, session, engine):
    publish({"tool": "pay", "approval": True}, {"tool": "pay", "require": "false", "else": "No."})
    assert (session.before_tool("pay"), engine.holds()) == ("Refused: No.", [])


@pytest.mark.parametrize("is_answered", [True, False])
def test_an_approval_expires(publish, session, engine, clock, is_answered):
    publish({"tool": "pay", "approval": {"expires": "1h"}})
    session.before_tool("pay")
    (hold,) = engine.holds()
    if is_answered:
        engine.answer(hold.id, "approve", by="ben")
    clock.advance(3600)
    with pytest.raises(Refused, match="nothing left to answer"):
        engine.answer(hold.id, "approve", by="cy")
    assert engine.holds() == []
    assert "waits for approval" in session.before_tool("pay")


def test_an_approval_covers_its_pinned_files(publish, session, engine, tmp_path):
    publish({"tool": "Bash(deploy)", "approval": {"pins": ["plan.txt"]}})
    (tmp_path / "plan.txt").write_text("one")
    session.before_tool(*sh("deploy"))
    engine.answer(engine.holds()[0].id, "approve", by="ben")
    (tmp_path / "plan.txt").write_text("two")
    assert session.explain(*sh("deploy")).asks
    (tmp_path / "plan.txt").write_text("one")
    assert make(session, *sh("deploy")) is None


@pytest.mark.parametrize(
    ("asking", "decision", "logged"),
    [
        ("hold", "deny", [("refused", None)]),
        ("prompt", "ask", [("unknown", "prompt")]),
        ("interrupt", "ask", []),
        ("approved", "allow", [("unknown", "approved")]),
        ("declined", "deny", [("refused", None)]),
    ],
)
def test_the_log_says_only_what_the_host_knows_of_its_user_s_answer(
    publish, session, engine, asking, decision, logged
):
    publish({"tool": "pay", "approval": "user"}, {"tool": "ship", "approval": True})
    assert session.judge("pay", asking=asking).decision == decision
    assert [(c.outcome, c.consent) for c in engine.audit.calls(session="chat")] == logged
    assert len(engine.holds()) == (asking == "hold")
    assert session.judge("ship", asking=asking).decision == "deny"


def test_a_policy_that_observes_refuses_and_holds_nothing(publish, session, engine):
    rules = [{"tool": "a", "require": "args.ok"}, {"tool": "b", "approval": True}]
    publish(*rules, mode="observe")
    assert not any([make(session, "a", {"ok": ok}) for ok in (True, False)] + [make(session, "b")])
    assert [call.would_refuse for call in engine.audit.calls(session="chat")] == [False, True, True]
    assert engine.holds() == []


def test_a_policy_binds_only_where_it_says(publish, client, tmp_path):
    publish({"tool": "pay", "require": "false"}, where="session.repo.endsWith('shop.git')")
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/config").write_text('[remote "origin"]\n\turl = git@host:a/shop.git\n')
    assert make(client.session("a", folder=tmp_path / "shop/src"), "pay")
    assert make(client.session("b", folder=tmp_path), "pay") is None


def test_a_call_that_nothing_is_about_leaves_no_record(publish, session, engine):
    publish({"tool": "pay", "require": "false"})
    before = len(record(engine))
    assert make(session, "look") is None
    assert session.explain("pay").decision == "deny"
    assert len(record(engine)) == before


def test_a_call_made_in_spite_of_a_rule_is_recorded_and_counted(publish, session, engine):
    publish({"tool": "pay", "require": "args.ok", "limit": {"max": 1}})
    assert session.before_tool("pay", {"ok": False})
    session.after_tool("pay", {"ok": False})
    assert engine.audit.calls(session="chat")[1].despite_lock
    assert "limit" in make(session, "pay", {"ok": True})


def test_a_rule_that_came_during_a_call_does_not_accuse_it(publish, session, engine):
    assert session.before_tool("pay") is None
    publish({"tool": "pay", "require": "false"})
    session.after_tool("pay")
    (call,) = engine.audit.calls(session="chat")
    assert (call.despite_lock, call.would_refuse) == (False, True)


def test_a_retired_policy_binds_nobody(publish, session, engine):
    publish({"tool": "pay", "require": "false"})
    assert make(session, "pay")
    engine.catalog.retire("Shop", "Over")
    assert make(session, "pay") is None


def test_erasing_a_session_removes_its_arguments_and_facts(publish, session, engine):
    publish({"tool": "cancel_order", "approval": True}, facts=ORDERS)
    make(session, "get_order", {"id": "Zelda"}, result={"name": "Zelda"})
    session.before_tool("cancel_order", {"id": "Zelda"})
    engine.answer(engine.holds()[0].id, "reject", by="ben")
    assert "Zelda" in str(record(engine))
    engine.audit.erase_session("chat", "Asked for")
    assert "Zelda" not in str(record(engine))
    assert len(engine.audit.calls(session="chat")) == 2


def test_a_step_s_output_is_read_from_its_call_and_decides_a_condition(start, session):
    look = {
        "title": "Look",
        "done_by": {"tool": "get_order", "if": "result.status != 'unknown'"},
        "outputs": {"total": {"from": "result.total"}},
    }
    start(look, {"title": "Sign", "if": {"expr": "double(total) > 200.0"}}, "Pay {{ total }}")
    session.before_tool("get_order")
    news = session.after_tool("get_order", result={"status": "unknown", "total": 500})
    assert "does not close step 1" in news
    with pytest.raises(Refused):
        session.update(1, "done", "Looked", outputs={"total": "1"})
    make(session, "get_order", result={"status": "open", "total": 50.0})
    steps = [(step.text, step.status) for step in session.todo()]
    assert steps == [("Look", "done"), ("Sign", "skipped"), ("Pay 50", "pending")]


def test_a_protocol_s_rules_and_facts_hold_while_it_runs(start, session):
    rules = [{"tool": "cancel_order", "require": "args.id == order && args.id in orders"}]
    start(
        "Work on {{ order }}", rules=rules, facts=ORDERS, params={"order": {}}, given={"order": "1"}
    )
    assert make(session, "cancel_order", {"id": "1"})
    for id_ in "12":
        make(session, "get_order", {"id": id_}, result={})
    assert [bool(make(session, "cancel_order", {"id": id_})) for id_ in "12"] == [False, True]
    session.update(1, "done", "Worked")
    session.finish("Done")
    assert make(session, "cancel_order", {"id": "2"}) is None


@pytest.mark.parametrize("end", ["cancel", "fail"])
def test_stopping_a_run_does_not_free_what_its_rules_refuse(start, session, end):
    start(rules=[{"tool": "pay", "require": "args.ok"}])
    getattr(session, end)("I give up")
    assert make(session, "pay", {"ok": False})
    session.new_turn()
    assert make(session, "pay", {"ok": False}) is None


def test_an_approval_that_one_run_asked_for_does_not_serve_the_next(start, session, engine):
    start(rules=[{"tool": "pay", "approval": True}])
    session.before_tool("pay")
    session.cancel("Again")
    engine.answer(engine.holds()[0].id, "approve", by="ben")
    session.start("Deploy")
    assert "waits for approval" in make(session, "pay")


@pytest.mark.parametrize("within", [{}, {"within": "1s"}])
def test_a_version_that_looks_further_back_forgets_no_call(publish, session, clock, within):
    publish({"tool": "pay", "limit": {"max": 3} | within})
    for _ in range(3):
        assert make(session, "pay") is None
        clock.advance(60)
    publish({"tool": "pay", "limit": {"max": 3, "within": "1d"}})
    assert "limit" in make(session, "pay")
    clock.advance(86400)
    assert make(session, "pay") is None


@pytest.mark.parametrize(("terms", "opens"), [(True, False), ({"by": ["cfo"]}, True)])
def test_another_protocol_s_approval_must_be_as_strict(start, engine, session, terms, opens):
    pay = {"title": "Pay", "unlocks": "pay"}
    engine.catalog.add(protocol(pay | {"approval": {"by": ["cfo", "ceo"]}}, name="Strict"))
    engine.answer(start(pay | {"approval": terms}).holds[0].id, "approve", by="cfo")
    assert (make(session, "pay") is None) is opens


def test_a_slow_look_up_does_not_bring_back_what_has_since_changed(publish, session):
    publish({"tool": "cancel_order", "require": "orders[args.id].open"}, facts=ORDERS)
    for id_ in "12":
        make(session, "get_order", {"id": id_}, result={"open": True})
        session.before_tool("get_order", {"id": id_})
    make(session, "cancel_order", {"id": "1"}, result={"open": False})
    for id_ in "12":
        session.after_tool("get_order", {"id": id_}, result={"open": True})
    assert [bool(make(session, "cancel_order", {"id": id_})) for id_ in "12"] == [True, False]


@pytest.mark.parametrize("args", [{"to": "7"}, {"force": "True"}, {"to": Decimal(8)}])
def test_a_condition_sees_through_a_value_s_type(publish, session, args):
    publish({"tool": "pay", "if": "args.to in [7, 8] || args.force == true", "require": "false"})
    assert make(session, "pay", {"to": "9", "force": "false"} | args)
    assert make(session, "pay", {"to": "9", "force": "false"}) is None


def test_an_erased_fact_is_unknown_to_every_client(publish, session, engine):
    facts = {"tainted": {"from": "browse", "value": "true", "initial": False}} | ORDERS
    rules = {"tool": "mail", "require": "!tainted"}, {"tool": "pay", "require": "'1' in orders"}
    publish(*rules, facts=facts)
    make(session, "browse")
    make(session, "get_order", {"id": "1"}, result={})
    engine.audit.erase_session("chat", "Asked for")
    assert make(session, "mail")
    assert make(session, "pay")


def test_a_password_that_a_fact_picks_out_is_not_stored(publish, session, engine):
    kept = {"from": "log_in", "key": "args.api_key", "value": "result.password"}
    publish(
        {"tool": "pay", "require": "known[args.api_key] == args.password"}, facts={"known": kept}
    )
    make(session, "log_in", {"api_key": "k3y-of-mine"}, result={"password": "hunter2!"})
    given = {"api_key": "k3y-of-mine", "password": "hunter2!", "h": [["X-Api-Key", "k3y-of-mine"]]}
    assert make(session, "pay", given) is None
    assert not re.search("k3y-of|hunter2", str(record(engine)))


def test_an_approver_sees_which_coin_is_meant(publish, session, engine):
    publish({"tool": "send", "approval": True})
    session.before_tool("send", {"token": "USDC"})
    assert engine.holds()[0].args == {"token": "USDC"}


def test_a_tool_s_dry_run_proves_nothing_and_leaves_the_permit(start, session):
    start({"title": "Pay", "unlocks": "pay", "done_by": "pay"})
    make(session, "pay", {"dry_run": True})
    assert session.todo()[0].status == "pending"
    make(session, "pay")
    assert session.todo()[0].status == "done"


def test_what_mcp_wraps_is_seen_as_its_data(publish, session):
    publish({"tool": "cancel_order", "require": "orders[args.id].open"}, facts=ORDERS)
    text = '{"open": true}'
    wrapped = {"content": [{"type": "text", "text": text}], "structuredContent": {"result": text}}
    make(session, "get_order", {"id": UUID(int=7)}, result=wrapped)
    assert make(session, "cancel_order", {"id": UUID(int=7)}) is None


@pytest.mark.parametrize(
    ("fact", "free"),
    [
        ({"key": "args.id"}, "!(args.id in frozen)"),
        ({"key": "args.id"}, "frozen.all(id, id != args.id)"),
        ({"key": "args.id"}, "size(frozen) == 0"),
        ({"initial": False}, "frozen != true"),
    ],
)
@pytest.mark.parametrize("how", ["unknown", "away", "erased"])
def test_a_fact_that_is_not_known_passes_no_negated_rule(
    publish, session, engine, monkeypatch, fact, free, how
):
    facts = {"frozen": {"from": "freeze", "value": "true", "until": "thaw"} | fact}
    publish({"tool": "pay", "require": free}, facts=facts)
    assert make(session, "pay", {"id": 7}) is None
    with monkeypatch.context() as patch:
        for module, name in ((deciding, "settle"), (routes, "report_call")) * (how == "away"):
            patch.setattr(module, name, Mock(side_effect=StoreUnavailable("It is away.")))
        assert make(session, "freeze", {"id": 7}, ok=None if how == "unknown" else True) is None
    if how == "erased":
        engine.audit.erase_session("chat", "Asked for")
    assert "nobody knows" in make(session, "pay", {"id": 7})
    make(session, "thaw")
    assert make(session, "pay", {"id": 7}) is None


def test_an_entry_that_is_not_known_leaves_the_others_free(publish, session):
    facts = {"frozen": {"from": "freeze", "key": "args.id", "value": "true"}}
    publish({"tool": "pay", "require": "!(args.id in frozen)"}, facts=facts)
    make(session, "freeze", {"id": 7}, ok=None)
    assert [bool(make(session, "pay", {"id": n})) for n in (7, 8)] == [True, False]


@pytest.mark.parametrize(
    "line",
    [
        'pay --password "hunter2$(touch x)"',
        'pay -H "Cookie: id=hunter2`touch x`"',
        "pay https://ann:hunter2$(touch)@example.com",
    ],
)
def test_masking_hides_no_command_from_an_approver(publish, session, engine, line):
    publish({"tool": "Bash(pay *)", "approval": True})
    make(session, *sh(line))
    shown = str(engine.holds()[0].to_dict())
    assert ("touch" in shown, "hunter2" in shown) == (True, False)


def test_an_observed_rule_counts_in_an_outage_too(publish, session, engine, monkeypatch):
    publish({"tool": "drop", "require": "false"}, mode="observe")
    make(session, "drop")
    with monkeypatch.context() as patch:
        for module, name in ((deciding, "settle"), (routes, "report_call")):
            patch.setattr(module, name, Mock(side_effect=StoreUnavailable("It is away.")))
        assert make(session, "drop") is None
    make(session, "drop")
    assert [call.would_refuse for call in engine.audit.calls(session="chat")] == [True] * 3


def test_verdicts_in_an_outage_are_recorded_after_it(publish, session, engine, monkeypatch):
    publish({"tool": "pay", "require": "args.ok"}, PUSH, facts=TESTED)
    make(session, *sh("pytest"))
    with monkeypatch.context() as patch:
        for module, name in ((deciding, "settle"), (routes, "report_call")):
            patch.setattr(module, name, Mock(side_effect=StoreUnavailable("It is away.")))
        assert [bool(make(session, "pay", {"ok": ok})) for ok in (True, False)] == [False, True]
        assert make(session, *EDIT) is None
    assert make(session, *sh("git push"))
    outcomes = [(call.tool, call.outcome) for call in engine.audit.calls(session="chat")]
    assert outcomes[1:3] == [("pay", "unknown"), ("pay", "refused")]


def test_one_answer_in_the_host_passes_one_call(publish, session):
    publish({"tool": "pay", "approval": "user"})

    def resume(call_id):
        return session.judge("pay", call_id=call_id, asking="approved").decision

    assert resume("a") == "allow"
    session.after_tool("pay", call_id="a", made=False)
    assert resume("a") == "allow"
    session.after_tool("pay", call_id="a")
    assert [resume("b"), resume("a")] == ["allow", "deny"]


@pytest.mark.parametrize("again", ["0100", " 100", "100.0", 100.0])
def test_a_limit_takes_each_spelling_of_an_id_for_one(publish, session, again):
    publish({"tool": "pay", "limit": {"max": 1, "per": "args.id"}})
    assert [bool(make(session, "pay", {"id": id_})) for id_ in (100, again, 1000)] == [0, 1, 0]


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("sed -i s/a/b/ a.py && pytest > out.log 2>&1", True),
        ("pytest && sed -i s/a/b/ a.py", False),
        ("sed -i s/a/b/ a.py & pytest", False),
    ],
)
def test_tests_count_if_their_line_edits_only_before_them(publish, session, line, counts):
    publish(PUSH, facts=TESTED)
    make(session, *sh(line))
    assert make(session, *sh("git push")) == (None if counts else "Refused: Run the tests.")


@pytest.mark.parametrize("tree", ["../other", "trees/one"])
def test_another_work_tree_is_locked_too_and_proves_nothing(engine, client, tmp_path, tree):
    git = ["git", "-C", main := tmp_path / "main", "-c", "user.name=a", "-c", "user.email=a@b"]
    main.mkdir()
    for words in ("init", "commit --allow-empty -m one", f"worktree add {tree}"):
        subprocess.run([*git, *words.split()], check=True, capture_output=True)
    step = {"title": "Ship", "unlocks": "Bash(ship)", "done_by": "Bash(ship)"}
    engine.catalog.add(protocol(step, forbids="Edit(ci/jobs/**)"))
    (session := client.session("chat", folder=main)).start("Deploy")
    assert make(session, "Write", {"file_path": str(main / tree / "ci/jobs/a.yml")})
    assert make(session, *sh(f"cd {tree} && echo x > ci/jobs/a.yml"))
    assert make(session, *sh(f"cd {tree} && ship"))
    assert make(session, *sh("ship")) is None


def test_a_limit_for_each_session_is_not_shared_by_two_users_namesakes(publish, engine):
    publish({"tool": "mail", "limit": {"max": 1, "per": "session.id"}})
    chats = [
        engine.acting_as(user).session("mcp-1", watched=True) for user in ("ann", "bob", "ann")
    ]
    assert [make(chat, "mail") is None for chat in chats] == [True, True, False]


def test_the_agent_hears_why_a_look_up_did_not_help(publish, session):
    publish({"tool": "pay", "require": "args.id in orders", "else": "Look it up."}, facts=ORDERS)
    make(session, "get_order", {"id": 1}, ok=None)
    assert make(session, "pay", {"id": 1}) == "Refused: Look it up."
    make(session, "get_order", {"id": 1}, result="an event " * 8000)
    assert "`orders` is unset, as its value is over 64 KiB" in make(session, "pay", {"id": 1})


@pytest.mark.parametrize(("code", "outcome"), [(0, "ok"), (1, "failed"), (137, "unknown")])
def test_a_shell_tool_of_one_s_own_ends_as_its_exit_code_says(
    publish, session, engine, code, outcome
):
    publish(PUSH, facts=TESTED)
    make(session, "run_command", {"command": "pytest"}, result={"exit_code": code})
    assert engine.audit.calls(session=session.id)[0].outcome == outcome


def test_the_user_is_asked_about_every_argument(publish, session):
    publish({"tool": "save", "approval": "user"})
    args = {"content": "word " * 500, "path": "/prod/config"}
    assert session.judge("save", args, asking="interrupt").text.endswith("path='/prod/config')")
