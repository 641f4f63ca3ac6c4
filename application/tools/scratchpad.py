"""The `scratchpad` tool: the agent's notes to its later self."""

from typing import Annotated

from bythebook.dispatch import Text
from bythebook.domain.errors import Refused
from bythebook.domain.scratchpad import MOST_BYTES
from bythebook.domain.text import quoted
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.tools.handler import Agent, Arguments, Handler, Reply

MANUAL = f"""\
Notes that outlive your context, up to {MOST_BYTES:,} bytes.
- write, append: content. append adds no line break
- read, clear"""


class ScratchpadArguments(Arguments):
    content: Annotated[str | None, Text()] = None


def _write(agent: Agent, given: ScratchpadArguments) -> Reply:
    return _stored(
        agent, Scratchpad(agent.here).write(_content(given), request_id=agent.request_id)
    )


def _append(agent: Agent, given: ScratchpadArguments) -> Reply:
    return _stored(
        agent, Scratchpad(agent.here).append(_content(given), request_id=agent.request_id)
    )


def _clear(agent: Agent, _: ScratchpadArguments) -> Reply:
    return _stored(agent, Scratchpad(agent.here).clear(request_id=agent.request_id))


def _read(agent: Agent, _: ScratchpadArguments) -> Reply:
    text = Scratchpad(agent.here).read()
    lines = ["Scratchpad:", quoted(text)] if text else ["The scratchpad is empty."]
    return Reply(agent.here.look(), lines, {"content": text, "bytes": len(text.encode())})


def _content(given: ScratchpadArguments) -> str:
    """A write that forgot its content must not wipe the notes."""
    if given.content is None:
        raise Refused("invalid_argument", "write and append need content. clear empties it.")
    return given.content


def _stored(agent: Agent, text: str) -> Reply:
    size = len(text.encode())
    line = f"The scratchpad holds {size:,} of {MOST_BYTES:,} bytes."
    return Reply(agent.here.look(), [line], {"bytes": size})


HANDLER = Handler(
    "scratchpad",
    MANUAL,
    ScratchpadArguments,
    {"write": _write, "append": _append, "read": _read, "clear": _clear},
    for_sub_agents=True,
)
