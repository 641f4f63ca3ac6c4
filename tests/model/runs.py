"""What a run should do, said as plainly as possible. It shares no code with the engine."""

from dataclasses import dataclass, field
from typing import NamedTuple

OPEN = ("pending", "in_progress")
CHOICES = {
    "confirmation": ("approve", "skip", "reject"),
    "permission": ("approve", "skip", "reject"),
    "review": ("approve", "skip", "reject"),
    "interrupted": ("done", "retry", "fail"),
    "repeat": ("done", "retry", "fail"),
    "waiting": ("resolved", "fail"),
    "manual": ("done", "skip", "fail"),
}
GATES = {"wait_for": "waiting", "approval": "confirmation", "role": "permission"}
APPROVALS = {"confirmation", "permission"}


class No(Exception):
    """The engine should refuse, with this code."""


def require(condition, code):
    if not condition:
        raise No(code)


class Shape(NamedTuple):
    """A protocol. Each step is the keys that it has, such as "run check"."""

    steps: tuple[str, ...]
    exclusive: bool
    post_check: bool

    def title(self, number):
        """No two shapes share one, so a step is the same step only in the same shape."""
        return f"Step {number} of {'/'.join(self.steps)} {self.exclusive} {self.post_check}"


@dataclass(eq=False)
class Step:
    title: str
    keys: tuple[str, ...] = ()
    run: "Run | None" = field(default=None, repr=False)
    id: str | None = None
    status: str = "pending"
    note: str | None = None  # only if a caller gave it: the engine's own words are not modelled
    cause: str | None = None
    proven: bool = False
    command: str | None = None  # "succeeded", "failed" or "in doubt"
    executions: int = 0
    reconciled: bool = False  # a later run answered for it while its own was open
    said_done: bool = False  # in an earlier run, by an answer that came too soon to close it
    passed: set[str] = field(default_factory=set)

    @property
    def unapproved(self):
        return "approval" in self.keys and "confirmation" not in self.passed

    def close(self, status, note=None, cause=None, proven=False):
        self.status, self.note, self.cause, self.proven = status, note, cause, proven
        self.run.holds = [hold for hold in self.run.holds if hold.step is not self]


class Hold(NamedTuple):
    kind: str
    step: Step | None
    asked: bool = False
    inherited: Step | None = None


