"""The audit commands on a large store and on one a tenth of its size, on SQLite and Postgres.

    uv run python benchmarks/audit.py [EVENTS]

Times are by the clock, so that a Postgres server's work counts too. Use an idle machine.
"""

import os
import sqlite3
import subprocess
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path

import psycopg
from measuring import NOTE, RATIOS, folder_on_disk, medians, print_ratio, protocol, seconds
from pydantic_core import to_json

from bythebook import Engine, wiring
from bythebook.audit.archive import events_of
from bythebook.domain import chain
from bythebook.domain.plan.state import plan_id
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import RunRow, TagRow
from support.postgres import Postgres

STEPS = 16  # with its start, its finish and its plan's two events, a run is 20 events
EVENTS_IN_A_RUN = STEPS + 4
EVERY_ROW = (
    "SELECT originator_id, originator_version, topic, state, free_text, link"
    " FROM bythebook_events ORDER BY originator_id, originator_version"
)

LISTINGS = {
    "runs": {},
    "runs, filtered": {"protocol": "Audit", "status": "done", "user": "ana"},
    "runs left open": {"open_for": timedelta(0)},
}


def fill(db: str, events: int) -> None:
    """One real run, then clones of it with new ids and links, inserted in bulk."""
    with Engine(db, user="ana") as engine, closing(wiring.open_store(db, 600)) as store:
        engine.catalog.add(protocol("Audit", STEPS))
        session = engine.session("0")
        for step in session.start("Audit").steps:
            session.update(step.index, "done", NOTE)
        run = session.finish(NOTE)
        archive = wiring.archive_of(store)
        (row,), tags = archive.rows(RunRow), list(archive.rows(TagRow))
        of_run, of_plan = (list(events_of(archive, id_)) for id_ in (run.id, plan_id("ana", "0")))
        runs = events // EVENTS_IN_A_RUN
        for first in range(1, runs, 500):
            clones, rows = [], []
            for number in range(first, min(first + 500, runs)):
                id_, began = str(uuid.uuid4()), run.started_at - timedelta(seconds=number)
                changes = {
                    run.id.encode(): id_.encode(),
                    b'"session":"0"': b'"session":"%d"' % number,
                    to_json(run.started_at): to_json(began),
                }
                clones += cloned(of_run, id_, changes)
                clones += cloned(of_plan, plan_id("ana", str(number)), changes)
                rows.append(row._replace(id=id_, session_id=str(number), started_at=began))
                rows += [TagRow(f"{id_} {each.tag}", id_, each.tag, began) for each in tags]
            archive.add_events(clones)
            archive.add_rows(rows)
    if "://" in db:  # as autovacuum would have by now, in a store that grew by use
        with psycopg.connect(db, autocommit=True) as connection:
            connection.execute("ANALYZE bythebook_events, bythebook_runs")


def cloned(
    rows: list[ChainedEvent], id_: str, changes: dict[bytes, bytes]
) -> Iterator[ChainedEvent]:
    link = chain.NO_LINK
    for row in rows:
        state = row.state
        for old, new in changes.items():
            state = state.replace(old, new)
        link = chain.link(id_, row.originator_version, row.topic, state, link)
        yield replace(row, originator_id=id_, state=state, link=link)


def bare_loop(db: str) -> None:
    """Reads every row in order through the driver, and takes its two hashes."""
    with closing(psycopg.connect(db) if "://" in db else sqlite3.connect(db)) as connection:
        rows = connection.cursor("all", binary=True) if "://" in db else connection.cursor()
        if "://" in db:
            rows.itersize = 1000
        for _, _, _, state, free_text, link in rows.execute(EVERY_ROW):
            sha256(state + link).digest()
            sha256(free_text).digest()


def command(db: str, *arguments: object) -> tuple[float, float]:
    """Its seconds, and its peak megabytes or this process's, whichever are more."""
    program = [Path(sys.executable).with_name("bythebook"), *map(str, arguments), "--db", db]
    began = time.perf_counter()
    process = subprocess.Popen(program, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"bythebook {arguments[0]} failed"
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def measure(name: str, stores: dict[str, str], new_target: Callable[[], str], folder: Path) -> None:
    small, large = stores.values()
    with Engine(small) as few, Engine(large) as many:
        check = partial(few.audit.verify, chain_only=True)
        loops = {"ours": check, "bare": partial(bare_loop, small)}
        taken = medians({key: partial(seconds, loop) for key, loop in loops.items()}, 15)
        print_ratio(f"{name}: chain check / bare loop, small", *taken.values(), "at most 2", "s")
        for what, wanted in LISTINGS.items():
            pages = [partial(seconds, partial(e.audit.runs, **wanted)) for e in (many, few)]
            taken = medians(dict(zip("ab", pages, strict=True)), 31)
            print_ratio(f"{name}: {what}, large / small", *taken.values(), "flat")
    for arguments in (
        lambda _: ["verify"],
        lambda size: ["checkpoint", "--fresh", "--out", folder / size, "--key", folder / "key"],
        lambda _: ["rebuild"],
        lambda _: ["stats"],
        lambda _: ["copy", "--to", new_target()],
    ):
        calls = [(db, *arguments(size)) for size, db in stores.items()]
        (few_seconds, _), (many_seconds, peak) = (command(*call) for call in calls)
        what = f"{name}: {calls[0][1]} (within {peak:.0f} MB), large / small"
        print_ratio(what, many_seconds, few_seconds, "about 10, under 300 MB", "s")


def main(events: int = 1_000_000) -> None:
    print(f"Large is {events:,} events, and small {events // 10:,}.\n\n{RATIOS}")
    with folder_on_disk() as folder, Postgres(durable=True) as postgres:
        os.environ["XDG_STATE_HOME"] = str(folder)
        makers = {"SQLite": lambda: str(folder / uuid.uuid4().hex), "Postgres": postgres.new_store}
        for (name, new), other in zip(makers.items(), reversed(makers.values()), strict=True):
            stores = {"small": new(), "large": new()}
            fill(stores["small"], events // 10)
            fill(stores["large"], events)
            measure(name, stores, other, folder)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
