"""Each feature through each interface, on a small store and a large one. hook.py has the hooks."""

import asyncio
import inspect
import json
import os
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, chdir
from itertools import count
from typing import NamedTuple

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from measuring import NOTE, folder_on_disk, medians, protocol, seconds

from bythebook import AsyncEngine, Engine
from bythebook.adapters.web import site
from support.helpers import BYTHEBOOK
from support.server import Served

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 5
SIZES = {"small": 1, "large": 20}
STEPS, RULES, CALLS, RUNS = 50, 50, 100, 50  # in the small store
LINE = "cd api && pytest -q 2>&1 | tail"


class Feature(NamedTuple):
    name: str
    library: object = None  # takes an engine and a session
    tool: tuple = ()
    command: tuple = ()
    page: str = ""


def features(run, step):
    """`run` has ended, and `step` gives the number of the session's next step."""
    update = {"op": "update", "status": "done", "validation": NOTE}
    return [
        Feature(
            "Close a step",
            lambda _, session: session.update(step(), "done", NOTE),
            ("todo", lambda: update | {"index": step()}),
            ("done", step, "--validation", NOTE),
        ),
        Feature("Status", lambda _, s: s.status(), ("protocol", {"op": "status"}), ("status",)),
        Feature("The plan", lambda _, s: s.todo(), ("todo", {"op": "read"}), ("todo",)),
        Feature(
            "Search",
            lambda engine, _: engine.catalog.search("long"),
            ("skills", {"op": "search", "query": "long"}),
            ("search", "long"),
            "/catalog",
        ),
        Feature(
            "Show a policy",
            lambda engine, _: engine.catalog.get("Rules"),
            ("skills", {"op": "load", "name": "Rules"}),
            ("show", "Rules"),
            "/catalog/Rules",
        ),
        Feature(
            "Explain", lambda _, s: s.explain("Bash", {"command": LINE}), (), ("explain", LINE)
        ),
        Feature("Holds", lambda engine, _: engine.holds(), (), ("holds",), "/approvals"),
        Feature("Runs", lambda engine, _: engine.audit.runs(), (), ("runs",), "/"),
        Feature("Runs as CSV", None, (), ("runs", "--all", "--csv"), "/export"),
        Feature("A log", lambda engine, _: engine.audit.log(run), (), ("log", run), f"/runs/{run}"),
        Feature(
            "Calls",
            lambda e, _: e.audit.calls(run),
            (),
            ("calls", run),
            "/calls?user=ana&session=past",
        ),
        Feature(
            "Replay", lambda e, _: e.audit.replay(run, event=9), (), ("replay", run, "--event", 9)
        ),
        Feature("Verify a run", lambda e, _: e.audit.verify(run), (), ("verify", run)),
        Feature("Stats", lambda engine, _: engine.audit.stats(), (), ("stats",), "/charts"),
    ]


def fill(engine, size):
    """Returns a run that has ended, with many steps and calls."""
    rules = [{"tool": f"tool{n}", "require": "args.sum < 9"} for n in range(1, RULES * size)]
    rules.append({"tool": "refund", "approval": True})
    engine.catalog.add(f"kind: policy\nname: Rules\nrules: {json.dumps(rules)}")
    engine.catalog.add(protocol("Long", STEPS * size))
    engine.catalog.add(protocol("Short", 1))
    for number in range(RUNS * size):
        session = engine.session(str(number))
        session.start("Short")
        session.cancel(NOTE)
        if number % 10 == 0:
            session.before_tool("refund", {"sum": number})
    session = engine.session("past", watched=True)
    steps = session.start("Long").steps
    for number in range(CALLS * size):
        session.before_tool("tool1", {"sum": number % 10})
        session.after_tool("tool1", {"sum": number % 10}) if number % 10 < 9 else None
    for step in steps[:-1]:
        session.update(step.index, "done", NOTE)
    return session.cancel(NOTE).id


def given(value):
    return value() if callable(value) else value


def interfaces(stack, engine, db):
    """Each makes a feature into something to time, if it offers it."""
    portal, server = (
        stack.enter_context(start_blocking_portal()),
        stack.enter_context(Served(engine)),
    )
    stdio = StdioServerParameters(command=BYTHEBOOK, args=["mcp"], env=dict(os.environ))
    client = stack.enter_context(portal.wrap_async_context_manager(Client(stdio)))
    browser = stack.enter_context(
        httpx2.Client(base_url=server.url, follow_redirects=True, timeout=None)
    )
    browser.get(site.sign_in_link(server.app, "ana"))
    loop, awaited = stack.enter_context(asyncio.Runner()), AsyncEngine(db)
    stack.callback(lambda: loop.run(awaited.close()))

    def library(engine):
        def call(feature):
            result = feature.library(engine, engine.session("chat"))
            return loop.run(result) if inspect.iscoroutine(result) else result

        return "library", call

    def tool(feature):
        assert engine.session("chat").call(*map(given, feature.tool)).ok

    def mcp(feature):
        assert not portal.call(client.call_tool, *map(given, feature.tool)).is_error

    def command(feature):
        words = [str(given(each)) for each in feature.command]
        subprocess.run([BYTHEBOOK, *words], check=True, capture_output=True)

    return {
        "library": library(engine),
        "async": library(awaited),
        "HTTP": library(server.remote(role="operator")),
        "tools": ("tool", tool),
        "MCP": ("tool", mcp),
        "command line": ("command", command),
        "pages": ("page", lambda feature: browser.get(feature.page).raise_for_status()),
    }


def measure(db, size):
    os.environ.update(BYTHEBOOK_DB=db, BYTHEBOOK_USER="ana", BYTHEBOOK_SESSION="chat")
    with ExitStack() as stack:
        engine = stack.enter_context(Engine(db))
        run, ways = fill(engine, size), interfaces(stack, engine, db)
        engine.session("chat").start("Long")
        for feature in features(run, count(1).__next__):
            samplers = {
                name: lambda call=call, feature=feature: seconds(lambda: call(feature))
                for name, (needs, call) in ways.items()
                if getattr(feature, needs)
            }
            taken = medians(samplers, ROUNDS)
            yield feature.name, {name: taken.get(name) for name in ways}


if __name__ == "__main__":
    table = defaultdict(lambda: defaultdict(list))
    with folder_on_disk() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = str(folder)
        for name, size in SIZES.items():
            for feature, taken in measure(str(folder / f"{name}.db"), size):
                for way, took in taken.items():
                    table[feature][way] += [f"{took * 1000:,.1f}"] if took else []
    print(f"| ms: small, large | {' | '.join(taken)} |\n|---|{'---|' * len(taken)}")
    for feature, row in table.items():
        print(f"| {feature} | {' | '.join(', '.join(cell) for cell in row.values())} |")
