"""A document's `examples` are tried on the judge itself."""

import pytest

from bythebook.domain.guard import examples
from support.guard import PAYS, SEES, policy
from support.rules import document

OUTCOMES = ("allowed", "refused", "asked")
SHOP = {
    "facts": {"fee": {"from": "look", "value": "result.fee"}},
    "where": "false",
    "mode": "observe",
}
RULES = (
    {"tool": "waive", "require": "args.sum <= fee && session.folder == '/project'"},
    {"tool": "waive", "if": "args.sum > 5", "approval": True},
    {"tool": "waive", "limit": {"max": 1}},
    {"tool": "Bash(pay *)", "require": "false"},
)
LOOK = {"tool": "look", "result": {"fee": 9}}


def waive(amount, **more):
    return {"tool": "waive", "args": {"sum": amount}} | more


def outcomes(written, used=None, **example):
    """The expectations that the example meets."""
    tried = (written(examples=[example | {"expect": each}]) for each in OUTCOMES)
    failures = (list(examples.findings(each, used or {})) for each in tried)
    return [each for each, failed in zip(OUTCOMES, failures, strict=True) if not failed]


@pytest.mark.parametrize(
    ("calls", "outcome"),
    [
        (["Bash(ls)"], "allowed"),
        (["Bash(cd shop && pay 5)"], "refused"),
        ([waive(1)], "refused"),
        ([LOOK, waive(1)], "allowed"),
        ([LOOK | {"ok": False}, waive(1)], "refused"),
        ([LOOK, waive(6)], "asked"),
        ([LOOK, waive(6), waive(1)], "refused"),
        ([LOOK, waive(10), waive(1)], "allowed"),
        ([LOOK, waive(1, ok=False), waive(1)], "allowed"),
    ],
)
def test_a_policy_s_example_is_tried_as_if_it_were_enforced(calls, outcome):
    assert outcomes(lambda **more: policy(*RULES, **SHOP, **more), calls=calls) == [outcome]


def test_an_example_that_fails_names_itself_and_the_rule():
    written = [{"calls": [call], "expect": "allowed"} for call in ("ls", "Bash(pay)", waive(1))]
    second, third = examples.findings(policy(*RULES, **SHOP, examples=written))
    assert second.at == ("examples", 1)
    assert second.cause.startswith("Example 2 expects allowed, and its last call is refused by")
    assert second.cause.endswith("`rules` 4 (forbidden)")
    assert "`rules` 1 (" in third.cause


def refund(**more):
    steps = [
        {"done_by": ["check"], "outputs": {"card": {}}},
        {"if": "Is it late?", "unlocks": ["Bash(mail)"]},
        {"repeat": {"until": "Is it up?", "max": 2}},
        {"unlocks": ["Bash(pay {{ order }} {{ card }})"], "approval": True, "wait": 60} | SEES,
        {"unlocks": ["Bash(ship)"]},
    ]
    return document(*steps, params={"order": {}}, **more)


@pytest.mark.parametrize(
    ("step", "lines", "met"),
    [
        (None, ["pay 7 visa"], ["refused"]),
        (None, ["ship"], ["allowed"]),
        (1, ["ship"], ["refused"]),
        (2, ["mail"], ["allowed"]),
        (4, ["pay 7 visa"], ["allowed", "asked"]),
        (4, ["pay 8 visa"], ["refused"]),
        (4, ["pay 7 visa", "ship"], ["allowed"]),
        (5, ["ship"], ["allowed"]),
    ],
)
def test_a_protocol_s_example_is_tried_at_its_step(step, lines, met):
    calls, params = [f"Bash({line})" for line in lines], {"order": "7", "card": "visa"}
    assert outcomes(refund, step=step, params=params, calls=calls) == met


