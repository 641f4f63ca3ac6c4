"""A contender in a process of its own, so that its threads and its garbage slow no other."""

import pkgutil
import time
from concurrent.futures import Future, ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context

STEPS = 10

_contender = None


class Client:
    """A client that dies breaks its future, so it cannot pass for a slow one."""

    def __init__(self, contender: str, address: str) -> None:
        self._process = ProcessPoolExecutor(1, get_context("spawn"))
        self._process.submit(_open, contender, address).result()

    def timed_runs(self, count: int) -> tuple[list[float], list[float]]:
        """How long each run took, and the time from each step's body to the next one's."""
        return self._process.submit(_timed_runs, count).result()

    def runs_between(self, begin: float, end: float) -> Future[float]:
        return self._process.submit(_runs_between, begin, end)

    def close(self) -> None:
        self._process.submit(_close).result()
        self._process.shutdown()


def _open(contender, address):
    global _contender
    _contender = pkgutil.resolve_name(f"contenders.{contender}")(address)
    for _ in range(3):
        run = _contender.run(STEPS, lambda: None)
        assert _contender.steps_done(run) == STEPS, f"{contender} did not record its steps"


def _timed_runs(count):
    runs, steps = [], []
    for _ in range(count):
        moments = [time.perf_counter()]
        _contender.run(STEPS, lambda moments=moments: moments.append(time.perf_counter()))
        runs.append(time.perf_counter() - moments[0])
        steps += [later - earlier for earlier, later in pairwise(moments[1:])]
    assert len(steps) == count * (STEPS - 1)
    return runs, steps


def _runs_between(begin, end):
    """The run that is under way at the end counts for the part of it that was in time."""
    time.sleep(max(begin - time.time(), 0))
    done = 0
    while True:
        began = time.time()
        _contender.run(STEPS, lambda: None)
        if (now := time.time()) >= end:
            return done + max(end - began, 0) / (now - began)
        done += 1


def _close():
    _contender.close()
