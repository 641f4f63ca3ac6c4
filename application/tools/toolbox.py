"""Making a model's tool call. Whatever goes wrong, the model gets a result that it can act on."""

import logging
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ValidationError

from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.operation import (
    Mask,
    Operation,
    RequestId,
    problems_in,
    without_secrets,
)
from bythebook.dispatch.transport import Transport
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.logs import log
from bythebook.projections import guidance
from bythebook.runs.reports import CheckOrdered
from bythebook.sessions import attaching
from bythebook.sessions.executing import execute_here
from bythebook.tools import protocol, scratchpad, skills, todo
from bythebook.tools.arguments import as_meant, as_object
from bythebook.tools.handler import Handler, Reply, schema_of
from bythebook.tools.tool import TRY_AGAIN, Tool, ToolResult

_HANDLERS: dict[str, Handler[Any]] = {
    each.name: each for each in (skills.HANDLER, protocol.HANDLER, todo.HANDLER, scratchpad.HANDLER)
}


def offered(to_sub_agent: bool = False) -> list[Tool]:
    return [each.tool() for each in _HANDLERS.values() if each.for_sub_agents or not to_sub_agent]


class CallTool(Operation):
    """A model's tool call. A refusal is a result, and not an error."""

    tool: str
    arguments: Annotated[Any, BeforeValidator(as_object)] = None
    request_id: RequestId = None

    @property
    def is_execute(self) -> bool:
        op = self.arguments.get("op") if isinstance(self.arguments, Mapping) else None
        return (self.tool, op) == ("protocol", "execute")

    def with_files_read(self, transport: Transport) -> Self:
        """An engine that may run no commands reads no path for a model either."""
        paths = self.arguments.get("attach") if isinstance(self.arguments, Mapping) else None
        if self.tool != "todo" or transport.steps.runner is None or not isinstance(paths, list):
            return self
        if not all(isinstance(each, str) for each in paths):
            return self
        files = attaching.read(transport, paths)
        return self.model_copy(update={"arguments": {**self.arguments, "attach": files}})

    def masked(self, mask: Mask) -> Self:
        if self.tool not in _HANDLERS or not isinstance(self.arguments, Mapping):
            return self
        handler = _HANDLERS[self.tool]
        given = _fields(self.arguments, handler)  # JSON's escapes would hide a secret
        changed = without_secrets(handler.arguments, given, mask)
        return self.model_copy(update={"arguments": given | changed})

    def handle(self, dispatcher: Dispatcher) -> ToolResult:
        try:
            try:
                reply = _dispatch(dispatcher, self.tool, self.arguments, self.request_id)
            except CheckOrdered:
                raise
            except Refused as refusal:
                reply = Reply(dispatcher.look(), [f"Refused: {refusal}"], {}, refusal.code)
            text = "\n".join([*reply.lines, *_way_on(dispatcher, reply)])
            return ToolResult(reply.code is None, text, reply.data, reply.code)
        except CheckOrdered:  # on a server only: it is for the client, and not for its model
            raise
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
        made = CallTool(tool=str(tool), arguments=arguments, request_id=request_id)
        if made.is_execute:
            made = made.model_copy(update={"request_id": execute_here(transport, request_id)})
        return transport.send(made.with_files_read(transport))
    except Refused as refusal:
        text = f"Refused: {refusal}\nNext: put that right and call again, or tell the user."
        return ToolResult(False, text, code=refusal.code)
    except StoreUnavailable as error:
        return _unavailable(transport, error)


def _unavailable(transport: Transport, error: StoreUnavailable) -> ToolResult:
    log("store_unavailable", logging.WARNING, session=transport.session.id, code=error.code)
    return ToolResult(False, f"{error}\n{TRY_AGAIN}", code=error.code)


def _way_on(dispatcher: Dispatcher, reply: Reply) -> list[str]:
    now = reply.now
    if dispatcher.session.sub_agent and not now.plan.has_open_steps:
        return ['Next: nothing is open. Report back, or plan more with todo {"op": "set"}.']
    if now.run is None and reply.data.get("run_id"):
        return [guidance.after_the_end(now)]
    # A client whose token allows commands may still have them switched off.
    executes = dispatcher.executes(now) and reply.code != "commands_off"
    return [*(guidance.hold_lines(now.run) if now.run else []), guidance.next_call(now, executes)]


def _dispatch(
    dispatcher: Dispatcher, name: str, arguments: object, request_id: str | None
) -> Reply:
    handler = _HANDLERS.get(name)
    if handler is None:
        names = ", ".join(tool.name for tool in offered(bool(dispatcher.session.sub_agent)))
        raise Refused("unknown_tool", f"There is no tool {name!r:.50}. The tools are: {names}.")
    if not handler.for_sub_agents:
        dispatcher.session.require_main_agent()
    given = _fields(arguments, handler)
    op = given.pop("op", None)
    if not isinstance(op, str) or op not in handler.operations:
        raise Refused(
            "unknown_op", f"The op of {name} must be one of: {', '.join(handler.operations)}."
        )
    try:
        parsed = handler.arguments.model_validate(given)
    except ValidationError as error:
        known = ", ".join(handler.arguments.model_fields)
        message = f"{problems_in(error.errors())}. The arguments of {name} are: op, {known}."
        raise Refused("invalid_argument", message) from None
    return handler.operations[op](dispatcher, parsed, request_id)


def _fields(arguments: object, handler: Handler[Any]) -> dict[str, Any]:
    fields = arguments if arguments == "" else arguments or {}
    if not isinstance(fields, Mapping):
        raise Refused(
            "invalid_argument", 'Arguments are one JSON object, such as {"op": "status"}.'
        )
    model: type = handler.arguments
    return as_meant(fields, schema_of(model))
