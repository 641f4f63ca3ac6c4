"""Keeps the workers going, and spreads the faults evenly over their runs."""

import multiprocessing
import random
from collections import Counter
from pathlib import Path

from bythebook import Engine
from chaos import journal
from chaos.stores import PATIENCE
from chaos.worker import PROTOCOLS, work
from support.helpers import protocol, wait_until

_KILLS_IN_20 = 9  # with the stores' own weights, which on Postgres add up to 11


class Workers:
    def __init__(self, store, size):
        self._context = multiprocessing.get_context("forkserver")  # a new life begins at once
        self._context.set_forkserver_preload(["psycopg", "bythebook.runs.executor", "chaos.worker"])
        self._store = store
        self._processes = [self._start(number) for number in range(size)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.join()

    def kill(self, number):
        self._require_health()
        self._processes[number].kill()
        self._processes[number].join()
        self._processes[number] = self._start(number)

    def reach(self, runs):
        while (before := journal.finished()) < runs:
            wait_until(lambda: self._require_health() or journal.finished() > before, PATIENCE)

    def finish(self):
        """Each ends the run that it is in. One that cannot is killed, for the judge to find."""
        Path(journal.STOP).touch()
        for process in self._processes:
            process.join(PATIENCE)
        self._require_health()

    def _require_health(self):
        assert not any(process.exitcode for process in self._processes), "a worker has crashed"

    def _start(self, number):
        url = self._store.urls[number % len(self._store.urls)]
        process = self._context.Process(target=work, args=(number, url, self._store.timeout))
        process.start()
        return process


def conduct(store, runs, faults, size, seed, report):
    """Returns how many faults of each kind there were. Every kind comes up before any repeats."""
    dice, dealt = random.Random(seed), Counter()
    for name in (journal.EFFECTS, journal.FINISHED):
        Path(name).touch()
    with Engine(store.db, timeout=PATIENCE) as engine:
        for name, steps in PROTOCOLS.items():
            engine.catalog.add(protocol(*steps, name=name))
    with Workers(store, size) as workers:
        kill = (lambda: workers.kill(dice.randrange(size)), _KILLS_IN_20)
        menu = {"worker killed": kill} | store.faults
        weights = [weight for _, weight in menu.values()]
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
