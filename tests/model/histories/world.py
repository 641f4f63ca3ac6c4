"""Everything outside the engine, and the journal of what really happened there."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from bythebook import CommandResult, Refused
from bythebook.testing import Crash, Sandbox
from bythebook.testing.dice import Dice
from model.histories import laws, locks, policy
from model.histories.protocols import label_of, nodes_of, values_in
from support.helpers import protocol

CRASHED = "crashed"


class Fate(StrEnum):
    SUCCEEDS = "succeeds"
    FAILS = "fails"
    NO_RESULT = "takes effect, and gives no result"
    CRASHES_AFTER = "takes effect, and the engine crashes"
    CRASHES_BEFORE = "has no effect yet when the engine crashes"
    TIMES_OUT = "takes effect, and times out"
    NO_OUTPUTS = "succeeds, and writes no outputs"
    CANNOT_BEGIN = "cannot begin"


CALL_FATES = [*list(Fate)[:5], Fate.CANNOT_BEGIN]
_RESULTS = {
    Fate.FAILS: CommandResult(1),
    Fate.NO_RESULT: CommandResult(None),
    Fate.TIMES_OUT: CommandResult(None, timed_out=True),
    Fate.NO_OUTPUTS: CommandResult(0),
    Fate.CANNOT_BEGIN: CommandResult(None, began=False),
}


@dataclass
class Attempt:
    """A command was begun, or a tool was entered."""

    run_id: str | None
    step_id: str | None  # none for a call that is no step's work
    label: str
    kind: str  # "command" or "call"
    fate: Fate
    values: dict

    @property
    def took_effect(self):
        return self.fate not in (Fate.FAILS, Fate.CRASHES_BEFORE, Fate.CANNOT_BEGIN)

    @property
    def succeeded(self):
        return self.fate in (Fate.SUCCEEDS, Fate.NO_OUTPUTS)

    @property
    def plainly_failed(self):
        return self.fate in (Fate.FAILS, Fate.CANNOT_BEGIN)


@dataclass
class Answer:
    """A person answered a hold, and the engine did not refuse."""

    run_id: str
    step_id: str | None
    hold: object  # as they saw it
    choice: str
    by: str
    at: datetime
    pinned: str  # what the pinned file held when the hold was first seen


@dataclass
class Journal:
    # Attempts, answers, and the run and label of each check that says no, in order.
    entries: list = field(default_factory=list)
    passed: set = field(default_factory=set)  # the run and label of each check that has passed
    conditions: dict = field(default_factory=lambda: defaultdict(list))  # by run and label
    cancelled: set = field(default_factory=set)
    # The sessions whose user has not written since a run stopped there, and those that may be so.
    unheard: set = field(default_factory=set)
    not_surely_heard: set = field(default_factory=set)
    redone: set = field(default_factory=set)  # the runs in which the agent went back
    fields: dict = field(default_factory=lambda: defaultdict(dict))  # by run
    due_since: dict = field(default_factory=dict)  # by run and step; never later than the truth
    unclear: str | None = None  # the latest condition whose command said neither yes nor no
    role: str = "ask"

    def of(self, kind, run_id, step_id=...):
        return [
            each
            for each in self.entries
            if isinstance(each, kind) and each.run_id == run_id and step_id in (..., each.step_id)
        ]

    def attempts(self, run_id, step_id=...):
        return self.of(Attempt, run_id, step_id)

    def answers(self, run_id, step_id=..., *, to, choice):
        found = self.of(Answer, run_id, step_id)
        return [each for each in found if (each.hold.kind, each.choice) == (to, choice)]

    def carry_over(self, earlier, later):
        """A run that continues another has its fields, and its answers to conditions."""
        self.fields[later] |= self.fields[earlier]
        for (run_id, label), answers in list(self.conditions.items()):
            if run_id == earlier:
                self.conditions[later, label][:0] = answers

    def since(self, entry):
        return self.entries[next(n for n, e in enumerate(self.entries) if e is entry) + 1 :]


class World:
    """`reached` counts what has happened, in this history and in those before it."""

    def __init__(self, protocols, folder, watched, reached):
        self.protocols, self.nodes = protocols, nodes_of(protocols)
        self.folder, self.watched, self.reached = folder, watched, reached
        self.journal, self.story, self.dice = Journal(), [], Dice()
        self.ledger, self.has_crashed = policy.Ledger(), False
        self.sandbox = Sandbox()
        self.sandbox.runner = self._run
        self.operator = self.sandbox.another_engine("operator")
        self.session_id, self.run = "chat", None
        self.runs = {}  # each as it was last seen, oldest first
        self.meanwhile = bool  # is done while each command or call is under way
        self.second_engine = None  # the agent's, while its first is inside a command
        self.pinned_at = {}  # by hold
        self._broken, self._looked_at = [], self.now
        self.pin("first")
        self.operator.catalog.add(policy.POLICY)
        self.operator.change_group("dba", add=["cho"])

    def publish(self):
        for each in reversed(nodes_of(self.protocols).values()):
            if each["name"]:
                keys = dict(each.keys)
                self.operator.catalog.add(protocol(*keys.pop("steps"), **keys))

    @property
    def now(self):
        return self.sandbox.clock.now()

    @property
    def engine(self):
        return self.second_engine or self.sandbox.engine

    @property
    def agent(self):
        return self.engine.session(self.session_id, folder=self.folder, watched=self.watched)

    def pin(self, content):
        self.pinned = content
        Path(self.folder, "change.sql").write_text(content)

    def node(self, step):
        return self.nodes[label_of(step.text)]

    def due(self):
        """The first open step, with the rest of its parallel group."""
        if not self.run or self.run.status != "running":
            return []
        steps = [step for step in self.run.steps if step.status in ("pending", "in_progress")]
        group = steps and self.node(steps[0])["parallel"]
        if not group:
            return steps[:1]
        return [
            s for s in steps if (self.node(s)["parallel"], s.within) == (group, steps[0].within)
        ]

    def look(self):
        """Reads the latest run, and holds what it claims against the journal."""
        for run in self.operator.runs(limit=1):
            before, self.run = self.runs.get(run.id), run
            self.runs[run.id] = run
            if run.carried_from and not before:
                self.journal.carry_over(run.carried_from, run.id)
            if run.status == "running":
                self.journal.not_surely_heard.add(run.session)
            elif run.status != "done" and (not before or before.status == "running"):
                self.journal.unheard.add(run.session)
                self.journal.not_surely_heard.add(run.session)
            for step in self.due():
                self.journal.due_since.setdefault((run.id, step.step_id), self._looked_at)
            for hold in run.holds:
                self.pinned_at.setdefault(hold.id, self.pinned)
            laws.judge_view(self, before, run)
        self._looked_at = self.now

    def do(self, command, *arguments, **options):
        """Calls a method of the API. Returns none if it worked, a refusal's code, or CRASHED."""
        name = command.__name__
        said = [*map(repr, arguments), *(f"{k}={v!r}" for k, v in options.items() if v)]
        self.story.append(f"{name}({', '.join(said)})")
        try:
            command(*arguments, **options)
        except Refused as refusal:
            self.story.append(f"  is refused: {refusal.code}")
            self.reached["refusal", refusal.code] += 1
            return refusal.code
        except Crash:
            self.story.append("  The engine crashes, and is restarted.")
            self.reached["outcome", CRASHED] += 1
            self.has_crashed = True
            self.sandbox.restart()
            return CRASHED
        finally:
            for broken in self._broken:
                raise broken
        self.reached["command", name] += 1
        return None

    def answer(self, hold, choice, by, outputs=None):
        at, answer = self.now, self.operator.answer
        refusal = self.do(answer, hold.id, choice, note="So.", outputs=outputs, by=by)
        if not refusal:
            pinned = self.pinned_at[hold.id]
            self.journal.entries.append(
                Answer(hold.run_id, hold.step_id, hold, choice, by, at, pinned)
            )
            self.reached["answer", f"{hold.kind}: {choice}"] += 1
        return refusal

    def call(self, tool):
        """The agent's host asks, makes the call unless it is refused, and says how it ended."""
        node = self.nodes[tool.partition("_")[2]]
        call, has_its_value = locks.spelled(self, tool, node)
        agent, call_id = self.agent, f"call-{len(self.story)}"
        agent = agent.child("helper") if self.dice.one_in(8) else agent

        def call_a_tool(*call):
            refusal = agent.before_tool(*call, call_id=call_id)
            self.look()
            if refusal:
                locks.judge_refusal(self, tool, node, has_its_value)
                raise Refused("call_refused", refusal)
            step = locks.judge_permit(self, tool, node, has_its_value)
            fates = [Fate.NO_RESULT] if node["check"] and self.dice.one_in(2) else CALL_FATES
            fate = self._attempt(step, node, "call", fates)
            if not self.second_engine and self.dice.one_in(4):
                self._race(tool)
            ok = None if fate is Fate.NO_RESULT else fate is Fate.SUCCEEDS
            agent.after_tool(*call, ok, call_id=call_id, made=fate is not Fate.CANNOT_BEGIN)

        return self.do(call_a_tool, *call)

    def new_turn(self):
        """The user writes. A run that is open may end just after that, as an approval expires."""
        is_over = all(run.status != "running" for run in self.operator.runs())
        if not self.do(self.agent.new_turn) and is_over:
            self.journal.not_surely_heard.discard(self.session_id)
        self.look()
        self.journal.unheard.discard(self.session_id)

    def _race(self, tool):
        """While a call is under way, the agent makes it again, or others act."""
        if self.run and self.dice.one_in(2):
            self.meanwhile()
            return
        self.story.append("Meanwhile:")
        self.second_engine = self.operator.acting_as("agent")
        self.reached["law", "a call races its twin"] += 1
        self.call(tool)
        self.second_engine = None

    def outputs(self, node):
        return {name: self.dice.any("ab") for name in node["outputs"] or ()}

    def _attempt(self, step, node, kind, fates):
        fate, values = self.dice.mostly(fates), values_in(step.text) if step else {}
        run_id = self.run.id if self.run and self.run.status == "running" else None
        self.journal.entries.append(
            Attempt(run_id, step and step.step_id, node.label, kind, fate, values)
        )
        self.story.append(f"  The {kind} of {node.label} {fate}.")
        self.reached["outcome", f"a {kind} {fate}"] += 1
        if fate in (Fate.CRASHES_BEFORE, Fate.CRASHES_AFTER):
            raise Crash
        return fate

    def _run(self, command):
        """The engine would take a broken law for the runner's own failure, so `do` raises it."""
        verb = command.text.split()[0]
        try:
            return CommandResult(self._check(command)) if verb != "work" else self._work(command)
        except Exception as broken:
            self._broken.append(broken)
            raise

    def _check(self, command):
        verb, label = command.text.split()
        last = [getattr(each, "fate", None) for each in self.journal.entries[-1:]]
        verify = self.dice.any if last == [Fate.NO_RESULT] else self.dice.mostly
        code = verify([0, 1]) if verb == "verify" else self.dice.any([0, 1, 0, 1, 2])
        self.story.append(f"  `{command.text}` exits {code}.")
        if code == 2:
            self.journal.unclear = label
        elif verb == "probe":
            self.journal.conditions[command.env["BYTHEBOOK_RUN_ID"], label].append(code == 0)
        elif code == 0:
            self.journal.passed.add((command.env["BYTHEBOOK_RUN_ID"], label))
        else:
            self.journal.entries.append((command.env["BYTHEBOOK_RUN_ID"], label))
        return code

    def _work(self, command):
        self.look()
        node, step_id = self.nodes[command.text.split()[1]], command.env["BYTHEBOOK_STEP"]
        step = next(s for s in self.run.steps if f"{s.run_id}/{s.step_id}" == step_id)
        laws.judge_command(self, step, command)
        fates = list(CALL_FATES)
        fates += [Fate.TIMES_OUT] * 5 if node["timeout"] else []
        fates += [Fate.NO_OUTPUTS] * 5 if node["outputs"] else []
        fate = self._attempt(step, node, "command", fates)
        result = _RESULTS.get(fate) or CommandResult(0, outputs=self.outputs(node))
        self.meanwhile()
        return result
