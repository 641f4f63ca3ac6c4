"""MCP over streamable HTTP: our tools at /mcp, and each guarded server's at /mcp/NAME."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from anyio import to_thread
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from bythebook.adapters.hosts.mcp.guard import GuardedServer
from bythebook.adapters.hosts.mcp.server import Caller, named_session, server
from bythebook.adapters.hosts.mcp.upstream import Upstream
from bythebook.adapters.server.access import WORKERS, Access, Principal
from bythebook.adapters.server.guard import limited
from bythebook.domain.errors import Refused


class Mcp:
    """An ASGI application, which works while `running()` is entered."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._guards = {
            name: GuardedServer(self._identify, Upstream(*target), name, access.guarded)
            for name, target in access.settings.guarded.items()
        }
        # Questions, changes and cancellations reach an older client only if its connection is kept.
        self._managers = {
            n: StreamableHTTPSessionManager(g.server) for n, g in self._guards.items()
        }
        # Here nothing is kept between requests, so any server can take the next.
        self._managers[""] = StreamableHTTPSessionManager(server(self._identify), stateless=True)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            for guard in self._guards.values():
                await stack.enter_async_context(guard.running())
            for manager in self._managers.values():
                await stack.enter_async_context(manager.run())
            yield

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = limited(Request(scope, receive))
        request.state.principal = await to_thread.run_sync(self._access.bearer, request.headers)
        request.state.principal.require(*WORKERS)
        if not (manager := self._managers.get(request.path_params.get("name", ""))):
            raise Refused("not_found", "No server of that name is guarded. See `serve --guard`.")
        await manager.handle_request(scope, request.receive, send)

    def _identify(self, asked: ServerRequestContext[Any, Any]) -> Caller:
        """The session is the one that the client names, else the URL's, else the token's own."""
        assert isinstance(asked.request, Request)
        principal: Principal = asked.request.state.principal
        in_url = asked.request.query_params.get("session", f"mcp-{principal.token_id!s:.8}")
        engine, named = self._access.engine_for(principal, "mcp"), named_session(asked)
        folder = self._access.settings.commands_in or ""
        return Caller(engine, engine.session(in_url if named is None else named, folder=folder))
