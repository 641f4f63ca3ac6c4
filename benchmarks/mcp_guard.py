"""What the MCP guard adds to a call that no rule is about, beside the same call made directly.

On a busy machine, go by the guard's processor time: a call waits for it once, and for nothing else.
"""

import asyncio
import os
import statistics
import sys
import time
from contextlib import AsyncExitStack, chdir

import psutil
from mcp import Client, StdioServerParameters
from measuring import folder_on_disk, protocol

from bythebook import Engine
from support.helpers import BYTHEBOOK
from support.programs import bank

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 1000
BANK = [sys.executable, bank.__file__]
RULES = "".join(f"  - {{tool: refund_{number}, approval: true}}\n" for number in range(100))


async def measure(db: str) -> None:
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
        processes = sorted(psutil.Process().children(), key=lambda each: each.pid)
        before = [sum(each.cpu_times()[:2]) for each in processes]
        for _ in range(ROUNDS):
            for name, client in clients.items():
                began = time.perf_counter()
                result = await client.call_tool("pay", {"to": "ben"})
                samples[name].append(time.perf_counter() - began)
                assert not result.is_error
        used = [
            sum(each.cpu_times()[:2]) - was for each, was in zip(processes, before, strict=True)
        ]
    assert len(bank.journal()) == ROUNDS * len(commands)
    direct = statistics.median(samples["Directly"])
    print("| A call | ms | added | ratio | processor ms of the client's server |")
    print("|---|---|---|---|---|")
    for (name, taken), cpu in zip(samples.items(), used, strict=True):
        took = statistics.median(taken)
        figures = took * 1000, (took - direct) * 1000, took / direct, cpu / ROUNDS * 1000
        print(f"| {name} | {' | '.join(f'{each:.2f}' for each in figures)} |")


with folder_on_disk() as folder, chdir(folder):
    os.environ["XDG_STATE_HOME"] = str(folder)
    with Engine(store := str(folder / "store.db")) as engine:
        engine.catalog.add(f"kind: policy\nname: Shop\nrules:\n{RULES}")
        engine.catalog.add(protocol("Release", 3))
        engine.session("running", watched=True).start("Release")
    asyncio.run(measure(store))
