"""Keeps the workers going, and spreads the faults evenly over their runs."""

import math
import multiprocessing
import random
import signal
import time
from functools import partial

from bythebook import Engine
from chaos import journal, protocols
from chaos.server import Server
from chaos.stores import PATIENCE
from chaos.worker import AGENT, OPERATOR, work
from support.helpers import wait_until

_PRELOADED = [
    "anyio._backends._asyncio",
    "cel",
    "httpcore2",
    "psycopg",
    "bythebook.adapters.git",
    "bythebook.adapters.shell",
    "bythebook.executor",
    "bythebook.adapters.remote.transport",
    "bythebook.adapters.store.postgres",
    "bythebook.guard.watching",
    "chaos.guarded",
    "chaos.worker",
]


class Workers:
    """Every fourth is a client of the server."""

    def __init__(self, store, server, tokens, size):
        self._context = multiprocessing.get_context("forkserver")  # a new life begins at once
        self._context.set_forkserver_preload(_PRELOADED)
        places = [
            (f"local{n}", store.urls[n % len(store.urls)]) if n % 4 else (f"remote{n}", server.url)
            for n in range(size)
        ]
        self._arguments = {
            place[0]: (*place, server.url, tokens, store.timeout) for place in places
        }
        self._processes = {name: self._start(name) for name in self._arguments}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes.values():
            process.kill()
            process.join()

    def kill(self, dice):
        process = dice.choice(list(self._processes.values()))
        process.kill()
        process.join()

    def trap(self, effect):
        """The next process to have that effect dies before it can record so."""
        trap = journal.TRAPS / effect
        self._wait_until(lambda: not trap.exists())
        trap.touch()

    def await_traps(self):
        self._wait_until(lambda: not any(journal.TRAPS.iterdir()))

    def reach(self, runs, deadline=math.inf):
        while (before := journal.finished()) < runs and time.monotonic() < deadline:
            self._wait_until(lambda: journal.finished() > before)

    def finish(self):
        """Each begins every kind of job at least once, and ends the one that it is in."""
        journal.STOP.touch()
        self._wait_until(lambda: all(each.exitcode == 0 for each in self._processes.values()))

    def _wait_until(self, condition):
        """It looks seldom, as that takes the processor from the workers."""
        wait_until(lambda: self._revive() or condition() or time.sleep(0.04), PATIENCE)

    def _revive(self):
        for name, process in self._processes.items():
            if (code := process.exitcode) == -signal.SIGKILL:
                self._processes[name] = self._start(name)
            else:
                assert not code, f"{name} has crashed"

    def _start(self, name):
        process = self._context.Process(target=work, args=self._arguments[name])
        process.start()
        return process


def conduct(store, runs, faults, seconds, size, seed, dealt):
    """Counts the faults of each kind in `dealt`. Every kind comes up before any repeats.

    Where the runs are too slow for `seconds`, the faults are spread over that time instead.
    """
    dice, began = random.Random(seed), time.monotonic()
    journal.begin()
    with Engine(store.db, timeout=PATIENCE) as engine:
        protocols.add_to(engine.catalog)
        tokens = {
            AGENT: engine.tokens.create(AGENT, "agent", runs_commands=True)[0],
            OPERATOR: engine.tokens.create(OPERATOR, "operator")[0],
        }
    with Server(store.urls[-1]) as server, Workers(store, server, tokens, size) as workers:
        traps = protocols.TRAPS | protocols.CALL_TRAPS
        menu = {
            "worker killed": (partial(workers.kill, dice), 9),
            **{name: (partial(workers.trap, what), 1) for name, what in traps.items()},
            "server killed": (server.kill, 2),
            **store.faults,
        }
        weights = [weight for _, weight in menu.values()]
        dealt.update(dict.fromkeys(menu, 0))
        for number, name in enumerate(
            [*menu, *dice.choices(list(menu), weights, k=faults)][:faults]
        ):
            if time.monotonic() > began + seconds:
                break
            share = (number + 1) / (faults + 1)
            if name not in traps:  # which may lie in wait together
                workers.await_traps()
                workers.reach(journal.finished() + 1)
            workers.reach(int(runs * share), began + seconds * share)
            print(f"{journal.finished():>6} runs: {name}", flush=True)
            menu[name][0]()
            dealt[name] += 1
        workers.await_traps()
        workers.reach(journal.finished() + size)
        workers.reach(runs, began + seconds)
        workers.finish()
