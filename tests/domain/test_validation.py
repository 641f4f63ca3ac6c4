"""What is wrong with a document, and where in it."""

import re
import warnings
from unittest.mock import patch

import pytest

from bythebook.domain import patterns, validation
from bythebook.domain.documents import Skill
from bythebook.domain.validation import references
from support.rules import document

ERROR, LARGE, WARNING = "invalid_document", "too_large", "warning"
MAKE, GROUP = {"run": "make"}, {"parallel": "g"}
SPLIT = [{"title": "T", "parallel": group} for group in ("g", None, "g")]
WITH_RESULT = {"tool": "t", "result": {"ok": True}}


def protocol(*titled, **fields):
    return document(*titled or ["One"], **{"post_checks": ["Up"]} | fields)


def param(**spec):
    return protocol(params={"x": spec})


def told(findings):
    """Each as (where, severity, its words). None lacks a cause or a fix."""
    findings = list(findings)
    assert all(finding.cause and finding.fix for finding in findings)
    return [(".".join(map(str, f.at)), f.severity, f"{f.cause}. {f.fix}") for f in findings]


WRONG = [
    (Skill(kind="skill", name=" "), "name", ERROR, "The name must be text that is not blank. Give"),
    (protocol(name="a" * 201), "name", LARGE, "the limit is 200. Give"),
    (protocol({"description": "a\0"}), "steps.0.description", ERROR, "U+0000"),
    (document(post_checks=["Up"]), "steps", ERROR, "no steps"),
    (protocol(post_checks=[]), "post_checks", WARNING, "no post-checks"),
    (protocol(on_blocked=" "), "on_blocked", ERROR, "blank"),
    (protocol(params={"1x": {}}), "params.1x", ERROR, "cannot name"),
    (protocol(params={"x": {}, "X": {}}), "params.X", ERROR, "`x` and `X` would both be $PARAM_X"),
    (param(secret=True, default="a"), "params.x.default", ERROR, "set $PARAM_X"),
    (param(choices=["a"], default="b"), "params.x.default", ERROR, "not one of"),
    (param(pattern="[[:alpha:]]"), "params.x.pattern", ERROR, "reads [:alpha:]"),
    (param(pattern="a{20001}"), "params.x.pattern", LARGE, "over 20,000 parts"),
    (param(pattern="("), "params.x.pattern", ERROR, "not a regular expression"),
    (param(pattern="a", default="ab"), "params.x.default", ERROR, "'ab' in `default`"),
    (param(pattern="a", choices=["a", "b"]), "params.x.choices", ERROR, "'b' in `choices`"),
    (protocol(" "), "steps.0.title", ERROR, "no title"),
    (protocol("a\nb"), "steps.0.title", ERROR, "several lines"),
    (protocol(post_checks=[MAKE]), "post_checks.0.run", ERROR, "cannot have `run`"),
    (protocol({"parallel": " "}), "steps.0.parallel", ERROR, "value of `parallel`"),
    (protocol({"role": "a\nb"}), "steps.0.role", ERROR, "one line"),
    (protocol({"wait_for": " "}), "steps.0.wait_for", ERROR, "blank"),
    (protocol({"retries": 1}), "steps.0.retries", WARNING, "no effect"),
    (protocol({"idempotent": True}), "steps.0.idempotent", WARNING, "no effect"),
    (protocol({"timeout": 5}), "steps.0.timeout", WARNING, "no effect"),
    (protocol({"run": " "}), "steps.0.run", ERROR, "blank"),
    (protocol({"check": "ls {{ x }} {{ x }}"}), "steps.0.check", ERROR, 'Write "$PARAM_X"'),
    (protocol({"run": "ls {{ end }}"}, params={"end": {}}), "steps.0.run", ERROR, "never filled"),
    (protocol({"run": "ls $PARAM_X"}), "steps.0.run", WARNING, "Declare `x`"),
    (protocol({"run": "ls $PARAM_x"}, params={"x": {}}), "steps.0.run", WARNING, "Write $PARAM_X."),
    (protocol({"parallel": "g"}, "Two", {"parallel": "g"}), "steps.2.parallel", ERROR, "split"),
    (protocol("{{ x }} {{ x }}"), "steps.0.title", WARNING, "undeclared"),
    (protocol({"description": "{{ x }}"}), "steps.0.description", WARNING, "undeclared"),
    (protocol(preconditions=["{{ x }}"]), "preconditions.0", WARNING, "undeclared"),
    (protocol(body="{{ x }}"), "body", WARNING, "undeclared"),
    (protocol("{{ Host }}", "{{ Host }} {{ end }}"), "steps.0.title", WARNING, "Declare `Host`"),
    (protocol(forbids=["Bash(a | b)"]), "forbids.0", ERROR, "`|` never matches. Name one command."),
    (protocol(locks="always"), "locks", WARNING, "nothing here has `unlocks`"),
    (protocol({"unlocks": ["a"]}, forbids=["a"]), "steps.0.unlocks.0", ERROR, "in spite of"),
    (protocol(on_failure=SPLIT), "on_failure.2.parallel", ERROR, "split"),
    (protocol(on_failure=[{"title": " "}]), "on_failure.0.title", ERROR, "no title"),
    (protocol({"run": "a | b"}, shell="sh"), "steps.0.run", WARNING, "the default shell."),
    (protocol({"run": "[[ -f a ]]"}, shell="sh"), "steps.0.run", WARNING, "`[[` is for bash"),
    (
        protocol({"run": "sh -c 'a | b'"}, shell="bash"),
        "steps.0.run",
        WARNING,
        "pipefail` in bash.",
    ),
]


