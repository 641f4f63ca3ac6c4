import asyncio

from agents import Agent, RunConfig, Usage, function_tool, set_tracing_disabled
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call

from bythebook.openai_agents import ByTheBook

set_tracing_disabled(True)


def model(script):
    def respond(asked):
        shown = "\n".join([asked.system_instructions or "", *map(_text, asked.input)])
        tools = [tool.name for tool in asked.tools]
        move = script.move(shown, [tools, asked.system_instructions, *asked.input])
        if isinstance(move, str):
            output = [assistant_message(move)]
        else:
            output = [function_call(c.tool, c.arguments, call_id=c.id) for c in move]
        usage = Usage(requests=1, total_tokens=10)
        return ModelStep(output, usage, response_id=f"response_{len(script.shown)}")

    return ScriptedModel([ModelStep.respond(respond)] * (len(script.moves) + 1))


def run(route, book, agent, given="Go", **options):
    async def run_streamed():
        stream = book.run_streamed(agent, given, **options)
        assert [event async for event in stream.stream_events()]
        return stream

    if route == "run_sync":
        return book.run_sync(agent, given, **options)
    return asyncio.run(book.run(agent, given, **options) if route == "run" else run_streamed())


def turn(route, engine, db, conversation, script, tools=(), history=None):
    history = [] if history is None else history
    agent = Agent(
        "Operator",
        instructions="Be brief.",
        model=model(script),
        tools=[*map(function_tool, tools)],
    )
    given, config = [*history, {"role": "user", "content": "Go"}], RunConfig(group_id=conversation)
    result = run(route, ByTheBook(engine), agent, given, run_config=config, max_turns=30)
    history[:] = result.to_input_list()
    assert result.final_output == script.moves[-1]


def _text(item):
    return str(item.get("output") or item.get("content") or "")
