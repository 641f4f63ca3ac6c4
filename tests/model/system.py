"""The real thing: engines on one store, with a pretend shell and faults on request."""

from collections import Counter
from contextlib import suppress

from bythebook import CommandResult, Engine, Refused, StoreUnavailable
from bythebook.testing import ManualClock
from support.faults import Crash
from support.helpers import protocol, sql

FIELD = "ticket"
_EXIT_CODES = {"succeeded": 0, "failed": 1, "in doubt": None}
_VALUES = {"approval": True, "check": "check", "wait_for": FIELD, "role": "ops", "parallel": "g"}


def document(name, shape):
    steps = []
    for number, keys in enumerate(shape.steps, 1):
        values = _VALUES | {"run": f"s{number} {shape.title(number)}"}
        steps.append({"title": shape.title(number), **{key: values[key] for key in keys.split()}})
    post_checks = [{"title": "It works", "check": "check"}] * shape.post_check
    return protocol(*steps, name=name, exclusive=shape.exclusive, post_checks=post_checks)


def outcome_of(call):
    """A result, or a refusal's code."""
    try:
        return call(), None
    except Refused as refusal:
        return None, refusal.code


class System:
    """Two engines take the commands, so each one's cache goes stale. A third only looks."""

    def __init__(self, db, faults):
        self.db, self.faults, self.clock = db, faults, ManualClock()
        self.engines = [self.open(), self.open(), self.open()]
        self.check_passes, self.outcome, self.dies = True, "succeeded", False
        self.executions, self.intrusions = Counter(), Counter()

    @property
    def observer(self):
        return self.engines[2]

    def open(self):
        return Engine(self.db, clock=self.clock, runner=self._run, timeout=60)

    def restart(self, number):
        self.engines[number].close()
        self.engines[number] = self.open()

    def close(self):
        for engine in self.engines:
            engine.close()

    def send(self, number, call, fault=None):
        """Returns the outcome, or none if the fault at the command's commit kept it from us."""
        self.faults.struck = None
        if fault:
            self.faults.plan(1, *fault, of="insert_events")
        outcome = None
        try:
            with suppress(StoreUnavailable):
                outcome = outcome_of(lambda: call(self.engines[number]))
        except Crash:
            self.restart(number)
            sql(self.db, "DELETE FROM bythebook_heartbeats")  # as they would lapse
        finally:
            self.faults.clear()
        assert outcome or self.faults.struck
        return None if self.faults.struck else outcome

    def wipe_projections(self):
        for table in ("runs", "holds", "entries", "proposals", "snapshots"):
            sql(self.db, f"DELETE FROM bythebook_{table}")

    def count_events(self):
        return sql(self.db, "SELECT count(*) FROM bythebook_events")[0][0]

    def _run(self, command):
        if command.text == "check":
            return CommandResult(0 if self.check_passes else 1)
        run_id, step = command.env["BYTHEBOOK_RUN_ID"], command.text.split()[0]
        self.executions[run_id, step] += 1
        self._intrude(run_id, step)
        if self.dies:
            self.faults.plan(1, "before", Crash)
        return CommandResult(_EXIT_CODES[self.outcome])

    def _intrude(self, run_id, step):
        """While a command runs, nobody but the lease's holder may move a step of its run."""
        engine = self.observer
        run = engine.run(run_id)
        session = engine.session(run.session)
        for attempt in (
            lambda: session.update(run.steps[int(step[1:]) - 1].index, "failed"),
            lambda: engine.waive(run_id, step, "Intruding."),
            lambda: engine.hand_over(run_id, "elsewhere"),
            lambda: engine.executor.resume(run_id),
        ):
            self.intrusions[outcome_of(attempt)[1]] += 1
