"""`bythebook simulate`, and a dry run of a file."""

from pathlib import Path

import pytest

from support.helpers import protocol

BACK_UP = {"title": "Back up", "run": "touch ran", "undo": {"title": "Restore", "run": "true"}}
DROP = {"title": "Drop the column", "run": "touch ran"}
DEPLOY = {"title": "Deploy", "approval": True, "run": "touch ran"}


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture
def simulate(cli):
    def run(*steps, **fields):
        Path("p.md").write_text(protocol(*steps, **fields))
        return cli("simulate", "p.md", "--json")

    return run


def titles(steps):
    return [step["text"] for step in steps]


def case(found, what_if):
    (only,) = (each for each in found["cases"] if each["what_if"].endswith(what_if))
    return only["ends"], titles(only["undone"]), titles(only["left"])


def test_a_missing_undo_is_exposed(simulate, cli):
    found = simulate(BACK_UP, DROP, DEPLOY)
    assert titles(found["no_undo"]) == ["Drop the column"]
    assert case(found, "is rejected") == ("failed, rolled back", ["Back up"], ["Drop the column"])
    assert "have no undo:\n  s2 Drop the column" in cli("simulate", "p.md")

    found = simulate(BACK_UP, DROP | {"undo": {"title": "Add it", "run": "true"}}, DEPLOY)
    assert found["no_undo"] == []
    assert case(found, "is rejected")[1:] == (["Drop the column", "Back up"], [])


def test_a_crash_holds_the_run_unless_the_step_may_be_repeated(simulate):
    assert case(simulate(DROP), "by a crash")[0] == "held: interrupted"
    assert case(simulate(DROP | {"idempotent": True}), "by a crash")[0].startswith("done, after")


def test_every_branch_is_tried_and_not_every_combination(simulate):
    found = simulate(*({"title": f"Step {n}", "if": f"Question {n}"} for n in range(12)))
    usual, *others = (set(titles(c["done"])) for c in found["cases"] if c["kind"] == "branch")
    assert [usual - each for each in others] == [{f"Step {n}"} for n in range(12)]


def test_a_protocol_that_is_used_is_found_beside_the_file(simulate):
    Path("inner.md").write_text(protocol(DROP, name="Inner"))
    found = simulate({"title": "Clean up", "uses": "Inner"}, DEPLOY)
    assert case(found, "is rejected")[2] == ["Drop the column"]


def test_nothing_is_run_or_stored(simulate, cli, engine):
    simulate(BACK_UP, DEPLOY)
    assert "touch ran" in cli("run", "p.md", "--dry-run")
    assert (Path("ran").exists(), engine.runs(), engine.catalog.list()) == (False, [], [])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("---\nkind: skill\nname: Tips\ndescription: Some\n---\nBe kind.\n", "is a skill"),
        (protocol({"title": "Again", "uses": "Nowhere"}), "Nowhere"),
    ],
)
def test_a_file_that_cannot_run_is_refused_with_the_cause(cli, text, cause):
    Path("p.md").write_text(text)
    assert cause in cli("simulate", "p.md", exits=1)
