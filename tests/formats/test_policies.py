"""Policies, and a protocol's expressions: how they are read, written and refused."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from bythebook.adapters.formats import InvalidDocument, find_documents, read, scaffold, write
from bythebook.domain.documents import Approval, Fact, Limit, Rule, ToolPattern, content_hash
from support.policies import DESK

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/protocol.schema.json").read_text())


def test_every_key_is_read_as_it_was_typed():
    reading = read(DESK)
    policy = reading.document

    assert (policy.kind, reading.warnings) == ("policy", ())
    assert repr(policy.facts["linted"]) == repr(
        Fact(from_=["Bash(ruff *)"], value="true", initial=False, until=["Edit(**)"])
    )
    assert policy.rules[1] == Rule(tool=["renew"], approval="user")
    assert policy.rules[2].limit == Limit(
        max=90, of="args.amount", per="session.user", within=86400
    )
    assert policy.rules[3].approval == Approval(by=["@leads", "ann"], count=2, expires=3600)
    assert policy.rules[5] == Rule(
        tool=[ToolPattern(tool="purge", args={"all": True})], require="false"
    )
    assert policy.examples[0].calls[0].args == {"loan_id": "7", "amount": 5}


@pytest.mark.parametrize("path", [None, "a.yaml", "a.YML", "a.md"])
@pytest.mark.parametrize(
    "text",
    [
        f"---\n{DESK}",
        f"---\n{DESK}---\n",
        f"# The desk\n\n{DESK}".replace("\n", "\r\n").encode("utf-16"),
        DESK.replace("require: false", "require: No").replace("value: true", "value: True"),
        write(read(DESK).document),
    ],
    ids=["marked", "front matter", "from Windows", "other truths", "written"],
)
def test_how_a_policy_was_saved_changes_nothing(text, path):
    assert content_hash(read(text, path=path).document) == content_hash(read(DESK).document)


@pytest.mark.parametrize("path", [None, "a.yaml"])
@pytest.mark.parametrize("opening", ["", "---\n"])
def test_a_second_policy_in_a_file_is_never_dropped(opening, path):
    with pytest.raises(InvalidDocument, match="second YAML document"):
        read(f"{opening}{DESK}---\n{DESK}", path=path)


@pytest.mark.parametrize("text", [DESK, write(read(DESK).document), scaffold("New", "policy")])
def test_a_policy_fits_the_schema(text):
    assert read(text).warnings == ()
    document = next(yaml.safe_load_all(text))
    Draft7Validator(SCHEMA).validate(document)
    assert not Draft7Validator(SCHEMA).is_valid(document | {"steps": ["a"]})


def refusal(text):
    with pytest.raises(InvalidDocument) as caught:
        read(text, path="p.yaml")
    return str(caught.value)


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ("{tool: pay}", "has no effect"),
        ("{tool: pay, require: true, else: No.}", "has no effect"),
        ("{tool: [], require: false}", "about no call"),
        ("{require: false}", "has no `tool`"),
        ("{tool: pay, requires: false}", "Did you mean `require`?"),
        ("{tool: pay, require: args.a >}", "not CEL"),
        ("{tool: pay, require: arg.a}", "Did you mean `args`?"),
        ("{tool: pay, require: result.ok}", "Nothing defines `result`"),
        ("{tool: pay, require: session.usr == 'a'}", "no `usr`"),
        ("tool: pay\n    require: !paid", "put it in quotes"),
        ("{tool: pay, limit: {max: 1, per: order}}", "Nothing defines `order`"),
        ("{tool: pay, limit: {per: session.id}}", "no `max`"),
        ("{tool: pay, limit: {max: -1}}", "must be a number"),
        ("{tool: pay, limit: {max: 1.5}}", "counts calls"),
        ("{tool: pay, limit: {max: 1, within: daily}}", "90s"),
        ("{tool: pay, approval: usr}", "true or false or user"),
        ("{tool: pay, approval: {by: ann, count: 2}}", "names 1"),
        ("{tool: Bash(a && b), require: false}", "never matches"),
        ("{tool: 'pay, refund', require: false}", "no tool's name"),
        ("{tool: 'Bash(rm {{ dir }})', require: false}", "never filled in"),
        ("{tool: {tool: pay, if: args.a}, require: false}", "Only `done_by`"),
    ],
)
def test_a_mistake_in_a_rule_is_refused_with_its_line(rule, said):
    text = refusal(f"kind: policy\nname: P\nrules:\n  - {rule}\n")
    assert text.startswith(f"p.yaml:{4 + rule.count(chr(10))}: ")
    assert said in text


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("where: args.a == 1", "Nothing defines `args`"),
        ("where: now > now", "Nothing defines `now`"),
        ("mode: watch", "enforce or observe"),
        ("facts: {args: {from: get}}", "would hide"),
        ("facts: {my-fact: {from: get}}", "cannot name a fact"),
        ("facts: {a: {value: result}}", "no `from`"),
        ("facts: {a: {from: []}}", "No call sets"),
        ("facts: {a: {from: get, value: b}}", "Nothing defines `b`"),
        ("facts: {a: {from: get, key: args.id, initial: 0}}", "begins empty"),
        (f"facts: {{a: {{from: get, initial: {'x' * 70_000}}}}}", "64 KiB"),
        ("examples: [{calls: pay, expect: denied}]", "allowed or refused or asked"),
        ("examples: [{calls: git push, expect: refused}]", "is not a call"),
        ("examples: [{calls: pay, expect: refused, step: 1}]", "has no step"),
    ],
    ids=lambda text: text[:50],
)
def test_a_mistake_beside_the_rules_is_refused_with_its_line(keys, said):
    text = refusal(f"kind: policy\nname: P\n{keys}\nrules: [{{tool: pay, require: false}}]\n")
    assert text.startswith("p.yaml:3: ")
    assert said in text


def test_a_policy_says_its_kind_and_has_from_one_to_a_thousand_rules():
    rule = "- {tool: pay, require: false}\n"
    assert len(read(f"kind: policy\nname: P\nrules:\n{rule * 1000}").document.rules) == 1000
    assert "the limit is 1,000" in refusal(f"kind: policy\nname: P\nrules:\n{rule * 1001}")
    assert "has no rules" in refusal("kind: policy\nname: P\n")
    assert "Add `kind: policy`" in refusal(f"name: P\nrules:\n{rule}")


def protocol(steps):
    """The steps start on line 6."""
    params = "params: {cap: {default: 9}, key: {secret: true}}"
    return (
        f"name: P\n{params}\nfacts: {{seen: {{from: get}}}}\npost_checks: [Up]\nsteps:\n{steps}\n"
    )


def test_a_protocols_expressions_see_its_values_and_facts():
    steps = (
        "- title: Look\n  done_by: {tool: get, if: result.n < int(cap)}\n"
        "  outputs: {total: {from: result.total + args.tip}}\n"
        "- {title: Sign, if: {expr: double(total) > 2.0 && seen != null}, run: go $PARAM_KEY}"
    )
    reading = read(protocol(steps), path="p.yaml")
    assert reading.warnings == ()
    assert read(write(reading.document)).document == reading.document


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        ("- {title: T, if: {expr: args.a}}", "Nothing defines `args`"),
        ("- {title: T, if: {expr: key == 'a'}}", "Nothing defines `key`"),
        ("- {title: T, repeat: {until: {expr: sean}, max: 2}}", "Did you mean `seen`?"),
        ("- {title: T, if: {expr: n == '1'}}\n- {title: U, outputs: n}", "may be unset"),
        ("- {title: T, outputs: {n: {from: result.n}}}", "Add `done_by`"),
        ("- {title: T, outputs: args, done_by: {tool: t, if: args.ok}}", "hides your own"),
    ],
)
def test_a_mistake_in_a_steps_expression_is_refused_with_its_line(steps, said):
    text = refusal(protocol(steps))
    assert text.startswith("p.yaml:6: ")
    assert said in text


def test_a_fact_cannot_hide_a_value():
    assert "p.yaml:3: `seen` already means" in refusal(protocol("- {title: T, outputs: seen}"))


def test_a_folder_gives_its_policies_and_no_other_yaml(tmp_path):
    (tmp_path / "a.yaml").write_text(DESK, "utf-16")
    (tmp_path / "b.yml").write_text("kind: polcy\n")
    (tmp_path / "ci.yml").write_text("name: CI\nsteps: [a]\n")
    (tmp_path / "cluster.yaml").write_text("apiVersion: v1\nkind: Policy\n")
    assert [path.name for path in find_documents(tmp_path)] == ["a.yaml", "b.yml"]
