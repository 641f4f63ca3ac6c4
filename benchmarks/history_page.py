"""The history page with 100,000 runs against 1,000, over HTTP, on SQLite and Postgres.

    uv run --extra server python benchmarks/history_page.py

The runs are rows of the run log with no events behind them, as the page reads none.
"""

import random
import uuid
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial

from measuring import RATIOS, folder_on_disk, medians, print_ratio, protocol, seconds

from bythebook import Engine, wiring
from bythebook.adapters.web.pages.history import PAGE
from bythebook.projections.tables import RunRow
from support.browsing import Visitor
from support.helpers import sql
from support.postgres import Postgres
from support.server import Served

SIZES = (100_000, 1_000)
ROUNDS = 60
YEAR = datetime(2025, 1, 1, tzinfo=UTC)


def fill(engine, db, runs):
    """A year of 5 protocols and 10 users. Each protocol has a new version every quarter."""
    chance = random.Random(8)
    entries = [engine.catalog.add(protocol(f"Protocol {number}", 3)) for number in range(5)]
    rows = []
    for number in range(runs):
        entry, started = chance.choice(entries), YEAR + timedelta(days=365 * number / runs)
        status = chance.choices(["done", "failed", "cancelled"], [85, 10, 5])[0]
        what = str(uuid.uuid4()), entry.id, entry.name, 1 + 4 * number // runs, status
        who = f"user-{chance.randrange(10)}", f"chat-{number}"
        rows.append(RunRow(*what, *who, started, started + timedelta(minutes=5)))
    with closing(wiring.open_store(db, 600)) as store:
        for first in range(0, runs, 1000):
            wiring.archive_of(store).add_rows(rows[first : first + 1000])
    if "://" in db:
        sql(db, "ANALYZE")  # as autovacuum soon would
    return rows


def pages(rows):
    """Each with how many runs it must list."""
    return {
        "newest": ({}, PAGE),
        "halfway back": ({"after": rows[len(rows) // 2].id}, PAGE),
        "failed": ({"status": "failed"}, PAGE),
        "one user's": ({"user": "user-3"}, PAGE),
        "one session's": ({"session": "chat-7"}, 1),
        "a month": ({"since": "2025-02-01", "until": "2025-02-28"}, PAGE),
        "a protocol's first version": ({"protocol": "Protocol 1", "version": 1}, PAGE),
        "one user's, running (none)": ({"user": "user-3", "status": "running"}, 0),
        "version 1 of any protocol": ({"version": 1}, PAGE),
    }


def compare(store, new_db):
    with ExitStack() as stack:
        timers = {}
        for runs in SIZES:
            engine = stack.enter_context(Engine(db := new_db(), user="bench"))
            rows = fill(engine, db, runs)
            visitor = Visitor(stack.enter_context(Served(engine)))
            for name, (query, listed) in pages(rows).items():
                assert len(visitor.get("/", **query).links("/runs/")) == listed, name
                fetch = partial(visitor.http.get, "/", params=query)
                timers.setdefault(name, {})[runs] = partial(seconds, fetch)
        for name, both in timers.items():
            print_ratio(f"{store}: {name}", *medians(both, ROUNDS).values(), "≤ 2")


if __name__ == "__main__":
    print(RATIOS)
    with folder_on_disk() as folder:
        compare("SQLite", lambda: str(folder / f"{uuid.uuid4().hex}.db"))
    with Postgres() as postgres:
        compare("Postgres", postgres.new_database)
