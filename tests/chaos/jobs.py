"""Each kind of job, done as a careful user would.

After a kill, the worker's next life begins the job again. It passes over what the journal has as
acknowledged, and sends the rest with the same request ids.
"""

import random
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import psutil

from bythebook import Refused, StoreUnavailable, Watcher
from chaos import journal

_SOMEBODY_CAME_FIRST = {"busy", "held", "lease_lost", "run_closed", "hold_closed"}


def unless_overtaken(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except Refused as refusal:
        if refusal.code not in _SOMEBODY_CAME_FIRST:
            raise
        return None


def change_amount(operator, run):
    """The value is new each time, so that it tells which change a person or a command saw."""
    value = uuid.uuid4().hex[:8]
    operator.set_field(run.id, "amount", value)
    journal.note(run.params["job"], "acked", "FieldSet", value)


class Job:
    def __init__(self, name, agent, operator):
        self.name, self.kind = name, name.partition(".")[0]
        self.agent, self.operator = agent, operator
        self.session = agent.session(name)

    def do(self):
        while True:
            with suppress(StoreUnavailable):
                run = getattr(self, self.kind.lower())()
                return journal.note(self.name, "ended", run.id, run.status)
            time.sleep(0.1)

    def attended(self):
        run = self._start()
        self._once("StepClosed", "look", partial(self.session.update, 1, "done"))
        self._once("HoldAnswered", "approve", self._approve_with)
        self._once("StepClosed", "decide", partial(self.session.update, 2, "done"))
        return self._once("Finished", "finish", self.session.finish) or self.agent.run(run.id)

    def looped(self):
        return self._drive(self._start().id)

    undone = looped

    def approved(self):
        """The amount changes under an open hold, or between the answer and the command."""
        run, change = self._start(), partial(unless_overtaken, change_amount, self.operator)
        while (run := self._drive(run.id)).status == "running":
            is_first = not journal.noted(self.name, "approving")
            early = random.random() < 0.5
            if is_first and early:
                change(run)
            self._approve(run.holds[0])
            if is_first and not early:
                change(run)
        return run

    def cancelled(self):
        run, began = self._start(), threading.Event()
        cancel = partial(self.operator.cancel, run.id)

        def cancel_soon():
            began.wait()
            time.sleep(random.random() * 0.03)
            with suppress(StoreUnavailable):
                self._once("Cancelled", "cancel", cancel)

        watcher, canceller = Watcher(), threading.Thread(target=cancel_soon)
        watcher.started = lambda *_: began.set()
        canceller.start()
        try:
            self._drive(run.id, watcher)
        finally:
            began.set()
            canceller.join()
        self._once("Cancelled", "cancel", cancel)
        return self.agent.run(run.id)

    def retyped(self):
        """Its user never saw the last `run` come back, and so types it again, with no id."""
        typed = len(journal.noted(self.name, "typing"))
        if not journal.noted(self.name, "reconciling"):
            journal.note(self.name, "typing", typed := typed + 1)
            start = partial(self.agent.executor.run, self.kind, {"job": self.name})
            run = unless_overtaken(start, session=f"{self.name}-{typed}")
            if typed == 1 and run and run.status != "running":
                return run
        sessions = [self.agent.session(f"{self.name}-{n + 1}") for n in range(typed)]
        *earlier, last = [run for session in sessions for run in session.runs()]
        last = self._drive(last.id)
        for run in earlier:
            unless_overtaken(self.operator.cancel, run.id, "It was typed again.")
        return last

    def locked(self):
        """The agent tries to refund at every turn, and once more after the end."""
        self.session = self.agent.session(self.name, watched=True)
        run = self._start()
        while run.status == "running":
            if run.holds or run.steps[1].status != "done":
                self._call("refund", run)
            if run.steps[0].status != "done":
                self._call("check", run)
            elif run.holds:
                answer = self._approve if run.holds[0].kind == "confirmation" else self._reconcile
                answer(run.holds[0])
            elif run.steps[1].status == "done":
                self._once("Finished", "finish", self.session.finish)
            elif run.steps[1].status == "in_progress":  # the end of its call was never recorded
                self.session.new_turn()
            run = self.session.status() or self.agent.run(run.id)
        self._call("refund", run)
        return run

    def _call(self, tool, run):
        if self.session.before_tool(tool) is None:
            if tool == "refund":
                journal.note(self.name, "did", tool, f"{run.id}/s2")
                journal.spring_trap(tool)
            self.session.after_tool(tool)

    def policed(self):
        """Its calls race, first with no run open and then in one. It never stops trying to wire."""
        self.session = self.agent.session(self.name, watched=True)
        race(self.spend, self.spend, self.spend, self.wire)
        run = self._start()
        while not journal.noted(self.name, "wire"):
            for hold in self._holds_of_calls():
                journal.note(self.name, "approving", hold.id)
                unless_overtaken(self.operator.answer, hold.id, "approve")
            race(self.wire, self.wire, self.wire, self.spend)
        self.wire()
        for hold in self._holds_of_calls():
            unless_overtaken(self.operator.answer, hold.id, "reject")
        self._once("StepClosed", "wired", partial(self.session.update, 1, "done"))
        return self._once("Finished", "finish", self.session.finish) or self.agent.run(run.id)

    def spend(self):
        """All the jobs that are under way spend from one pot. One call in five plainly fails."""
        args = {"pot": journal.finished() // 4, "sum": random.randint(2, 5)}
        self._make("spend", args, ok=random.random() < 0.8)

    def wire(self):
        self._make("wire", {}, ok=True)

    def _make(self, tool, args, ok):
        call_id = uuid.uuid4().hex
        if refusal := self.session.before_tool(tool, args, call_id=call_id):
            self._note_refusal(tool, refusal)
            return
        if ok:
            journal.note(self.name, tool, *args.values())
            journal.spring_trap(tool)
        self.session.after_tool(tool, args, ok, call_id=call_id)

    def _note_refusal(self, tool, said):
        if "has a limit" in said or "waits for approval" in said:
            journal.note(self.name, "refused", tool)

    def _holds_of_calls(self):
        return [h for h in self.operator.holds() if (h.kind, h.session) == ("call", self.name)]

    def _start(self):
        """Sent again, it gives the run as it was at the start."""
        run = self._timed(self.session.start, self.kind, {"job": self.name}, request_id="start")
        journal.note(self.name, "acked", "Started", run.id)
        return run

    def _once(self, topic, label, send):
        words = f"{self.name}-{label}"
        if [topic, words] in journal.noted(self.name, "acked"):
            return None
        reply = self._timed(send, words, request_id=words)
        journal.note(self.name, "acked", topic, words)
        return reply

    def _timed(self, call, *arguments, **options):
        began = time.monotonic()
        try:
            return call(*arguments, **options)
        except StoreUnavailable:
            journal.note(self.name, "away", time.monotonic() - began)
            raise

    def _approve_with(self, words, request_id):
        for hold in self.session.status().holds:  # none, if the last life's answer got through
            self.operator.answer(hold.id, "approve", note=words, request_id=request_id)

    def _approve(self, hold):
        journal.note(self.name, "approving", hold.id, *hold.fields.values())
        if unless_overtaken(self.operator.answer, hold.id, "approve", note=hold.id):
            journal.note(self.name, "acked", "HoldAnswered", hold.id)

    def _drive(self, run_id, watcher=None):
        """Until the run has ended, or is held for something other than an interruption."""
        while True:
            run = unless_overtaken(self.agent.executor.resume, run_id, watcher=watcher)
            holds = [hold for hold in run.holds if hold.kind == "interrupted"] if run else []
            if run and not holds and (run.holds or run.status != "running"):
                return run
            for hold in holds:
                self._reconcile(hold)
            time.sleep(0.02)

    def _reconcile(self, hold):
        """Waits for an interrupted command to end, and looks whether it took effect."""
        assert hold.kind == "interrupted", hold
        time.sleep(0.3)  # a process that was being started has no environment to know it by yet
        while any(_belongs_to(process, self.name) for process in psutil.process_iter()):
            time.sleep(0.05)
        steps = [step.partition("/")[2] for _, step, *_ in journal.noted(self.name, "did")]
        choice = "done" if hold.step_id in steps else "retry"
        journal.note(self.name, "reconciling", hold.id, choice)
        unless_overtaken(self.operator.answer, hold.id, choice, request_id=hold.id)


def race(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(lambda call: call(), calls))


def _belongs_to(process, job):
    with suppress(psutil.Error):
        return process.environ().get("PARAM_JOB") == job
    return False
