"""An agent loop with no framework, on OpenAI's Chat Completions or any server that speaks it.

python examples/agent_loop.py MODEL "Tag release 1.2.0"
"""

import asyncio
import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from openai import AsyncOpenAI

from bythebook import AsyncEngine, AsyncSession, Tool, is_news

MOST_REQUESTS = 100  # in one turn


async def take_turn(
    client: AsyncOpenAI,
    model: str,
    session: AsyncSession,
    history: list,
    prompt: str,
    own_tools: Sequence[tuple[Tool, Callable]] = (),
) -> str:
    session = session.watched()  # a promise to call before_tool and after_tool
    functions = {tool.name: function for tool, function in own_tools}
    tools = [tool.to_openai() for tool in [*await session.tools(), *dict(own_tools)]]
    history.append({"role": "user", "content": prompt})
    await session.new_turn()
    for _ in range(MOST_REQUESTS):
        reminder = await session.reminder()
        if reminder and is_news(reminder, (each.get("content", "") for each in history)):
            history.append({"role": "user", "content": reminder})
        reply = await client.chat.completions.create(model=model, messages=history, tools=tools)
        message = reply.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        if message.tool_calls:
            for call in message.tool_calls:  # in order, since each may unlock the next
                if function := functions.get(call.function.name):
                    text = await call_own(session, function, call)
                else:
                    text = (await session.call(call.function.name, call.function.arguments)).text
                history.append({"role": "tool", "tool_call_id": call.id, "content": text})
        elif nudge := await session.stop_nudge():
            history.append({"role": "user", "content": nudge})
        else:
            return message.content or ""
    raise RuntimeError(f"The turn had not ended after {MOST_REQUESTS} requests.")


async def call_own(session: AsyncSession, function: Callable, call) -> str:
    name = call.function.name
    try:
        arguments = dict(json.loads(call.function.arguments))
    except (ValueError, TypeError):
        return "The arguments must be one JSON object."
    if refusal := await session.before_tool(name, arguments, call_id=call.id):
        return refusal
    try:
        ok, result = True, await asyncio.to_thread(function, **arguments)
    except (
        Exception
    ) as error:  # it may have acted first. Give False for errors that show it did not
        ok, result = None, {"error": str(error)}
    news = await session.after_tool(name, arguments, ok, result, call_id=call.id)
    return "\n\n".join(filter(None, [json.dumps(result), news]))


def list_files() -> list[str]:
    return sorted(path.name for path in Path().iterdir())


async def main(model: str, prompt: str) -> None:
    listing = Tool("list_files", "Lists the working folder.", {"type": "object", "properties": {}})
    async with AsyncEngine() as engine, AsyncOpenAI() as client:
        session = engine.session("agent-loop")
        print(await take_turn(client, model, session, [], prompt, [(listing, list_files)]))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
