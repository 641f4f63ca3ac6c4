"""Copies of an agent's own tools that ask before they act, and say how they ended.

They hold no session: each call finds its conversation, and outside one they are the plain tools.
"""

import re
import shlex
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, NoReturn

import agents
from agents import ShellResult, ToolGuardrailFunctionOutput
from agents.editor import ApplyPatchOperation, ApplyPatchResult
from agents.mcp import MCPServer
from agents.sandbox.capabilities import Capability
from agents.tool import _FailureHandlingFunctionToolInvoker
from mcp_types import CallToolResult, TextContent

from bythebook.adapters.hosts.endings import Ending, after_exit, after_failure
from bythebook.adapters.hosts.frameworks.openai_agents.conversation import (
    CURRENT,
    Conversation,
    received,
    texts_of,
)
from bythebook.adapters.hosts.frameworks.uses import ToolUse, settled
from bythebook.adapters.hosts.payloads import fields, mcp_name, translated
from bythebook.aio import in_thread
from bythebook.domain.errors import Refused
from bythebook.domain.text import maybe_json

# The tools that a sandbox agent is given as its run begins.
KINDS = {"exec_command": "Bash", "write_stdin": "Bash", "view_image": "Read", "apply_patch": "Edit"}
_SANDBOX_STATUS = re.compile(r"Process (?:exited with code (-?\d+)|running with session ID (\d+))")


def watched(given: Any, tells: bool) -> Any:
    """`tells` says whether its results bring our news, which is not for a sub-agent.

    A tool that OpenAI runs on its own machines is beyond our reach, and is given back as it is.
    """
    tool, told = getattr(given, "_watching", (given, None))
    if told == tells:  # the SDK refuses a change to the tools of an agent that is running
        return given
    twin: Any = _Server(tool, tells) if isinstance(tool, MCPServer) else copy(tool)
    match tool:
        case MCPServer():
            pass
        case Capability():
            twin.__class__ = _giving_watched_tools(type(tool), tells)
        case agents.FunctionTool():
            _watch_function(twin, tells)
        case agents.ShellTool(executor=execute) if execute:
            twin.executor = _shell(execute, lambda action: "\n".join(action.commands), tells)
        case agents.LocalShellTool():
            twin.executor = _shell(tool.executor, lambda action: shlex.join(action.command), tells)
        case agents.ApplyPatchTool():
            twin.editor = _Editor(tool.editor, tells)
        case agents.CustomTool():
            twin.on_invoke_tool = lambda context, text: _TEXT.make(
                tool.name, {"input": text}, lambda: tool.on_invoke_tool(context, text), tells
            )
        case agents.Handoff():
            twin.on_invoke_handoff = lambda context, given: _HANDOFF.make(
                tool.tool_name, given, lambda: tool.on_invoke_handoff(context, given), tells
            )
        case _:
            return tool
    vars(twin)["_watching"] = tool, tells
    return twin


@cache
def _giving_watched_tools(capability: Any, tells: bool) -> type:
    """It makes its tools once the sandbox is up, on a copy of itself."""

    def tools(self: Any) -> list[Any]:
        return [watched(tool, tells) for tool in capability.tools(self)]

    return type(capability.__name__, (capability,), {"tools": tools, "__module__": __name__})


def _watch_function(twin: agents.FunctionTool, tells: bool) -> None:
    """Ours stand nearest to the tool, so that no call is begun which the caller's own stop."""
    twin.tool_input_guardrails = [*(twin.tool_input_guardrails or []), _judge]
    if tells and twin.output_json_schema is None:
        twin.tool_output_guardrails = [*(twin.tool_output_guardrails or []), bring_news]
    # Further out, the SDK has turned errors and timeouts into results, which pass for successes.
    if isinstance(invoker := twin.on_invoke_tool, _FailureHandlingFunctionToolInvoker):
        invoker._invoke_tool_impl = _observing(invoker._invoke_tool_impl)
    else:
        twin.on_invoke_tool = _observing(invoker)


