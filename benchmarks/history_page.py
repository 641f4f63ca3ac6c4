"""The history page and each filter of `audit.runs`, with 100,000 runs against 1,000.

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
from bythebook.projections import tags
from bythebook.projections.tables import AttentionRow, RunRow, TagRow
from support.browsing import Visitor
from support.helpers import sql
from support.postgres import Postgres
from support.server import Served

SIZES = (100_000, 1_000)
ROUNDS = 60
YEAR = datetime(2025, 1, 1, tzinfo=UTC)


def fill(engine, db, runs):
    """A year of 5 protocols and 10 users. Each protocol has a new version every quarter.

    A quarter are for production and have an approver, 5% deviate, and 4% are held.
    """
    chance = random.Random(8)
    entries = [engine.catalog.add(protocol(f"Protocol {number}", 3)) for number in range(5)]
    rows, others = [], []
    for number in range(runs):
        entry, started = chance.choice(entries), YEAR + timedelta(days=365 * number / runs)
        status = chance.choices(["done", "failed", "cancelled", "running"], [81, 10, 5, 4])[0]
        what = str(uuid.uuid4()), entry.id, entry.name, 1 + 4 * number // runs, status
        who = f"user-{chance.randrange(10)}", f"chat-{number}"
        env = chance.choices(["staging", "production"], [3, 1])[0]
        approvers = [f"approver-{chance.randrange(3)}"] * (env == "production")
        held, deviations = status == "running", int(chance.random() < 0.05)
        how = who[0], None, held, False, "".join(approvers), deviations, False, "agent", None
        rows.append(run := RunRow(*what, *who, started, started + timedelta(minutes=5), *how))
        found_by = [tags.user(who[0]), tags.param("env", env), tags.param("ticket", str(number))]
        found_by += [*map(tags.approver, approvers), *[tags.DEVIATED] * deviations]
        others += [TagRow(f"{run.id} {tag}", run.id, tag, started) for tag in found_by]
        others += [AttentionRow(run.id, entry.id, False, False, None)] * bool(held or approvers)
    with closing(wiring.open_store(db, 600)) as store:
        everything = rows + others
        for first in range(0, len(everything), 5000):
            wiring.archive_of(store).add_rows(everything[first : first + 5000])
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
        "an unknown user's, running": ({"user": "nobody", "status": "running"}, 0),
        "version 1 of any protocol": ({"version": 1}, PAGE),
    }


PRODUCTION = {"params": {"env": "production"}}
FILTERS = {  # each with how many runs a page of 20 must list
    "a common value": (PRODUCTION, 20),
    "a value of one run": ({"params": {"ticket": 7}}, 1),
    "a value of no run": ({"params": {"env": "moon"}}, 0),
    "an approver": ({"approved_by": "approver-1"}, 20),
    "held": ({"held": True}, 20),
    "deviated": ({"deviated": True}, 20),
    "not deviated": ({"deviated": False}, 20),
    "a value and an approver": (PRODUCTION | {"approved_by": "approver-1"}, 20),
    "a value, a protocol and half a year": (
        PRODUCTION | {"protocol": "Protocol 1", "until": YEAR + timedelta(days=200)},
        20,
    ),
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
            for name, (wanted, listed) in FILTERS.items():
                assert len(engine.audit.runs(**wanted).items) == listed, name
                find = partial(engine.audit.runs, **wanted)
                timers.setdefault(name, {})[runs] = partial(seconds, find)
        for name, both in timers.items():
            target = "≤ 3" if name in FILTERS else "≤ 2"
            print_ratio(f"{store}: {name}", *medians(both, ROUNDS).values(), target)


if __name__ == "__main__":
    print(RATIOS)
    with folder_on_disk() as folder:
        compare("SQLite", lambda: str(folder / f"{uuid.uuid4().hex}.db"))
    with Postgres() as postgres:
        compare("Postgres", postgres.new_database)
