"""Whether costs stay flat as runs, sessions and the store grow. All of it is on Postgres."""

import statistics
import uuid
from contextlib import closing
from functools import partial

import psycopg
from contenders import floor
from measuring import NOTE, RATIOS, medians, print_ratio, protocol, seconds

from bythebook import Engine
from support.postgres import Postgres

# The copies only take up room: their links do not fit their new ids, and they are never read.
COPY_HISTORY = """
    INSERT INTO bythebook_events (originator_id, originator_version, topic, state, free_text, link)
    SELECT md5(originator_id::text || copy)::uuid, originator_version, topic, state, free_text, link
    FROM generate_series(1, {copies}) AS copy, bythebook_events ORDER BY copy, position;
    INSERT INTO bythebook_runs
    SELECT (jsonb_populate_record(run, jsonb_build_object(
        'id', md5(id || copy)::uuid,
        'session_id', md5(session_id || copy),
        'started_at', started_at - copy * interval '1 day'))).*
    FROM generate_series(1, {copies}) AS copy, bythebook_runs AS run;
    ANALYZE"""


def new_engine(url):
    engine = Engine(url, user="bench")
    for steps in (10, 1000):
        engine.catalog.add(protocol(f"{steps} steps", steps))
    return engine


def begin(engine, steps=10):
    session = engine.session(uuid.uuid4().hex)
    session.start(f"{steps} steps")
    return session


def close_step(session, index):
    session.update(index, "done", NOTE)


def close_step_by_tool(session, index):
    arguments = {"op": "update", "index": index, "status": "done", "validation": NOTE}
    assert session.call("todo", arguments).ok


def step_timer(engine, steps, close=close_step):
    """Each call closes one more step, of one run after another, and gives the time it took."""

    def times():
        while True:
            session = begin(engine, steps)
            for index in range(1, steps + 1):
                yield seconds(partial(close, session, index))
            session.finish(NOTE)

    return times().__next__


def long_runs(server):
    with new_engine(server.new_database()) as engine:
        for route, close in (("", close_step), (", by tool", close_step_by_tool)):
            short, long = step_timer(engine, 10, close), step_timer(engine, 1000, close)
            pairs = [(short(), long()) for _ in range(3000)]
            in_short, in_long = zip(*pairs, strict=True)
            what = f"Mean step of a 1,000-step run, to a 10-step run's{route}"
            print_ratio(what, statistics.mean(in_long), statistics.mean(in_short), "≤ 1.5")
            late, early = (
                statistics.median(t for n, t in enumerate(in_long) if n % 1000 in places)
                for places in (range(950, 1000), range(50))
            )
            print_ratio(f"Its last 50 steps, to its first 50{route}", late, early, "≤ 1.5")


def reminders(server):
    url = server.new_database()
    with new_engine(url) as engine, closing(floor.Postgres(url)) as bare:
        row, session = bare.run(10, lambda: None), begin(engine, 1000)
        indexes = iter(range(1, 1001))

        def select():
            return seconds(lambda: bare.cursor.execute(bare.ONE_ROW, (row,)).fetchone())

        def after_a_step(timed):
            close_step(session, next(indexes))
            return timed()

        remind = partial(seconds, session.reminder)
        took = medians({"ours": remind, "bare": select}, 3000)
        print_ratio("Warm reminder, to an indexed SELECT", took["ours"], took["bare"], "≤ 2")
        both = {"ours": partial(after_a_step, remind), "bare": partial(after_a_step, select)}
        took = medians(both, 500)
        print_ratio("The same, each straight after a step", took["ours"], took["bare"], "≤ 2")


def recovery(server):
    url = server.new_database()

    def busy_run(engine, updates):
        session = engine.session(str(updates))
        run = session.start("10 steps")
        for number in range(updates):
            session.update(1, "pending" if number % 2 else "in_progress")
        return run

    def first_reminder(run):
        with Engine(url, user="bench") as engine:
            engine.holds()  # connecting would hide the difference
            return seconds(engine.session(run.session).reminder)

    with new_engine(url) as engine, closing(floor.Postgres(url)) as bare:
        runs = {updates: busy_run(engine, updates) for updates in (100, 10_000)}
        took = medians({n: partial(first_reminder, run) for n, run in runs.items()}, 50)
        what = "First reminder of a new engine after 10,000 updates, to after 100"
        print_ratio(what, took[10_000], took[100], "≤ 3")

        def replay():
            with psycopg.connect(url) as db:
                db.execute("DELETE FROM bythebook_snapshots")
            return first_reminder(runs[10_000])

        rows = bare.run(10_000, lambda: None)
        read = partial(seconds, partial(bare.steps_done, rows))
        took = medians({"ours": replay, "bare": read}, 15)
        rates = (round(10_000 / took[name]) for name in ("ours", "bare"))
        print_ratio("Full replay, to reading and decoding rows", *rates, "≥ 0.33", "events/s")


def store_of(server, events):
    url = server.new_database()
    engine = new_engine(url)
    close_one = step_timer(engine, 10)
    for _ in range(10_000 * 10 // 14):  # a run of 10 steps is 14 events
        close_one()
    with psycopg.connect(url, autocommit=True) as db:
        db.execute(COPY_HISTORY.format(copies=events // 10_000 - 1))
        db.execute("CHECKPOINT")
    return engine


def large_stores(server):
    timers = {
        "Step": lambda engine: step_timer(engine, 10),
        "Start": lambda engine: partial(seconds, partial(begin, engine)),
        "Reminder": lambda engine: partial(seconds, begin(engine).reminder),
        "`runs`": lambda engine: partial(seconds, engine.runs),
    }
    with store_of(server, 10_000) as small, store_of(server, 1_000_000) as large:
        for name, timer in timers.items():
            took = medians({"large": timer(large), "small": timer(small)}, 500)
            what = f"{name} with 1,000,000 events stored, to 10,000"
            print_ratio(what, took["large"], took["small"], "≤ 1.5")


if __name__ == "__main__":
    print(RATIOS)
    with Postgres(durable=True) as postgres:
        for measure in (long_runs, reminders, recovery, large_stores):
            measure(postgres)