def test_an_example_at_a_step_that_no_run_comes_to_cannot_be_tried():
    step = PAYS | {"if": {"value": "env", "is": ["a"]}}
    example = {"step": 1, "params": {"env": "b"}, "calls": ["Bash(pay)"], "expect": "allowed"}
    written = document(step, "Two", params={"env": {}}, examples=[example])
    (found,) = examples.findings(written)
    assert (found.at, found.cause) == (("examples", 0), "Example 1 cannot be tried")
    assert "no run comes to step 1" in found.fix


def test_examples_wait_for_the_protocols_that_are_used():
    def written(**more):
        return document({"uses": "Pay"}, locks="always", **more)

    used = {"Pay": document(PAYS, name="Pay")}
    assert outcomes(written, calls=["Bash(pay)"]) == list(OUTCOMES)
    assert outcomes(written, used, calls=["Bash(pay)"]) == ["refused"]
    assert outcomes(written, used, calls=["Bash(pay)"], step=1) == ["allowed"]


@pytest.mark.parametrize(
    ("rule", "call", "outcome"),
    [
        ({"tool": "pay", "require": "now.getFullYear() == 2030"}, "pay", "allowed"),
        ({"tool": "pay", "limit": {"max": 1, "within": 60}}, "pay", "allowed"),
        ({"tool": "pay", "approval": {"pins": ["*.sql"]}}, "pay", "asked"),
        ({"tool": "pay", "approval": "user"}, "pay", "asked"),
        ({"tool": "Edit(docs/a)", "require": "false"}, "Edit(/project/docs/a)", "refused"),
        ({"tool": "Edit(docs/a)", "require": "false"}, "Edit(/other/docs/a)", "allowed"),
    ],
)
def test_an_example_has_a_clock_and_a_folder_of_its_own(rule, call, outcome):
    assert outcomes(lambda **more: policy(rule, **more), calls=[call]) == [outcome]


def test_a_step_that_pins_files_is_approved_though_none_is_read():
    def written(**more):
        return document(PAYS | {"approval": {"pins": ["*.sql"]}}, **more)

    assert "allowed" in outcomes(written, calls=["Bash(pay)"], step=1)


def test_a_call_that_only_waits_for_its_step_s_approval_is_asked():
    def written(**more):
        return document(PAYS | {"approval": True}, **more)

    assert outcomes(written, calls=["Bash(pay)"], step=1) == ["allowed", "asked"]


@pytest.mark.parametrize(
    ("keys", "outcome"),
    [({}, "allowed"), ({"check": "true"}, "refused"), ({"outputs": {"fee": {}}}, "refused")],
)
def test_an_example_s_call_closes_a_step_that_needs_no_more_than_its_result(keys, outcome):
    def written(**more):
        look = {"done_by": ["look"], "outputs": {"fee": {"from": "result.fee"}}} | keys
        return document(look, {"unlocks": ["Bash(pay {{ fee }})"]}, **more)

    assert outcomes(written, calls=[LOOK, "Bash(pay 9)"], step=1) == [outcome]


def test_every_example_that_fails_is_named_with_only_its_first_rule():
    written = [{"step": step, "calls": ["Bash(pay)"], "expect": "allowed"} for step in (9, 1)]
    first, second = examples.findings(document("One", PAYS, PAYS, examples=written))
    assert first.cause == "Example 1 cannot be tried"
    assert second.cause.endswith("is refused by `unlocks` 1 (locked)")
    assert second.fix == "Correct the rule, or the example."


def test_a_call_that_waits_for_a_delay_is_refused_and_not_asked():
    def written(**more):
        return document({"done_by": ["look"]}, PAYS | {"wait": 60}, **more)

    assert outcomes(written, calls=["look", "Bash(pay)"], step=1) == ["refused"]


def test_a_call_that_waits_for_two_approvals_is_asked():
    def written(**more):
        rules = policy({"tool": "Bash(pay *)", "approval": True}).rules
        return document({"done_by": ["look"]}, PAYS | {"approval": True}, rules=rules, **more)

    assert outcomes(written, calls=["look", "Bash(pay)"], step=1) == ["asked"]
