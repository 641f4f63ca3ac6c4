"""The agent's tools as MCP describes them and their results."""

from collections import deque

import mcp_types as types

from bythebook.projections.repeats import is_news
from bythebook.session import Session
from bythebook.tools.tool import ToolResult

# Only `protocol` executes a step's command. The others touch nothing but the store and run checks.
_ACTS_ON_THE_WORLD = {"protocol"}

_RESULT = {
    "type": "object",
    "properties": {
        "ok": {"type": "boolean"},
        "text": {"type": "string"},
        "data": {"type": "object"},
        "code": {"type": ["string", "null"]},
        "reminder": {"type": "string"},
    },
    "required": ["ok", "text", "data", "code"],
}


def listed(session: Session, structured: bool) -> types.ListToolsResult:
    return types.ListToolsResult(
        tools=[
            types.Tool(
                name=tool.name,
                description=tool.description,
                input_schema=tool.schema,
                output_schema=_RESULT if structured else None,
                annotations=types.ToolAnnotations(
                    read_only_hint=False,
                    destructive_hint=tool.name in _ACTS_ON_THE_WORLD,
                    open_world_hint=tool.name in _ACTS_ON_THE_WORLD,
                ),
                _meta={"anthropic/alwaysLoad": True},  # or Claude Code hides it behind a search
            )
            for tool in session.tools()
        ]
    )


def answer(
    session: Session, result: ToolResult, told: deque[str] | None, structured: bool
) -> types.CallToolResult:
    """MCP cannot push a reminder, so results carry it: whole if it is news, or else its heading.

    `told` has the latest results, and is None if the host gives the reminder. Clients show either
    form of a result, so both have it.
    """
    shown = reminder = None
    if told is not None and result.code != "store_unavailable" and (reminder := session.reminder()):
        # A model that is refused may have lost its way.
        is_whole = not result.ok or is_news(reminder, [*told, result.text])
        told.append(f"{result.text}\n{reminder}" if is_whole else result.text)
        shown = reminder if is_whole else reminder.partition("\n")[0]
    fields = result.to_dict() | ({"reminder": reminder} if reminder else {})
    return types.CallToolResult(
        content=[types.TextContent(text=text) for text in (result.text, shown) if text],
        structured_content=fields if structured else None,
        is_error=not result.ok,
    )
