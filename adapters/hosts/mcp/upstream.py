"""The connection to a server that we guard. One that is lost is made again when it is needed."""

import os
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any

import anyio
import mcp_types as types
from anyio.abc import TaskStatus
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.oauth import BearerAuth
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.shared.subscriptions import event_from_wire
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from bythebook.adapters.hosts.payloads import OUR_TOOLS
from bythebook.domain.errors import Refused

LOST = (ConnectionClosedError, SessionNotFoundError)
_CONNECT_SECONDS = 120  # npx or uvx may have to download it
_PING_SECONDS = 5


class Upstream:
    def __init__(self, command: list[str], token: str = "") -> None:
        """`command` is a program and its arguments, or one URL, to which `token` is sent."""
        program, *arguments = command
        is_url = program.startswith(("http://", "https://"))
        environment = {k: v for k, v in os.environ.items() if not k.startswith("BYTHEBOOK_")}
        local = StdioServerParameters(command=program, args=arguments, env=environment)
        self._target = program if is_url else local
        self.options: dict[str, Any] = {
            "auth": BearerAuth(token) if is_url and token else None,
            "keep_open_on_network_error": True,
            "validate_tool_results": False,  # the client does
        }
        self.tools: list[str] = []  # as it listed them at the start
        self.changes = InMemorySubscriptionBus()
        self._connecting = anyio.Lock(fast_acquire=True)
        self._client: Client | None = None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Client]:
        """Refuses to begin if the server does not answer, or has a tool of our name."""
        async with anyio.create_task_group() as self._tasks:
            try:
                self.tools = await _tools_of(client := await self.client())
                problem = _clash(self.tools)
            except MCPError as error:
                problem = str(error)
            if not problem:
                yield client
            self._tasks.cancel_scope.cancel()
        if problem:
            raise Refused("invalid_argument", problem)

    async def client(self) -> Client:
        async with self._connecting:
            if not self._client:
                try:
                    with anyio.fail_after(_CONNECT_SECONDS):
                        await self._tasks.start(self._keep_open)
                except Exception as error:
                    raise MCPError(types.INTERNAL_ERROR, _unreachable(error)) from None
            assert self._client
            return self._client

    async def live_client(self) -> Client:
        """One that has only now been answered, if only with an error, or else a new one."""
        with suppress(MCPError), self.watching(client := await self.client()):
            with anyio.move_on_after(_PING_SECONDS):
                await client.session.send_ping()
        return await self.client()

    @contextmanager
    def watching(self, client: Client) -> Iterator[None]:
        try:
            yield
        except LOST:
            if client is self._client:
                self._client = None
                self._lost.set()
            raise

    async def _keep_open(self, task_status: TaskStatus[None]) -> None:
        async with AsyncExitStack() as stack:
            connect = partial(Client, self._target, message_handler=self._hear, **self.options)
            try:  # in the older revisions, a server tells of changes and asks questions unbidden
                client = await stack.enter_async_context(connect(mode="legacy"))
            except* MCPError:
                client = await stack.enter_async_context(connect())
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                self._tasks.start_soon(self._listen, client)
            self._client, self._lost = client, anyio.Event()
            task_status.started()
            await self._lost.wait()

    async def _listen(self, client: Client) -> None:
        lists: Any = {f"{kind}_list_changed": True for kind in ("tools", "prompts", "resources")}
        with suppress(Exception):  # it need not offer this
            async with client.listen(**lists) as events:
                async for event in events:
                    await self.changes.publish(event)

    async def _hear(self, message: Any) -> None:
        told = {} if isinstance(message, Exception) else message.model_dump(mode="json")
        if event := event_from_wire(told.get("method", ""), told.get("params")):
            await self.changes.publish(event)


def check(command: list[str], token: str) -> None:
    async def connect() -> None:
        async with Upstream(command, token).running():
            pass

    anyio.run(connect)


async def _tools_of(client: Client) -> list[str]:
    names, cursor, is_first = list[str](), None, client.server_capabilities.tools is not None
    while cursor or is_first:
        page = await client.list_tools(cursor=cursor)
        names += [tool.name for tool in page.tools]
        cursor, is_first = page.next_cursor, False
    return names


def _clash(tools: list[str]) -> str | None:
    taken = next((name for name in tools if name in OUR_TOOLS), None)
    return taken and f"That server has a tool named {taken!r}, as bythebook does. Rename it."


def _unreachable(error: BaseException) -> str:
    """A URL may hold a credential, and some errors quote it."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    cause = re.sub(r"https?://\S+", "its URL", str(error)) or type(error).__name__
    return f"The guarded server does not answer ({cause}). Check its command, or its URL and token."
