from datetime import datetime, timedelta

import pytest

from support.helpers import protocol, refused
from support.stories import quick


def ids(page):
    return [run.id for run in page.items]


def test_each_filter_narrows_the_list(engine, clock):
    entry = engine.catalog.add(protocol())
    engine.catalog.add(protocol({"title": "Ask", "approval": True}, name="Other"))
    first = quick(engine, "a", end="finish")
    engine.catalog.add(protocol("Changed"))
    middle = clock.now()
    second = quick(engine, "b", user="bo")
    third = quick(engine, "a", "Other", end=None)
    runs = engine.audit.runs

    assert ids(runs()) == [third.id, second.id, first.id]
    assert ids(runs(protocol="dePLOY")) == ids(runs(protocol=entry.id)) == [second.id, first.id]
    assert ids(runs(protocol="Deploy", version=1)) == ids(runs(status="done")) == [first.id]
    assert ids(runs(user="bo")) == ids(runs(session="b")) == [second.id]
    assert ids(runs(since=middle)) == [third.id, second.id]
    assert ids(runs(until=middle)) == [first.id]
    assert [run.held for run in runs().items] == [True, False, False]


def test_a_summary_is_plain_data(engine):
    engine.catalog.add(protocol(name="Déployer 发布"))
    run = quick(engine, name="Déployer 发布", end=None)
    (item,) = engine.audit.runs().to_dict()["items"]
    assert (item["name"], item["status"], item["ended_at"]) == ("Déployer 发布", "running", None)
    assert datetime.fromisoformat(item["started_at"]) == run.started_at


def test_pages_miss_nothing_when_runs_share_a_start_time(engine, clock):
    engine.catalog.add(protocol())
    clock.now = lambda: clock.time
    started = {quick(engine).id for _ in range(23)}
    assert [len(engine.audit.runs(limit=n).items) for n in (-1, 0, 5, 999)] == [1, 1, 5, 23]
    first = engine.audit.runs()
    second = engine.audit.runs(after=first.next)
    assert (len(first.items), len(second.items), second.next) == (20, 3, None)
    assert {*ids(first), *ids(second)} == started


def test_runs_left_open_are_listed_oldest_first(engine, clock):
    engine.catalog.add(protocol())
    quick(engine, "ended")
    old = [quick(engine, name, end=None).id for name in "ab"]
    clock.advance(3600)
    quick(engine, "fresh", end=None)
    assert ids(engine.audit.runs(open_for=timedelta(minutes=30))) == old
    assert ids(engine.audit.runs(open_for=timedelta(minutes=30), after=old[0])) == old[1:]


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("code", "given"),
    [
        ("invalid_argument", {"status": "paused"}),
        ("invalid_argument", {"version": 2**70}),
        ("invalid_argument", {"since": "yesterday"}),
        ("invalid_argument", {"until": datetime.fromisoformat("2030-01-01")}),
        ("invalid_argument", {"open_for": timedelta(1), "status": "done"}),
        ("invalid_argument", {"user": "\0"}),
        ("invalid_argument", {"limit": "ten"}),
        ("not_found", {"protocol": "Deplyo"}),
        ("no_such_run", {"after": "ffff"}),
    ],
)
def test_a_bad_filter_is_refused(engine, code, given):
    with refused(code):
        engine.audit.runs(**given)
