import asyncio
from typing import Any

import langsmith
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langchain_core.utils.function_calling import convert_to_openai_tool

from bythebook.langchain import ByTheBook

langsmith.configure(enabled=False)


class Model(BaseChatModel):
    """LangChain's own fake models neither take tools nor show what they were sent."""

    script: Any
    offered: list = []  # noqa: RUF012 (pydantic copies it)
    _llm_type = "scripted"

    def bind_tools(self, tools, **_):
        self.offered = [convert_to_openai_tool(tool) for tool in tools]
        return self

    def _generate(self, messages, *_, **__):
        request = [self.offered, *convert_to_openai_messages(messages)]
        move = self.script.move("\n".join(message.text for message in messages), request)
        if isinstance(move, str):
            message = AIMessage(move)
        else:
            calls = [{"name": c.tool, "args": c.arguments, "id": c.id} for c in move]
            message = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


def run(route, agent, conversation="chat", given=None):
    """Returns the last state."""
    arguments = given or {"messages": ["Go"]}, {"configurable": {"thread_id": conversation}}

    async def astream():
        return [state async for state in agent.astream(*arguments, stream_mode="values")][-1]

    return {
        "invoke": lambda: agent.invoke(*arguments),
        "ainvoke": lambda: asyncio.run(agent.ainvoke(*arguments)),
        "stream": lambda: list(agent.stream(*arguments, stream_mode="values"))[-1],
        "astream": lambda: asyncio.run(astream()),
    }[route]()


def turn(route, engine, db, conversation, script, tools=(), history=None):
    history = [] if history is None else history
    agent = create_agent(
        Model(script=script),
        list(map(tool, tools)),
        system_prompt="Be brief.",
        middleware=[ToolRetryMiddleware(max_retries=0), ByTheBook(engine)],  # it reports errors
    )
    history[:] = run(route, agent, conversation, {"messages": [*history, "Go"]})["messages"]
    assert history[-1].text == script.moves[-1]
