import asyncio
import json

from pydantic_ai import Agent, capture_run_messages, models
from pydantic_ai.capabilities import Hooks
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from bythebook.pydantic_ai import ByTheBook

models.ALLOW_MODEL_REQUESTS = False


def model(script):
    def parts(messages, info):
        sent = [(p.part_kind, getattr(p, "content", "")) for m in messages for p in m.parts]
        request = [[tool.name for tool in info.function_tools], info.instructions, *sent]
        move = script.move("\n".join(str(content) for _, content in sent), request)
        return [move] if isinstance(move, str) else move

    async def respond(*asked):
        return ModelResponse(
            [TextPart(p) if isinstance(p, str) else ToolCallPart(*p) for p in parts(*asked)]
        )

    async def stream(*asked):
        for n, part in enumerate(parts(*asked)):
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


def turn(route, engine, db, conversation, script, tools=(), history=None):
    history = [] if history is None else history
    capabilities = [ByTheBook(engine), Hooks(tool_execute_error=_reported)]
    agent = Agent(model(script), instructions="Be brief.", tools=tools, capabilities=capabilities)
    with capture_run_messages() as messages:
        output = run(route, agent, conversation_id=conversation, message_history=history)
    history[:] = messages
    assert output == script.moves[-1]


def _reported(ctx, *, error, **_):
    return f"Error: {error}"
