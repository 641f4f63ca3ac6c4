"""Making a model's tool call. Whatever goes wrong, the model gets a result that it can act on."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, cast

from pydantic import ValidationError

from bythebook.dispatch import Dispatcher, RequestId, Transport, in_session
from bythebook.dispatch.arguments import problems_in, without_secrets
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.logs import log
from bythebook.lookup import visible_to
from bythebook.persistence.store import Query
from bythebook.projections import guidance
from bythebook.projections.tables import EntryRow
from bythebook.sessions import attaching
from bythebook.sessions.executing import execute_here
from bythebook.tools.handler import (
    Agent,
    Handler,
    Reply,
    as_meant,
    as_object,
    ops_of,
    schema_of,
    texts_of,
)
from bythebook.tools.protocol import ProtocolTool
from bythebook.tools.scratchpad import ScratchpadTool
from bythebook.tools.skills import SkillsTool
from bythebook.tools.todo import TodoTool
from bythebook.tools.tool import TRY_AGAIN, Tool, ToolResult

_FOR_SUB_AGENTS = (TodoTool, ScratchpadTool)
_HANDLERS = {each.NAME: each for each in (SkillsTool, ProtocolTool, *_FOR_SUB_AGENTS)}


def offered(to_sub_agent: bool = False) -> list[Tool]:
    handlers = _FOR_SUB_AGENTS if to_sub_agent else _HANDLERS.values()
    return [Tool(each.NAME, each.MANUAL, deepcopy(schema_of(each))) for each in handlers]


@in_session("GET /only-policies", key="only")
def has_only_policies(here: Dispatcher) -> int:
    """1 if the catalog has a policy and nothing else, and the session has no plan."""

    def has(kind: str) -> bool:
        where = [visible_to(here.user), (f"NOT retired AND kind {kind} 'policy'",)]
        return bool(here.repository.store.select(Query(EntryRow, where, None, limit=1)))

    return int(has("=") and not has("<>") and not here.look().plan.size)


def _starts_or_ends_a_run(given: Mapping[str, Any]) -> bool:
    op = isinstance(arguments := given.get("arguments"), Mapping) and arguments.get("op")
    return op in ("start", "finish", "cancel", "fail")


@in_session("POST /call", checks=True, files=True, checkout=_starts_or_ends_a_run)
def call_tool_with_reports(
    dispatcher: Dispatcher, tool: str, arguments: Any = None, request_id: RequestId = None
) -> ToolResult:
    """A model's tool call. A refusal is a result, and not an error."""
    try:
        agent = Agent(dispatcher, request_id)
        try:
            reply = _dispatch(agent, tool, as_object(arguments))
        except Refused as refusal:
            reply = Reply([f"Refused: {refusal}"], {}, dispatcher.look(), refusal.code)
        text = "\n".join([*reply.lines, *_way_on(agent, reply)])
        return ToolResult(reply.code is None, text, reply.data, reply.code)
    except StoreUnavailable as error:
        return _unavailable(dispatcher, error)
    except Exception as error:
        kind = type(error).__name__
        log("tool_crashed", logging.ERROR, session=dispatcher.session.id, error=kind)
        text = f"bythebook failed ({kind}).\n{TRY_AGAIN}"
        return ToolResult(False, text, code="internal_error")


def call(transport: Transport, tool: str, arguments: object, request_id: str | None) -> ToolResult:
    """Even a call that never reaches the dispatcher gets a result."""
    try:
        tool, arguments = str(tool), as_object(arguments)
        if isinstance(arguments, Mapping) and tool in _HANDLERS:
            if (tool, arguments.get("op")) == ("protocol", "execute"):
                request_id = execute_here(transport, request_id)
            arguments = _as_sent(transport, _HANDLERS[tool], arguments)
        return call_tool_with_reports(transport, tool, arguments, request_id)
    except Refused as refusal:
        text = f"Refused: {refusal}\nNext: put that right and call again, or tell the user."
        return ToolResult(False, text, code=refusal.code)
    except StoreUnavailable as error:
        return _unavailable(transport, error)


def _as_sent(transport: Transport, handler: type[Handler], given: Mapping[str, Any]) -> object:
    """Paths are read here, unless no commands may be run. A server is told no secret."""
    paths = given.get("attach") if handler is TodoTool and transport.steps.runner else None
    if isinstance(paths, list) and all(isinstance(each, str) for each in paths):
        given = {**given, "attach": attaching.read(transport, paths)}
    if not transport.server:
        return given
    # JSON's escapes would hide a secret.
    return without_secrets(
        texts_of(handler), _fields(given, handler), transport.steps.secrets.now()
    )


def _unavailable(transport: Transport, error: StoreUnavailable) -> ToolResult:
    log("store_unavailable", logging.WARNING, session=transport.session.id, code=error.code)
    return ToolResult(False, f"{error}\n{TRY_AGAIN}", code=error.code)


def _way_on(agent: Agent, reply: Reply) -> list[str]:
    dispatcher, now = agent.here, reply.now or agent.now
    if dispatcher.session.sub_agent and not now.plan.has_open_steps:
        return ['Next: nothing is open. Report back, or plan more with todo {"op": "set"}.']
    if now.run is None and reply.data.get("run_id"):
        return [guidance.after_the_end(now)]
    # A client whose token allows commands may still have them switched off.
    executes = dispatcher.executes(now) and reply.code != "commands_off"
    return [*(guidance.hold_lines(now.run) if now.run else []), guidance.next_call(now, executes)]


def _dispatch(agent: Agent, name: str, arguments: object) -> Reply:
    handler, session = _HANDLERS.get(name), agent.here.session
    if handler is None:
        names = ", ".join(tool.name for tool in offered(bool(session.sub_agent)))
        raise Refused("unknown_tool", f"There is no tool {name!r:.50}. The tools are: {names}.")
    if handler not in _FOR_SUB_AGENTS:
        session.require_main_agent()
    given = _fields(arguments, handler)
    if (op := given.pop("op", None)) not in (ops := ops_of(handler)):
        raise Refused("unknown_op", f"The op of {name} must be one of: {', '.join(ops)}.")
    try:
        parsed = handler.model_validate(given)
    except ValidationError as error:
        known = ", ".join(handler.model_fields)
        message = f"{problems_in(error.errors())}. The arguments of {name} are: op, {known}."
        raise Refused("invalid_argument", message) from None
    return cast("Reply", getattr(parsed, op)(agent))


def _fields(arguments: object, handler: type[Handler]) -> dict[str, Any]:
    fields = arguments if arguments == "" else arguments or {}
    if not isinstance(fields, Mapping):
        raise Refused(
            "invalid_argument", 'Arguments are one JSON object, such as {"op": "status"}.'
        )
    return as_meant(fields, schema_of(handler))
