"""The `scratchpad` tool: the agent's notes to its later self."""

from typing import Annotated

from bythebook.dispatch import Text
from bythebook.domain.errors import Refused
from bythebook.domain.scratchpad import MOST_BYTES
from bythebook.domain.text import quoted
from bythebook.sessions.scratchpad import Scratchpad
from bythebook.tools.handler import Agent, Handler, Reply

_MANUAL = f"""\
Notes that outlive your context, up to {MOST_BYTES:,} bytes.
- write, append: content. append adds no line break
- read, clear"""


class ScratchpadTool(Handler):
    NAME, MANUAL = "scratchpad", _MANUAL

    content: Annotated[str | None, Text()] = None

    def write(self, agent: Agent) -> Reply:
        return _stored(Scratchpad(agent.here).write(self._content(), request_id=agent.request_id))

    def append(self, agent: Agent) -> Reply:
        return _stored(Scratchpad(agent.here).append(self._content(), request_id=agent.request_id))

    def read(self, agent: Agent) -> Reply:
        text = Scratchpad(agent.here).read()
        lines = ["Scratchpad:", quoted(text)] if text else ["The scratchpad is empty."]
        return Reply(lines, {"content": text, "bytes": len(text.encode())})

    def clear(self, agent: Agent) -> Reply:
        return _stored(Scratchpad(agent.here).clear(request_id=agent.request_id))

    def _content(self) -> str:
        """A write that forgot its content must not wipe the notes."""
        if self.content is None:
            raise Refused("invalid_argument", "write and append need content. clear empties it.")
        return self.content


def _stored(text: str) -> Reply:
    size = len(text.encode())
    return Reply([f"The scratchpad holds {size:,} of {MOST_BYTES:,} bytes."], {"bytes": size})
