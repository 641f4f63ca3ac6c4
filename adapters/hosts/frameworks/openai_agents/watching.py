"""Copies of an agent's own tools that ask before they act, and say how they ended.

They hold no session: each call finds its conversation, and outside one they are the plain tools.
"""

import shlex
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

from agents import (
    ApplyPatchTool,
    CustomTool,
    FunctionTool,
    LocalShellTool,
    ShellCommandOutput,
    ShellResult,
    ShellTool,
)
from agents.editor import ApplyPatchOperation, ApplyPatchResult
from agents.mcp import MCPServer
from mcp_types import CallToolResult, TextContent

from bythebook.adapters.hosts.frameworks.calls import Call
from bythebook.adapters.hosts.frameworks.openai_agents.conversation import CURRENT, settled
from bythebook.adapters.hosts.frameworks.openai_agents.guardrails import add_guardrails
from bythebook.aio import in_thread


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
        case FunctionTool():
            add_guardrails(twin, tool, tells)
        case ShellTool(executor=execute) if execute:
            twin.executor = _shell(execute, lambda action: "\n".join(action.commands), tells)
        case LocalShellTool():
            twin.executor = _shell(tool.executor, lambda action: shlex.join(action.command), tells)
        case ApplyPatchTool():
            twin.editor = _Editor(tool.editor, tells)
        case CustomTool():
            twin.on_invoke_tool = lambda context, text: _TEXT.make(
                tool.name, {"input": text}, lambda: tool.on_invoke_tool(context, text), tells
            )
        case _:
            return tool
    twin._watching = tool, tells
    return twin


@dataclass(frozen=True)
class _Kind:
    """How the results of one kind of tool are written and read."""

    refusal: Callable[[str], Any]
    outcome: Callable[[Any], tuple[bool | None, object]]  # whether it worked, if known, and data
    extended: Callable[[Any, str], Any]

    async def make(self, tool: str, arguments: object, act: Callable[[], Any], tells: bool) -> Any:
        if not (conversation := CURRENT.get()):
            return await settled(act())
        call = Call(conversation.session, tool, arguments)
        if refusal := await in_thread(call.begin):
            return self.refusal(refusal)
        try:
            result = await settled(act())
        except Exception:
            await in_thread(call.end, ok=False)
            raise
        news = await in_thread(call.end, *self.outcome(result))
        if not tells:
            return result
        added = await in_thread(conversation.addition, "", news)
        return self.extended(result, added) if added else result


def _shell_outcome(result: object) -> tuple[bool | None, object]:
    """Plain text has no exit code, so it proves nothing."""
    codes = [each.exit_code for each in result.output] if isinstance(result, ShellResult) else []
    return not any(codes) if codes and None not in codes else None, None


def _shell_extended(result: ShellResult | str, text: str) -> ShellResult | str:
    if not isinstance(result, ShellResult):
        return f"{result}\n\n{text}"
    *earlier, last = result.output or [ShellCommandOutput()]
    return replace(result, output=[*earlier, replace(last, stdout=f"{last.stdout}\n\n{text}")])


def _edit_extended(result: ApplyPatchResult | str | None, text: str) -> ApplyPatchResult:
    whole = result if isinstance(result, ApplyPatchResult) else ApplyPatchResult(output=result)
    return replace(whole, output=f"{whole.output or ''}\n\n{text}")


def _mcp_outcome(result: CallToolResult) -> tuple[bool, object]:
    texts = [part.text for part in result.content if isinstance(part, TextContent)]
    return not result.is_error, result.structured_content or "\n".join(texts)


_TEXT = _Kind(str, lambda result: (True, result), "{}\n\n{}".format)
_SHELL = _Kind(str, _shell_outcome, _shell_extended)
_EDIT = _Kind(
    lambda text: ApplyPatchResult("failed", text),
    lambda result: (getattr(result, "status", None) != "failed", None),
    _edit_extended,
)
_MCP = _Kind(
    lambda text: CallToolResult(content=[TextContent(text=text)], is_error=True),
    _mcp_outcome,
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

        def edit(operation: ApplyPatchOperation, path: str, *more: str) -> Any:
            def act() -> Any:
                return edit(operation, *more) if more else apply(operation)

            return _EDIT.make("Edit", {"file_path": path}, act, self._tells and not more)

        # A move is an edit of both places.
        return lambda operation: edit(operation, *filter(None, [operation.path, operation.move_to]))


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
        def act() -> Any:
            return self._server.call_tool(name, arguments, *more, **options)

        return await _MCP.make(name, arguments, act, self._tells)
