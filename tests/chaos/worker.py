"""One worker process. It does each kind of job in turn, and meddles with the others' runs."""

import logging
import os
import time
from contextlib import suppress
from itertools import count

from bythebook import Engine, StoreUnavailable
from chaos import journal
from chaos.jobs import Job, change_amount, unless_overtaken
from chaos.protocols import KINDS

AGENT, OPERATOR = "agent", "operator"
# Each costs as much as several other jobs. A short run skips none, as its traps wait for them.
_ROUNDS_APART, _FULL_ROUNDS = {"Policed": 2, "Guarded": 3}, 10


def work(worker, db, server, tokens, timeout):
    """`tokens` are by person. A remote worker's `db` is the server."""
    from chaos.guarded import GuardedJob  # the conductor need not load an MCP client

    os.environ["WORKER_PID"] = str(os.getpid())
    logging.basicConfig(filename=f"{worker}.log")
    if db == server:
        agent, operator = (Engine(db, token=tokens[p], timeout=timeout) for p in (AGENT, OPERATOR))
    else:
        agent = Engine(db, user=AGENT, timeout=timeout)
        operator = agent.acting_as(OPERATOR)
    begun = [int(job.rpartition(".")[2]) for job in journal.jobs(worker)]
    with agent, operator:
        for number in count(max(begun, default=0)):
            kind = list(KINDS)[(number + int(worker[-1])) % len(KINDS)]
            job = f"{kind}.{worker}.{number}"
            rounds = max(number // len(KINDS) - _FULL_ROUNDS, 0)
            if rounds % _ROUNDS_APART.get(kind, 1) or journal.noted(job, "ended"):
                continue
            # Otherwise, on a busy machine, the server's clients get hardly any of the jobs.
            while db != server and journal.remote_workers_lag() and not journal.STOP.exists():
                time.sleep(0.1)
            if number >= len(KINDS) and number not in begun and journal.STOP.exists():
                return
            journal.append(journal.JOBS / job, "")
            if kind == "Guarded":
                GuardedJob(job, agent, operator, server, tokens[AGENT]).do()
            else:
                Job(job, agent, operator).do()
            Job(job, agent, operator).spend()
            journal.append(journal.FINISHED, worker[0])
            if number % 10 == 0:
                with suppress(StoreUnavailable):
                    _meddle(agent, operator)


def _meddle(agent, operator):
    """So that leases and approvals are contested, and values change at any moment."""
    for run in agent.runs(4):
        if run.status == "running" and run.name in ("Looped", "Undone"):
            unless_overtaken(agent.executor.resume, run.id)
        elif run.status == "running" and run.name == "Approved":
            unless_overtaken(change_amount, operator, run)
        elif run.status == "running" and run.name in ("Policed", "Guarded"):
            Job(run.params["job"], agent, operator).wire()
