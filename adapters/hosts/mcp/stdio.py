"""`bythebook mcp`: the server as one client's child process."""

import fcntl
import os
import socket
from itertools import count
from pathlib import Path
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server

from bythebook.adapters.hosts import notes
from bythebook.adapters.hosts.claude_code import identity
from bythebook.adapters.hosts.mcp.server import Caller, Request, named_session, server
from bythebook.domain.errors import Refused
from bythebook.domain.ids import derived_id
from bythebook.engine import Engine


def local_server(engine: Engine, session_id: str | None) -> Server[Any]:
    return server(_Callers(engine, session_id).identify, in_order=True)


def serve(engine: Engine, session_id: str | None) -> None:
    served = local_server(engine, session_id)

    async def until_stdin_closes() -> None:
        async with stdio_server() as (read, write):  # which sends any other output to stderr
            await served.run(read, write, served.create_initialization_options())

    anyio.run(until_stdin_closes)


class _Callers:
    def __init__(self, engine: Engine, session_id: str | None) -> None:
        self._engine = engine
        self._given = session_id
        if session_id is not None:
            engine.session(session_id)  # a bad id is refused now, where a person sees it
        self._seat = None if session_id or identity.current_session() else _take_seat()

    def identify(self, request: Request) -> Caller:
        call_id = dict(request.meta or {}).get(identity.CALL_ID)
        if call_id and (heard := identity.call_note(call_id).read()):
            session = self._engine.session(heard["session"], folder=heard["folder"] or None)
            agent = heard["agent"]
            return Caller(self._engine, session.child(agent) if agent else session, True)
        named = named_session(request)
        if named is None:
            named = self._given or identity.current_session() or self._seat
        return Caller(self._engine, self._engine.session(named or ""))


def _take_seat() -> str:
    """A session for a client that names none: the first in this folder that no server is using.

    So two that run at once are kept apart, and one that reconnects finds its run.
    """
    place = derived_id(socket.gethostname(), ascii(Path.cwd()))[:8]
    for number in count(1):
        seat = f"mcp-{place}-{number}"
        try:
            lock = os.open(f"{notes.path('seat', seat)}.lock", os.O_CREAT | os.O_RDWR, 0o600)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
        except BlockingIOError:
            os.close(lock)
        except OSError as error:
            raise Refused(
                "invalid_argument", f"No session could be picked ({error}). Give --session."
            ) from None
        else:
            return seat
    raise AssertionError