class Run:
    def __init__(self, entry, session):
        self.id = None  # the engine's, once it is known
        self.entry, self.session = entry, session
        self.version, self.shape = entry.version, entry.shape
        self.steps = [
            Step(self.shape.title(number), tuple(keys.split()), self, f"s{number}")
            for number, keys in enumerate(self.shape.steps, 1)
        ]
        self.status, self.last_words, self.erased = "running", None, False
        self.holds, self.field_is_set, self.had_company = [], False, False

    @property
    def running(self):
        return self.status == "running"

    @property
    def failed(self):
        return any(step.status == "failed" for step in self.steps)

    @property
    def current(self):
        first = next((step for step in self.steps if step.status in OPEN), None)
        if first and "parallel" in first.keys:
            return [s for s in self.steps if "parallel" in s.keys and s.status in OPEN]
        return [first] if first else []

    @property
    def doubts(self):
        """Its own interrupted steps, which hold the next run of its protocol too."""
        own = (hold for hold in self.holds if hold.kind == "interrupted" and not hold.inherited)
        return [hold.step for hold in own if not hold.step.reconciled]

    def hold(self, *details, **more):
        if (hold := Hold(*details, **more)) not in self.holds:
            self.holds.append(hold)

    def open_due_holds(self):
        for step in [] if self.failed else self.current:
            for key, kind in GATES.items():
                waited = key == "wait_for" and self.field_is_set
                if key in step.keys and kind not in step.passed and not waited:
                    self.hold(kind, step)
            if step.said_done and not (step.unapproved or "repeat" in step.passed):
                self.hold("repeat", step)

    def require_free(self):
        require(not self.failed, "step_failed")
        require(not self.holds, "held")

    def update(self, step, status, note, check_passes):
        require(self.running, "run_closed")
        require(step.status in OPEN, "step_closed")
        self.require_free()
        require(step in self.current, "out_of_order")
        if status in OPEN:
            step.status = status
        elif status == "failed":
            step.close(status, note or None)
        else:
            require(note, "validation_required")
            if "check" in step.keys:
                require(check_passes, "check_failed")
            elif "run" in step.keys:
                require(step.command == "succeeded", "execution_required")
            cause = "already_done" if status == "skipped" else None
            step.close(status, note, cause, proven="check" in step.keys or "run" in step.keys)

    def execute(self, outcome, check_passes):
        self.require_free()
        require(self.current and "run" in self.current[0].keys, "nothing_to_execute")
        step = self.current[0]
        if step.command is None:
            step.status, step.command = "in_progress", outcome
            step.executions += 1
        if step.command == "in doubt":
            self.hold("interrupted", step)
        elif step.command == "failed":
            step.close("failed", proven=True)
        else:
            require(check_passes or "check" not in step.keys, "check_failed")
            step.close("done", proven=True)

    def resume(self, outcome, check_passes):
        while self.running and not self.holds:
            if self.failed:
                self.end("failed", None)
            elif not self.current:
                self.finish(None, check_passes)
            elif "run" in self.current[0].keys:
                self.execute(outcome, check_passes)
                self.open_due_holds()
            else:
                for step in self.current:
                    self.hold("manual", step)

    def ask(self, review):
        require(not self.failed, "step_failed")
        self.hold("review" if review else "waiting", next(iter(self.current), None), asked=True)

    def answer(self, hold, choice, note, check_passes):
        require(choice in CHOICES[hold.kind], "unknown_choice")
        step = hold.step if hold.step and hold.step.status in OPEN else None
        if step and hold.inherited and (step not in self.current or step.unapproved):
            step.said_done |= choice == "done"
            step = None
        checked = bool(step) and choice == "done" and "check" in step.keys
        require(check_passes or not checked, "check_failed")
        self.holds.remove(hold)
        if hold.inherited in self.entry.interrupted_steps:
            self.entry.interrupted_steps.remove(hold.inherited)
        if hold.inherited and hold.inherited.run.running:
            hold.inherited.reconciled = True
        if step and not hold.asked:
            step.passed.add(hold.kind)
        if step and choice == "retry":
            step.status, step.command = "pending", None
        elif step and choice == "skip":
            step.close("skipped", note, "waived")
        elif step and choice in ("done", "fail"):
            step.close("done" if choice == "done" else "failed", note, proven=checked)
        if choice in ("reject", "fail"):
            self.end("failed", note)

    def waive(self, number, reason):
        require(self.running, "run_closed")
        require(number <= len(self.steps), "no_such_step")
        require(self.steps[number - 1].status in OPEN, "step_closed")
        require(not self.failed, "step_failed")
        self.steps[number - 1].close("skipped", reason, "waived")

    def set_field(self):
        require(self.running, "run_closed")
        self.field_is_set = True
        # An approval covers the fields that it showed, so it is asked for again.
        self.holds = [hold for hold in self.holds if hold.kind not in APPROVALS]
        for step in self.current:
            if step.command is None:
                if step.passed & APPROVALS:  # so nobody may say that the step is done
                    closing = Hold("repeat", step), Hold("manual", step)
                    self.holds = [hold for hold in self.holds if hold not in closing]
                step.passed -= APPROVALS
        self.wake()

    def wake(self):
        waits = [hold for hold in self.holds if hold.kind == "waiting" and not hold.asked]
        for hold in waits if self.field_is_set else []:
            self.answer(hold, "resolved", None, True)
        return len(waits) * self.field_is_set

    def finish(self, report, check_passes):
        require(report != "", "report_required")
        require(not self.failed, "step_failed")
        require(not self.current, "steps_open")
        self.require_free()
        require(check_passes or not self.shape.post_check, "check_failed")
        self.end("done", report)

    def abandon(self, status, reason):
        require(reason, "reason_required")
        require(status == "failed" or not self.failed, "step_failed")
        self.end(status, reason)

    def end(self, status, words):
        self.status, self.last_words, self.holds = status, words, []
        for step in self.steps:
            if step.status in OPEN:
                step.close("skipped", cause="abandoned")
                self.entry.interrupted_steps += [step] * (
                    step.command == "in doubt" and not step.reconciled
                )

    def carry_over(self, earlier, check_passes):
        self.field_is_set = earlier.field_is_set
        if self.shape != earlier.shape:
            return
        for step, old in zip(self.steps, earlier.steps, strict=True):
            step.said_done = old.said_done
            skipped, checked = old.cause == "already_done", "check" in step.keys
            did = old.status == "done" or skipped or old.command == "succeeded"
            if did and (check_passes if checked else old.status != "failed"):
                proven = old.proven or checked
                step.close(
                    "skipped" if skipped else "done", None, old.cause if skipped else None, proven
                )

    def erase(self):
        require(not self.running, "run_open")
        self.erased = True
        self.last_words = "[erased]"
        for step in self.steps:
            step.note = step.note and "[erased]"
