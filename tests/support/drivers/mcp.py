"""The SDK's client. Each turn is a new connection, to a new server."""

import asyncio

from support.stdio import connect, connect_in_process, text_of


def turn(route, engine, db, conversation, script):
    if route == "stdio":
        connection = connect("--db", db, "--session", conversation)
    else:
        connection = connect_in_process(engine, conversation)

    async def take_turn():
        shown = []
        async with connection as client:
            while not isinstance(move := script.move("\n".join(shown)), str):
                calls = (client.call_tool(call.tool, call.arguments) for call in move)
                shown += map(text_of, await asyncio.gather(*calls))

    asyncio.run(take_turn())