def until(condition, most=2):
    return {"repeat": {"until": condition, "max": most}}


def approval(**keys):
    return {"approval": keys}


WRONG_STEPS = [
    ({"run": "a &&"}, "run", WARNING, "a word is missing. Correct it. `bash -n`"),
    (
        {"run": "sh -c 'a | b'"},
        "run",
        WARNING,
        "of `a` is hidden, as the pipe has the status of `b`. Write",
    ),
    ({"check": " "}, "check", ERROR, "`check` is blank"),
    ({"check": "ls {{ end }}", "outputs": {"end": {}}}, "check", ERROR, "never filled"),
    ({"if": {"check": " "}}, "if.check", ERROR, "`check` is blank"),
    (until({"check": " "}), "repeat.until.check", ERROR, "`check` is blank"),
    ({"unlocks": ["a", "Bash()"]}, "unlocks.1", ERROR, "matches nothing"),
    ({"done_by": ["a b"]}, "done_by.0", ERROR, "no tool's name"),
    ({"forbids": [" "]}, "forbids.0", ERROR, "blank"),
    ({"forbids": [WITH_RESULT]}, "forbids.0.result", ERROR, "`forbids` cannot have `result`"),
    ({"done_by": ["a", "b"], "forbids": ["b"]}, "done_by.1", ERROR, "in spite of `done_by`"),
    ({"if": " "}, "if", ERROR, "`if` is blank"),
    ({"if": "Is {{ x }} up?"}, "if", WARNING, "undeclared"),
    ({"if": "env == live"}, "if", WARNING, "not evaluated"),
    ({"if": {"value": "$env", "is": ["a"]}}, "if.value", ERROR, "no braces or $PARAM_."),
    ({"if": {"value": "env"}}, "if", ERROR, "either `is` or `is_not`"),
    ({"if": {"value": "env", "is": ["a"], "is_not": ["b"]}}, "if", ERROR, "either"),
    (until(" "), "repeat.until", ERROR, "`until` is blank"),
    (until("Done", 0), "repeat.max", ERROR, "no pass"),
    ({"for_each": {"1x": ["a"]}}, "for_each.1x", ERROR, "cannot name a loop variable"),
    ({"for_each": {"x": "a, b"}}, "for_each.x", ERROR, "or a list such as"),
    ({"for_each": {"x": []}}, "for_each.x", ERROR, "empty"),
    ({"for_each": {"x": ["a", " "]}}, "for_each.x.1", ERROR, "blank"),
    ({"for_each": {"x": ["{{ env }}"]}}, "for_each.x.0", ERROR, "{{ env }} is never filled"),
    ({"for_each": {"x": ["a"]}} | GROUP, "parallel", ERROR, "A loop cannot"),
    ({"outputs": {"1x": {}}}, "outputs.1x", ERROR, "cannot name an output"),
    ({"outputs": {"x": {"secret": True}}}, "outputs.x.secret", ERROR, "cannot be secret"),
    ({"outputs": {"x": {"pattern": "("}}}, "outputs.x.pattern", ERROR, "not a regular"),
    ({"uses": " "}, "uses", ERROR, "value of `uses`"),
    ({"wait": 0}, "wait", ERROR, "`wait` is not a length of time"),
    ({"wait": 1e9}, "wait", ERROR, "not a length of time"),
    (approval(expires=-1), "approval.expires", ERROR, "`expires` is not a length of time"),
    (approval(by=["ana", "@ "]), "approval.by.1", ERROR, "name of an approver"),
    (approval(by=["{{ env }}"]), "approval.by.0", ERROR, "never filled"),
    (approval(by=["ana, ben"]), "approval.by.0", ERROR, "would be one person"),
    (approval(count=0), "approval.count", ERROR, "needs nobody"),
    (approval(by=["ana", "ana"], count=2), "approval.count", ERROR, "2 people, and `by` names 1"),
    (approval(pins=[" "]), "approval.pins.0", ERROR, "pattern of a pin"),
]
WRONG += [
    (protocol(keys, params={"env": {}}), f"steps.0.{where}", severity, words)
    for keys, where, severity, words in WRONG_STEPS
]


