"""The `scratchpad` tool: the agent's notes to its later self."""

from typing import Annotated

from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.operation import Text
from bythebook.domain.errors import Refused
from bythebook.domain.scratchpad import MOST_BYTES
from bythebook.domain.text import quoted
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.tools.handler import Arguments, Handler, Reply

MANUAL = f"""\
Notes that outlive your context, up to {MOST_BYTES:,} bytes.
- write, append: content. append adds no line break
- read, clear"""


class ScratchpadArguments(Arguments):
    content: Annotated[str | None, Text()] = None


def _write(dispatcher: Dispatcher, given: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(dispatcher, Scratchpad(dispatcher).write(_content(given), request_id=request_id))


def _append(dispatcher: Dispatcher, given: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(
        dispatcher, Scratchpad(dispatcher).append(_content(given), request_id=request_id)
    )


def _clear(dispatcher: Dispatcher, _: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(dispatcher, Scratchpad(dispatcher).clear(request_id=request_id))


def _read(dispatcher: Dispatcher, _: ScratchpadArguments, request_id: str | None) -> Reply:
    text = Scratchpad(dispatcher).read()
    lines = ["Scratchpad:", quoted(text)] if text else ["The scratchpad is empty."]
    return Reply(dispatcher.look(), lines, {"content": text, "bytes": len(text.encode())})


def _content(given: ScratchpadArguments) -> str:
    """A write that forgot its content must not wipe the notes."""
    if given.content is None:
        raise Refused("invalid_argument", "write and append need content. clear empties it.")
    return given.content


def _stored(dispatcher: Dispatcher, text: str) -> Reply:
    size = len(text.encode())
    line = f"The scratchpad holds {size:,} of {MOST_BYTES:,} bytes."
    return Reply(dispatcher.look(), [line], {"bytes": size})


HANDLER = Handler(
    "scratchpad",
    MANUAL,
    ScratchpadArguments,
    {"write": _write, "append": _append, "read": _read, "clear": _clear},
    for_sub_agents=True,
)
