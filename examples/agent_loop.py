"""An agent loop with no framework, on OpenAI's Chat Completions or any server that speaks it.

python examples/agent_loop.py MODEL "Tag release 1.2.0"
"""

import asyncio
import sys

from openai import AsyncOpenAI

from bythebook import AsyncEngine, AsyncSession

MOST_REQUESTS = 100  # in one turn


async def take_turn(
    client: AsyncOpenAI, model: str, session: AsyncSession, history: list, prompt: str
) -> str:
    tools = [tool.to_openai() for tool in await session.tools()]
    history.append({"role": "user", "content": prompt})
    await session.new_turn()
    for _ in range(MOST_REQUESTS):
        reminder = await session.reminder()  # sent with each request, and never kept
        messages = [*history, {"role": "system", "content": reminder}] if reminder else history
        reply = await client.chat.completions.create(model=model, messages=messages, tools=tools)
        message = reply.choices[0].message
        history.append(message.model_dump(exclude_none=True))
        if message.tool_calls:
            for call in message.tool_calls:
                result = await session.call(call.function.name, call.function.arguments)
                history.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
        elif nudge := await session.stop_nudge():
            history.append({"role": "user", "content": nudge})
        else:
            return message.content or ""
    raise RuntimeError(f"The turn had not ended after {MOST_REQUESTS} requests.")


async def main(model: str, prompt: str) -> None:
    async with AsyncEngine() as engine, AsyncOpenAI() as client:
        print(await take_turn(client, model, engine.session("agent-loop"), [], prompt))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
