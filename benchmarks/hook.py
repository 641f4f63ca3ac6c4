"""What the hooks cost on each kind of store."""

import compileall
import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from measuring import ROOT, folder_on_disk, medians, seconds

import bythebook
from bythebook.adapters.hosts.hooks.hosts import HOSTS
from support.helpers import BYTHEBOOK, protocol, spawn, wait_until
from support.postgres import Postgres
from support.server import server_processes

ROUNDS = int(sys.argv[1]) if sys.argv[1:] else 21
HOST = HOSTS[sys.argv[2] if sys.argv[2:] else "claude-code"]
BARE = [sys.executable, "-c", "import sqlite3, json"]
RELEASE = protocol("Test", {"title": "Publish", "unlocks": "Bash(make publish)"}, name="Publish")
EVENTS = {kind: name for name, kind in reversed(HOST.events.items())}
numbers = count()


def elapsed(command, stdin="", prints=""):
    """It must print `prints` and no complaint, so that a failure cannot look quick."""

    def run():
        ran = subprocess.run(command, input=stdin, check=True, capture_output=True, text=True)
        assert prints in ran.stdout, ran.stdout
        assert not ran.stderr, ran.stderr

    return seconds(run)


def samplers(session, has_run):
    def hook(kind, prints="", first=lambda: None, **fields):
        def sample():
            first()
            event = {"hook_event_name": EVENTS[kind], "session_id": session.id, **fields}
            if "tool_name" in fields and HOST.name in ("claude-code", "codex"):
                event["tool_use_id"] = f"call_{next(numbers)}"
            command = [BYTHEBOOK, "hook", HOST.name]
            return elapsed(command, json.dumps(event), prints if has_run else "")

        return sample

    def shell(command):
        return {"tool_name": "Bash", "tool_input": {"command": command}}

    def start_anew():
        if has_run:
            session.cancel("To be started again")
            session.start("Publish")

    ours = {"tool_name": "mcp__bythebook__todo", "tool_input": {"op": "read"}}
    found = {
        "the session starts": hook("start", "PROTOCOL ACTIVE", source="compact"),
        "a prompt": hook("prompt", "PROTOCOL ACTIVE", start_anew, prompt="Why is the page slow?"),
        "before a call": hook("before_tool", **shell("ls -l | head")),
        "after a call": hook("after_tool", **shell("ls -l | head")),
        "before a call that names bythebook": hook("before_tool", **shell("bythebook status")),
        "before a call of our tools": hook("before_tool", **ours),
        "a stop": hook("stop", "block", session.new_turn),
    }
    if "after_batch" in EVENTS:
        batch = [shell("ls")]
        found["after a batch"] = hook("after_batch", "PROTOCOL", start_anew, tool_calls=batch)
    return found


def ratios(session, has_run=True):
    took = medians({"bare": lambda: elapsed(BARE), **samplers(session, has_run)}, ROUNDS)
    bare = took.pop("bare")
    return {what: f"{each / bare:.1f}" for what, each in took.items()} | {
        "(the bare start, in ms)": f"{bare * 1000:.0f}"
    }


@contextmanager
def mcp_server():
    """A child of this process, like the hooks, just as both are children of a host."""
    with spawn("mcp", stdin=subprocess.PIPE):
        wait_until(lambda: any(Path(os.environ["XDG_STATE_HOME"]).rglob("*.sock")))
        yield


@contextmanager
def session_on(db, token=None):
    os.environ.update(BYTHEBOOK_DB=db, BYTHEBOOK_TOKEN=token or "")
    with bythebook.Engine(db, token=token) as engine:
        session = engine.session(f"chat-{next(numbers)}")
        session.start("Publish")
        yield session


def stocked(db):
    engine = bythebook.Engine(db)
    for example in (ROOT / "examples/protocols").glob("*.md"):
        engine.catalog.add(example.read_text())
    engine.catalog.add(RELEASE)
    return engine


with ExitStack() as stack:
    folder = stack.enter_context(folder_on_disk())
    compileall.compile_dir(Path(bythebook.__file__).parent, quiet=1)  # as an installer does
    os.environ.update(XDG_STATE_HOME=str(folder), BYTHEBOOK_USER="ana")
    sqlite, postgres = str(folder / "store.db"), stack.enter_context(Postgres()).new_store()
    engine, shared = (stack.enter_context(stocked(db)) for db in (sqlite, postgres))
    ((_, url),) = stack.enter_context(server_processes(1, postgres))
    stores = {
        "SQLite": (sqlite,),
        "Postgres": (postgres,),
        "server": (url, shared.tokens.create("ana", "agent")[0]),
    }
    columns = {}
    for name, store in stores.items():
        with session_on(*store) as session, mcp_server():
            columns[name] = ratios(session)
    with session_on(sqlite) as session:
        columns["SQLite, MCP server gone"] = ratios(session)
        with mcp_server():
            columns["SQLite, no run"] = ratios(engine.session("idle"), has_run=False)

    print(f"| {HOST.title} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for what in columns["SQLite"]:
        print(f"| {what} | {' | '.join(column[what] for column in columns.values())} |")
