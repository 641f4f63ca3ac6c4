"""examples/agent_loop.py, with OpenAI's own client and a transport that stays in this process."""

import asyncio
import json
import runpy
from pathlib import Path

import httpx2
from openai import AsyncOpenAI

from bythebook import AsyncEngine

take_turn = runpy.run_path(Path(__file__).parents[3] / "examples/agent_loop.py")["take_turn"]


def turn(route, engine, db, conversation, script):
    def respond(request):
        asked = json.loads(request.content)
        move = script.move("\n".join(m.get("content", "") for m in asked["messages"]))
        said = (
            {"content": move} if isinstance(move, str) else {"tool_calls": list(map(_call, move))}
        )
        return httpx2.Response(200, json={"choices": [{"message": {"role": "assistant", **said}}]})

    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(respond))
    client = AsyncOpenAI(api_key="none", http_client=transport, max_retries=0)
    asyncio.run(take_turn(client, "scripted", AsyncEngine(engine).session(conversation), [], "Go"))


def _call(call):
    function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
    return {"id": call.id, "type": "function", "function": function}
