"""What is wrong with a document, and where in it."""

from unittest.mock import patch

import pytest

from bythebook.domain import patterns, validation
from bythebook.domain.documents import Skill
from support.rules import document

ERROR, LARGE, WARNING = "invalid_document", "too_large", "warning"
MAKE = {"run": "make"}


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


@pytest.mark.parametrize("key", ["steps", "post_checks"])
def test_a_protocol_has_a_thousand_steps_at_most(key):
    def of_length(count):
        return (short := protocol()).model_copy(update={key: short.steps * count})

    assert told(validation.findings(of_length(1000))) == []
    (found,) = told(validation.findings(of_length(1001)))
    assert found[:2] == (key, LARGE)
    assert "1,001" in found[2]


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
