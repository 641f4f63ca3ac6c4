"""The guardrails through which a function tool is watched, and its result brings our news."""

from typing import Any
from weakref import WeakKeyDictionary

from agents import (
    FunctionTool,
    ItemHelpers,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrailData,
    ToolOutputGuardrailData,
    tool_input_guardrail,
    tool_output_guardrail,
)
from agents.tool import (
    default_tool_timeout_error_message,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)

from bythebook.adapters.hosts.frameworks.calls import Call
from bythebook.adapters.hosts.frameworks.openai_agents.conversation import (
    CURRENT,
    settled,
    texts_of,
)
from bythebook.aio import in_thread

# Both are keyed by the context, which the SDK makes for each call.
_begun: WeakKeyDictionary[object, Call] = WeakKeyDictionary()
_news: WeakKeyDictionary[object, str | None] = WeakKeyDictionary()


def add_guardrails(twin: FunctionTool, tool: FunctionTool, tells: bool) -> None:
    """Ours stand nearest to the tool, so that no call is begun which the caller's own stop."""
    twin.tool_input_guardrails = [*(tool.tool_input_guardrails or []), _begin]
    twin.tool_output_guardrails = [_end, *(tool.tool_output_guardrails or [])]
    if tells and tool.output_json_schema is None:
        twin.tool_output_guardrails.append(bring_news)

    # The SDK turns errors and timeouts into results, which would pass for successes.
    async def on_error(context: Any, error: Exception) -> Any:
        if (call := _begun.pop(context, None)) and not hasattr(error, "cancelled_error"):
            await in_thread(call.end, ok=False)
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )

    async def on_timeout(context: Any, error: Exception) -> Any:
        _begun.pop(context, None)
        if tool.timeout_error_function:
            return await settled(tool.timeout_error_function(context, error))
        seconds = tool.timeout_seconds or 0
        return default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=seconds)

    set_function_tool_failure_error_function(twin, on_error)
    twin.timeout_error_function = on_timeout


@tool_input_guardrail(name="bythebook")
async def _begin(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
    if conversation := CURRENT.get():
        asked = data.context
        call = Call(conversation.session, asked.tool_name, asked.tool_arguments, asked.tool_call_id)
        if refusal := await in_thread(call.begin):
            return ToolGuardrailFunctionOutput.reject_content(refusal)
        _begun[asked] = call
    return ToolGuardrailFunctionOutput.allow()


@tool_output_guardrail(name="bythebook")
async def _end(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    if call := _begun.pop(data.context, None):
        sent = _as_sent(data)
        result = data.output if isinstance(sent["output"], str) else "\n".join(texts_of([sent]))
        _news[data.context] = await in_thread(call.end, True, result)
    return ToolGuardrailFunctionOutput.allow()


@tool_output_guardrail(name="bythebook")
async def bring_news(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A guardrail adds text by putting a message in a result's place, which would lose an image."""
    conversation, sent = CURRENT.get(), _as_sent(data)
    parts = [] if isinstance(sent["output"], str) else sent["output"]
    if conversation and all("text" in part for part in parts):
        text = "\n".join(texts_of([sent]))
        if added := await in_thread(conversation.addition, text, _news.pop(data.context, None)):
            return ToolGuardrailFunctionOutput.reject_content(f"{text}\n\n{added}")
    return ToolGuardrailFunctionOutput.allow()


def _as_sent(data: ToolOutputGuardrailData) -> Any:
    assert data.context.tool_call
    return ItemHelpers.tool_call_output_item(data.context.tool_call, data.output)
