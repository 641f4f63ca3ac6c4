"""What twelve real models did on SOPBench's procedures, replayed against locks."""

import json
from collections import defaultdict

import pytest

from support.helpers import protocol
from support.shared import SHARED

TRACES = SHARED / "traces/sopbench.jsonl"


@pytest.fixture
def engine(sandbox):
    return sandbox.engine


@pytest.mark.skipif(not TRACES.exists(), reason="the traces are kept outside the repository")
def test_the_goal_is_refused_in_just_the_conversations_that_call_it_early(engine):
    """Conversations that made the same calls for the same task are replayed once."""
    tasks = defaultdict(dict)
    for trace in map(json.loads, TRACES.read_text().splitlines()):
        tasks[trace["goal"], json.dumps(trace["needs"])][tuple(trace["calls"])] = trace["early"]
    wrong, refusals = [], 0
    for number, ((goal, needs), conversations) in enumerate(tasks.items()):
        checks = [
            {"title": f"Check {n}", "parallel": "checks", "done_by": tools}
            for n, tools in enumerate(json.loads(needs))
        ]
        name = f"Task {number}"
        engine.catalog.add(protocol(*checks, {"title": "Act", "unlocks": goal}, name=name))
        for n, (calls, early) in enumerate(conversations.items()):
            refused = replay(engine.session(f"{number}-{n}", watched=True), name, calls)
            refusals += bool(refused)
            if refused != ({goal} if early else set()):
                wrong.append((goal, needs, calls, refused))
    assert wrong == []
    assert refusals > 0


def replay(session, name, calls):
    session.start(name)
    refused = set()
    for tool in calls:
        if session.before_tool(tool, {}):
            refused.add(tool)
        else:
            session.after_tool(tool, {})
    return refused
