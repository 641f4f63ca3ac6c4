"""Somebody else's MCP server, with one tool."""

from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

shop = MCPServer("shop")


@shop.tool()
def refund(order: str) -> dict[str, bool]:
    """Refunds an order."""
    if not order.isdecimal():
        raise ToolError("There is no such order.")
    Path(f"refunded-{order}").touch()
    return {"refunded": True}


if __name__ == "__main__":
    shop.run()
