"""What the MCP guard adds to a call that no rule is about, beside the same call made directly."""

import asyncio
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack, chdir

from mcp import Client, StdioServerParameters
from measuring import folder_on_disk, protocol

from bythebook import Engine
from support.helpers import BYTHEBOOK
from support.programs import bank

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 1000
BANK = [sys.executable, bank.__file__]
RULES = "".join(f"  - {{tool: refund_{number}, approval: true}}\n" for number in range(100))


async def measure(db: str) -> dict[str, float]:
    guard = [BYTHEBOOK, "mcp", "--db", db, "--guard", "--session"]
    commands = {
        "Directly": BANK,
        "Guarded, under a policy of 100 rules": [*guard, "idle", "--", *BANK],
        "The same in a run, which records each call": [*guard, "running", "--", *BANK],
    }
    async with AsyncExitStack() as stack:
        clients, samples = {}, {name: [] for name in commands}
        for name, (program, *words) in commands.items():
            server = StdioServerParameters(command=program, args=words, env=dict(os.environ))
            clients[name] = await stack.enter_async_context(Client(server, mode="legacy"))
        for _ in range(ROUNDS):
            for name, client in clients.items():
                began = time.perf_counter()
                result = await client.call_tool("pay", {"to": "ben"})
                samples[name].append(time.perf_counter() - began)
                assert not result.is_error
    assert len(bank.journal()) == ROUNDS * len(commands)
    return {name: statistics.median(taken) * 1000 for name, taken in samples.items()}


with folder_on_disk() as folder, chdir(folder):
    os.environ["XDG_STATE_HOME"] = str(folder)
    with Engine(store := str(folder / "store.db")) as engine:
        engine.catalog.add(f"kind: policy\nname: Shop\nrules:\n{RULES}")
        engine.catalog.add(protocol("Release", 3))
        engine.session("running", watched=True).start("Release")
    medians = asyncio.run(measure(store))
print("| A call | ms | added | ratio |\n|---|---|---|---|")
for what, ms in medians.items():
    print(
        f"| {what} | {ms:.2f} | {ms - medians['Directly']:.2f} | {ms / medians['Directly']:.1f} |"
    )
