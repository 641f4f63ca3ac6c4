"""What is wrong with a document's rules, facts, expressions and examples."""

from datetime import date

import pytest

from bythebook.domain import validation
from bythebook.domain.limits import NOTE_BYTES
from support.guard import policy
from support.rules import document
from support.validating import assert_one_fault, faults, protocol, step

NEVER = {"tool": "pay", "require": "false"}
LOOK = {"tool": "look"}


def rule(**keys):
    return policy(NEVER | keys)


def fact(name="it", **keys):
    return policy(NEVER, facts={name: {"from": "look"} | keys})


def example(**keys):
    return [{"calls": ["pay"], "expect": "refused"} | keys]


def in_a_protocol(shop, *steps):
    return protocol(*steps or [step()], rules=shop.rules, facts=shop.facts, where=shop.where)


def graded(checked):
    return [(each.at, each.severity) for each in validation.findings(checked)]


@pytest.mark.parametrize(
    ("checked", "where", "words"),
    [
        (policy(), "rules", "has no rules. List at least one"),
        (rule(tool=[]), "rules.0", "about no call. Name a tool"),
        (rule(**{"if": "false"}), "rules.0", "about no call"),
        (rule(require="true"), "rules.0", "no effect. Give it"),
        (rule(require=None), "rules.0", "no effect"),
        (rule(approval={"by": [" "]}), "rules.0.approval.by.0", ""),
        (rule(limit={"max": 1.5}), "rules.0.limit.max", "counts calls. Write a whole"),
        (rule(tool="Bash()"), "rules.0.tool.0", "Bash() matches nothing. Write Bash alone"),
        (rule(tool="Bash({{ x }})"), "rules.0.tool.0.tool", "test the value with `if`"),
        (rule(tool=[LOOK | {"result": {"a": 1}}]), "rules.0.tool.0.result", "`tool` cannot have"),
        (rule(tool=[LOOK | {"if": "true"}]), "rules.0.tool.0.if", "have `if`. Remove it."),
        (
            protocol(step(), forbids=[LOOK | {"if": "true"}]),
            "forbids.0.if",
            "`forbids` cannot have",
        ),
        (policy(NEVER | {"tool": " "}, facts={"it": {"from": "look"}}), "rules.0.tool.0", "blank"),
        (fact("now", value="now"), "facts.now", "would hide"),
        (fact(until="Bash()"), "facts.it.until.0", "matches nothing"),
        (fact(**{"from": "get_{{ x }}"}), "facts.it.from.0.tool", "test the value with `if`"),
        (fact(**{"from": []}), "facts.it.from", "No call sets the fact. Name a tool"),
        (fact("a b"), "facts.a b", "a fact"),
        (fact("result", value="1"), "facts.result", "would hide. Rename it."),
        (fact("null"), "facts.null", "would hide"),
        (in_a_protocol(fact("env")), "facts.env", "would hide"),
        (fact(key="1", initial=0), "facts.it.initial", "begins empty. Remove"),
        (fact(initial="a" * (NOTE_BYTES - 1)), "facts.it.initial", "64 KiB. Shorten"),
        (protocol(step(), forbids=["Bash()"]), "forbids.0", "matches nothing"),
        *(
            (protocol(step(**{key: ["Bash()"]})), f"steps.0.{key}.0", "matches nothing")
            for key in ("unlocks", "done_by", "forbids")
        ),
        (
            protocol(step(unlocks=["pay"]), forbids=["pay"]),
            "steps.0.unlocks.0",
            "in spite of `unlocks`. Remove it",
        ),
        (protocol(step(done_by=["pay"], forbids=["pay"])), "steps.0.done_by.0", "of `done_by`"),
        (
            protocol(step(outputs={"x": {"from": "result"}})),
            "steps.0.outputs.x.from",
            "it has none. Add `done_by`",
        ),
        (protocol(step(), started_by=[" "]), "started_by.0", "a person"),
        (protocol(step(), params={"x": {"from": "1"}}), "params.x.from", "has `from`. Remove it."),
    ],
)
def test_a_fault_is_found_at_its_key(checked, where, words):
    assert_one_fault(checked, where, words)


@pytest.mark.parametrize(
    "checked",
    [
        rule(require=None, approval=True),
        rule(require=None, limit={"max": 3}),
        rule(limit={"max": 1.5, "of": "args.sum"}),
        fact(initial="a" * (NOTE_BYTES - 2)),
        fact(initial=date(2030, 1, 1)),
        fact(key="args.id", value="result.total", **{"if": "size(it) < 9 && now > now"}),
        policy(NEVER, where="session.user == 'ana' && 'session.team' != session.repo"),
        in_a_protocol(rule(require="env == 'dev'")),
        protocol(step(), params={"session": {}}, where="session.user == 'ana'"),
        protocol(step(**{"if": {"expr": "session.size() > 1"}}), params={"session": {}}),
        protocol(step(done_by=[LOOK | {"result": {"a": 1}, "if": "result.env == env"}])),
        protocol(step(**{"if": {"expr": "env == 'dev' && now.getHours() < 9"}})),
        in_a_protocol(rule(require="fee > 1"), step(uses="Not yet known")),
        policy(NEVER, examples=example(calls=["Bash(a b)", {"tool": "pay"}])),
        protocol(step(), examples=example(step=1, params={"env": "dev"})),
    ],
)
def test_a_sound_document_has_none(checked):
    assert faults(checked) == []


