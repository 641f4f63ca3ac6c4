"""The calls of a pydantic-ai run: of its tools, its external tools and its output functions."""

from dataclasses import dataclass, fields, is_dataclass, replace
from functools import partial
from typing import Any

import pydantic_ai as ai
from pydantic import BaseModel, RootModel
from pydantic_ai import AbstractToolset, RunContext, ToolsetTool
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.exceptions import SkipModelRequest
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolReturnPart
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext

from bythebook.adapters.hosts.endings import Ending, after_failure
from bythebook.adapters.hosts.frameworks.sessions import admit_remote_tools
from bythebook.adapters.hosts.frameworks.uses import ToolUse, record_a_no
from bythebook.adapters.hosts.payloads import mcp_name
from bythebook.aio import in_thread
from bythebook.session import Session


class Watch:
    """Of one run."""

    def __init__(self, session: Session, ours: set[str]) -> None:
        self.session, self.ours = session, ours
        self.elsewhere: dict[str | None, ToolUse] = {}  # calls whose results the application gives
        self.last_word: str | None = None

    def around(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return _Watched(toolset, self, set())

    def expect(self, history: list[ModelMessage]) -> None:
        """The calls that an earlier run ended on."""
        for part in (part for message in history for part in message.parts):
            if isinstance(part, ai.ToolCallPart) and part.tool_name not in self.ours:
                use = ToolUse(self.session, part.tool_name, part.args, part.tool_call_id)
                self.elsewhere[use.id] = use
            else:
                self.elsewhere.pop(getattr(part, "tool_call_id", None), None)

    async def before_request(self, ctx: RunContext[Any], request: ModelRequestContext) -> None:
        remote = request.model_request_parameters.native_tools
        reach = {tool.kind: tool.kind == "mcp_server" for tool in remote}
        await in_thread(admit_remote_tools, self.session, reach)
        for part in (part for message in request.messages[-2:] for part in message.parts):
            if isinstance(part, ToolReturnPart) and part.tool_call_id in self.elsewhere:
                await self._came_back(ctx, self.elsewhere.pop(part.tool_call_id), part)
        if text := self.last_word:
            self.last_word = None
            raise SkipModelRequest(ModelResponse([TextPart(text)]))

    async def output(
        self, ctx: RunContext[Any], about: OutputContext, given: Any, handler: Any
    ) -> Any:
        if not about.has_function:
            return await handler(given)
        call, name = about.tool_call, about.function_name or "final_result"
        if call and not call.tool_name.startswith("final_result"):
            name = call.tool_name
        told = (call.args, call.tool_call_id) if call else (given, None)
        use = ToolUse(self.session, name, *told)
        if ctx.partial_output:  # a stream has the function called on each part of its arguments
            if (await in_thread(self.session.explain, name, use.arguments)).rule:
                raise ai.ModelRetry("Only the whole call can be judged.")
            return await handler(given)
        if refusal := (await use.judge()).text:
            raise ai.ModelRetry(refusal)
        return await use.make(partial(handler, given), _ending)

    async def _came_back(self, ctx: RunContext[Any], use: ToolUse, part: ToolReturnPart) -> None:
        if part.outcome == "denied":
            return await in_thread(record_a_no, self.session, use.tool, use.arguments)
        is_known = part.outcome != "interrupted"
        ok = part.outcome == "success" or (after_failure(part.content) if is_known else None)
        await use.end(ok, part.content, made=part.outcome != "skipped")
        if use.news:
            ctx.enqueue(use.news)
        return None


@dataclass
class _Watched(ai.WrapperToolset[Any]):
    """Hooks run outside it, so it sees the arguments that a tool gets, and how it really ended."""

    watch: Watch
    external: set[str]

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """An external tool would be handed over unjudged. As a function, it is deferred after."""
        tools = dict(await super().get_tools(ctx))
        self.external = {name for name, tool in tools.items() if tool.tool_def.kind == "external"}
        for name in self.external:
            tools[name] = replace(
                tools[name], tool_def=replace(tools[name].tool_def, kind="function")
            )
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        watch, act = self.watch, partial(super().call_tool, name, tool_args, ctx, tool)
        if name in watch.ours:
            return await act()
        use = ToolUse(
            watch.session, _name(name, tool), _as_declared(tool_args, tool), ctx.tool_call_id
        )
        watch.elsewhere.pop(use.id, None)
        asking = "interrupt" if _can_pause(ctx) else "hold"
        verdict = await use.judge("approved" if ctx.tool_call_approved else asking)
        if verdict.decision == "deny":
            watch.last_word = verdict.text if verdict.ends_turn else watch.last_word
            raise ai.ToolFailed(verdict.text or "")  # unlike ModelRetry, it spends no retry
        try:
            if verdict.decision == "ask":
                raise ai.ApprovalRequired({"reason": verdict.text})
            if name in self.external:
                raise ai.CallDeferred
            result = await use.make(act, _ending, (ai.ApprovalRequired,), (ai.CallDeferred,))
        except (ai.ApprovalRequired, ai.CallDeferred):
            watch.elsewhere[use.id] = use
            raise
        if use.news:
            ctx.enqueue(use.news)
        return result


def _can_pause(ctx: RunContext[Any]) -> bool:
    outputs = ctx.agent and ctx.agent.output_type
    return (isinstance(outputs, list | tuple) and ai.DeferredToolRequests in outputs) or any(
        isinstance(each, HandleDeferredToolCalls) for each in ctx.capabilities.values()
    )


def _name(name: str, tool: ToolsetTool[Any]) -> str:
    """An MCP server goes by the id that it was given, or else by the name that it gives."""
    while inner := getattr(tool, "source_tool", None):
        tool = inner
    servers: list[Any] = []
    tool.toolset.apply(servers.append)
    if len(servers) != 1 or not hasattr(servers[0], "direct_call_tool"):
        return name
    own = getattr(getattr(servers[0], "server_info", None), "name", "server")
    return mcp_name(tool.tool_def.toolset_id or own, name)


def _ending(result: object) -> Ending:
    return True, result.return_value if isinstance(result, ai.ToolReturn) else result


def _as_declared(arguments: dict[str, Any], tool: ToolsetTool[Any]) -> object:
    """A function whose one parameter is an object is offered with that object's fields."""
    declared = tool.tool_def.parameters_json_schema.get("properties")
    if declared and len(arguments) == 1 and not arguments.keys() & declared.keys():
        return _whole(*arguments.values())
    return _whole(arguments)


def _whole(value: Any) -> Any:
    """A model's own JSON hides its secrets, and two calls that differ must not look alike.

    A default that is made anew each time is left out, or no call would be the approved one.
    """
    if isinstance(value, RootModel):
        return _whole(value.root)
    if isinstance(value, BaseModel):
        known, given = type(value).model_fields, value.model_fields_set
        made = {name for name in known.keys() - given if known[name].default_factory}
        value = {
            getattr(known.get(name), "alias", None) or name: each
            for name, each in value
            if not (each and name in made)
        }
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [*map(_whole, value)]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    return _whole(value.get_secret_value()) if hasattr(value, "get_secret_value") else value
