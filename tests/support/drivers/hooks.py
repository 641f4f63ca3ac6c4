"""A coding agent's part, played by us: hook JSON on stdin, beside an MCP client."""

import asyncio
import json
import subprocess

from click.testing import CliRunner

from bythebook.adapters.cli.root import bythebook
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from support.helpers import BYTHEBOOK
from support.stdio import connect, connect_in_process, text_of

_PREFIXES = {"gemini": "mcp_bythebook_", "copilot": "bythebook-"}
_CALL_IDS = {"claude-code": "claudecode/toolUseId", "codex": "callId"}
_RESUBMIT_THE_GATES_TEXT = ("gemini", "copilot")


def turn(route, engine, db, conversation, script):
    host, is_piped, shown = route.removesuffix("-piped"), route.endswith("-piped"), []
    events = {kind: name for name, kind in reversed(HOSTS[host].events.items())}
    # The server's own idea of the session is stale, as it is after /clear.
    connection = (
        connect("--db", db, name=host, CLAUDE_CODE_SESSION_ID="old")
        if is_piped
        else connect_in_process(engine, "old", name=host)
    )

    def hook(kind, **fields):
        event = json.dumps({"hook_event_name": events[kind], "session_id": conversation, **fields})
        reply = json.loads(_printed(is_piped, ["hook", host, "--db", db], event) or "{}")
        holder = reply if host == "copilot" else reply.get("hookSpecificOutput", {})
        shown.extend(filter(None, [holder.get("additionalContext"), reply.get("reason")]))
        return reply

    async def use(client, call):
        tool = _PREFIXES.get(host, "mcp__bythebook__") + call.tool
        fields, meta = {"tool_name": tool, "tool_input": call.arguments}, {}
        if host in _CALL_IDS:
            fields["tool_use_id"] = meta[_CALL_IDS[host]] = call.id
        hook("before_tool", **fields)
        shown.append(text_of(await client.call_tool(call.tool, call.arguments, meta=meta)))
        fields |= _response(host, shown[-1])
        hook("after_tool", **fields)
        return fields

    async def take_turn():
        async with connection as client:
            hook("start", source="compact")
            hook("prompt", prompt="Go")
            while True:
                if not isinstance(move := script.move("\n".join(shown)), str):
                    calls = [await use(client, call) for call in move]
                    if "after_batch" in events:
                        hook("after_batch", tool_calls=calls)
                elif hook("stop").get("decision") != "block":
                    return
                elif host in _RESUBMIT_THE_GATES_TEXT:
                    hook("prompt", prompt=shown[-1])

    asyncio.run(take_turn())


def _response(host, text):
    parts = [{"type": "text", "text": text}]
    return {
        "claude-code": {"tool_response": parts},
        "codex": {"tool_response": {"content": parts}},
        "gemini": {"tool_response": {"llmContent": parts}},
        "copilot": {"tool_result": {"result_type": "success", "text_result_for_llm": text}},
    }[host]


def _printed(is_piped, arguments, event):
    if is_piped:
        return subprocess.check_output([BYTHEBOOK, *arguments], input=event, text=True)
    return CliRunner().invoke(bythebook, arguments, event, catch_exceptions=False).stdout
