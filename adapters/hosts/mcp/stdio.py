"""`bythebook mcp`: the server as one client's child process, which also answers its hooks."""

import fcntl
import os
import socket
from collections.abc import Sequence
from itertools import count
from pathlib import Path

import anyio
import psutil

from bythebook.adapters import locations
from bythebook.adapters.hosts import memos
from bythebook.adapters.hosts.hooks import answers, identity, judging, relay
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from bythebook.adapters.hosts.hooks.listener import listening
from bythebook.adapters.hosts.mcp.guard import GuardedServer
from bythebook.adapters.hosts.mcp.server import Caller, Request, named_session, server
from bythebook.adapters.hosts.mcp.transport import serve_stdio
from bythebook.adapters.hosts.mcp.upstream import Upstream
from bythebook.domain.errors import Refused
from bythebook.domain.ids import derived_id
from bythebook.engine import Engine


def serve(
    engine: Engine,
    session_id: str | None,
    db: str | None,
    user: str | None,
    guarded: Sequence[str] = (),
    name: str = "",
) -> None:
    """`db` and `user` are those that `engine` was opened with. `guarded` is a command or a URL."""
    callers = Callers(engine, session_id, locations.whole(db or locations.default_store()))
    if guarded:
        return anyio.run(_serve_guarded, callers, list(guarded), name)
    address = relay.address(
        callers.process, db or locations.default_store(), user or locations.default_user()
    )
    with answers.open_engine(db, user) as for_hooks, listening(address, for_hooks):
        return anyio.run(serve_stdio, callers.server)


async def _serve_guarded(callers: "Callers", command: list[str], name: str) -> None:
    token = os.environ.pop("BYTHEBOOK_GUARD_TOKEN", "")  # or steps' commands inherit it
    guard = GuardedServer(callers.identify, Upstream(command, token), name)
    async with guard.running():
        await serve_stdio(guard.server)


class Callers:
    """The conversation that each request belongs to."""

    def __init__(self, engine: Engine, session_id: str | None, store: str = "") -> None:
        self._engine, self._store = engine, store
        self._given = session_id
        if session_id is not None:
            engine.session(session_id)  # a bad id is refused now, where a person sees it
        self.process = identity.host_process()
        self._since = psutil.Process(self.process).create_time()
        self._seat = None if session_id or self._current_session() else _take_seat()
        self.server = server(self.identify, in_order=True)

    def identify(self, request: Request) -> Caller:
        if heard := self._announced(request):
            agent = heard["agent"]
            session = self._engine.session(heard["session"], folder=heard["folder"] or None)
            session = session.watched(judging.witness(HOSTS[heard["host"]]))
            session = session.child(agent) if agent else session
            return Caller(self._engine, session, True, heard.get("judged_in") == self._store)
        named = named_session(request)
        if named is None:
            named = self._given or self._current_session() or self._seat
        return Caller(self._engine, self._engine.session(named or ""))

    def _announced(self, request: Request) -> dict[str, str]:
        if request.method != "tools/call":
            return {}
        arguments = (request.params or {}).get("arguments")
        memo = identity.announced_call(dict(request.meta or {}), arguments)
        if "judged_in" in (heard := memo.read()):
            memo.update(judged_in="-")  # a hook's verdict covers one call
        return heard

    def _current_session(self) -> str | None:
        return identity.current_session(self.process, self._since)


def _take_seat() -> str:
    """A session for a client that names none: the first in this folder that no server is using.

    So two that run at once are kept apart, and one that reconnects finds its run.
    """
    place = derived_id(socket.gethostname(), ascii(Path.cwd()))[:8]
    for number in count(1):
        seat = f"mcp-{place}-{number}"
        try:
            lock = os.open(f"{memos.path('seat', seat)}.lock", os.O_CREAT | os.O_RDWR, 0o600)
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
