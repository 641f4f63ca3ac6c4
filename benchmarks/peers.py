"""bythebook beside the floor and its peers: a step, a run, runs a second, and bytes stored."""

import argparse
import sqlite3
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial

import chart
import psycopg
from client import Client
from measuring import RATIOS, folder_on_disk, medians, print_ratio

from support import temporal
from support.postgres import Postgres

OURS, FLOOR = "bythebook", "floor"
ON_POSTGRES = {
    FLOOR: "floor:Postgres",
    OURS: "ours:ByTheBook",
    "DBOS": "on_dbos:Dbos",
    "eventsourcing, in memory": "on_eventsourcing:KeptInMemory",
    "eventsourcing, stock": "on_eventsourcing:Stock",
    "LangGraph": "on_langgraph:LangGraph",
}
ON_SQLITE = {f"{FLOOR}, SQLite": "floor:Sqlite", f"{OURS}, SQLite": "ours:ByTheBook"}
TEMPORAL = "Temporal, dev server"
# Durable like the others, with eager dispatch, and with no rate limit in the way.
TEMPORAL_OPTIONS = [
    "--sqlite-pragma=journal_mode=WAL",
    "--sqlite-pragma=synchronous=FULL",
    "--dynamic-config-value=system.enableActivityEagerExecution=true",
    "--dynamic-config-value=system.enableEagerWorkflowStart=true",
    "--dynamic-config-value=history.transferProcessorMaxPollRPS=100000",
    *(f"--dynamic-config-value={part}.rps=100000" for part in ("frontend", "history", "matching")),
    "--dynamic-config-value=frontend.namespaceRPS=100000",
]
RUNS_A_TURN = 10


def stored_bytes(address):
    if address.startswith("127.0.0.1:"):  # Temporal, whose store is its own business
        return 0
    if address.startswith("postgresql://"):
        with psycopg.connect(address) as db:
            sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
            return int(db.execute(sizes).fetchone()[0])
    with closing(sqlite3.connect(address)) as db:
        pages = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(pages).fetchone()[0]


def latencies(field, rounds):
    """For each contender, the median step and run, and the bytes that a run adds."""
    with ExitStack() as stack:
        clients = {name: stack.enter_context(closing(Client(*at))) for name, at in field.items()}
        before = {name: stored_bytes(address) for name, (_, address) in field.items()}
        runs, steps = defaultdict(list), defaultdict(list)
        for _ in range(rounds):
            for name, client in clients.items():
                run_times, step_times = client.timed_runs(RUNS_A_TURN)
                runs[name] += run_times
                steps[name] += step_times
    return {
        name: {
            "step": statistics.median(steps[name]),
            "p99": statistics.quantiles(steps[name], n=100)[-1],
            "run": statistics.median(runs[name]),
            "bytes": (stored_bytes(address) - before[name]) // len(runs[name]),
        }
        for name, (_, address) in field.items()
    }


def runs_a_second(clients, seconds=1.5):
    begin = time.time() + 0.2
    counts = [client.runs_between(begin, begin + seconds) for client in clients]
    return sum(count.result() for count in counts) / seconds


def throughputs(field, sizes):
    """For each number of clients, each contender's runs a second."""
    with ExitStack() as stack:
        crowds, found = defaultdict(list), {}
        for size in sizes:
            for name, at in field.items():
                while len(crowds[name]) < size:
                    crowds[name].append(stack.enter_context(closing(Client(*at))))
            found[size] = medians({n: partial(runs_a_second, c) for n, c in crowds.items()}, 3)
        return found


def report(times, rates):
    clients = "".join(f" runs/s, {size} |" for size in rates)
    print(f"| | step, ms | its p99 | run, ms | bytes a run |{clients}")
    print("|---" * (5 + len(rates)) + "|")
    for name, t in times.items():
        ms = f"{t['step'] * 1000:.3f} | {t['p99'] * 1000:.2f} | {t['run'] * 1000:.2f}"
        rate = "".join(f" {r[name]:,.0f} |" if name in r else " |" for r in rates.values())
        size = f"{t['bytes']:,}" if t["bytes"] else ""
        print(f"| {name} | {ms} | {size} |{rate}")
    ours, peers = times[OURS], [name for name in times if not name.startswith((OURS, FLOOR))]
    print(f"\n{RATIOS}")
    print_ratio("Step, to DBOS's", ours["step"], times["DBOS"]["step"], "≤ 0.4")
    print_ratio("Step, to the floor", ours["step"], times[FLOOR]["step"], "≤ 1.5")
    floor, on_sqlite = (times[name]["step"] for name in ON_SQLITE)
    print_ratio("Step on SQLite, to its floor", on_sqlite, floor, "≤ 2")
    fastest = min(peers, key=lambda name: times[name]["run"])
    print_ratio(
        f"Run, to the fastest peer's ({fastest})", ours["run"], times[fastest]["run"], "≤ 0.5"
    )
    for size, rate in rates.items():
        best = max(filter(rate.get, peers), key=rate.get)
        what = f"Runs a second with {size}, to the best peer's ({best})"
        print_ratio(what, round(rate[OURS]), round(rate[best]), "≥ 2", "runs")
    print_ratio("Bytes a run, to the floor", ours["bytes"], times[FLOOR]["bytes"], "≤ 2", "bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help=f"of {RUNS_A_TURN} runs each")
    parser.add_argument("--clients", type=int, nargs="*", default=[1, 4, 16])
    parser.add_argument("--chart", metavar="FILE", help="also draw the steps' times, as SVG")
    options = parser.parse_args()
    with Postgres(durable=True) as server, folder_on_disk() as folder:
        field = {name: (made, server.new_database()) for name, made in ON_POSTGRES.items()}
        files = {name: (made, f"{folder}/{name}.db") for name, made in ON_SQLITE.items()}
        with temporal.Temporal(True, TEMPORAL_OPTIONS) as dev:
            files[TEMPORAL] = ("on_temporal:Temporal", dev.address)
            times = latencies(field | files, options.rounds)
        report(times, throughputs(field, options.clients))
    if options.chart:
        shown = {name: t["step"] * 1000 for name, t in times.items() if name in field}
        chart.draw(shown, OURS, options.chart)


if __name__ == "__main__":
    main()
