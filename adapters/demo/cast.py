"""The demo's stand-ins: for time, for the shell, and for an agent at work."""

import random
from datetime import UTC, datetime, timedelta

from bythebook.clock import Clock
from bythebook.domain.errors import Refused
from bythebook.projections.views import Run
from bythebook.runs.runner import Command, CommandResult
from bythebook.sessions.session import Session

# By a word of the command: what it prints when it passes, and when it does not.
_OUTPUT = {
    "staging --set": ("Release upgraded. 3 of 3 pods are ready.", ""),
    "make smoke": ("48 passed in 31 s", "FAILED test_pay_by_card: timed out\n1 failed, 47 passed"),
    "canary healthy": ("errors 0.02%, p95 184 ms", "errors 2.70%, over the limit of 0.50%"),
    "prod --set": ("Release upgraded. 12 of 12 pods are ready.", ""),
    "credentials unused": ("0 connections", "2 connections, from report-worker"),
    "backups compare": ("41 tables, all within 1%", "invoices: 18% fewer rows than production"),
    "replicas lag": ("The slowest is 0.4 s behind.", "orders-2 is 94 s behind, and losing ground."),
}
# By a word of the step: what the agent says that it saw.
_NOTES = {
    "Announce": "Posted in #releases, with the changelog.",
    "smoke": "Ran them against staging.",
    "Close": "Closed, with a link to this run.",
    "Acknowledge": "Acknowledged in the pager.",
    "changed": "One deploy, and no change of configuration.",
    "Estimate": "About 2% of requests, all in one region.",
    "Hand it": "The owning team's on-call has taken it.",
    "nothing uses": "Looked at the open connections.",
    "row counts": "Compared every table.",
    "Read ": "It adds one index, concurrently.",
    "on-call": "They have acknowledged it.",
    "replicas": "Watched them for five minutes.",
    "what state": "Both are restored, and serve as before.",
}
_OUTPUT_VALUES = {"table": "invoices"}


class Rewound(Clock):
    """It can be set back, and keeps real time once it has been let go."""

    def __init__(self) -> None:
        self._time: datetime | None = None

    def now(self) -> datetime:
        if self._time is None:
            return super().now()
        self._time += timedelta(milliseconds=40)
        return self._time

    def go_back(self, age: timedelta | None) -> None:
        self._time = None if age is None else datetime.now(UTC) - age

    def pass_seconds(self, seconds: float) -> None:
        if self._time is not None:
            self._time += timedelta(seconds=seconds)


class Cast:
    def __init__(self) -> None:
        self.clock = Rewound()
        self.chance = random.Random(8)
        self.failing = ""  # a word of the commands that do not pass for now

    def shell(self, command: Command) -> CommandResult:
        self.clock.pass_seconds(self.chance.uniform(4, 50))
        word = next((word for word in _OUTPUT if word in command.text), None)
        if word is None:
            return CommandResult(0)
        fails = word == self.failing
        return CommandResult(int(fails), _OUTPUT[word][fails])

    def take_step(self, session: Session, run: Run) -> Refused | None:
        """Does what is next in the run. Gives the engine's refusal, if there is one."""
        self.clock.pass_seconds(self.chance.uniform(5, 60))
        step = next((step for step in run.steps if step.step_id in run.next.steps), None)
        try:
            if run.question:
                session.decide(False, "An index that is built concurrently takes no such lock.")
            elif step is None:
                session.finish("Every step is closed, and nothing unexpected came up.")
            elif step.command:
                session.execute()
            else:
                note = next((note for word, note in _NOTES.items() if word in step.text), "Done.")
                outputs = {name: _OUTPUT_VALUES[name] for name in step.asks_for}
                session.update(step.index, "done", note, outputs=outputs)
        except Refused as refusal:
            return refusal
        return None
