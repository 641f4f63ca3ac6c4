"""The `scratchpad` tool: the agent's notes to its later self."""

from bythebook.domain.errors import Refused
from bythebook.domain.scratchpad import MOST_BYTES
from bythebook.domain.text import quoted
from bythebook.sessions.desk import Desk
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.tools.handler import Arguments, Handler, Reply

MANUAL = f"""\
Notes that outlive your context, up to {MOST_BYTES:,} bytes.
- write, append: content. append adds no line break
- read, clear"""


class ScratchpadArguments(Arguments):
    content: str | None = None


def _write(desk: Desk, given: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(desk, Scratchpad(desk).write(_content(given), request_id=request_id))


def _append(desk: Desk, given: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(desk, Scratchpad(desk).append(_content(given), request_id=request_id))


def _clear(desk: Desk, _: ScratchpadArguments, request_id: str | None) -> Reply:
    return _stored(desk, Scratchpad(desk).clear(request_id=request_id))


def _read(desk: Desk, _: ScratchpadArguments, request_id: str | None) -> Reply:
    text = Scratchpad(desk).read()
    lines = ["Scratchpad:", quoted(text)] if text else ["The scratchpad is empty."]
    return Reply(desk.look(), lines, {"content": text, "bytes": len(text.encode())})


def _content(given: ScratchpadArguments) -> str:
    """A write that forgot its content must not wipe the notes."""
    if given.content is None:
        raise Refused("invalid_argument", "write and append need content. clear empties it.")
    return given.content


def _stored(desk: Desk, text: str) -> Reply:
    size = len(text.encode())
    line = f"The scratchpad holds {size:,} of {MOST_BYTES:,} bytes."
    return Reply(desk.look(), [line], {"bytes": size})


HANDLER = Handler(
    "scratchpad",
    MANUAL,
    ScratchpadArguments,
    {"write": _write, "append": _append, "read": _read, "clear": _clear},
    for_sub_agents=True,
)
