"""Copies of an agent, and of those that it hands off to, with our tools and their own watched."""

from copy import copy
from typing import Any

from agents import Agent, FunctionTool, Handoff, RunContextWrapper, handoff
from agents.sandbox import SandboxAgent

from bythebook.adapters.hosts.frameworks.openai_agents.conversation import Instructions
from bythebook.adapters.hosts.frameworks.openai_agents.twins import bring_news, watched
from bythebook.adapters.hosts.frameworks.sessions import tools_beside
from bythebook.aio import in_thread
from bythebook.session import Session
from bythebook.tools.tool import Tool


class _OurTool(FunctionTool):
    _watching = ()  # the session hears of its calls anyway


class Equipment:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._copies: dict[int, Agent[Any]] = {}
        self._sub_agents: set[int] = set()

    def fit(self, agent: Agent[Any]) -> Agent[Any]:
        if isinstance(fitted_as := agent.instructions, Instructions):  # a result's `last_agent`
            if fitted_as.session is self._session and id(fitted_as.original) in self._copies:
                return agent
            agent = agent.clone(
                instructions=fitted_as.original.instructions,
                tool_use_behavior=fitted_as.original.tool_use_behavior,
                handoffs=fitted_as.original.handoffs,
                tools=[tool for tool in agent.tools if not isinstance(tool, _OurTool)],
            )
        if id(agent) not in self._copies:
            ours = tools_beside(self._session, (tool.name for tool in agent.tools))
            self._copies[id(agent)] = fitted = agent.clone(
                instructions=Instructions(agent, self._session)
            )
            fitted.handoffs = [
                self.fit(target) if isinstance(target, Agent) else self._leading_to_a_copy(target)
                for target in agent.handoffs
            ]
            self._watch(fitted, tells=True)
            fitted.tools += map(self._offer, ours)
        return self._copies[id(agent)]

    def _watch(self, agent: Agent[Any], tells: bool) -> None:
        agent.tools = [t if isinstance(t, _OurTool) else watched(t, tells) for t in agent.tools]
        agent.mcp_servers = [watched(server, tells) for server in agent.mcp_servers]
        offered = (handoff(each) if isinstance(each, Agent) else each for each in agent.handoffs)
        agent.handoffs = [watched(each, tells=False) for each in offered]
        if isinstance(agent, SandboxAgent):
            agent.capabilities = [watched(each, tells) for each in agent.capabilities]
        for tool in agent.tools:
            self._bind(getattr(tool, "_agent_instance", None))

    def _bind(self, sub_agent: object) -> None:
        """`as_tool` keeps its agent where no copy can be put, so the agent itself is changed."""
        if not isinstance(sub_agent, Agent) or id(sub_agent) in self._sub_agents:
            return
        self._sub_agents.add(id(sub_agent))
        self._watch(sub_agent, tells=False)
        for target in sub_agent.handoffs:
            reference = getattr(target, "_agent_ref", None)
            self._bind(reference() if reference else target)

    def _leading_to_a_copy(self, given: Handoff[Any, Any]) -> Handoff[Any, Any]:
        async def invoke(context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
            return await in_thread(self.fit, await given.on_invoke_handoff(context, arguments))

        redirected = copy(given)
        redirected.on_invoke_handoff = invoke
        return redirected

    def _offer(self, tool: Tool) -> FunctionTool:
        async def invoke(_: object, arguments: str) -> str:
            return (await in_thread(self._session.call, tool.name, arguments)).text

        return _OurTool(
            tool.name,
            tool.description,
            tool.schema,
            invoke,
            strict_json_schema=False,
            tool_output_guardrails=[bring_news],
        )
