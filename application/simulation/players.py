"""An agent and an operator who do what a run needs next, and who say only what is true."""

from collections.abc import Mapping, Sequence
from functools import partial

from bythebook.domain.documents import Approval, Parameter
from bythebook.domain.errors import Refused
from bythebook.domain.run import approvals, execution, outputs, steps
from bythebook.domain.run.actions import ActionKind, next_action
from bythebook.domain.run.state import Hold, HoldKind, ProtocolRun, StepRef
from bythebook.simulation.samples import SampleCall, sample_call
from bythebook.simulation.world import Fate, Question, World

NOTE = "As simulated."
_CHOICES = {  # that a careful operator considers, where those are not all
    HoldKind.CONFIRMATION: ("approve", "reject"),
    HoldKind.PERMISSION: ("approve", "reject"),
    HoldKind.REVIEW: ("approve", "reject"),
    HoldKind.MANUAL: ("done", "fail"),
    HoldKind.CONDITION: ("retry", "fail"),
    HoldKind.BLOCKED: ("fail", "retry"),
    HoldKind.REDO: ("reject",),
}


class Players:
    def __init__(self, world: World) -> None:
        self.world = world

    def start(self, params: Mapping[str, str] = {}, from_run: str | None = None) -> str | None:
        """Parameters that are not given are made up."""
        world = self.world
        values = dict(params) if from_run else world.values(world.protocol.params) | dict(params)
        start = partial(world.agent.start, world.protocol.name, values, from_run=from_run)
        what = f"The agent starts a run{', carried over' if from_run else ''}"
        return world.act(f"{what} with {values}." if values else f"{what}.", start)

    def go_on(self) -> str | None:
        """Makes one move. Returns the code of a refusal, or "crash"."""
        world, run = self.world, self.world.run
        agent, (kind, due) = world.agent, next_action(run)
        if kind is ActionKind.WAIT:
            return self.answer(run.holds[0]) if run.holds else None
        if kind is ActionKind.FAIL:
            return world.act("The agent fails the run.", partial(agent.fail, NOTE))
        if run.paused is not None:
            return world.act("The agent resumes.", agent.resume)
        if kind is ActionKind.SLEEP and run.due_at:
            world.clock.time = max(world.clock.time, run.due_at)
            return world.act("The wait is over.", agent.status)
        if kind is ActionKind.DECIDE or run.lease or any(map(run.in_doubt, run.current)):
            return world.act("The agent looks at the run.", agent.status)
        if kind is ActionKind.ANSWER:
            answer = self._condition(run)
            decide = partial(agent.decide, answer == "yes", NOTE)
            return world.act(f'The agent answers {answer} to "{run.question}".', decide)
        if not run.current:
            return self._finish(run)
        if kind is ActionKind.EXECUTE and not any(execution.has_succeeded(run, s) for s in due):
            return world.act(f"The agent executes {', '.join(due)}.", agent.execute)
        unfinished = [step for step in due if execution.has_succeeded(run, step)]
        return self._work_on(run, self._which(unfinished or due))

    def answer(self, hold: Hold, choice: str | None = None, by: str | None = None) -> str | None:
        """With no choice, the operator looks at what really happened and picks one."""
        world, run = self.world, self.world.run
        if hold.field and hold.kind is HoldKind.WAITING and choice is None:
            return self._supply(run, hold)
        choice, step = choice or self._choice(run, hold), hold.step_id
        by, given = by or self._approver(run, hold), {}
        if choice == "done" and step:
            given = self._outputs(run, step)
            if hold.kind is HoldKind.MANUAL and not world.took_effect(run.id, step):
                world.attempt(step, "person", Fate.SUCCEEDS)
        answer = partial(world.operator.answer, hold.id, choice, note=NOTE, outputs=given, by=by)
        where = f" at {step}" if step else ""
        return world.act(f"{by} answers {choice} to the {hold.kind} hold{where}.", answer)

    def call(self, call: SampleCall, step: str | None) -> str | None:
        """The agent makes a tool call, unless its host is told to refuse it."""
        world, agent, (tool, args, result) = self.world, self.world.agent, call

        def make() -> None:
            if world.watched and (refusal := agent.before_tool(tool, args)):
                raise Refused("call_refused", refusal)
            ending = world.call(call, step)
            if world.watched:
                ok = None if ending is Fate.NO_RESULT else ending is Fate.SUCCEEDS
                agent.after_tool(tool, args, ok, result)

        return world.act(f"The agent calls {tool}{args or ''}.", make)

    def _work_on(self, run: ProtocolRun, step: str) -> str | None:
        world, spec, name = self.world, run.spec(step), f'{step} "{run.title(step)}"'
        update = partial(world.agent.update, step)
        is_done = world.took_effect(run.id, step)
        if not (spec.run or is_done):
            options = ["done", "failed", *["not applicable"] * steps.may_not_apply(spec)]
            said = world.choose(Question("step", step, options))
            if said == "failed":
                return world.act(f"The agent marks {name} failed.", partial(update, "failed", NOTE))
            if said == "not applicable":
                skip = partial(update, "skipped", NOTE, cause="not_applicable")
                return world.act(f"The agent says that {name} does not apply.", skip)
        is_unproven = run.watched and not execution.has_succeeded(run, step)
        if spec.done_by and not spec.run and (is_unproven or not is_done):
            return self.call(sample_call(spec.done_by[0], run.values(step)), step)
        if spec.unlocks and not (spec.run or is_done):
            return self.call(sample_call(spec.unlocks[0], run.values(step)), step)
        if not is_done:
            world.attempt(step, "person", Fate.SUCCEEDS)
        done = partial(update, "done", NOTE, outputs=self._outputs(run, step))
        return world.act(f"The agent marks {name} done.", done)

    def _finish(self, run: ProtocolRun) -> str | None:
        world = self.world
        for step in filter(run.is_open, run.post_check_ids):
            if world.choose(Question("step", step, ("done", "failed"))) == "failed":
                fail = partial(world.agent.fail, NOTE)
                return world.act(f"The agent fails the run, as {step} does not hold.", fail)
        return world.act("The agent finishes.", partial(world.agent.finish, NOTE))

    def _choice(self, run: ProtocolRun, hold: Hold) -> str:
        choices = _CHOICES.get(hold.kind, run.choices(hold))
        if hold.kind is HoldKind.QUESTION:
            return self._condition(run)
        if hold.kind is HoldKind.INTERRUPTED:
            doubt = hold.inherited_from or StepRef(run.id, hold.step_id or "")
            truth = ("done",) if self.world.took_effect(*doubt) else ("retry", "fail")
            choices = tuple(each for each in truth if each in choices)
        return self.world.choose(Question("hold", hold.step_id or "", choices))

    def _condition(self, run: ProtocolRun) -> str:
        assert run.undecided
        kind, step = run.undecided
        return self.world.choose(Question("if" if kind == "if" else "until", step, ("yes", "no")))

    def _supply(self, run: ProtocolRun, hold: Hold) -> str | None:
        world, name = self.world, hold.field or ""
        source = run.instances[hold.step_id].source if hold.step_id else ""
        value = world.value(name, run.declared.outputs.get(source, {}).get(name, Parameter()))
        supply = partial(world.operator.set_field, run.id, name, value)
        return world.act(f"The operator sets {name} to {value}.", supply)

    def _approver(self, run: ProtocolRun, hold: Hold) -> str:
        """Somebody who may answer and has not yet. A group is given as many members as it takes."""
        terms = approvals.terms(run, hold.step_id) if hold.kind == "confirmation" else Approval()
        people = [name for name in terms.by if not name.startswith("@")]
        if person := next((name for name in people if name not in hold.approvers), None):
            return person
        person = f"operator-{len(hold.approvals) + 1}"
        if group := next((name[1:] for name in terms.by if name not in people), None):
            self.world.operator.change_group(group, add=[person])
        return person

    def _outputs(self, run: ProtocolRun, step: str) -> dict[str, str]:
        written = outputs.written(run, step)
        return self.world.values(
            {k: v for k, v in run.spec(step).outputs.items() if k not in written}
        )

    def _which(self, among: Sequence[str]) -> str:
        return self.world.choose(Question("which", "", among))
