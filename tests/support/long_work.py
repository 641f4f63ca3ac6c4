"""What the long-work tests run in other processes.

Those are forked from a server that has imported the package and opened nothing, so each is as
ignorant as a new interpreter, and far quicker to start.
"""

import json
import multiprocessing
import os
import re
import signal
from pathlib import Path

from bythebook import Engine, HistoryEntry, Refused, TaskReport

PROCESSES = multiprocessing.get_context("forkserver")
_MODULES = (
    "engine tools.toolbox sessions.offers sessions.tasks adapters.store.sqlite "
    "adapters.store.postgres"
)
PROCESSES.set_forkserver_preload(["pytest", *(f"bythebook.{name}" for name in _MODULES.split())])

HISTORY = [
    HistoryEntry("human", "Fix the build."),
    HistoryEntry("reasoning", "The log will say why."),
    HistoryEntry("call", '{"path": "build.log"}', "c1", "read"),
    HistoryEntry("result", "No module named x", "c1", "read", "ok"),
]
SETUP = {"model": "m1"}


def together(*jobs):
    """Runs each (function, arguments...) in a process of its own. Returns their exit codes."""
    processes = [PROCESSES.Process(target=job[0], args=job[1:]) for job in jobs]
    for process in processes:
        process.start()
    for process in processes:
        process.join(120)
    return [process.exitcode for process in processes]


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def take_one_step(db):
    """An agent that knows nothing but what the context says. Each step needs the one before."""
    with Engine(db, user="ana") as engine:
        session = engine.session("chat")
        context = session.context()
        tool, call = re.search(r"call (\w+) (\{.*\})", context.splitlines()[-1]).groups()
        arguments = json.loads(call)
        if arguments["op"] == "update":
            amount = int(re.search(r"Current step \d+: Add (\d+)", context)[1])
            total = int([0, *re.findall(r"total=(\d+)", context)][-1]) + amount
            arguments |= {"validation": "added", "summary": f"total={total}"}
            assert session.call("scratchpad", {"op": "append", "content": f"{amount};"}).ok
        else:
            arguments["report"] = re.findall(r"total=\d+", context)[-1]
        assert session.call(tool, arguments).ok


def accept(db, offer_id, sent, barrier=None, killed=None):
    """Exits with 3 if the offer is unavailable. `killed` is "before" or "after" the commit."""

    def admit(_):
        if barrier:
            barrier.wait(60)
        if killed == "before":
            die()

    with Engine(db, user="ana") as engine:
        try:
            engine.session("chat").offers.accept(offer_id, HISTORY, SETUP, admit=admit)
        except Refused as refusal:
            raise SystemExit(3 if refusal.code == "offer_unavailable" else 1) from None
        if killed == "after":
            die()
        with Path(sent).open("a") as file:
            file.write("sent\n")


def sweep(db, barrier=None, killed=None):
    """Exits with 10 plus the number of manifests that it settled."""

    def read(host, transcript):
        if barrier:
            barrier.wait(60)
        if killed == "before":
            die()
        return [TaskReport("notice", "t1", "completed")]

    with Engine(db, user="ops") as engine:
        settled = engine.settle_tasks(read)
        if killed == "after":
            die()
    raise SystemExit(10 + len(settled))
