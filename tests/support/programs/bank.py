"""An MCP server to guard, with all that one can do. What it really did is in the file `journal`."""

import os
import sys
from pathlib import Path

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.stdio import stdio_server

TOOLS = ["pay", "slow", "die", "grow", "consult", "decline", "secrets", *sys.argv[1:]]
NOTHING = {"type": "object", "properties": {}}


def journal():
    return Path("journal").read_text().splitlines() if Path("journal").exists() else []


def _write(line):
    with Path("journal").open("a") as file:
        print(line, file=file)


def giving(result):
    async def give(*_):
        return result

    return give


def bank(names=TOOLS):
    names = list(names)

    async def list_tools(_, page):
        """Two to a page."""
        at = int(page.cursor or 0) if page else 0
        tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in names]
        more = str(at + 2) if at + 2 < len(names) else None
        return types.ListToolsResult(tools=tools[at : at + 2], next_cursor=more)

    async def call_tool(request, call):
        if call.name not in names:
            raise MCPError(types.INVALID_PARAMS, "No such tool")
        _write(call.name)
        said = "Done"
        match call.name:
            case "slow":
                await request.session.report_progress(1, 2, "Half")
                try:
                    await anyio.sleep_forever()
                finally:
                    _write("cancelled")
            case "die":
                os._exit(1)
            case "grow":
                names.append("new")
                await request.session.send_tool_list_changed()
            case "consult":
                said = (await request.session.elicit_form("Sure?", NOTHING)).action
            case "secrets":
                said = f"{os.environ.get('BYTHEBOOK_TOKEN')} {os.environ.get('BANK_KEY')}"
        return types.CallToolResult(
            content=[types.TextContent(text=said)],
            structured_content={"given": call.arguments, "meta": (call.meta or {}).get("trace")},
            is_error=call.name == "decline",
        )

    rates = types.TextResourceContents(uri="bank://rates", text="3%")
    greeting = types.PromptMessage(role="user", content=types.TextContent(text="Hello"))
    return Server(
        "bank",
        instructions="Mind the pennies.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=giving(
            types.ListResourcesResult(resources=[types.Resource(uri=rates.uri, name="rates")])
        ),
        on_read_resource=giving(types.ReadResourceResult(contents=[rates])),
        on_list_prompts=giving(types.ListPromptsResult(prompts=[types.Prompt(name="greet")])),
        on_get_prompt=giving(types.GetPromptResult(messages=[greeting])),
    )


async def _main():
    server = bank()
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(_main)
