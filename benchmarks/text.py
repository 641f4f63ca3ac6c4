"""The characters that an agent is sent in a ten-step run, against 0.1.0, whose commit it needs."""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import NOTE, RATIOS, print_ratio

STEPS = [
    ("Announce the maintenance", "Post the window and the expected effect in the team's channel."),
    ("Check the replicas", "Each must be less than a second behind the primary. Note the worst."),
    ("Back up the database", "Take a full dump to the archive, and write down its path and size."),
    ("Test the backup", "Restore it to a scratch server, and compare the counts of orders."),
    ("Stop the workers", "Let the jobs in hand end first. The queue may grow while they are off."),
    ("Apply the migration", "Use one transaction. Stop if any lock waits over ten seconds."),
    ("Deploy the new version", "Begin with one machine, and watch its errors for five minutes."),
    ("Start the workers", "The queue should be back to its usual length in ten minutes."),
    ("Place a test order", "Use the test account, and see that the order reaches the warehouse."),
    ("Announce the end", "Say what changed, and where the backup is, in the team's channel."),
]
PROTOCOL = {
    "name": "Migrate",
    "steps": [{"title": title, "description": text} for title, text in STEPS],
    "post_checks": ["The error rate is as it was before", "The queue is empty"],
}
CALLS = [
    ("protocol", {"op": "start", "name": "Migrate"}),
    *(
        ("todo", {"op": "update", "index": index, "status": "done", "validation": NOTE})
        for index in range(1, len(STEPS) + 1)
    ),
    ("protocol", {"op": "finish", "report": NOTE}),
]


def sizes() -> dict[str, int]:
    """With whichever release `import bythebook` gives."""
    import bythebook

    with TemporaryDirectory() as folder, bythebook.Engine(Path(folder, "store.db")) as engine:
        engine.catalog.add(f"---\n{json.dumps(PROTOCOL)}\n---\n")
        # 0.1.0 put the reminder in every request.
        is_news = getattr(bythebook, "is_news", lambda *_: True)
        return {
            "In a framework": _in_a_loop(engine.session("framework"), is_news),
            "Over plain MCP": asyncio.run(_over_mcp(engine)),
            # And its hook gave the reminder whenever that had changed, which is at every step.
            "In Claude Code": _with_hooks(engine, folder)
            if hasattr(bythebook, "is_news")
            else _in_a_loop(engine.session("hooks"), is_news),
        }


def _in_a_loop(session, is_news) -> int:
    told = []
    for call in CALLS:
        result = session.call(*call)
        assert result.ok, result.text
        told.append(result.text)
        if (reminder := session.reminder()) and is_news(reminder, told):
            told.append(reminder)
    return sum(map(len, told))


def _with_hooks(engine, folder: str) -> int:
    from support.drivers import hooks
    from support.scripted import Script, call

    os.environ["XDG_STATE_HOME"] = folder
    script = Script(*(call(tool, **arguments) for tool, arguments in CALLS), "Done.")
    hooks.turn("claude-code", engine, str(Path(folder, "store.db")), "hooks", script)
    assert [run.status for run in engine.session("hooks").runs()] == ["done"]
    assert "PROTOCOL ACTIVE" in script.shown[-1]
    return len(script.shown[-1])


def schemas() -> int:
    from bythebook.tools import toolbox

    return len(json.dumps([tool.to_anthropic() for tool in toolbox.offered()]))


async def _over_mcp(engine) -> int:
    from mcp import Client

    from bythebook.adapters.hosts.mcp.server import Caller, server

    async with Client(server(lambda _: Caller(engine, engine.session("mcp")))) as client:
        results = [await client.call_tool(*call) for call in CALLS]
    assert not any(result.is_error for result in results)
    return sum(len(part.text) for result in results for part in result.content)


def released_sizes() -> dict[str, int]:
    from support.released import unpack_release

    script = (
        f"import json, sys; sys.path.append({str(Path(__file__).parent)!r}); "
        "import text; print(json.dumps(text.sizes()))"
    )
    with TemporaryDirectory() as folder:
        unpack_release(Path(folder))
        return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=folder))


if __name__ == "__main__":
    released = released_sizes()
    print(RATIOS)
    for what, size in sizes().items():
        print_ratio(f"{what}, to 0.1.0", size, released[what], "0.6", "characters")
    print_ratio("The tools' schemas, to their limit", schemas(), 5000, "1", "characters")
