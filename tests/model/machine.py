"""Each rule gives one command to the model and to an engine. Then they must agree on everything."""

# ruff: noqa: E731

from collections import Counter
from itertools import count

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from bythebook import HistoryEntry, StoreUnavailable, TaskReport
from model import agreement
from model.runs import CHOICES, No, Shape
from model.system import FIELD, System, document, outcome_of
from model.world import World
from support.faults import AFTER, BEFORE, Crash


def mostly(usual, *others):
    return st.sampled_from([usual] * (2 * len(others) + 1) + list(others))


_KEYS = ["", "run", "run check", "check", "approval", "approval run", "wait_for", "role run"]
_GROUPS = [(), ("parallel", "parallel"), ("parallel", "parallel approval", "parallel check")]
_SOME_STEPS = st.lists(st.sampled_from(_KEYS), max_size=2).map(tuple)
STEPS = st.tuples(_SOME_STEPS, st.sampled_from(_GROUPS), _SOME_STEPS).map(lambda s: sum(s, ()))
SHAPES = st.builds(Shape, STEPS.map(lambda s: s or ("run",)), mostly(False, True), st.booleans())
FAULTS = [(when, error) for when in (BEFORE, AFTER) for error in (StoreUnavailable, Crash)]
# Which engine takes the command, what goes wrong at its commit, and whether checks pass just now.
HOW = st.tuples(st.integers(0, 1), mostly(None, *FAULTS), mostly(True, False))
EITHER, PICK, BLANK = st.integers(0, 1), st.integers(0, 5), mostly(False, True)
STATUSES = mostly("done", "in_progress", "pending", "skipped", "failed")
OUTCOMES = mostly("succeeded", "failed", "in doubt", "killed")
TURNS = st.tuples(mostly(True, False), mostly(1, 0, 2))  # whether a task starts, and how many end


