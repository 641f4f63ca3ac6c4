"""What the outside world saw. The engine never reads these files, and the judge trusts no other.

Each job has a file, to which its commands and its people add lines of words, in the order of time:

    did WHAT RUN/STEP [VALUE]   a side effect happened
    spend POT SUM               a call that has a limit had its effect
    wire                        so did one that needs an approval of its own
    refused TOOL                such a call was refused by its rule, and not by an outage
    answered TOOL               an MCP client was told that such a call had worked
    acked TOPIC WORDS           the engine acknowledged a command that has those words
    approving HOLD [VALUE]      an approver saw that value, and is about to approve
    reconciling HOLD CHOICE     an operator has looked, and is about to answer
    typing N                    somebody is about to type `run` for the Nth time
    away SECONDS                a call was told that the store was away, after so long
    ended RUN STATUS            the job is over
"""

import os
import signal
from contextlib import suppress
from pathlib import Path

JOBS = Path("jobs")
TRAPS = Path("traps")  # whoever removes one kills the worker or the server that it is in
FINISHED = Path("finished")  # a letter for each job that is over: l if local, r if remote
STOP = Path("stop")


def begin():
    JOBS.mkdir()
    TRAPS.mkdir()
    FINISHED.touch()


def append(path, text):
    """In one write, which a kill cannot tear."""
    with path.open("ab", buffering=0) as file:
        file.write(text.encode())


def note(job, *words):
    append(JOBS / job, " ".join(map(str, words)) + "\n")


def spring_trap(name):
    with suppress(FileNotFoundError):
        (TRAPS / name).unlink()
        os.kill(os.getpid(), signal.SIGKILL)


def lines(job):
    path = JOBS / job
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def noted(job, verb):
    return [rest for first, *rest in lines(job) if first == verb]


def jobs(worker="*"):
    """A job's name is KIND.WORKER.NUMBER, and a worker's is its place and a number."""
    return [path.name for path in JOBS.glob(f"*.{worker}.*")]


def finished():
    return FINISHED.stat().st_size


def remote_workers_lag():
    ended = FINISHED.read_text()
    return ended.count("l") > 8 * (ended.count("r") + 1)
