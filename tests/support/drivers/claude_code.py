"""Claude Code's part, played as it is documented: hook JSON on a pipe, beside an MCP client."""

import asyncio
import json
import subprocess

from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from support.helpers import BYTHEBOOK
from support.stdio import connect, connect_in_process, text_of


def turn(route, engine, db, conversation, script):
    shown = []
    # The server's own idea of the session is stale, as it is after /clear.
    if route == "piped":
        connection = connect("--db", db, name="claude-code", CLAUDE_CODE_SESSION_ID="old")
    else:
        connection = connect_in_process(engine, "old", name="claude-code")

    def hook(name, **fields):
        event = json.dumps({"hook_event_name": name, "session_id": conversation, **fields})
        reply = json.loads(_printed(route, ["hook", "claude-code", "--db", db], event) or "{}")
        context = reply.get("hookSpecificOutput", {}).get("additionalContext")
        shown.extend(filter(None, [context, reply.get("reason")]))
        return reply

    async def use(client, call):
        tool = f"mcp__bythebook__{call.tool}"
        fields = {"tool_name": tool, "tool_input": call.arguments, "tool_use_id": call.id}
        hook("PreToolUse", **fields)
        meta = {"claudecode/toolUseId": call.id}
        shown.append(text_of(await client.call_tool(call.tool, call.arguments, meta=meta)))
        return fields | {"tool_response": shown[-1]}

    async def take_turn():
        async with connection as client:
            hook("SessionStart", source="compact")
            hook("UserPromptSubmit", prompt="Go")
            blocked = False
            while True:
                if not isinstance(move := script.move("\n".join(shown)), str):
                    hook("PostToolBatch", tool_calls=[await use(client, call) for call in move])
                elif hook("Stop", stop_hook_active=blocked).get("decision") == "block":
                    blocked = True
                else:
                    return

    asyncio.run(take_turn())


def _printed(route, arguments, event):
    if route == "piped":
        return subprocess.check_output([BYTHEBOOK, *arguments], input=event, text=True)
    return CliRunner().invoke(bythebook, arguments, event, catch_exceptions=False).stdout
