"""Stdin and stdout on the event loop. The SDK's own take three trips to a thread for each call."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator


class _Output:
    def __init__(self, pipe: asyncio.WriteTransport) -> None:
        self._pipe = pipe

    async def write(self, text: str) -> None:
        self._pipe.write(text.encode())

    async def flush(self) -> None:
        """The pipe is written to as soon as it has room."""


async def streams() -> tuple[AsyncIterator[str], _Output] | tuple[()]:
    """None unless both are pipes or sockets. From now on, any other output goes to stderr."""
    if not all(stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for fd in (0, 1)):
        return ()
    loop, lines = asyncio.get_running_loop(), asyncio.StreamReader(limit=sys.maxsize)
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    pipe, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    return (line.decode(errors="replace") async for line in lines), _Output(pipe)
