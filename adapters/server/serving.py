"""Listening on a port until the process is told to stop."""

import asyncio
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from bythebook.domain.errors import Refused


def listen(host: str, port: int) -> socket.socket:
    """Bound before anything is announced, so that port 0 works and a taken port is a refusal.

    It takes no connection until the server is ready, which includes its place in the feed.
    """
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        if listener.family is socket.AF_INET6:
            listener.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise Refused(
            "cannot_listen",
            f"Cannot listen on {host} port {port}: {error.strerror}. Change --host or --port.",
        ) from None
    # asyncio does not set this on a socket made so, and each answer would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Server(uvicorn.Server):
    """`ready` is called once requests are being answered."""

    def __init__(self, app: FastAPI, ready: Callable[[], object]) -> None:
        # No access log: a sign-in link's secret is in its URL.
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            proxy_headers=False,  # links come from --url, and nothing depends on a caller's address
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._end_commands, self._ready = app.state.background.end_commands, ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        if self.started:
            self._ready()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Commands are ended at once, so that their callers still hear what was recorded."""
        await asyncio.gather(super().shutdown(sockets), asyncio.to_thread(self._end_commands))