class Machine(RuleBasedStateMachine):
    def __init__(self, db, faults, seen):
        super().__init__()
        self.world = World(["Deploy", "Restore"], ["one", "two"])
        self.system = System(db, faults)
        self.seen = seen  # how often each command had each outcome
        self.numbers = count()
        self.unaudited, self.has_gone_back = 0, False
        self.repeatable = []
        self.offer_ids = ["never made"]

    def teardown(self):
        self.system.close()

    def both(self, name, how, modelled, real, *, repeatable=True, one_commit=True):
        """`real` takes an engine and a request id. Returns both results, if they are known."""
        (number, fault, self.system.check_passes), asked = how, self.words()
        fault = fault if one_commit else None
        self.unaudited += 1
        outcome = self.system.send(number, lambda engine: real(engine, asked), fault)
        if outcome is None and fault:
            self.seen[f"{name}: {fault[1].__name__} {fault[0]}"] += 1
            if fault[0] == BEFORE:
                return None
            if repeatable:
                outcome = self.system.send(1 - number, lambda engine: real(engine, asked))
        try:
            expected, code = modelled(), None
        except No as refusal:
            expected, code = None, str(refusal)
        for run in self.world.runs:
            run.open_due_holds()
        if outcome is None:
            return None
        assert outcome[1] == code
        self.seen[f"{name}: {code or 'ok'}"] += 1
        if repeatable and not code:
            self.repeatable.append((lambda engine: real(engine, asked), outcome))
        return None if code else (expected, outcome[0])

    def words(self, blank=False):
        return "" if blank else f"private-{next(self.numbers)}"

    def a_run(self, pick):
        """The newest more often, as they are the ones still running."""
        return self.world.runs[-1 - pick // 2 % len(self.world.runs)]

    @initialize(shapes=st.tuples(SHAPES, SHAPES))
    def begin(self, shapes):
        for number, shape in enumerate(shapes):
            self.add((0, None, True), number, shape)
            self.start((number, None, True), number, number, None, None)
            self.they_agree()

    @invariant()
    def they_agree(self):
        agreement.check(self.world, self.system.observer)
        assert self.system.executions == Counter(
            {(run.id, step.id): step.executions for run in self.world.runs for step in run.steps}
        )
        assert self.system.intrusions.keys() <= {"busy"}

    # The catalog

    @rule(how=HOW, entry=EITHER, shape=SHAPES)
    def add(self, how, entry, shape):
        entry = self.world.entries[entry]
        real = lambda engine, _: engine.catalog.add(document(entry.name, shape))
        self.both("add", how, lambda: entry.publish(shape), real, repeatable=False)

    @rule(how=HOW, entry=EITHER, shape=SHAPES)
    def propose(self, how, entry, shape):
        entry = self.world.entries[entry]
        if any(
            (p.entry, p.shape, p.status) == (entry, shape, "pending") for p in self.world.proposals
        ):
            return
        self.both(
            "propose",
            how,
            lambda: self.world.propose(entry, shape),
            lambda engine, _: engine.catalog.propose(document(entry.name, shape)),
            repeatable=False,
        )

    @rule(how=HOW, pick=PICK, verdict=mostly("accept", "reject"))
    def decide_proposal(self, how, pick, verdict):
        for proposal in self.world.proposals[-1 - pick % 2 :][:1]:
            self.both(
                verdict,
                how,
                lambda p=proposal: p.decide(f"{verdict}ed"),
                lambda engine, _, p=proposal: getattr(engine.catalog, verdict)(p.id),
                repeatable=False,
            )

    # An agent

    def in_session(self, name, how, session, modelled, *arguments, **options):
        """Calls the session's method of that name."""

        def real(engine, asked):
            method = getattr(engine.session(session.id), name)
            return method(*arguments, **options, request_id=asked)

        return self.both(name, how, modelled, real, one_commit=name != "execute")

    @rule(how=HOW, who=EITHER, entry=mostly(0, 1), after=mostly(None, 0, 2), old=mostly(None, 0, 2))
    def start(self, how, who, entry, after, old):
        session, entry = self.world.sessions[who], self.world.entries[entry]
        earlier = None if old is None else self.a_run(old)
        if earlier and not self.is_last_word(earlier):
            earlier = None
        modelled = lambda: self.world.start(session, entry, after, earlier, how[2])
        options = {"after": after, "from_run": earlier and earlier.id}
        self.in_session("start", how, session, modelled, entry.name, **options)

    def is_last_word(self, run):
        """What other runs did meanwhile holds a continuation. The histories test that."""
        later = self.world.runs[self.world.runs.index(run) + 1 :]
        others = (each for each in self.world.runs if each.entry is run.entry and each is not run)
        return not any(self.has_gone_back or run.had_company or each in later for each in others)

    @rule(how=HOW, who=EITHER, titles=st.lists(st.sampled_from("AB"), max_size=3))
    def set_plan(self, how, who, titles):
        session = self.world.sessions[who]
        self.in_session("set_plan", how, session, lambda: session.set_plan(titles), titles)

    @rule(how=HOW, who=EITHER, status=STATUSES, blank=BLANK, offsets=st.permutations([-1, 0, 1, 2]))
    def update_around_the_current_step(self, how, who, status, blank, offsets):
        for offset in offsets:
            self.update(how, who, offset, status, blank)

    def update(self, how, who, offset, status, blank):
        session, note = self.world.sessions[who], self.words(blank)
        current = session.run.current if session.run else []
        index = offset + (session.plan.index(current[0]) + 1 if current else 1)
        modelled = lambda: session.update(index, status, note, how[2])
        cause = "already_done" if status == "skipped" else None
        self.in_session("update", how, session, modelled, index, status, note, cause=cause)

    @rule(how=HOW, who=EITHER, review=st.booleans())
    def ask(self, how, who, review):
        session = self.world.sessions[who]
        modelled = lambda: session.running_run().ask(review)
        self.in_session("ask", how, session, modelled, self.words(), review=review)

    @rule(how=HOW, who=EITHER, blank=BLANK)
    def finish(self, how, who, blank):
        session, report = self.world.sessions[who], self.words(blank)
        modelled = lambda: session.running_run().finish(report, how[2])
        self.in_session("finish", how, session, modelled, report)

    @rule(how=HOW, who=EITHER, ending=mostly("cancel", "fail"), blank=BLANK)
    def abandon(self, how, who, ending, blank):
        session, reason = self.world.sessions[who], self.words(blank)
        status = {"cancel": "cancelled", "fail": "failed"}[ending]
        modelled = lambda: session.running_run().abandon(status, reason)
        self.in_session(ending, how, session, modelled, reason)

    @rule(how=HOW, who=EITHER, outcome=OUTCOMES)
    def execute(self, how, who, outcome):
        session, outcome = self.world.sessions[who], self.commands_end(outcome)
        self.in_session(
            "execute", how, session, lambda: session.running_run().execute(outcome, how[2])
        )
        self.recover(session.run)

    @rule(hows=st.lists(HOW, min_size=2, max_size=8), who=EITHER, outcome=OUTCOMES)
    def carry_on(self, hows, who, outcome):
        """Does whatever comes next, so that runs get as far as their ends."""
        for how in hows:
            self.next_move(how, who, outcome)

    @rule(how=HOW, who=EITHER, old=mostly(None, 0))
    def walk_away_from_an_interrupted_step(self, how, who, old):
        """The next run of that protocol must inherit the doubt."""
        session = self.world.sessions[who]
        for _ in range(8):
            if (run := session.run) and any(hold.kind == "interrupted" for hold in run.holds):
                self.abandon(how, who, "cancel", False)
                self.start(how, who, self.world.entries.index(run.entry), None, old)
                return
            self.next_move((how[0], None, True), who, "killed")

    def next_move(self, how, who, outcome):
        session = self.world.sessions[who]
        if not (run := session.run):
            self.start(how, who, 0, None, None)
        elif run.holds:
            self.answer_hold(how, run, run.holds[0], CHOICES[run.holds[0].kind][0])
        elif run.failed:
            self.abandon(how, who, "fail", False)
        elif not run.current:
            self.finish(how, who, False)
        elif "run" in run.current[0].keys:
            self.execute(how, who, outcome)
        else:
            self.update(how, who, 0, "done", False)
        self.they_agree()

    # Turns

    @rule(how=HOW, who=EITHER, times=st.integers(1, 4))
    def try_to_stop(self, how, who, times):
        session = self.world.sessions[who]
        for _ in range(times):
            real = lambda engine, _: bool(engine.session(session.id).stop_nudge())
            if results := self.both("stop", how, session.try_to_stop, real, repeatable=False):
                assert results[0] == results[1]

    @rule(how=HOW, who=EITHER)
    def new_turn(self, how, who):
        session = self.world.sessions[who]
        real = lambda engine, _: engine.session(session.id).new_turn()
        self.both("new_turn", how, session.new_turn, real, repeatable=False, one_commit=False)

    # The executor

    def commands_end(self, outcome):
        """A command that succeeds as its worker is killed is, for all we know, in doubt."""
        self.system.dies = outcome == "killed"
        self.system.outcome = "succeeded" if self.system.dies else outcome
        return "in doubt" if self.system.dies else outcome

    def recover(self, run):
        if self.system.faults.struck:
            self.seen["killed mid-command"] += 1
            self.system.engines[0].executor.resume(run.id)

    @rule(how=HOW, pick=PICK, outcome=OUTCOMES)
    def resume(self, how, pick, outcome):
        run, outcome = self.a_run(pick), self.commands_end(outcome)
        self.both(
            "resume",
            how,
            lambda: run.resume(outcome, how[2]),
            lambda engine, _: engine.executor.resume(run.id),
            repeatable=False,
            one_commit=False,
        )
        self.recover(run)

    # An operator

    def answer_hold(self, how, run, hold, choice):
        hold_id, note = agreement.id_of(hold, run, self.system.observer), self.words()
        self.both(
            f"answer {hold.kind}",
            how,
            lambda: run.answer(hold, choice, note, how[2]),
            lambda engine, asked: engine.answer(hold_id, choice, note=note, request_id=asked),
        )
        if hold not in run.holds:
            late = outcome_of(lambda: self.system.engines[1 - how[0]].answer(hold_id, choice))
            assert late == (None, "hold_closed")

    @rule(how=HOW, pick=PICK, choice=st.integers(0, 3))
    def answer(self, how, pick, choice):
        if holds := [(run, hold) for run in self.world.runs for hold in run.holds]:
            run, hold = holds[pick % len(holds)]
            self.answer_hold(how, run, hold, (*CHOICES[hold.kind], "maybe", "maybe")[choice])

    @rule(how=HOW, pick=PICK, number=st.integers(1, 4))
    def waive(self, how, pick, number):
        run, reason = self.a_run(pick), self.words()
        self.both(
            "waive",
            how,
            lambda: run.waive(number, reason),
            lambda engine, asked: engine.waive(run.id, number, reason, request_id=asked),
        )

    @rule(how=HOW, pick=PICK, sweep=st.booleans())
    def set_field(self, how, pick, sweep):
        run, value = self.a_run(pick), self.words()
        real = lambda engine, _: engine.set_field(run.id, FIELD, value)
        self.both("set_field", how, run.set_field, real, repeatable=False)
        if sweep:
            expected, woken = self.both(
                "sweep",
                how,
                lambda: sum(each.wake() for each in self.world.runs),
                lambda engine, _: engine.sweep(),
                repeatable=False,
                one_commit=False,
            )
            assert woken == expected

    @rule(how=HOW, pick=PICK, to=EITHER)
    def hand_over(self, how, pick, to):
        run, session = self.a_run(pick), self.world.sessions[to]
        self.both(
            "hand_over",
            how,
            lambda: self.world.hand_over(run, session),
            lambda engine, asked: engine.hand_over(run.id, session.id, request_id=asked),
        )

    @rule(how=HOW, pick=PICK)
    def erase(self, how, pick):
        run = self.a_run(pick)
        real = lambda engine, _: engine.audit.erase(run.id, "Asked to.")
        if self.both("erase", how, run.erase, real, repeatable=False, one_commit=False):
            self.repeatable.clear()  # receipts are erased with the rest

    # Long work

    @rule(how=HOW, who=EITHER)
    def append_to_scratchpad(self, how, who):
        session, text = self.world.sessions[who], self.words()
        self.both(
            "scratchpad",
            how,
            lambda: setattr(session, "scratchpad", session.scratchpad + text),
            lambda e, asked: e.session(session.id).scratchpad.append(text, request_id=asked),
        )

    @rule(
        how=HOW,
        who=EITHER,
        events=st.lists(
            st.sampled_from(["think", "reject", "accept", "reject", "accept"]), max_size=4
        ),
    )
    def recover_from_rejection(self, how, who, events):
        session = self.world.sessions[who]
        for event in events:
            session.thoughts += event == "think"
            history = [
                HistoryEntry("human", "Go."),
                *[HistoryEntry("reasoning", "Hm.")] * session.thoughts,
            ]
            if event == "reject":
                self.reject_request(self.system.engines[how[0]], session, history)
            elif event == "accept":
                self.accept_offer(how, session, history, self.offer_ids[-1])

    def reject_request(self, engine, session, history):
        offer_id = engine.session(session.id).offers.rejected(history, "model")
        if session.spent_at == session.thoughts:
            assert offer_id is None
        elif session.offer and session.offer[1] == session.thoughts:
            assert offer_id == session.offer[0]
        else:
            assert offer_id not in (None, *self.offer_ids)
            session.offer = offer_id, session.thoughts
            self.offer_ids.append(offer_id)

    def accept_offer(self, how, session, history, offer_id):
        def real(engine, asked):
            offers = engine.session(session.id).offers
            return offers.accept(offer_id, history, "model", request_id=asked)

        self.both("accept offer", how, lambda: session.accept_offer(offer_id), real)

    @rule(number=EITHER, who=EITHER, turns=st.lists(TURNS, min_size=2, max_size=4))
    def work_in_the_background(self, number, who, turns):
        for launch, ended in turns:
            self.end_turn_with_tasks(number, who, launch, ended)
            self.settle_manifests(1 - number)

    def end_turn_with_tasks(self, number, who, launch, ended):
        session = self.world.sessions[who]
        tasks = self.system.engines[number].session(session.id).tasks
        reports = [
            TaskReport("notice", ref, "completed") for ref in sorted(session.live_tasks)[:ended]
        ]
        session.live_tasks -= {report.ref for report in reports}
        if launch:
            reports.append(TaskReport("start", f"task-{next(self.numbers)}"))
            session.live_tasks.add(reports[-1].ref)
        tasks.record("host", reports, recovered=True)  # so that no step waits for them
        manifest = tasks.end_turn("host")
        assert bool(manifest) == bool(session.live_tasks)
        if manifest:
            assert (
                session.manifests.setdefault(manifest.id, {*session.live_tasks})
                >= session.live_tasks
            )

    def settle_manifests(self, number):
        expected = [id_ for session in self.world.sessions for id_ in session.settle()]
        settled = self.system.engines[number].settle_tasks()
        assert sorted(manifest.id for manifest in settled) == sorted(expected)
        self.seen["manifest settled"] += len(settled)

    # What must change nothing

    @rule(number=EITHER, pick=st.integers(0, 50))
    def repeat_a_request(self, number, pick):
        if self.repeatable:
            (call, first), before = (
                self.repeatable[-pick % len(self.repeatable)],
                self.system.count_events(),
            )
            assert self.system.send(number, call) == first
            assert self.system.count_events() == before
            self.seen["repeated"] += 1

    @rule(number=st.integers(0, 2), days=mostly(0, 400, -400, -0.00001))
    def restart_with_the_clock_off(self, number, days):
        self.system.restart(number)
        self.system.clock.advance(days * 86400)
        self.has_gone_back |= days < 0

    @rule(number=EITHER, wiped=st.booleans())
    def rebuild(self, number, wiped):
        if wiped:
            self.system.wipe_projections()
        self.system.engines[number].audit.rebuild()
        self.seen["rebuilt"] += 1

    @precondition(lambda self: self.unaudited > 5)
    @rule()
    def audit(self):
        self.unaudited = 0
        with self.system.open() as cold:
            agreement.check(self.world, cold)
            agreement.check_history(self.world, cold, self.system.observer)
        self.seen["audited"] += 1
