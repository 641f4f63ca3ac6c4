"""What an event takes up on Postgres, with everything that is stored on its account."""

import uuid

from measuring import NOTE, protocol

from bythebook import Engine
from support.postgres import Postgres

RUNS, STEPS = 1000, 10
SIZES = """
    SELECT pg_table_size('bythebook_events'),
        pg_relation_size('bythebook_events_pkey'),
        pg_relation_size('bythebook_events_feed'),
        pg_relation_size('bythebook_events_request'),
        (SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
            WHERE relkind = 'r' AND relname LIKE 'bythebook%' AND relname <> 'bythebook_events'),
        (pg_current_wal_insert_lsn() - '0/0')::bigint"""
PARTS = ["rows", "primary key", "feed index", "request index", "other tables", "write-ahead log"]


def run_once(engine, with_ids):
    def once():
        return {"request_id": str(uuid.uuid4())} if with_ids else {}

    session = engine.session(uuid.uuid4().hex)
    session.start("Measured", **once())
    for index in range(1, STEPS + 1):
        session.update(index, "done", NOTE, **once())
    session.finish(NOTE, **once())


def bytes_per_event(with_ids):
    with Postgres() as server, Engine(server.url(), user="bench", timeout=120) as engine:
        engine.catalog.add(protocol("Measured", STEPS))
        (before,) = server.execute(SIZES)
        for _ in range(RUNS):
            run_once(engine, with_ids)
        (after,) = server.execute(SIZES)
        ((events,),) = server.execute("SELECT count(*) - 1 FROM bythebook_events")
    print(f"{RUNS:,} runs of {STEPS} steps made {events:,} events.")
    return [(new - old) / events for old, new in zip(before, after, strict=True)]


if __name__ == "__main__":
    columns = bytes_per_event(False), bytes_per_event(True)
    print("| bytes an event | no request ids | an id on every command |\n|---|---|---|")
    for part, plain, with_ids in zip(PARTS, *columns, strict=True):
        print(f"| {part} | {plain:.0f} | {with_ids:.0f} |")
