"""Somebody else's MCP server, with one tool."""

from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from bythebook.adapters.hosts.mcp.transport import serve_stdio

shop = MCPServer("shop")


@shop.tool()
def refund(order: str) -> dict[str, bool]:
    """Refunds an order."""
    if not order.isdecimal():
        raise ToolError("There is no such order.")
    Path(f"refunded-{order}").touch()
    return {"refunded": True}


if __name__ == "__main__":
    anyio.run(serve_stdio, shop._lowlevel_server)  # a busy machine starts it slowly
