"""Serving one client, whose `server/discover` must not settle which revision of MCP is spoken.

Copilot CLI gives up on that probe if we start slowly, and sends the older `initialize`. The SDK
goes by the first request that it reads, so it would refuse that, and the agent would have no tools.
"""

from typing import Any

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCRequest

Incoming = SessionMessage | Exception


async def serve_stdio(server: Server[Any], *streams: Any) -> None:
    """Until stdin closes. Meanwhile any other output goes to stderr."""
    forward, others = anyio.create_memory_object_stream[Incoming]()

    async def answer_probes() -> None:
        with forward:
            async for each in read:
                if _is_probe(each):
                    await write.send(await _answered_apart(server, each))
                else:
                    await forward.send(each)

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
