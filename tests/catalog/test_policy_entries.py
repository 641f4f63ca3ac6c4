"""A policy's life in the catalog, and the changes that weaken a guard."""

from pathlib import Path

import pytest

from bythebook import Engine
from bythebook.adapters.formats import read
from bythebook.projections.diff import compare
from support.documents import names
from support.helpers import refused
from support.policies import DESK


def test_a_policy_is_added_found_proposed_synced_and_retired(catalog, bens, tmp_path):
    assert catalog.add(read(DESK).document).kind == "policy"
    assert not catalog.add(DESK).changed
    assert names(catalog.search("waive_fee", kind="policy")) == ["Desk"]

    proposal = bens.propose(DESK.replace("max: 90", "max: 900"))
    (change,) = proposal.diff
    assert (change.part, change.number, change.weakened) == ("rule", "3", True)
    assert [(e.key, e.before, e.after) for e in change.edits] == [("limit.max", "90", "900")]
    catalog.accept(proposal.id)
    assert [entry.version for entry in catalog.history("Desk")] == [1, 2]

    with Engine(tmp_path / "other.db") as other:
        other.catalog.sync(catalog)
        assert other.catalog.get("Desk").content_hash == proposal.content_hash
    catalog.retire("Desk")
    assert catalog.list() == []


def test_an_agent_is_not_offered_a_policy_and_can_only_propose_one(catalog, session):
    def skills(op, **arguments):
        return session.call("skills", {"op": op, **arguments})

    assert skills("create", content=DESK).code == "needs_proposal"
    catalog.add(DESK)
    assert skills("search").data == skills("search", query="Desk").data == {"results": []}
    assert "rule 2: tool: renew; approval: user" in skills("load", name="Desk").text
    assert skills("update", content="kind: policy" + DESK[12:]).code == "needs_proposal"
    assert skills("propose", content=DESK.replace("max: 90", "max: 91")).ok
    assert catalog.get("Desk").version == 1
    with refused("not_a_protocol"):
        session.start("Desk")


def weakened(before, after):
    found = compare(*(read(text, path="a.yaml").document for text in (before, after)))
    assert found
    return any(each.weakened for each in found)


@pytest.mark.parametrize(
    ("strict", "lax"),
    [
        ("  - tool: renew\n    approval: user\n", ""),
        ("tool: [renew, waive_fee]", "tool: waive_fee"),
        ("    approval: user", "    approval: user\n    if: args.late"),
        ("max: 90", "max: 91"),
        ("within: 1d", "within: 1h"),
        ("count: 2", "count: 1"),
        ("expires: 1h", "expires: 2h"),
        ("by: ['@leads', ann]", "by: ['@leads', ann, bob]"),
        ("by: ['@leads', ann], ", ""),
        ("require: false", "require: linted"),
        ("name: Desk", "name: Desk\nmode: observe"),
    ],
)
def test_a_change_weakens_one_way_and_not_the_other(strict, lax):
    changed = DESK.replace(strict, lax)
    assert (weakened(DESK, changed), weakened(changed, DESK)) == (True, False)


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("per: session.user", "per: session.id", True),
        ("tool: waive_fee\n    limit", "tool: [waive_fee, renew]\n    limit", True),
        ("== caller", "!= caller", True),
        ("approval: user", "approval: true", True),
        ("initial: false", "initial: true", True),
        ("!= 'robot'", "!= 'ann'", True),
        ("Lint after", "Run ruff after", False),
        ("amount: 5", "amount: 6", False),
    ],
)
def test_a_change_that_cannot_be_ranked_counts_as_weakened(one, other, expected):
    changed = DESK.replace(one, other)
    assert weakened(DESK, changed) == weakened(changed, DESK) == expected


@pytest.mark.parametrize(
    ("strict", "lax"),
    [
        ("steps: [T]", "steps: [T]\nwhere: session.user == 'ann'"),
        ("steps: [T]\nforbids: pay", "steps: [T]"),
        ("steps: [{title: T, approval: true}]", "steps: [T]"),
        ("steps: [T, {title: U, forbids: pay}]", "steps: [T]"),
        ("steps: [T]\nlocks: always", "steps: [T]\nlocks: run"),
    ],
)
def test_a_protocol_is_weakened_too(strict, lax):
    strict, lax = f"name: P\n{strict}", f"name: P\n{lax}"
    assert (weakened(strict, lax), weakened(lax, strict)) == (True, False)


def test_a_new_policy_is_added_shown_and_compared_on_the_command_line(cli):
    cli("new", "Test first", "--as", "policy")
    cli("lint", "--strict", ".")
    assert "Rule 1. tool: Bash(git push *); require: tested" in cli("add", ".")
    assert "require: tested" in cli("show", "Test first")
    assert "Test first" in cli("search", "--kind", "policy")

    path = Path("test-first.yaml")
    path.write_text(path.read_text().replace("require: tested", "require: tested || !tested"))
    assert "Example 1 expects refused" in cli("propose", str(path), exits=1)
    path.write_text(path.read_text().replace("expect: refused", "expect: allowed"))
    assert "Rule 1 changed (weakened): Bash(git push *)" in cli("propose", str(path))
    cli("convert", str(path), "--out", "copy.yaml")
    assert read(Path("copy.yaml").read_text()).document == read(path.read_text()).document
