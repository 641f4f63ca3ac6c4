"""Putting the domain's rules to the test with no engine, store or clock."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from operator import attrgetter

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
from bythebook.domain.run import answers, ending, execution, flow, starting, steps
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


@contextmanager
def needing(*need):
    """The rule stops for this `CheckNeeded`."""
    with pytest.raises(Unchecked) as caught:
        yield
    assert caught.value.args == (CheckNeeded(*need),)


class Unchecked(Exception):
    """A rule needs a check whose result the test did not give."""


class Run:
    """A run, moved as the application moves it: a rule's events, then the holds that are due."""

    def __init__(
        self, *titled, given=None, id=RUN_ID, roles=NO_ROLES, earlier=None, start=None, **fields
    ):
        """`used` has documents by the text of `uses`, and `start` the other keywords of a start."""
        used = {text: entry_of(each) for text, each in fields.pop("used", {}).items()}
        self.entry = entry_of(document(*titled or ("One", "Two", "Three"), **fields))
        self.roles, self.seconds, self.epoch, self.log = roles, 0, None, []
        arguments = (id, self.entry, "chat", given or {}, "/srv", earlier, Caller(ACT))
        self.history, self.state = [], None
        self._apply(starting.start(*arguments, used=used, **start or {}))
        if not earlier:
            self.go_on()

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

    @property
    def titles(self):
        return [self.title(step) for step in self.step_ids]

    @property
    def to_do(self):
        return [self.title(step) for step in self.open_steps]

    def last(self, kind, *fields):
        """These fields of the latest event of this kind."""
        return attrgetter(*fields)([e for e in self.history if type(e).__name__ == kind][-1])

    def do(self, rule, *arguments, by="ana", checks=None, of=None, **terms):
        """Returns the rule's events. Those of a refusal are applied too, and are in `log`.

        `checks` has results by step, or by the step and the rest of a `CheckNeeded`.
        """
        self.seconds += 1
        results = {
            CheckNeeded(of or self.id, *([key] if isinstance(key, str) else key)): result
            for key, result in (checks or {}).items()
        }
        caller = Caller(act(by, self.seconds), checks=results, **{"epoch": self.epoch} | terms)
        try:
            self.log = list(rule(self.state, *arguments, caller) or ())
        except Refused as refusal:
            self.log = list(refusal.events)
            self._apply(self.log)
            raise
        self._apply(self.log)
        while following := advance(self.state, self.roles, caller):
            self._apply(following)
        return self.log

    def _apply(self, decision):
        events = list(decision)
        if needs := [each for each in events if isinstance(each, CheckNeeded)]:
            raise Unchecked(*needs)
        self.state = after(self.state, events)
        self.history += events

    def go_on(self, seconds=1, **terms):
        """Time passes, and somebody looks at the run."""
        self.seconds += seconds - 1
        self.do(lambda *_: (), **terms)

    def happen(self, *events):
        """For what a host reports, which no rule of a run decides."""
        self.do(lambda *_: events)

    def mark(self, step, status="done", note="seen", *more, outputs=None, cause=None, **terms):
        said = Update(StepStatus(status), note, *more, outputs=outputs or {}, cause=cause)
        return self.do(steps.update, step, said, **terms)

    def work(self, *step_ids):
        for step in step_ids:
            self.mark(step)

    def decide(self, answer, reason="I looked", **terms):
        return self.do(flow.decide, answer, reason, **terms)

    def fail(self, reason="It broke", **terms):
        self.do(ending.fail, reason, **terms)
        return self.state

    def give_up(self, reason="No time", **terms):
        self.do(ending.give_up, reason, **terms)
        return self.state

    def answer(self, choice, note="", hold=None, by="bob", outputs=None, **terms):
        rule = partial(answers.answer, outputs_given=outputs or {})
        return self.do(rule, hold or self.holds[0], choice, note, by=by, **terms)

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
