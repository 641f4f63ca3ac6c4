"""What an agent is told when it follows an imported runbook."""

import pytest

from bythebook.adapters.formats import read

BACKGROUND = "## History\n\n" + "Much has happened to this index over the years.\n\n" * 200
START = {"op": "start", "name": "Rebuild"}


@pytest.mark.parametrize("background", ["", BACKGROUND], ids=["short", "long"])
@pytest.mark.parametrize("label", ["## Rules", "Important guidelines:"])
def test_rules_reach_the_agent_at_the_start(engine, session, background, label):
    steps = "## Steps\n1. Drop it\n2. Build it"
    engine.catalog.add(f"# Rebuild\n{background}{steps}\n\n{label}\n- Never touch the primary")
    assert "Never touch the primary" in session.call("protocol", START).text


@pytest.mark.parametrize("structure", [False, True])
def test_a_rollback_reaches_the_agent_when_the_run_fails(engine, session, structure):
    text = f"# Rebuild\n{BACKGROUND}## Steps\n1. Drop it\n## Rollback\nRestore the snapshot."
    engine.catalog.add(read(text, structure=structure).document)
    session.call("protocol", START)
    failed = session.call("protocol", {"op": "fail", "reason": "The disk is full"})
    assert "Restore the snapshot" in failed.text
