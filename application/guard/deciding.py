"""The store's side of a call: what was read of it becomes a verdict and a record, in one commit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bythebook.dispatch import Dispatcher, Transaction
from bythebook.domain.errors import Refused
from bythebook.domain.guard import book
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.ending import Ending
from bythebook.domain.guard.handovers import HANDOVER, Announced, handover_id, waiting
from bythebook.domain.guard.hearsay import discounted
from bythebook.domain.guard.judge import Asking, Judge, Judgment, Shown
from bythebook.domain.guard.memory import Kept, Missed
from bythebook.domain.guard.reading import Reading
from bythebook.domain.guard.recording import Recorder
from bythebook.domain.lazy import cached_property
from bythebook.domain.run import execution, watching
from bythebook.domain.run.state import RUN
from bythebook.guard.shelves import shelf_for
from bythebook.projections import verdicts
from bythebook.projections.verdicts import ALLOWED, Verdict


class Report(NamedTuple):
    """All that the store is told of a call."""

    call: Shown
    reading: Reading
    ending: Ending | None = None
    asking: Asking = "hold"
    was_free: bool = False  # no rule was about it when it began
    dry: bool = False  # nothing is to be recorded


class Scene:
    """A session as one attempt sees it. A sub-agent's calls count as its parent's."""

    def __init__(self, here: Dispatcher, tx: Transaction) -> None:
        main = replace(here.session, sub_agent=()) if here.session.sub_agent else here.session
        self.here, self.tx, self.main = here, tx, main
        self.plan, run = main.state(tx.uow)
        self.recorder = Recorder(tx.uow, main.user, main.id, run and run.id, tx.caller)
        self.tag, self.shelf = shelf_for(here.repository, tx.uow, main.user)

    @cached_property
    def book(self) -> Book:
        memory, uow = self.recorder.memory, self.tx.uow
        kept = memory.kept | dict.fromkeys(self.plan.parked, Kept(whole=True))
        others = [(uow.get(RUN, id_), how) for id_, how in kept.items() if id_ != self.plan.run_id]
        runs = book.of_runs(self.recorder.run, others, memory)
        return Book(self.main.user, self.shelf, runs, memory.as_seen(memory.facts))

    def weigh(self, report: Report) -> Judgment:
        recorder, now = self.recorder, self.tx.metadata["at"]
        judge = Judge(self.tx.uow, self.book, recorder.memory, recorder.run, now)
        return judge.weigh(report.call, report.reading, report.asking)

    def verdict(self, report: Report, judgment: Judgment) -> Verdict:
        now = self.main.state(self.tx.uow)
        tries = self.recorder.memory.waited.get(report.call.digest, 0)
        return verdicts.verdict(now, report.call, judgment, tries, self.here.executes(now))


# Reads the call against the scene's book, or gives None if it was read against an older one.
Look = Callable[[Scene], Report | None]


def settle(
    here: Dispatcher, look: Look, missed: tuple[Missed, ...] = (), request_id: str | None = None
) -> tuple[Verdict | None, Scene]:
    """`missed` are the verdicts that were given while the store was away."""
    decide = partial(_decide, here, look, missed)
    main = replace(here.session, sub_agent=()).plan_id if here.session.sub_agent else None
    commit = partial(here.commit, decide, plan_id=main, acknowledged=False, hurried=True)
    tx = commit(request_id)
    if tx.outcome is _READ_PINS:
        tx = commit(request_id, works=True)
    if tx.uow.repeated:
        return _as_before(Scene(here, tx), look)
    scene, report, judgment = tx.outcome
    if report and report.ending:
        return _follow_up(scene, report), scene
    return report and (scene.verdict(report, judgment) if judgment else ALLOWED), scene


_READ_PINS = object()


def _decide(here: Dispatcher, look: Look, missed: tuple[Missed, ...], tx: Transaction) -> object:
    scene = Scene(here, tx)
    if missed:
        scene.recorder.catch_up(missed)
    if (report := look(scene)) is None:
        return scene, None, None
    if report.dry:
        return scene, report, scene.weigh(report)
    if not (report.ending or tx.caller.works) and _may_need_pins(scene.book, report.reading):
        return _READ_PINS
    if (run := scene.recorder.run) and not run.watched:
        tx.record(watching.watch(run, tx.caller, here.session.sees))
    if report.ending and (guarded := here.policy.guarded):
        if report.call.tool in guarded and not scene.recorder.memory.open_call(report.call.key):
            return scene, report._replace(ending=None), None  # the guard has recorded it
        report = report._replace(ending=discounted(report.ending, scene.book, guarded))
    if report.ending:
        _end(scene, report, report.ending)
        return scene, report, None
    is_judged = report.reading.matters or report.call.digest in scene.recorder.memory.in_question
    return scene, report, _begin(scene, report) if is_judged else None


def _begin(scene: Scene, report: Report) -> Judgment:
    judgment, recorder, call = scene.weigh(report), scene.recorder, report.call
    if judgment.grounds:
        recorder.refuse(call, judgment)
    elif judgment.for_user and not judgment.consent:
        recorder.ask_user(call)
    else:
        number = recorder.begin(call, report.reading, judgment, scene.book).number
        if call.tool in scene.here.policy.guarded:
            announced = Announced(**scene.tx.metadata, calls=recorder.id, number=number)
            scene.tx.uow.record(HANDOVER, handover_id(recorder.user, call.digest), [announced])
    return judgment


def take_over(here: Dispatcher, digest: str) -> str | None:
    """The session of a host that has begun this very call, which gives back what it used up."""

    def withdraw(tx: Transaction) -> str | None:
        if not (found := waiting(tx.uow, here.session.user, digest)):
            return None
        memory, call = found
        Recorder(tx.uow, memory.user, memory.session, None, tx.caller).end(
            call, Ending("withdrawn")
        )
        return memory.session

    session: str | None = here.commit(withdraw, hurried=True).outcome
    return session


def _may_need_pins(book: Book, reading: Reading) -> bool:
    """Pinned files are read only for a call that their approval may let through."""
    return bool(reading.findings) and any(key.terms.pins for key in book.runs.keys)


def _end(scene: Scene, report: Report, ending: Ending) -> None:
    recorder, call = scene.recorder, report.call
    begun = recorder.memory.open_call(call.key)
    if begun is None and ending.outcome == "withdrawn":
        return
    if begun is None and report.reading.matters:  # the host did not ask, or did not listen
        judgment, reading = scene.weigh(report), report.reading
        if report.was_free:  # the rules have come since
            judgment, reading = judgment.as_observed(), reading._replace(keys=(), may_prove=())
        begun = recorder.begin(call, reading, judgment, scene.book)
    if begun:
        recorder.end(begun, ending, call.summary)
    elif run := recorder.run:
        scene.tx.record(
            watching.note(run, call.tool, call.summary, ending.outcome, scene.tx.caller)
        )


def _as_before(scene: Scene, look: Look) -> tuple[Verdict | None, Scene]:
    """The reply to a request that was repeated, worked out from the state that it left."""
    if (report := look(scene)) is None:
        return None, scene
    if report.ending:
        return _follow_up(scene, report), scene
    memory = scene.recorder.memory
    if (begun := memory.open_call(report.call.key)) and begun.number == memory.calls:
        return verdicts.begun(report.call, begun.consent), scene
    judgment = scene.weigh(report)
    return scene.verdict(report, judgment) if judgment.grounds else None, scene


def _follow_up(scene: Scene, report: Report) -> Verdict:
    """Runs the checks that a call's end calls for. The call is recorded whatever they say."""
    here, run, ending = scene.here, scene.recorder.run, report.ending
    assert ending
    if run is None or not (run.last_proven or run.last_unsure or ending.unproven):
        return ALLOWED

    def close(step: str, tx: Transaction) -> None:
        if step in run.last_unsure:
            tx.record(watching.settle_by_check(tx.run, step, ending.goes_on, tx.caller))
        elif tx.run.is_open(step) and not tx.run.holds:
            tx.record(execution.close_executed(tx.run, step, tx.caller))

    steps, problem = run.last_proven + run.last_unsure, None
    try:
        for step in steps:
            here.commit(partial(close, step), run_id=run.id)
        if steps:
            here.catch_up(run.id, works=True)
    except Refused as refusal:
        problem = refusal
    now, after = here.repository.view(lambda uow: (scene.main.state(uow), uow.get(RUN, run.id)))
    news = verdicts.news(now, after, steps, ending.unproven, problem, here.executes(now))
    return Verdict("allow", news)
