"""What must hold of any history: the log is set beside what the world really saw."""

from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple

from bythebook.domain.documents import Approval
from bythebook.domain.errors import Refused
from bythebook.domain.events import Erasable
from bythebook.domain.run import events as e
from bythebook.simulation.samples import sample_call
from bythebook.simulation.world import Fate, World
from model.reading import Reading
from support.flow import outline


class Shown(NamedTuple):
    """What an approver had in front of them."""

    values: dict
    fields: dict
    folder: str
    pins: str | None


class JudgedWorld(World):
    """Folds the events one at a time, and judges each of them and each attempt as it comes."""

    def __init__(self, protocols, choose, seen):
        self.seen = seen  # how often each thing has been reached, in all histories
        self.events, self.commits, self.folded, self.judged = [], 0, {}, 0
        self.shown, self.approvers = {}, defaultdict(list)  # by hold
        self.approved = {}  # the hold that was approved, by run and step
        self.may_repeat, self.execution_ids = set(), {}
        self.checks = {}  # the latest result of each
        super().__init__(protocols, choose)

    def _check(self, order):
        result = self.checks[order.id.run_id, order.id.step_id, order.id.of] = super()._check(order)
        return result

    def _committed(self, uow):
        super()._committed(uow)
        self.events += uow.events
        self.commits += 1

    def _sent(self, operation, error):
        super()._sent(operation, error)
        if isinstance(error, Refused):
            self.seen["refusal", error.code] += 1
        elif error is None:
            self.seen["command", type(operation).__name__] += 1

    # Events

    def judge(self):
        for run_id, event in self.events[self.judged :]:
            self.judged += 1
            if isinstance(event, e.Started) or run_id in self.folded:
                before = self.folded.get(run_id)
                run = self.folded[run_id] = event.mutate(before)
                self.seen["event", type(event).__name__] += 1
                if before:
                    _what_is_closed_stays(before, run)
                getattr(self, f"on_{type(event).__name__}", lambda *_: None)(event, before, run)

    def on_HoldOpened(self, event, before, run):  # noqa: N802
        assert before.hold(event.hold_id) is None
        self.shown[event.hold_id] = self.showing(run, event.step)._replace(pins=event.pins)

    def on_ApprovalGiven(self, event, before, run):  # noqa: N802
        self.approvers[event.hold_id].append(event.by)

    def on_HoldAnswered(self, event, before, run):  # noqa: N802
        hold = before.hold(event.hold_id)
        assert hold.status == "open"
        self.seen["answer", f"{hold.kind} {event.choice}"] += 1
        if (hold.kind, event.choice) == ("interrupted", "retry"):
            self.may_repeat.add((run.id, hold.step_id))
        if (hold.kind, event.choice) == ("confirmation", "approve"):
            people, terms = {*self.approvers[hold.id], event.by}, _terms(run, hold.step_id)
            assert len(people) >= (terms.count or 1)
            assert not (terms.by or terms.count) or not people & {"agent"}
            assert not terms.by or not people & {"a stranger"}
            assert hold.expires_at is None or event.at < hold.expires_at
            self.approved[run.id, hold.step_id] = hold.id

    def on_Redone(self, event, before, run):  # noqa: N802
        self.approved = {key: hold for key, hold in self.approved.items() if key[0] != run.id}

    def on_CommandEnded(self, event, before, run):  # noqa: N802
        self.seen["outcome", event.outcome] += 1

    def on_StepClosed(self, event, before, run):  # noqa: N802
        step, spec = event.step, run.spec(event.step)
        assert before.running
        assert before.is_open(step)
        self.seen["closed", f"{event.skip_cause or event.status} {event.evidence}"] += 1
        if event.status != "done" or event.carried:
            return
        was_inherited = any(h.inherited_from and h.step_id == step for h in before.past_holds)
        assert was_inherited or step in before.current or run.is_post_check(step)
        assert was_inherited or not spec.approval or (run.id, step) in self.approved
        endings = [each.ending for each in self.attempts_at(run, step)]
        if event.evidence == "observed" or (event.evidence == "proven" and not spec.check):
            succeeded = {Fate.SUCCEEDS, Fate.NO_OUTPUTS} & {*endings}
            assert succeeded or not (spec.run or spec.done_by)
        if event.evidence != "claimed" and spec.check:
            assert self.checks[run.id, step, "check"].exit_code == 0
        if spec.wait and not was_inherited:
            assert before.progress_of(step).wait_until <= event.at

    def on_Finished(self, event, before, run):  # noqa: N802
        self.seen["ending", "done"] += 1
        assert not any([before.agenda, before.holds, before.failed_step, before.rollback])
        was_redone = any(isinstance(each, e.Redone | e.Unblocked) for _, each in self.events)
        if not (was_redone or run.deviations or run.carried_from):
            self.seen["ending", "done, and read again"] += 1
            Reading(run).check()

    def on_Cancelled(self, event, before, run):  # noqa: N802
        self.seen["ending", "cancelled"] += 1
        assert self.to_undo(run) <= {*run.left}

    def on_Failed(self, event, before, run):  # noqa: N802
        self.seen["ending", f"failed, rollback {event.rollback}"] += 1
        undos = [each for each in run.instances.values() if each.is_undo and each.kind != "loop"]
        undone = Counter(each.parent for each in run.instances.values() if each.is_undo)
        assert self.to_undo(run) <= {*undone}
        assert max(undone.values(), default=1) == 1
        steps = [s for s in run.step_ids if any(run.is_within(s, each.id) for each in undos)]
        not_done = {s for s in steps if run.progress_of(s).evidence is None}
        assert not_done <= {*run.left}
        assert event.rollback == "failed" or not run.left
        self.undos_are_in_reverse(run)

    def to_undo(self, run):
        """What surely took effect and has an undo. A person's work may never have been reported."""
        return {
            each.id
            for effect in self.effects
            if effect.run_id == run.id and self.is_known(run, effect)
            if not run.instances[effect.step_id].in_rollback
            for each in run.lineage(effect.step_id)
            if each.kind != "loop" and run.definition_of(each).undo
        }

    def is_known(self, run, effect):
        spec, step = run.spec(effect.step_id), effect.step_id
        was_checked = any(
            isinstance(each, e.CheckRan) and each.step == step and id_ == run.id
            for id_, each in self.events
        )
        was_seen = effect.kind == "call" and self.watched and run.watched and spec.unlocks
        return effect.kind == "command" or was_seen or (was_checked and not run.carried_from)

    def undos_are_in_reverse(self, run):
        tried = [a.step_id for a in self.attempts if a.run_id == run.id and a.ending.has_effect]
        undone = [each.parent for step in tried for each in run.lineage(step) if each.is_undo]
        for first, second in combinations(dict.fromkeys(undone), 2):
            is_group = run.spec(first).parallel and run.spec(second).parallel
            was_redone = any(isinstance(each, e.Redone) for _, each in self.events)
            if first in tried and second in tried and not (is_group or was_redone):
                self.seen["law", "two undos in reverse"] += 1
                assert tried.index(first) > tried.index(second)

    # What really happens

    def _command(self, command):
        self.judge()
        run, env = self.run, command.env
        step = env["BYTHEBOOK_STEP"].partition("/")[2]
        spec, earlier = run.spec(step), [a.ending for a in self.attempts_at(run, step)]
        owner = self.execution_ids.setdefault(env["BYTHEBOOK_EXECUTION_ID"], (run.id, step))
        assert owner == (run.id, step)
        if earlier and earlier[-1].has_effect and not spec.idempotent:
            assert (run.id, step) in self.may_repeat
        self.may_repeat.discard((run.id, step))
        assert int(env["BYTHEBOOK_ATTEMPT"]) <= spec.retries + 1
        self.may_be_worked_on(run, step)
        given = {name[6:].lower(): v for name, v in env.items() if name.startswith("PARAM_")}
        assert given == run.values(step)
        return super()._command(command)

    def call(self, call, step):
        self.judge()
        if self.watched:
            self.may_be_called(self.run, call)
        return super().call(call, step)

    def may_be_called(self, run, call):
        def among(patterns, step=None):
            return any(sample_call(each, run.values(step))[:2] == call[:2] for each in patterns)

        def is_locked_by(protocol):
            tools = [sample_call(p, {}) for step in protocol.walk() for p in step.unlocks]
            return any(_tool(each) == _tool(call) for each in tools)

        if not run.running:
            assert not (run.protocol.locks == "always" and is_locked_by(run.protocol))
            return
        assert not among(run.protocol.forbids)
        around = [(s, each.id) for s in run.current for each in run.covering(s)]
        assert not any(among(run.spec(heading).forbids, heading) for _, heading in around)
        if any(map(is_locked_by, run.protocols)):
            self.seen["law", "a locked call let through"] += 1
            steps = [s for s, heading in around if among(run.spec(heading).unlocks, heading)]
            assert steps, "A locked call was allowed outside its step."
            step = run.open_calls[-1].step
            assert step in steps
            assert run.paused is None
            self.may_be_worked_on(run, step)
            if among(run.spec(step).done_by, step):
                was_made = any(a.ending.has_effect for a in self.attempts_at(run, step)[-1:])
                assert not was_made or (run.id, step) in self.may_repeat
                self.may_repeat.discard((run.id, step))

    def may_be_worked_on(self, run, step):
        assert run.running
        assert step in run.current
        assert not run.holds
        assert not run.failed_step
        assert bool(run.rollback) == run.instances[step].in_rollback
        if run.spec(step).wait:
            assert run.progress_of(step).wait_until <= self.clock.time
        if run.spec(step).approval:
            self.seen["law", "an approval used"] += 1
            assert self.shown[self.approved[run.id, step]] == self.showing(run, step)

    def showing(self, run, step):
        pins = self.pinned if step and _terms(run, step).pins else None
        return Shown(run.values(step), run.fields, run.folder, pins)

    def attempts_at(self, run, step):
        return [each for each in self.attempts if (each.run_id, each.step_id) == (run.id, step)]

    # Replay

    def check_replay(self):
        """With every value erased there is nothing to evaluate, and each run has the same shape."""
        self.judge()
        assert self.folded == self.runs
        blank = {}
        for run_id, event in self.events:
            if run_id in self.runs:
                blank[run_id] = _erased(event).mutate(blank.get(run_id))
        assert [*map(_shape, blank.values())] == [*map(_shape, self.runs.values())]

    def check_audit(self):
        """Reading the stored record runs no command, check or condition."""
        audit, told = self.another_engine("auditor").audit, len(self.story)
        for run_id in self.runs:
            assert outline(audit.replay(run_id).run) == outline(self.operator.run(run_id))
            assert run_id[:8] in audit.export(run_id, "markdown")
            audit.erase(run_id, "To see what is left.")
            assert audit.log(run_id)
        assert (audit.verify().findings, len(self.story)) == ([], told)


def _terms(run, step):
    approval = run.spec(step).approval
    return approval if isinstance(approval, Approval) else Approval()


def _tool(call):
    return call.args["command"] if call.tool == "Bash" else call.tool


def _what_is_closed_stays(before, run):
    if before.progress is not run.progress or before.step_ids is not run.step_ids:
        for step in before.step_ids:
            if not before.is_open(step):
                old, new = before.progress_of(step), run.progress_of(step)
                assert (old.status, old.evidence) == (new.status, new.evidence)
                assert before.number(step) == run.number(step)
        assert list(run.open_steps) == [step for step in run.step_ids if run.is_open(step)]
        assert run.closed_steps == sum(not run.is_open(step) for step in run.step_ids)
    assert before.running or before.status == run.status


def _erased(event):
    fields = type(event).model_fields.items()
    marks = ((name, mark) for name, field in fields for mark in field.metadata)
    return event.model_copy(
        update={n: mark.blank for n, mark in marks if isinstance(mark, Erasable)}
    )


def _shape(run):
    steps = [
        (step, *run.progress_of(step)[:1], run.progress_of(step).skip_cause)
        for step in run.step_ids
    ]
    return run.status, run.rollback, run.left, steps, [each[:2] for each in run.rulings]
