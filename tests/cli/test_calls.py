"""Seeing at a terminal what the rules would do to a call, and what they did."""

import subprocess
import sys
from pathlib import Path

import pytest

from bythebook import Engine
from support.helpers import policy, protocol, refused

SHOP = policy(
    {"tool": "refund", "require": "args.amount < 1000", "else": "That is too much."},
    {"tool": "refund", "if": "args.amount > 200", "approval": True},
)


@pytest.fixture(autouse=True)
def _rules(engine):
    engine.catalog.add(SHOP)
    engine.catalog.add(protocol({"title": "Go", "approval": True, "unlocks": "Bash(git push *)"}))


@pytest.mark.parametrize(
    ("call", "exits", "said"),
    [
        (["git", "push", "--force"], 1, "Refused, by Deploy@1 unlocks 1."),
        (["echo git push"], 0, "No rule is about it"),
        (["find . -exec ls {} +"], 0, "Allowed"),
        (['refund {"amount": 5}'], 0, "Allowed, by Shop@1 rule 1."),
        (["refund", '{"amount": 500}'], 3, "Would ask, by Shop@1 rule 2."),
        (["refund", '{"amount": 5000}'], 1, "That is too much."),
        (["refund", '{"amount": }'], 2, "not JSON"),
    ],
)
def test_explain_gives_the_verdict_and_records_nothing(cli, engine, call, exits, said):
    end = engine.audit.feed_end()
    assert said in cli("explain", *call, exits=exits)
    assert engine.audit.feed_end() == end


def test_a_call_s_hold_is_shown_answered_and_listed(cli, session):
    session.before_tool("refund", {"amount": 500})
    assert "amount=500" in cli("holds")
    assert "may now make that call" in cli("answer", "Shop", "approve")
    session.before_tool("refund", {"amount": 500})
    session.after_tool("refund", {"amount": 500})
    listed = cli("calls", "--session", "chat", "--json")
    assert [(c["outcome"], c["rule"]["number"]) for c in listed] == [("refused", 2), ("ok", 1)]
    assert '{"amount": 500}' in cli("calls", "--session", "chat")
    assert cli("calls").splitlines()[1].split() == ["Shop@1", "rule", "2", "1", "0", "ana", "chat"]


def test_doctor_lists_what_is_locked_with_no_run_open(cli):
    assert 'With no run open, "Deploy" locks: Bash(git push *).' in cli("doctor")


def test_a_limit_counts_across_processes(engine, db):
    engine.catalog.add(policy({"tool": "Bash(pay *)", "limit": {"max": 1}}, name="Once"))
    program = (
        "import sys, bythebook\n"
        "session = bythebook.Engine(sys.argv[1]).session('chat')\n"
        "sys.exit(bool(session.before_tool('Bash', {'command': 'pay'})))"
    )
    ran = [subprocess.run([sys.executable, "-c", program, db]).returncode for _ in range(2)]
    assert ran == [0, 1]


@pytest.mark.parametrize(
    ("example", "problem"),
    [
        ({"calls": ["pay"], "expect": "refused"}, "expects refused, and its last call is allowed"),
        ({"calls": ["pay", "pay"], "expect": "allowed"}, "by `rules` 1 (limit)"),
        ({"calls": ["pay", "pay"], "expect": "refused"}, None),
        ({"calls": [{"tool": "pay", "ok": False}, "pay"], "expect": "allowed"}, None),
    ],
)
def test_a_policy_whose_example_fails_is_refused(cli, tmp_path, example, problem):
    rule = {"tool": "pay", "limit": {"max": 1}}
    (tmp_path / "p.yaml").write_text(policy(rule, examples=[example], name="Pay", mode="observe"))
    assert (problem or "Pay") in cli("add", "p.yaml", exits=int(bool(problem)))


@pytest.mark.parametrize(
    ("step", "id_", "expect"),
    [
        (None, "7", "refused"),
        (1, "7", "refused"),
        (3, "7", "asked"),
        (3, "7", "allowed"),
        (3, "8", "refused"),
    ],
)
def test_a_protocol_s_example_is_tried_at_its_step(cli, tmp_path, step, id_, expect):
    pay = {"tool": "pay", "args": {"id": "{{ order }}"}}
    steps = ["Look", {"title": "Ask", "if": "It is odd"}]
    steps += [{"title": "Pay {{ order }}", "approval": True, "unlocks": pay, "done_by": pay}]
    example = {"calls": [pay | {"args": {"id": id_}}]}
    example |= {"step": step, "params": {"order": "7"}} if step else {}
    wrong = "refused" if expect == "allowed" else "allowed"
    for expected, exits in [(expect, 0), *[(wrong, 1)] * (expect != "asked")]:
        examples = [example | {"expect": expected}]
        text = protocol(*steps, name="Pay", params={"order": {}}, examples=examples)
        (tmp_path / "p.md").write_text(text)
        cli("add", "p.md", exits=exits)


def test_the_examples_of_a_protocol_that_uses_another_are_tried_before_it_is_published(engine):
    example = {"calls": ["pay"], "step": 1, "expect": "refused"}
    text = protocol({"title": "Settle", "uses": "Pay"}, examples=[example])
    early = engine.catalog.propose(text)  # what it uses is not there yet
    engine.catalog.add(protocol({"title": "Pay", "unlocks": "pay"}, name="Pay"))
    for publish in engine.catalog.add, engine.catalog.propose:
        with refused("invalid_document", "Example 1 expects refused"):
            publish(text + "More.")
    with refused("invalid_document", "Example 1 expects refused"):
        engine.catalog.accept(early.id)
    assert engine.catalog.add(text.replace("refused", "allowed")).changed


def test_stats_replay_and_export_cover_a_session_that_had_only_a_policy(cli):
    facts = {"total": {"from": "look", "value": "result.total"}}
    Path("p.yaml").write_text(
        policy({"tool": "pay", "require": "total == 5"}, facts=facts, name="Till")
    )
    cli("add", "p.yaml")
    with Engine() as engine:
        for name in "aab":
            assert engine.session(name).before_tool("pay")
        engine.session("a").after_tool("look", result={"total": 5})
    assert cli("stats").splitlines()[-1].split() == ["Till@1", "rule", "1", "3", "0", "2"]
    (rule,) = cli("stats", "--rules", "--protocol", "Till", "--json")
    assert (rule["refused"], len(rule["sessions"])) == (3, 2)
    assert "No rule has refused" in cli("stats", "--rules", "--until", "2001-01-01")
    replayed = cli("replay", "--session", "a")
    assert (replayed.count("Till@1 rule 1"), "Fact total: 5" in replayed) == (2, True)
    for _ in range(2):
        cli("export", "--session", "a", "--out", "a.json")
    assert "Intact" in cli("verify", "a.json")
    assert "was kept" in cli("export", "--session", "b", "--calls", "--out", "a.json", exits=1)
    assert cli("feed").count('"Calls.Refused"') == 3
    assert cli("spans", "--cursor-file", "cursor", "--json") == {"runs": 0}
