"""Keeps the workers going, and spreads the faults evenly over their runs."""

import multiprocessing
import random
import signal
from collections import Counter
from functools import partial

from bythebook import Engine
from chaos import journal, protocols
from chaos.server import Server
from chaos.stores import PATIENCE
from chaos.worker import AGENT, OPERATOR, work
from support.helpers import wait_until

_PRELOADED = [
    "psycopg",
    "bythebook.executor",
    "bythebook.adapters.remote.transport",
    "bythebook.adapters.store.postgres",
    "bythebook.sessions.watching",
    "chaos.worker",
]


class Workers:
    """Every fourth is a client of the server."""

    def __init__(self, store, server, tokens, size):
        self._context = multiprocessing.get_context("forkserver")  # a new life begins at once
        self._context.set_forkserver_preload(_PRELOADED)
        places = [
            (f"local{n}", store.urls[n % len(store.urls)], None)
            if n % 4
            else (f"remote{n}", server.url, tokens)
            for n in range(size)
        ]
        self._arguments = {place[0]: (*place, store.timeout) for place in places}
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
        """The next worker to have that effect dies before it can record so."""
        (trap := journal.TRAPS / effect).touch()
        self._wait_until(lambda: not trap.exists())

    def reach(self, runs):
        while (before := journal.finished()) < runs:
            self._wait_until(lambda: journal.finished() > before)

    def finish(self):
        """Each begins every kind of job at least once, and ends the one that it is in."""
        journal.STOP.touch()
        self._wait_until(lambda: all(each.exitcode == 0 for each in self._processes.values()))

    def _wait_until(self, condition):
        wait_until(lambda: self._revive() or condition(), PATIENCE)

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


def conduct(store, runs, faults, size, seed, report):
    """Returns how many faults of each kind there were. Every kind comes up before any repeats."""
    dice = random.Random(seed)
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
        weights, dealt = [weight for _, weight in menu.values()], Counter(dict.fromkeys(menu, 0))
        for number, name in enumerate(
            [*menu, *dice.choices(list(menu), weights, k=faults)][:faults]
        ):
            workers.reach(max(runs * (number + 1) // (faults + 1), journal.finished() + 1))
            report(f"{journal.finished():>6} runs: {name}")
            menu[name][0]()
            dealt[name] += 1
        workers.reach(max(runs, journal.finished() + size))
        workers.finish()
    return dealt
