"""A job whose calls a real MCP client makes, through the server's guard."""

import random
from contextlib import ExitStack, contextmanager

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from bythebook import StoreUnavailable
from chaos import journal
from chaos.jobs import Job, race
from chaos.protocols import POT
from chaos.stores import PATIENCE


class GuardedJob(Job):
    """It races for the same limit as the jobs that use the library."""

    def __init__(self, name, agent, operator, url, token):
        super().__init__(name, agent, operator)
        self._url, self._token = f"{url}/mcp/till?session={name}", token

    def guarded(self):
        try:
            with self._connected() as (self._portal, self._client):
                race(self._spend_most, self._spend_most)
                return self.policed()
        except* (MCPError, httpx2.TransportError, StoreUnavailable):
            raise StoreUnavailable("The server or its store is away.") from None

    @contextmanager
    def _connected(self):
        headers = {"Authorization": f"Bearer {self._token}"}
        # It is plain HTTP, and to load certificates would take longer than the job.
        http = httpx2.AsyncClient(headers=headers, timeout=PATIENCE, verify=False, trust_env=False)
        transport = streamable_http_client(self._url, http_client=http)
        client = Client(
            transport, mode=random.choice(["legacy", "auto"]), validate_tool_results=False
        )
        with start_blocking_portal() as portal, ExitStack() as stack:
            for each in (http, client):
                stack.enter_context(portal.wrap_async_context_manager(each))
            yield portal, client

    def _spend_most(self):
        """From a pot of its own, so one call is forwarded however empty the shared one is."""
        self._make("spend", {"pot": self.name, "sum": POT - 1}, ok=True)

    def _make(self, tool, args, ok):
        told = {"job": self.name, "ok": ok}
        result = self._portal.call(lambda: self._client.call_tool(tool, args, meta=told))
        said = result.content[0].text
        if not result.is_error:
            journal.note(self.name, "answered", tool)
        self._note_refusal(tool, said)
