"""One server on Postgres under 100 agents, each with its own token, beside the same under 4."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

from measuring import NOTE, RATIOS, print_ratio, protocol, seconds

from bythebook import Engine
from support.postgres import Postgres
from support.server import server_processes

FEW, MANY, STEPS, SECONDS = 4, 100, 10, 15
POLICY = "kind: policy\nname: Shop\nrules: [{tool: refund, limit: {max: 1000000}}]"
SESSIONS = count()


def agent(engine: Engine, end: float) -> list[float]:
    """Each turn is a call against a limit that all agents share, and then a step."""

    def turn(session, index):
        assert (refusal := session.before_tool("refund")) is None, refusal
        session.after_tool("refund")
        session.update(index, "done", NOTE)

    turns = []
    while True:
        session = engine.session(str(next(SESSIONS)), watched=True)
        session.start("P")
        for index in range(1, STEPS + 1):
            turns.append(seconds(lambda: turn(session, index)))  # noqa: B023
            if time.monotonic() > end:
                return turns
        session.finish(NOTE)


def load(engines: list[Engine]) -> float:
    began = time.monotonic()
    with ThreadPoolExecutor(len(engines)) as pool:
        turns = [t for each in pool.map(lambda e: agent(e, began + SECONDS), engines) for t in each]
    cuts, rate = statistics.quantiles(turns, n=100), len(turns) / (time.monotonic() - began)
    print(f"{len(engines)} agents: a turn takes {cuts[49]:.3f} s, and {cuts[98]:.3f} s at p99")
    return rate


if __name__ == "__main__":
    with Postgres(durable=True) as postgres, Engine(db := postgres.new_database()) as local:
        local.catalog.add(protocol("P", STEPS))
        local.catalog.add(POLICY)
        with server_processes(1, db) as [(_, url)]:
            tokens = [local.tokens.create(f"agent{n}", "agent")[0] for n in range(MANY)]
            engines = [Engine(url, token=token) for token in tokens]
            few, many = load(engines[:FEW]), load(engines)
    print(RATIOS)
    print_ratio(f"Turns a second with {MANY} agents, to {FEW}", many, few, "about 1", "/s")