@pytest.mark.parametrize(
    ("checked", "where"),
    [
        (policy(NEVER, where="args.a"), "where"),
        (policy(NEVER, where="it", facts={"it": {"from": "look"}}), "where"),
        (rule(require="result.ok"), "rules.0.require"),
        (rule(**{"if": "result.ok"}), "rules.0.if"),
        (rule(limit={"max": 1, "per": "result.id"}), "rules.0.limit.per"),
        *((fact(**{key: "other"}), f"facts.it.{key}") for key in ("if", "key", "value")),
        (in_a_protocol(rule(require="key == 'a secret'")), "rules.0.require"),
        (protocol(step(**{"if": {"expr": "args.a"}})), "steps.0.if.expr"),
        (protocol(step(done_by=[LOOK | {"if": "other"}])), "steps.0.done_by.0.if"),
        (
            protocol(step(done_by=["look"], outputs={"x": {"from": "other"}})),
            "steps.0.outputs.x.from",
        ),
    ],
)
def test_an_expression_may_read_only_what_is_known_where_it_stands(checked, where):
    assert_one_fault(checked, where, "Nothing defines")


def test_an_expression_is_told_of_other_faults_in_its_names():
    assert_one_fault(rule(require="session.team == 1"), "rules.0.require", "no `team`. It has id")
    hidden = protocol(step(), params={"now": {}}, rules=rule(require="now == 1").rules)
    assert_one_fault(hidden, "rules.0.require", "hides your own `now`. Rename yours.")


def test_an_expression_cannot_read_an_output_before_it_is_given():
    early = protocol(step(**{"if": {"expr": "x == 1"}}), step(outputs={"x": {}}))
    assert_one_fault(early, "steps.0.if.expr", "`x`")


@pytest.mark.parametrize(
    ("keys", "where", "words"),
    [
        ({"calls": []}, "calls", "has no call. List"),
        ({"calls": ["pay", "git push"]}, "calls.1", "'git push' is not a call. Write"),
        ({"calls": [{"tool": "a b"}]}, "calls.0", "is not a call"),
        ({"step": 1}, "step", "The policy has no step 1. A protocol's"),
        ({"params": {"env": "dev"}}, "params.env", "no parameter `env`. Remove it."),
    ],
)
def test_an_example_must_be_one_that_can_be_tried(keys, where, words):
    assert_one_fault(policy(NEVER, examples=example(**keys)), f"examples.0.{where}", words)


def test_a_protocol_s_steps_count_from_one():
    assert_one_fault(protocol(step(), examples=example(step=0)), "examples.0.step", "no step 0")


def test_a_key_that_is_wider_than_the_call_that_closes_its_step_is_worth_a_warning():
    wide, narrow = "Bash(pay *)", "Bash(pay now)"
    (found,) = validation.findings(protocol(step(unlocks=[wide], done_by=[narrow])))
    assert (found.at, found.severity) == (("steps", 0, "unlocks", 0), "warning")
    assert "is wider" in found.cause
    assert found.fix == "Give both the same pattern."
    assert graded(protocol(step(unlocks=[wide], done_by=[narrow, wide]))) == []
    assert graded(protocol(step(unlocks=[narrow], done_by=[wide]))) == []


def test_a_thousand_rules_are_the_most_and_a_large_fact_is_too_large_too():
    most, too_many = (policy(*[{"tool": "pay", "approval": True}] * n) for n in (1000, 1001))
    assert (graded(most), graded(too_many)) == ([], [(("rules",), "too_large")])
    assert_one_fault(too_many, "rules", "1,001 rules; the limit is 1,000. Split")
    assert graded(fact(initial="a" * NOTE_BYTES)) == [(("facts", "it", "initial"), "too_large")]


@pytest.mark.parametrize(
    ("text", "cause", "fix"),
    [
        ("args.all(k, v, true)", "item.price > 0)", "Correct it."),
        ("args.a.matches('(?!x)')", "wrong or too large", "with no look-around."),
    ],
)
def test_what_is_wrong_with_an_expression_has_a_cause_and_a_fix(text, cause, fix):
    (found,) = validation.findings(rule(require=text))
    assert found.at == ("rules", 0, "require")
    assert (found.cause.endswith(cause), found.fix.endswith(fix)) == (True, True)


def test_locks_may_stand_for_what_only_a_step_forbids():
    assert graded(protocol(step(forbids=["pay"]), locks="always")) == []


def test_a_used_protocol_with_no_parameters_is_said_to_have_none():
    call, used = step(**{"uses": "Sub", "with": {"x": "1"}}), document("In", name="Sub")
    assert_one_fault(protocol(call), "steps.0.with.x", "parameters are: none.", Sub=used)


def test_a_key_that_an_approved_step_s_lock_keeps_from_ever_working_is_worth_a_warning():
    wide, narrow = {"unlocks": ["Bash(helm *)"]}, {"unlocks": ["Bash(helm rollback *)"]}
    undo = {"title": "Undo"} | narrow
    (found,) = validation.findings(protocol(step(approval=True, undo=undo, **wide)))
    assert (found.at, found.severity) == (("steps", 0, "undo", "unlocks", 0), "warning")
    assert ("locks this call too" in found.cause, "narrow the other" in found.fix) == (True, True)
    assert graded(protocol(step(undo=undo, **wide))) == []
    assert graded(protocol(step(approval=True, undo=undo | {"approval": True}, **wide))) == []
    assert graded(protocol(step(approval=True, undo=undo | wide, **narrow))) == []
