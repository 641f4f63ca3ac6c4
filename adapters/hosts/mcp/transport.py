"""Serving one client on stdin and stdout."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCRequest

Incoming = SessionMessage | Exception


async def serve_stdio(server: Server[Any]) -> None:
    """Until stdin closes. Meanwhile any other output goes to stderr.

    A `server/discover` must not settle which revision of MCP is spoken. Copilot CLI gives up on
    that probe if we start slowly, and sends the older `initialize`. The SDK goes by the first
    request that it reads, so it would refuse that, and the agent would have no tools.
    """
    forward, others = anyio.create_memory_object_stream[Incoming]()

    async def answer_probes() -> None:
        with forward:
            async for each in read:
                if _is_probe(each):
                    await write.send(await _answered_apart(server, each))
                else:
                    await forward.send(each)

    streams: Any = await _streams()
    async with stdio_server(*streams) as (read, write), anyio.create_task_group() as group:
        group.start_soon(answer_probes)
        await server.run(others, write, server.create_initialization_options())


def _is_probe(incoming: Incoming) -> bool:
    message = None if isinstance(incoming, Exception) else incoming.message
    return isinstance(message, JSONRPCRequest) and message.method == "server/discover"


async def _answered_apart(server: Server[Any], probe: Incoming) -> SessionMessage:
    ask, asked = anyio.create_memory_object_stream[Incoming]()
    answer, answers = anyio.create_memory_object_stream[SessionMessage]()
    async with anyio.create_task_group() as group:
        group.start_soon(server.run, asked, answer, server.create_initialization_options())
        with ask, answers:
            await ask.send(probe)
            reply = await answers.receive()
    return reply


class _Output:
    def __init__(self, pipe: asyncio.WriteTransport) -> None:
        self._pipe = pipe

    async def write(self, text: str) -> None:
        self._pipe.write(text.encode())

    async def flush(self) -> None:
        """The pipe is written to as soon as it has room."""


async def _streams() -> tuple[AsyncIterator[str], _Output] | tuple[()]:
    """For pipes or sockets. The SDK's own take three trips to a thread for each call."""
    if not all(stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
        return ()
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(limit=sys.maxsize)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    return (line.decode(errors="replace") async for line in lines), _Output(pipe)
