"""What a step costs through `bythebook serve` on loopback, beside one on the database itself."""

import time
from collections.abc import Callable
from itertools import count

from measuring import NOTE, RATIOS, folder_on_disk, medians, print_ratio, protocol

from bythebook import Engine
from support.postgres import Postgres
from support.server import server_processes

ROUNDS = 150
STEPS = 10
SESSIONS = count()


def stepper(engine: Engine) -> Callable[[], float]:
    def sample() -> float:
        session = engine.session(str(next(SESSIONS)))
        session.start("P")
        began = time.perf_counter()
        for index in range(1, STEPS + 1):
            session.update(index, "done", NOTE)
        taken = time.perf_counter() - began
        session.finish("Done")
        return taken / STEPS

    return sample


def compare(kind: str, db: str) -> None:
    with Engine(db, user="ana") as local:
        local.catalog.add(protocol("P", STEPS))
        token, _ = local.tokens.create("ana", "agent")
        with server_processes(1, db) as [(_, url)], Engine(url, token=token) as remote:
            taken = medians({"remote": stepper(remote), "local": stepper(local)}, ROUNDS)
    print_ratio(f"A step through a server on {kind}, to a local one", *taken.values(), "4")


if __name__ == "__main__":
    print(RATIOS)
    with folder_on_disk() as folder, Postgres(durable=True) as postgres:
        compare("SQLite", str(folder / "store.db"))
        compare("Postgres", postgres.new_database())
