"""examples/agent_loop.py, with OpenAI's own client and a transport that stays in this process."""

import asyncio
import json
import runpy
from pathlib import Path

import httpx2
from openai import AsyncOpenAI
from pydantic import TypeAdapter

from bythebook import AsyncEngine, Tool

take_turn = runpy.run_path(Path(__file__).parents[3] / "examples/agent_loop.py")["take_turn"]


def turn(route, engine, db, conversation, script, tools=(), history=None):
    def respond(request):
        asked = json.loads(request.content)
        shown = "\n".join(m.get("content", "") for m in asked["messages"])
        move = script.move(shown, [asked["tools"], *asked["messages"]])
        said = (
            {"content": move} if isinstance(move, str) else {"tool_calls": list(map(_call, move))}
        )
        return httpx2.Response(200, json={"choices": [{"message": {"role": "assistant", **said}}]})

    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    client = AsyncOpenAI(api_key="none", http_client=transport, max_retries=0)
    session, history = AsyncEngine(engine).session(conversation), [] if history is None else history
    own = [(Tool(f.__name__, f.__doc__, TypeAdapter(f).json_schema()), f) for f in tools]
    asyncio.run(take_turn(client, "scripted", session, history, "Go", own))


def _call(call):
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}
