"""What a step costs beside 0.2.0, which is taken from git. The two take turns, in two processes."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from measuring import NOTE, RATIOS, folder_on_disk, medians, print_ratio, protocol

from support.postgres import Postgres
from support.released import unpack_release

ROUNDS = 200
STEPS = 10
STEPPER = f"""
import sys, time
from bythebook import Engine

engine = Engine(sys.argv[1], user="ana")
engine.catalog.add({protocol("P", STEPS)!r})
for number, _ in enumerate(sys.stdin):
    session = engine.session(str(number))
    session.start("P")
    began = time.perf_counter()
    for index in range(1, {STEPS + 1}):
        session.update(index, "done", {NOTE!r})
    print((time.perf_counter() - began) / {STEPS}, flush=True)
    session.finish("Done")
"""


@contextmanager
def stepper(db: str, path: Path | None) -> Iterator:
    environment = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", STEPPER, db], env=environment, **pipes) as process:

        def sample() -> float:
            print(file=process.stdin, flush=True)
            return float(process.stdout.readline())

        yield sample


def main() -> None:
    print(RATIOS)
    with folder_on_disk() as folder, Postgres(durable=True) as postgres:
        paths = {"now": None, "then": unpack_release(folder, "0.2.0")}
        stores = {
            "SQLite": lambda name: str(folder / f"{name}.db"),
            "Postgres": lambda _: postgres.new_database(),
        }
        for kind, store in stores.items():
            with ExitStack() as stack:
                samplers = {n: stack.enter_context(stepper(store(n), p)) for n, p in paths.items()}
                taken = medians(samplers, ROUNDS)
            print_ratio(f"A step on {kind}, to 0.2.0's", taken["now"], taken["then"], "≤ 1")


if __name__ == "__main__":
    main()
