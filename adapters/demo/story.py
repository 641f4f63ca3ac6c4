"""What the demo's team did and goes on doing, with stand-ins for time, the shell and an agent."""

import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from importlib.resources import files
from itertools import count
from pathlib import Path

from bythebook.clock import Clock
from bythebook.commands.runner import Command, CommandResult
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.projections.views import Run
from bythebook.session import Session

OPERATOR = "ops"
STEP_SECONDS = 6

_FOLDER = "/srv/platform"
_DBA = "dba-on-call"
_CANARY = """\
  - title: Send 5% of traffic to a canary
    run: ./canary start "$PARAM_SERVICE" "$PARAM_TAG" --share 5
    check: ./canary healthy "$PARAM_SERVICE" --for 5m
"""
_REASONS = {
    "make smoke": "A smoke test still fails on a second try. Nothing reached production.",
    "canary healthy": "The canary's errors stayed over the limit, so I stopped it.",
    "backups compare": "The backup lacks rows. I have opened a ticket for the data team.",
    "replicas lag": "A replica fell behind, and did not catch up.",
}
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
_JOBS = {  # who starts which protocol, by the kind of session
    "release": ("release-bot", "Deploy a service"),
    "pager": ("on-call", "Triage an alert"),
    "cron": ("nightly", "Test a backup"),
    "rotation": ("security-bot", "Rotate database credentials"),
    "migration": ("schema-bot", "Migrate the databases"),
}
_CHORES = ("pager", "cron", "rotation", "pager", "cron", "migration")  # one a day, in turn
_FAILURES = {26: "make smoke", 22: "backups compare", 20: "make smoke"}  # by how many days ago
_FAILURES |= {10: "canary healthy", 5: "replicas lag", 2: "canary healthy"}


class Rewound(Clock):
    """It can be set back, and never runs ahead."""

    _behind = timedelta()

    def now(self) -> datetime:
        return super().now() - self._behind

    def go_back(self, **age: float) -> None:
        self._behind = timedelta(**age)

    def pass_seconds(self, seconds: float) -> None:
        self._behind -= min(timedelta(seconds=seconds), self._behind)


class Story:
    """It is told into the store as it is made. Whoever makes it closes its `engine`."""

    def __init__(self, db: Path) -> None:
        self.clock, self.chance = Rewound(), random.Random(8)
        self.failing = ""  # a word of the commands that do not pass for now
        self.engine = Engine(db, user=OPERATOR, channel="cli", runner=self._shell, clock=self.clock)
        self._numbers = count(1)
        self._open: list[Session] = []
        self._set_up()
        for day in range(28, 0, -1):
            self._day(day)
        self._today()
        self.clock.go_back()

    def carry_on(self) -> None:
        """Each open run that is not held takes a step, so an approval has its effect."""
        for session in self._open:
            if (run := session.status()) and not run.holds:
                self._take_step(session, run)

    @contextmanager
    def going_on(self) -> Iterator[None]:
        stop = threading.Event()

        def work() -> None:
            while not stop.wait(STEP_SECONDS):
                self.carry_on()

        thread = threading.Thread(target=work, name="demo")
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _set_up(self) -> None:
        self.clock.go_back(days=29)
        self.engine.catalog.add(_document("deploy").replace(_CANARY, ""))
        for name in ("rotate", "triage", "restore", "migrate", "incident-update", "query-plans"):
            self.engine.catalog.add(_document(name))
        self.engine.change_group("dba", add=[OPERATOR, _DBA])

    def _day(self, day: int) -> None:
        self.clock.go_back(days=day, minutes=self.chance.randrange(200, 300))
        if day == 14:
            proposal = self._as("release-bot").catalog.propose(_document("deploy"))
            self.engine.acting_as(OPERATOR, "web").catalog.accept(proposal.id)
        for kind in ["release"] * (day % 2 == 0) + [_CHORES[day % len(_CHORES)]]:
            session = self._start(kind)
            if day % 9 == 3 and kind == "pager":
                session.cancel("The alert cleared by itself.")
            stumble = {3: "make smoke", 4: "credentials unused"}.get(day % 5, "")
            self._play(session, _FAILURES.get(day, ""), stumble=stumble)

    def _today(self) -> None:
        self.clock.go_back(minutes=95)
        slower = _document("deploy").replace("--for 5m", "--for 15m")
        migrations = (
            "  - title: Find no migration that is still to be applied\n"
            '    check: ./migrations pending "$PARAM_SERVICE" --none\n'
        )
        self._as("release-bot").catalog.propose(
            slower.replace("  - title: Deploy to", f"{migrations}  - title: Deploy to")
        )
        self._as("security-bot").catalog.propose(_document("offboard"))

        for minutes, kind in ((50, "rotation"), (25, "release"), (15, "migration")):
            self.clock.go_back(minutes=minutes)
            self._open.append(session := self._start(kind))
            self._play(session, stumble="make smoke", approving=False)
        session.before_tool("Bash", {"command": "psql orders -c 'SELECT count(*) FROM invoices'"})
        waiting = self.engine.holds()[-1]
        self.engine.acting_as(_DBA, "web").answer(waiting.id, "approve", note="The plan is sound.")
        self.clock.go_back(seconds=20)
        self._open.append(self._start("release"))

    def _play(
        self, session: Session, failing: str = "", *, stumble: str, approving: bool = True
    ) -> None:
        """A check that is `failing` ends the run. One that is a `stumble` passes next time."""
        self.failing = failing or stumble
        while (run := session.status()) and (approving or not run.holds):
            if run.holds:
                self.clock.pass_seconds(self.chance.uniform(60, 600))
                approver = _DBA if run.holds[0].approvals else OPERATOR
                self.engine.acting_as(approver, "web").answer(run.holds[0].id, "approve")
            elif (refusal := self._take_step(session, run)) and refusal.code != "held":
                self.failing = ""
                if failing:
                    session.fail(_REASONS[failing])
        self.failing = ""

    def _shell(self, command: Command) -> CommandResult:
        self.clock.pass_seconds(self.chance.uniform(4, 50))
        word = next((word for word in _OUTPUT if word in command.text), None)
        if word is None:
            return CommandResult(0)
        fails = word == self.failing
        return CommandResult(int(fails), _OUTPUT[word][fails])

    def _take_step(self, session: Session, run: Run) -> Refused | None:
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
                outputs = dict.fromkeys(step.asks_for, "invoices")
                session.update(step.index, "done", note, outputs=outputs)
        except Refused as refusal:
            return refusal
        return None

    def _start(self, kind: str) -> Session:
        (user, name), number, any_of = _JOBS[kind], next(self._numbers), self.chance.choice
        values = {
            "service": any_of(["checkout", "search", "billing"]),
            "tag": f"2.{number}.0",
            "alert": any_of(["HighLatency", "QueueBacklog", "DiskFilling"]),
            "database": any_of(["orders", "accounts"]),
            "migration": f"{number:04}_index_invoices.sql",
        }
        session_id = f"{kind}-{self.chance.randrange(16**4):04x}"
        session = self._as(user).session(session_id, folder=_FOLDER, watched=kind == "migration")
        wanted = getattr(self.engine.catalog.get(name).document, "params", {})
        session.start(name, {key: values[key] for key in values if key in wanted})
        return session

    def _as(self, user: str) -> Engine:
        return self.engine.acting_as(user, "mcp")


def _document(name: str) -> str:
    return (files("bythebook.adapters.demo") / "documents" / f"{name}.md").read_text("utf-8")
