"""Making a model's tool call. Whatever goes wrong, the model gets a result that it can act on."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import one_line
from bythebook.logs import log
from bythebook.projections import guidance
from bythebook.projections.guidance import SessionState
from bythebook.runs.reports import CheckOrdered
from bythebook.sessions.desk import Desk
from bythebook.tools import protocol, scratchpad, skills, todo
from bythebook.tools.handler import Handler, Reply
from bythebook.tools.tool import TRY_AGAIN, Tool, ToolResult

_HANDLERS: dict[str, Handler[Any]] = {
    each.name: each for each in (skills.HANDLER, protocol.HANDLER, todo.HANDLER, scratchpad.HANDLER)
}


def offered(to_sub_agent: bool = False) -> list[Tool]:
    return [each.tool() for each in _HANDLERS.values() if each.for_sub_agents or not to_sub_agent]


def call(desk: Desk, name: str, arguments: object, request_id: str | None) -> ToolResult:
    try:
        try:
            reply = _dispatch(desk, name, arguments, request_id)
        except CheckOrdered:
            raise
        except Refused as refusal:
            reply = Reply(desk.look(), [f"Refused: {refusal}"], {}, refusal.code)
        text = "\n".join([*reply.lines, *_way_on(desk, reply.now)])
        return ToolResult(reply.code is None, text, reply.data, reply.code)
    except CheckOrdered:  # on a server only: it is for the remote client, and not for its model
        raise
    except StoreUnavailable as error:
        log("store_unavailable", logging.WARNING, session=desk.session_id, code=error.code)
        return ToolResult(False, f"{error}\n{TRY_AGAIN}", code=error.code)
    except Exception as error:
        kind = type(error).__name__
        log("tool_crashed", logging.ERROR, session=desk.session_id, error=kind)
        return ToolResult(False, f"bythebook failed ({kind}).\n{TRY_AGAIN}", code="internal_error")


def _way_on(desk: Desk, now: SessionState) -> list[str]:
    if desk.sub_agent and not now.plan.has_open_steps:
        return ['Next: nothing is open. Report back, or plan more with todo {"op": "set"}.']
    return [*(guidance.hold_lines(now.run) if now.run else []), guidance.next_call(now)]


def _dispatch(desk: Desk, name: str, arguments: object, request_id: str | None) -> Reply:
    handler = _HANDLERS.get(name) if isinstance(name, str) else None
    if handler is None:
        names = ", ".join(tool.name for tool in offered(bool(desk.sub_agent)))
        raise Refused("unknown_tool", f"There is no tool {name!r:.50}. The tools are: {names}.")
    if not handler.for_sub_agents:
        desk.require_main_agent()
    given = _fields(arguments)
    op = given.pop("op", None)
    if not isinstance(op, str) or op not in handler.operations:
        raise Refused(
            "unknown_op", f"The op of {name} must be one of: {', '.join(handler.operations)}."
        )
    try:
        parsed = handler.arguments.model_validate(given)
    except ValidationError as error:
        problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:5]]
        known = ", ".join(handler.arguments.model_fields)
        message = f"{one_line('; '.join(problems), 600)}. The arguments of {name} are: op, {known}."
        raise Refused("invalid_argument", message) from None
    return handler.operations[op](desk, parsed, request_id)


def _fields(arguments: object) -> dict[str, Any]:
    """Some hosts make a model send null for every argument that it does not use."""
    try:
        fields = json.loads(arguments) if isinstance(arguments, str | bytes) else arguments or {}
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, Mapping):
        raise Refused(
            "invalid_argument", 'Arguments are one JSON object, such as {"op": "status"}.'
        )
    return {name: value for name, value in fields.items() if value is not None}
