"""A hook's question, and putting it to the MCP server that the same host has started.

That server has the engine loaded and the store open, which would take a hook ten times as long as
all the rest of its work. `listener` is the other end.
"""

# pathlib is slow to load.
# ruff: noqa: PTH109

import _socket  # `socket` takes half as long to load as Python does
import json
import os
from types import SimpleNamespace  # dataclasses is slow to load too

from bythebook.adapters import locations
from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks.event import Event, Reply
from bythebook.adapters.hosts.hooks.glance import Glance
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from bythebook.domain.ids import derived_id

READY = b"\n"
_READY_SECONDS = 2.0


class HookQuestion(SimpleNamespace):
    """An event, and what only the hook's own process knows about it."""

    event: Event
    now: Glance | None
    stop_cap: str
    previous: str  # the conversation that the host's process had before this one
    store: str
    names_store: bool  # with --db
    project: str

    def to_bytes(self) -> bytes:
        event, now = [self.event.host.name, self.event.fields], self.now and vars(self.now)
        return json.dumps(vars(self) | {"event": event, "now": now}).encode()

    @classmethod
    def from_bytes(cls, sent: bytes) -> "HookQuestion":
        parts = json.loads(sent)
        (host, fields), now = parts.pop("event"), parts.pop("now")
        return cls(event=Event(HOSTS[host], fields), now=now and Glance(**now), **parts)


def address(process: int, db: str, user: str) -> str:
    """A name in the memos' folder, at which a server would answer just as the hook itself would."""
    token = os.environ.get("BYTHEBOOK_TOKEN", "")
    return (
        derived_id(ascii([process, locations.whole(db), user, token, os.path.realpath(__file__)]))
        + ".sock"
    )


def ask(name: str, question: HookQuestion) -> Reply | None:
    """None if the server is gone, is stopped or fails. The hook then finds the answer itself."""
    server, here = _socket.socket(_socket.AF_UNIX), os.getcwd()
    try:
        server.settimeout(_READY_SECONDS)
        os.chdir(memos.folder())  # a socket's path may have only about 100 bytes
        server.connect(name)
        if server.recv(1) != READY:
            return None
        server.settimeout(None)  # it may run a step's check
        server.sendall(question.to_bytes())
        server.shutdown(_socket.SHUT_WR)
        reply: Reply | None = json.loads(b"".join(iter(lambda: server.recv(65536), b"")))
    except (OSError, ValueError):
        # One that died may have recorded the call's end, and a call with no end is only unknown.
        return {} if server.gettimeout() is None and question.event.kind == "after_tool" else None
    else:
        return reply
    finally:
        os.chdir(here)
        server.close()
