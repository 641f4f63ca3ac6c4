import asyncio
import json

from pydantic_ai import Agent, models
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from bythebook.pydantic_ai import ByTheBook

models.ALLOW_MODEL_REQUESTS = False


def model(script):
    def parts(messages):
        move = script.move(
            "\n".join(str(getattr(p, "content", "")) for m in messages for p in m.parts)
        )
        return [move] if isinstance(move, str) else move

    async def respond(messages, _):
        return ModelResponse(
            [TextPart(p) if isinstance(p, str) else ToolCallPart(*p) for p in parts(messages)]
        )

    async def stream(messages, _):
        for n, part in enumerate(parts(messages)):
            if isinstance(part, str):
                yield part
            else:
                yield {
                    n: DeltaToolCall(part.tool, json.dumps(part.arguments), tool_call_id=part.id)
                }

    return FunctionModel(respond, stream_function=stream)


def run(route, agent, prompt="Go", **options):
    """Returns the output."""

    async def run_async():
        if route == "run":
            return (await agent.run(prompt, **options)).output
        async with getattr(agent, route)(prompt, **options) as running:
            if route == "run_stream":
                return await running.get_output()
            last = [each async for each in running][-1]
            return (running if route == "iter" else last).result.output

    if route == "run_sync":
        return agent.run_sync(prompt, **options).output
    return asyncio.run(run_async())


def turn(route, engine, db, conversation, script):
    agent = Agent(model(script), capabilities=[ByTheBook(engine)])
    assert run(route, agent, conversation_id=conversation) == script.moves[-1]