@pytest.mark.parametrize(("wrong", "where", "severity", "words"), WRONG)
def test_a_fault_is_found_once_with_its_place(wrong, where, severity, words):
    (found,) = told(validation.findings(wrong))
    assert found[:2] == (where, severity)
    assert words in found[2]
    assert "None" not in found[2]


def test_a_protocol_that_uses_every_key_rightly_has_no_findings():
    right = protocol(
        "Tell {{ dir }}",
        {"run": "ls $PARAM_DIR", "retries": 1, "idempotent": True, "timeout": 5, "parallel": "g"},
        {"check": "docker inspect -f '{{end}}'", "timeout": 5, "parallel": "g", "role": "ops"},
        params={
            "dir": {"pattern": "[[a-z]+", "choices": ["a"], "default": "a"},
            "key": {"secret": True},
        },
        post_checks=[{"description": "More", "check": "true", "timeout": 5}],
    )
    assert told(validation.findings(right)) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"run": "python -c 'print(PARAM_OTHER)'"},
        {"done_by": [WITH_RESULT], "unlocks": [{"tool": "t"}], "forbids": ["u"]},
        {"wait": 0.5},
        until("Done", 1),
        approval(count=1),
        approval(count=2),
        approval(by=["ana"]),
        approval(by=["ana", "ben"], count=2, expires=60),
        approval(by=["@dba"], count=2),
    ],
)
def test_a_step_with_these_keys_has_none(keys):
    assert told(validation.findings(protocol(keys))) == []


def test_nor_has_a_protocol_whose_own_keys_have_an_effect():
    right = protocol({"run": "[[ -f a ]] | b", "unlocks": ["a"]}, shell="bash", locks="always")
    assert told(validation.findings(right)) == []


@pytest.mark.parametrize("key", ["steps", "post_checks"])
def test_a_protocol_has_a_thousand_steps_at_most(key):
    def of_length(count):
        return (short := protocol()).model_copy(update={key: short.steps * count})

    assert told(validation.findings(of_length(1000))) == []
    (found,) = told(validation.findings(of_length(1001)))
    assert found[:2] == (key, LARGE)
    assert "1,001" in found[2]


def test_a_warning_of_python_s_about_a_pattern_is_not_passed_on():
    re.purge()  # only a pattern that is compiled anew is warned of
    with warnings.catch_warnings(action="error"):
        assert told(validation.findings(param(pattern="[[a-z]+"))) == []


def test_each_use_of_a_value_is_known_by_its_place_and_its_manner():
    keys = {"title": "{{ a }}", "if": "{{ b }}", "run": "ls $PARAM_C", "unlocks": ["{{ d }}"]}
    using = protocol(keys | until("{{ e }}"), preconditions=["{{ f }}"], body="{{ g }}")
    assert sorted(references.in_protocol(using)) == [
        ("C", ("steps", 0, "run"), "variable"),
        ("a", ("steps", 0, "title"), "text"),
        ("b", ("steps", 0, "if"), "text"),
        ("d", ("steps", 0, "unlocks", 0), "rule"),
        ("e", ("steps", 0, "repeat", "until"), "text"),
        ("f", ("preconditions", 0), "text"),
        ("g", ("body",), "text"),
    ]


def test_a_parameter_is_used_by_a_placeholder_or_a_command():
    params = {name: {} for name in ("shown", "passed", "checked", "idle")}
    steps = ("{{ shown }}", {"run": "ls $PARAM_PASSED", "check": "ls $PARAM_CHECKED"})
    (found,) = told(validation.unused_parameters(protocol(*steps, params=params)))
    assert found[:2] == ("params.idle", WARNING)
    assert "$PARAM_IDLE" in found[2]


@patch.object(patterns, "SECONDS", 0.001)
def test_a_pattern_that_cannot_test_its_own_default_in_time_is_too_large():
    (found,) = told(validation.findings(param(pattern="(a|aa)+", default="a" * 30 + "b")))
    assert found[:2] == ("params.x.pattern", LARGE)
