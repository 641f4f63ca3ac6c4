"""The host's side of a tool call. It never raises, and goes by the locks last known if it must."""

import logging
from collections.abc import Mapping
from typing import Any

from bythebook.dispatch.transport import Transport
from bythebook.domain.calls import locks
from bythebook.domain.calls.patterns import ToolCall
from bythebook.domain.text import maybe_json
from bythebook.logs import log
from bythebook.projections.calls import STORE_AWAY
from bythebook.sessions import calls

_OWN_TOOLS = ("protocol", "todo", "skills", "scratchpad")


def before(
    transport: Transport, tool: str, args: object, call_id: str | None, cwd: str | None
) -> str | None:
    if _is_own(tool, args := _arguments(args)):
        return None
    try:
        return _keep(
            transport, calls.before_tool(transport, **_call(transport, tool, args, call_id, cwd))
        )
    except Exception as error:
        _log(transport, "call_not_judged", error)
    known = transport.known_locks.get(_key(transport), [])
    call = ToolCall(str(tool), args, cwd or transport.session.folder)
    return STORE_AWAY if locks.any_catches(known, call) else None


def after(
    transport: Transport,
    tool: str,
    args: object,
    ok: bool | None,
    result: object,
    call_id: str | None,
    cwd: str | None,
) -> str | None:
    if _is_own(tool, args := _arguments(args)):
        return None
    try:
        call = _call(transport, tool, args, call_id, cwd)
        return _keep(transport, calls.after_tool(transport, **call, ok=ok, result=result))
    except Exception as error:
        _log(transport, "call_not_recorded", error)
        return None


def learn_locks(transport: Transport, in_force: bool) -> None:
    """When a run with locks starts or ends, so that they are right if the store then goes away.

    If some are `in_force` and cannot be read, any call may be a locked one until they can.
    """
    try:
        _keep(transport, calls.read_locks(transport))
    except Exception as error:
        _log(transport, "locks_not_read", error)
        if in_force:
            transport.known_locks[_key(transport)] = [locks.Rule("*", {})]


def _keep(transport: Transport, verdict: calls.Verdict) -> str | None:
    text, locked = verdict
    if locked:
        transport.known_locks[_key(transport)] = locked
    else:
        transport.known_locks.pop(_key(transport), None)
    return text


def _call(
    transport: Transport, tool: str, args: Mapping[str, Any], call_id: str | None, cwd: str | None
) -> dict[str, Any]:
    witness = transport.session.witness or transport.steps.witness
    return {"tool": str(tool), "args": args, "call_id": call_id, "cwd": cwd, "witness": witness}


def _arguments(given: object) -> Mapping[str, Any]:
    return data if isinstance(data := maybe_json(given), Mapping) else {}


def _is_own(tool: str, args: Mapping[str, Any]) -> bool:
    """The log already has what the engine's own tools did."""
    return str(tool).rpartition("bythebook__")[2] in _OWN_TOOLS and "op" in args


def _key(transport: Transport) -> str:
    return f"{transport.session.user}/{transport.session.id}"


def _log(transport: Transport, what: str, error: Exception) -> None:
    code = getattr(error, "code", type(error).__name__)
    log(what, logging.WARNING, session=transport.session.id, code=code)
