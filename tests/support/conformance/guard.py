"""Any MCP client, with `bythebook mcp --guard` in front of a server. All are in this process."""

import asyncio
from contextlib import suppress

import mcp_types as types
from mcp import Client
from mcp.server import Server

from bythebook.adapters.hosts.mcp.guard import GuardedServer
from bythebook.adapters.hosts.mcp.stdio import Callers
from bythebook.adapters.hosts.mcp.upstream import Upstream
from support.conformance import Rig, happen


def _text(text):
    return [types.TextContent(text=text)]


class Guarded(Rig):
    title, asks = "MCP guard", "elicitation"
    endings = ("failure", "timeout", "lost", "interrupt")
    shapes = (
        types.CallToolResult(content=_text('{"paid": true}')),
        types.CallToolResult(content=_text("Paid"), structured_content={"paid": True}),
    )

    def converse(self, conversation, ending="ok", result=shapes[0], **options):
        async def list_tools(*_):
            return types.ListToolsResult(
                tools=[types.Tool(name="pay", input_schema={"type": "object"})]
            )

        async def pay(*_):
            happen("tried" if ending == "failure" else "paid")
            if ending == "interrupt":
                self.waiting.cancel()
                await asyncio.sleep(60)
            error = {
                "failure": "No such account",
                "timeout": "Timed out",
                "lost": "Connection reset",
            }
            return (
                types.CallToolResult(content=_text(error[ending]), is_error=True)
                if ending in error
                else result
            )

        async def connected():
            upstream = Upstream(["unused"])
            upstream._target = Server("my-bank", on_list_tools=list_tools, on_call_tool=pay)
            guard = GuardedServer(Callers(self.engine, "chat").identify, upstream, "")
            async with guard.running(), Client(guard.server, **options) as client:
                self.waiting = asyncio.ensure_future(conversation(client))
                with suppress(asyncio.CancelledError):
                    await self.waiting

        asyncio.run(connected())

    def pay(self, ending="ok", result=shapes[0], **options):
        self.converse(
            lambda client: client.call_tool("pay", {"to": "ben"}), ending, result, **options
        )

    def pay_by_mcp(self):
        self.pay()

    def pay_twice_at_once(self):
        self.converse(lambda client: asyncio.gather(*(client.call_tool("pay") for _ in range(2))))

    def pay_once_asked(self, agrees):
        async def answer(_, question):
            assert "ben" in question.message
            return types.ElicitResult(action="accept" if agrees else "decline")

        self.pay(elicitation_callback=answer, mode="legacy" if agrees else "auto")


RIGS = (Guarded,)