@agents.tool_input_guardrail(name="bythebook")
async def _judge(data: agents.ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    conversation = CURRENT.get()
    if conversation and (refusal := await conversation.refusal(_use(conversation, data.context))):
        return ToolGuardrailFunctionOutput.reject_content(refusal)
    return ToolGuardrailFunctionOutput.allow()


def _observing(invoke: Any) -> Any:
    async def observe(asked: Any, arguments: str) -> Any:
        if not (conversation := CURRENT.get()):
            return await invoke(asked, arguments)
        use = _use(conversation, asked)
        result = await use.make(partial(invoke, asked, arguments), partial(_ending, use))
        if use.tool.startswith("Bash:"):
            use = await _follow(conversation, use, str(result))
        conversation.news.append(use.news)
        return result

    vars(observe).update(getattr(invoke, "__dict__", {}))  # the SDK marks its functions
    return observe


def _use(conversation: Conversation, asked: Any) -> ToolUse:
    name = asked.tool_name
    given = maybe_json(received(asked.agent, name, asked.tool_arguments))
    tool, args = translated(KINDS.get(name), name, given)
    return ToolUse(conversation.session, tool, args, asked.tool_call_id, args.get("workdir"))


def _ending(use: ToolUse, result: object) -> Ending | None:
    if not use.tool.startswith("Bash:"):
        return True, result
    status = _SANDBOX_STATUS.search(str(result).partition("Output:")[0])
    if not status or use.tool == "Bash:write_stdin":  # whose exit code is another command's
        return None, None
    return (after_exit(int(status[1]), result), result) if status[1] else None


async def _follow(conversation: Conversation, use: ToolUse, result: str) -> ToolUse:
    """A sandbox's slow command ends in the result of `write_stdin`. Gives the call that ended."""
    code, handle = found.groups() if (found := _SANDBOX_STATUS.search(result)) else (None, None)
    if use.tool == "Bash:exec_command" and handle:
        conversation.running[handle] = use
    elif code and (polled := str(fields(use.arguments).get("session_id"))) in conversation.running:
        slow = conversation.running.pop(polled)
        await slow.end(after_exit(int(code), result), result)
        return slow
    return use


@agents.tool_output_guardrail(name="bythebook")
async def bring_news(data: agents.ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A guardrail adds text by putting a message in a result's place, which would lose an image."""
    assert data.context.tool_call
    sent: Any = agents.ItemHelpers.tool_call_output_item(data.context.tool_call, data.output)
    parts = [] if isinstance(sent["output"], str) else sent["output"]
    if (conversation := CURRENT.get()) and all("text" in part for part in parts):
        text = "\n".join(texts_of([sent]))
        if added := await in_thread(conversation.addition, text):
            return ToolGuardrailFunctionOutput.reject_content(f"{text}\n\n{added}")
    return ToolGuardrailFunctionOutput.allow()


@dataclass(frozen=True)
class _Kind:
    """How the results of one kind of tool are written and read."""

    refusal: Callable[[str], Any]
    outcome: Callable[[Any], Ending]
    extended: Callable[[Any, str], Any]

    async def make(self, tool: str, arguments: object, act: Callable[[], Any], tells: bool) -> Any:
        if not (conversation := CURRENT.get()):
            return await settled(act())
        use = ToolUse(conversation.session, tool, arguments)
        if refusal := await conversation.refusal(use):
            return self.refusal(refusal)
        result = await use.make(act, self.outcome)
        conversation.news.append(use.news)
        added = await in_thread(conversation.addition) if tells else ""
        return self.extended(result, added) if added else result


def _shell_outcome(result: object) -> Ending:
    """Plain text has no exit code, so it proves nothing."""
    ran = result.output if isinstance(result, ShellResult) else []
    oks = {after_exit(each.exit_code, each.stderr) for each in ran}
    # Of several commands, one that failed leaves the others done.
    return oks.pop() if len(oks) == 1 else None, "".join(each.stdout for each in ran)


def _shell_extended(result: ShellResult | str, text: str) -> ShellResult | str:
    if not isinstance(result, ShellResult):
        return f"{result}\n\n{text}"
    *earlier, last = result.output or [agents.ShellCommandOutput()]
    return replace(result, output=[*earlier, replace(last, stdout=f"{last.stdout}\n\n{text}")])


def _edit_extended(result: ApplyPatchResult | str | None, text: str) -> ApplyPatchResult:
    whole = result if isinstance(result, ApplyPatchResult) else ApplyPatchResult(output=result)
    return replace(whole, output=f"{whole.output or ''}\n\n{text}")


def _end_the_run(refusal: str) -> NoReturn:
    """A handoff can give only an agent, so there is no way to tell the model."""
    raise Refused("call_refused", refusal)


_HANDOFF = _Kind(_end_the_run, lambda _: (True, None), lambda agent, _: agent)
_TEXT = _Kind(str, lambda result: (True, result), "{}\n\n{}".format)
_SHELL = _Kind(str, _shell_outcome, _shell_extended)
_EDIT = _Kind(
    lambda text: ApplyPatchResult("failed", text),
    lambda result: (getattr(result, "status", None) != "failed", None),
    _edit_extended,
)
_MCP = _Kind(
    lambda text: CallToolResult(content=[TextContent(text=text)], is_error=True),
    lambda result: (not result.is_error or after_failure(result.content), result),
    lambda result, text: result.model_copy(
        update={"content": [*result.content, TextContent(text=text)]}
    ),
)


def _shell(execute: Any, line: Callable[[Any], str], tells: bool) -> Callable[[Any], Any]:
    return lambda request: _SHELL.make(
        "Bash", {"command": line(request.data.action)}, lambda: execute(request), tells
    )


class _Editor:
    def __init__(self, editor: Any, tells: bool) -> None:
        self._editor, self._tells = editor, tells

    def __getattr__(self, name: str) -> Any:
        apply = getattr(self._editor, name)
        if name not in ("create_file", "update_file", "delete_file"):
            return apply

        def edit(operation: ApplyPatchOperation) -> Any:
            paths = [*filter(None, [operation.path, operation.move_to])]
            given = {"file_path": paths if operation.move_to else operation.path}
            return _EDIT.make("Edit", given, lambda: apply(operation), self._tells)

        return edit


class _Server:
    """An MCP server's own result says whether a call failed. The SDK's tool for it does not."""

    def __init__(self, server: MCPServer, tells: bool) -> None:
        self._server, self._tells = server, tells

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The SDK asks, to know whether it can renew the connection."""
        return type(self._server)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._server, name)

    async def call_tool(self, name: str, arguments: Any, *more: Any, **options: Any) -> Any:
        act, server = partial(self._server.call_tool, name, arguments, *more, **options), self.name
        if ": " in server:  # it was given no name, so the SDK made one of its command or its URL
            server = getattr(self.session.server_info, "name", "server")
        return await _MCP.make(mcp_name(server, name), arguments, act, self._tells)
