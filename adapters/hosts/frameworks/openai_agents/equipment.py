"""Copies of an agent, and of those that it hands off to, with one session's tools and reminder.

An agent that is used as a tool is not copied, so it gets neither.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper

from bythebook.adapters.hosts.frameworks.sessions import tools_beside, warn_of_escape
from bythebook.aio import in_thread
from bythebook.sessions.session import Session
from bythebook.tools.tool import Tool

_GATED = ContextVar("bythebook_gated", default=False)


@contextmanager
def behind_the_gate() -> Iterator[None]:
    token = _GATED.set(True)
    try:
        yield
    finally:
        _GATED.reset(token)


@dataclass
class _Instructions:
    """The agent's own, then the reminder. Unlike input items, they are never stored."""

    original: Agent[Any]
    session: Session

    async def __call__(self, context: RunContextWrapper[Any], agent: Agent[Any]) -> Any:
        own = await self.original.get_system_prompt(context)
        reminder = await in_thread(self.session.reminder)
        if reminder and not _GATED.get():
            warn_of_escape(
                self.session, "its agent was given to Runner. Run it through ByTheBook instead."
            )
        return "\n\n".join(filter(None, [own, reminder])) or None


class _OurTool(FunctionTool):
    pass


def is_equipped(agent: Agent[Any]) -> bool:
    return isinstance(agent.instructions, _Instructions)


class Equipment:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._copies: dict[int, Agent[Any]] = {}
        self._in_order = asyncio.Lock()  # the SDK starts one response's calls all at once

    def fit(self, agent: Agent[Any]) -> Agent[Any]:
        if isinstance(fitted_as := agent.instructions, _Instructions):  # a result's `last_agent`
            if fitted_as.session is self._session and id(fitted_as.original) in self._copies:
                return agent
            agent = agent.clone(
                instructions=fitted_as.original.instructions,
                handoffs=fitted_as.original.handoffs,
                tools=[tool for tool in agent.tools if not isinstance(tool, _OurTool)],
            )
        if id(agent) not in self._copies:
            ours = tools_beside(self._session, (tool.name for tool in agent.tools))
            self._copies[id(agent)] = fitted = agent.clone(
                instructions=_Instructions(agent, self._session),
                tools=[*agent.tools, *map(self._offer, ours)],
            )
            fitted.handoffs = [
                self.fit(target) if isinstance(target, Agent) else self._leading_to_a_copy(target)
                for target in agent.handoffs
            ]
        return self._copies[id(agent)]

    def _leading_to_a_copy(self, handoff: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return await in_thread(self.fit, await handoff.on_invoke_handoff(context, arguments))

        redirected = copy(handoff)
        redirected.on_invoke_handoff = invoke
        return redirected

    def _offer(self, tool: Tool) -> FunctionTool:
        async def invoke(_: object, arguments: str) -> str:
            async with self._in_order:
                return (await in_thread(self._session.call, tool.name, arguments)).text

        return _OurTool(tool.name, tool.description, tool.schema, invoke, strict_json_schema=False)
