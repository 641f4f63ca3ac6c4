"""Fails the Nth operation on the store, for every N of a whole run.

After each, the caller does what the docs say: it repeats the call with the same request id, and
answers an interrupted step by looking at what happened. The run must end as if nothing had failed.
"""

import os
import uuid
from collections import Counter
from contextlib import suppress
from itertools import count, product

import pytest

from bythebook import CommandResult, Engine, StoreUnavailable
from bythebook.testing import ManualClock
from support.faults import AFTER, BEFORE, Crash
from support.helpers import protocol, sql, statuses, topics

DOCUMENT = protocol(
    {"title": "Look", "check": "check"},
    {"title": "Charge", "run": "s2", "approval": True},
    {"title": "Ship", "run": "s3"},
    exclusive=True,
)
ONCE_EACH = ["Published", "Planned", "Started", "StepInserted", "Finished", "RunEnded", "Released"]
CASES = [("sqlite", BEFORE, Crash), ("postgres", AFTER, StoreUnavailable)]
if os.environ.get("BYTHEBOOK_TEST_SOAK"):
    CASES = list(product(["sqlite", "postgres"], [BEFORE, AFTER], [StoreUnavailable, Crash]))


class Scenario:
    def __init__(self, db, faults):
        self.db, self.faults, self.effects = db, faults, Counter()
        self.engine = self.open()

    def open(self):
        return Engine(self.db, runner=self.run_command, clock=ManualClock())

    def run_command(self, command):
        self.effects[command.text] += 1
        return CommandResult(0)

    @property
    def session(self):
        return self.engine.session("chat")

    def play(self):
        self.insist(lambda _: self.engine.catalog.add(DOCUMENT))
        self.insist(lambda once: self.session.set_plan(["Report back"], **once))
        run = self.insist(lambda once: self.session.start("Deploy", **once))
        self.insist(lambda _: self.session.reminder())
        self.insist(lambda once: self.session.update(1, "done", "seen", **once))
        (hold,) = self.insist(lambda _: self.engine.holds())
        self.insist(lambda once: self.engine.answer(hold.id, "approve", **once))
        self.insist(lambda once: self.session.execute(**once))
        while (run := self.insist(lambda _, id_=run.id: self.engine.executor.resume(id_))).holds:
            (hold,) = run.holds
            assert hold.kind == "interrupted"
            self.engine.answer(hold.id, "done" if self.effects[hold.step_id] else "retry")
        return run

    def insist(self, call):
        once = {"request_id": str(uuid.uuid4())}
        try:
            with suppress(StoreUnavailable):
                return call(once)
        except Crash:
            self.engine.close()
            self.engine = self.open()
            self.faults.clear()
            self.engine.runs()  # the first operation may have died before the tables were made
            sql(self.db, "DELETE FROM bythebook_heartbeats")  # as they would lapse
        assert self.engine.audit.verify().ok
        return call(once)


@pytest.mark.parametrize(("store", "when", "error"), CASES)
def test_the_run_goes_on_whichever_operation_fails(store, when, error, faults, request):
    struck = Counter()
    for number in count(1):
        db = f"{number}.db" if store == "sqlite" else request.getfixturevalue(store).new_store()
        faults.plan(number, when, error)
        scenario = Scenario(db, faults)
        run = scenario.play()
        faults.clear()
        where = f"operation {number}, {faults.struck}"
        with scenario.engine as engine:
            assert (run.status, statuses(run.steps)) == ("done", ["done"] * 3), where
            assert (scenario.effects["s2"], scenario.effects["s3"]) == (1, 1), where
            recorded = Counter(topics(db))
            assert [recorded[topic] for topic in ONCE_EACH] == [1] * len(ONCE_EACH), where
            assert recorded["StepClosed"] == 3, where
            assert engine.audit.verify().ok, where
        if not faults.struck:
            break
        struck[faults.struck] += 1
    print(struck.total(), dict(struck))
    assert {"insert_events", "heads", "select", "beat", "forget_beats"} <= struck.keys()
