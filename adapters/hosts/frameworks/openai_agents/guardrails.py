"""The guardrail through which a function tool's result brings the reminder."""

from typing import Any

from agents import (
    ItemHelpers,
    ToolGuardrailFunctionOutput,
    ToolOutputGuardrailData,
    tool_output_guardrail,
)

from bythebook.adapters.hosts.frameworks.openai_agents.conversation import (
    CURRENT,
    texts_of,
)
from bythebook.aio import in_thread


@tool_output_guardrail(name="bythebook")
async def bring_news(data: ToolOutputGuardrailData) -> ToolGuardrailFunctionOutput:
    """A guardrail adds text by putting a message in a result's place, which would lose an image."""
    conversation, sent = CURRENT.get(), _as_sent(data)
    parts = [] if isinstance(sent["output"], str) else sent["output"]
    if conversation and all("text" in part for part in parts):
        text = "\n".join(texts_of([sent]))
        if added := await in_thread(conversation.addition, text, None):
            return ToolGuardrailFunctionOutput.reject_content(f"{text}\n\n{added}")
    return ToolGuardrailFunctionOutput.allow()


def _as_sent(data: ToolOutputGuardrailData) -> Any:
    assert data.context.tool_call
    return ItemHelpers.tool_call_output_item(data.context.tool_call, data.output)
