"""MCP over streamable HTTP. Nothing is kept between requests, so any server can take the next."""

from typing import Any

from anyio import to_thread
from mcp.server import ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from bythebook.adapters.hosts.mcp.server import Caller, named_session, server
from bythebook.adapters.server.access import WORKERS, Access, Principal
from bythebook.adapters.server.guard import limited


class Mcp:
    """An ASGI application, which works while `manager.run()` is entered."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.manager = StreamableHTTPSessionManager(
            server(self._identify), json_response=True, stateless=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = limited(Request(scope, receive))
        request.state.principal = await to_thread.run_sync(self._access.bearer, request.headers)
        request.state.principal.require(*WORKERS)
        await self.manager.handle_request(scope, request.receive, send)

    def _identify(self, asked: ServerRequestContext[Any, Any]) -> Caller:
        """The session is the one that the client names, else the URL's, else the token's own."""
        assert isinstance(asked.request, Request)
        principal: Principal = asked.request.state.principal
        in_url = asked.request.query_params.get("session", f"mcp-{principal.token_id!s:.8}")
        engine, named = self._access.engine_for(principal, "mcp"), named_session(asked)
        folder = self._access.settings.commands_in or ""
        return Caller(engine, engine.session(in_url if named is None else named, folder=folder))
