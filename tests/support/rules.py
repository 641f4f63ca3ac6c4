"""Putting the domain's rules to the test with no engine, store or clock."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from bythebook.domain.catalog import entries
from bythebook.domain.documents import Protocol, Step
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded
from bythebook.domain.plan import rules as plan_rules
from bythebook.domain.plan.events import PlannedStep
from bythebook.domain.plan.rules import Draft
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import Outcome, StepStatus, Update
from bythebook.domain.roles import NO_ROLES
from bythebook.domain.run import answers, execution, starting, steps
from bythebook.domain.run.advance import advance
from bythebook.domain.run.guards import Caller, Result

RUN_ID = "11111111-aaaa-8aaa-aaaa-aaaaaaaaaaaa"
OTHER_ID = "22222222-bbbb-8bbb-abbb-bbbbbbbbbbbb"
EMPTY_PLAN = Plan()
PASSED = Result(Outcome.SUCCEEDED, 0, 0.5, "fine")
FAILED = Result(Outcome.FAILED, 3, 0.5, "no such file")


def at(seconds):
    return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def act(by="ana", seconds=0):
    return {"at": at(seconds), "by": by, "via": "cli"}


ACT = act()


def document(*titled, post_checks=(), name="Deploy", **fields):
    """A protocol. Each step is a title, or a dict of fields that is titled by its place."""

    def built(given):
        specs = [{"title": each} if isinstance(each, str) else each for each in given]
        return tuple(Step(**{"title": f"No. {n}"} | spec) for n, spec in enumerate(specs, 1))

    fields |= {"steps": built(titled), "post_checks": built(post_checks)}
    return Protocol(kind="protocol", name=name, **fields)


def after(state, decision):
    for event in decision:
        state = event.mutate(state)
    return state


def entry_of(published, earlier=None):
    return after(earlier, entries.publish(earlier, published, None, ACT))


def drafts(titles):
    return [Draft(PlannedStep(title=title)) for title in titles]


def planned(titles, plan=EMPTY_PLAN, run=None):
    """The plan once it is set to steps with these titles, of a letter each."""
    return after(plan, plan_rules.replan(plan, drafts(titles), run and run.state, ACT))


def marked(plan, number, status, seconds=0, **more):
    said = Update(StepStatus(status), "seen", **more)
    return after(plan, plan_rules.update(plan, number, said, act("ana", seconds)))


def names(events):
    return [type(event).__name__ for event in events]


@contextmanager
def refused(code, *words):
    """The refusal has this code, and its message has these words and no hole."""
    with pytest.raises(Refused) as caught:
        yield
    message = str(caught.value)
    assert caught.value.code == code, message
    assert [word for word in words if word not in message] == [], message
    assert "None" not in message


class Unchecked(Exception):
    """A rule needs a check whose result the test did not give."""


class Run:
    """A run, moved as the application moves it: a rule's events, then the holds that are due."""

    def __init__(self, *titled, given=None, id=RUN_ID, roles=NO_ROLES, earlier=None, **fields):
        self.entry = entry_of(document(*titled or ("One", "Two", "Three"), **fields))
        self.roles, self.seconds, self.epoch, self.log = roles, 0, None, []
        began = starting.start(id, self.entry, "chat", given or {}, "/srv", earlier, Caller(ACT))
        self.state = after(None, began)
        self.do(lambda *_: ())

    def __getattr__(self, name):
        return getattr(self.state, name)

    @property
    def now(self):
        return at(self.seconds)

    @property
    def progress(self):
        return tuple(map(self.progress_of, self.step_ids + self.post_check_ids))

    @property
    def statuses(self):
        return [progress.status for progress in self.progress]

    @property
    def held(self):
        return [(hold.kind, hold.step_id) for hold in self.holds]

    def do(self, rule, *arguments, by="ana", checks=None, of=None, **terms):
        """Returns the rule's events. Those of a refusal are applied too, and are in `log`."""
        self.seconds += 1
        results = {
            CheckNeeded(of or self.id, step): result for step, result in (checks or {}).items()
        }
        caller = Caller(act(by, self.seconds), checks=results, **{"epoch": self.epoch} | terms)
        try:
            self.log = list(rule(self.state, *arguments, caller) or ())
        except Refused as refusal:
            self.log = list(refusal.events)
            self.state = after(self.state, self.log)
            raise
        if needs := [each for each in self.log if isinstance(each, CheckNeeded)]:
            raise Unchecked(*needs)
        self.state = after(self.state, self.log)
        while self.running and (following := list(advance(self.state, self.roles, caller))):
            self.state = after(self.state, following)
        return self.log

    def mark(self, step, status="done", note="seen", *more, **terms):
        return self.do(steps.update, step, Update(StepStatus(status), note, *more), **terms)

    def answer(self, choice, note="", hold=None, by="bob", **terms):
        return self.do(answers.answer, hold or self.holds[0], choice, note, by=by, **terms)

    def take_lease(self, lease_id="lease"):
        self.do(execution.take_lease, lease_id, "host 1", epoch=None)
        self.epoch = self.lease.epoch

    def start_command(self, step, survivors=(), **terms):
        return self.do(execution.start_command, step, self.roles, survivors, **terms)

    def attempt(self, step, result):
        self.start_command(step)
        return self.do(execution.end_command, step, result)

    def crash(self, survivors=None, **terms):
        """The lease's holder is gone, and somebody else notices."""
        self.epoch = None
        return self.do(execution.end_lease, self.lease.id, survivors or {}, **terms)

    def interrupt(self, step, **terms):
        self.take_lease()
        self.start_command(step)
        return self.crash(**terms)
