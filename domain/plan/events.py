"""Everything that can happen to a plan, and what each event does to its state."""

from typing import Annotated

from bythebook.domain.documents import Value
from bythebook.domain.events import ERASED, Erasable, Event, FreeText
from bythebook.domain.plan.state import Block, OwnStep, Plan
from bythebook.domain.progress import Artifact, StepStatus


class PlannedStep(Value):
    """A step of its own that the agent plans."""

    title: str
    description: str = ""


class Planned(Event, topic="Plan.Planned"):
    """The agent has set its own steps.

    It holds only what follows the unchanged prefix. Steps of ended runs leave the plan.
    """

    kept: int
    added: int
    tasks: Annotated[tuple[PlannedStep, ...], Erasable(())]

    def mutate(self, plan: Plan) -> Plan:
        added = [OwnStep(task.title, task.description) for task in self.tasks]
        own = (*plan.own[: self.kept], *(added or [OwnStep(ERASED)] * self.added))
        blocks = tuple(
            block._replace(own_before=min(block.own_before, len(own)))
            for block in plan.blocks
            if block.run_id == plan.run_id
        )
        position = blocks[0].own_before + 1 if blocks else 0
        return plan._replace(own=own, blocks=blocks, run_position=position)


class GoalSet(Event, topic="Plan.GoalSet"):
    """The agent has said what its plan is for."""

    goal: FreeText

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(goal=self.goal)


class OwnStepUpdated(Event, topic="Plan.OwnStepUpdated"):
    """A step of the agent's own has a new status."""

    number: int
    status: StepStatus
    validation: Annotated[str | None, Erasable()] = None
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress.noted(self.summary, self.artifacts)
        return plan.with_progress(
            self.number,
            progress._replace(
                status=self.status, since=self.at, validation=self.validation, needs_approval=""
            ),
        )


class ApprovalAsked(Event, topic="Plan.ApprovalAsked"):
    """The agent asks its user about a step of its own."""

    number: int
    message: FreeText

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress._replace(needs_approval=self.message)
        return plan.with_progress(self.number, progress)


class UserReplied(Event, topic="Plan.UserReplied"):
    """Whatever the user said of a step that asked for approval, it waits no longer."""

    number: int

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress._replace(needs_approval="")
        return plan.with_progress(self.number, progress)


class FeedbackGiven(Event, topic="Plan.FeedbackGiven"):
    """A person has commented on a step of the agent's own."""

    number: int
    feedback: FreeText

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress._replace(feedback=self.feedback)
        return plan.with_progress(self.number, progress)


class TaskLaunched(Event, topic="Plan.TaskLaunched"):
    """A background task keeps one of the agent's own steps open."""

    number: int
    host: str
    ref: str
    description: FreeText

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress.waiting_for(self.host, self.ref, self.description)
        return plan.with_progress(self.number, progress)


class TaskEnded(Event, topic="Plan.TaskEnded"):
    """A background task of one of the agent's own steps has ended."""

    number: int
    host: str
    ref: str

    def mutate(self, plan: Plan) -> Plan:
        progress = plan.own[self.number].progress.released_from(self.host, self.ref)
        return plan.with_progress(self.number, progress)


class StepInserted(Event, topic="Plan.StepInserted"):
    """A run's steps enter the plan, as one block, and it becomes the session's running run."""

    run_id: str
    size: int
    after: int

    def mutate(self, plan: Plan) -> Plan:
        before: list[Block] = []
        behind: list[Block] = []
        for start, block in plan.placed_blocks():
            head = self.after + 1 - start
            if head >= block.size:
                before.append(block)
            elif head <= 0:
                behind.append(block)
            else:
                before.append(block._replace(size=head))
                behind.append(block._replace(first=block.first + head, size=block.size - head))
        inserted = Block(self.run_id, 0, self.size, self.after - sum([b.size for b in before]))
        return plan._replace(
            blocks=(*before, inserted, *behind),
            run_id=self.run_id,
            run_position=self.after + 1,
            run_size=self.size,
            parked=tuple(each for each in plan.parked if each != self.run_id),
        )


class RunGrew(Event, topic="Plan.RunGrew"):
    """A loop, a redo or a rollback has added steps to the running run."""

    size: int

    def mutate(self, plan: Plan) -> Plan:
        blocks = (b._replace(size=self.size) if b.run_id == plan.run_id else b for b in plan.blocks)
        return plan._replace(blocks=tuple(blocks), run_size=self.size)


class RunEnded(Event, topic="Plan.RunEnded"):
    """The session is free for another run. The ended run's steps stay where they are."""

    reached: int

    def mutate(self, plan: Plan) -> Plan:
        blocks = [
            block._replace(reached=self.reached) if block.run_id == plan.run_id else block
            for block in plan.blocks
        ]
        return plan._replace(blocks=tuple(blocks), run_id=None, run_position=0, run_size=0)


class RunMovedAway(Event, topic="Plan.RunMovedAway"):
    """The session's run was handed over to another session."""

    def mutate(self, plan: Plan) -> Plan:
        return _without_run(plan)


class RunParked(Event, topic="Plan.RunParked"):
    """The paused run's steps leave the plan, until it is resumed."""

    def mutate(self, plan: Plan) -> Plan:
        return _without_run(plan)._replace(parked=(*plan.parked, plan.run_id or ""))


class ParkedRunLeft(Event, topic="Plan.ParkedRunLeft"):
    """A parked run has ended, or was handed over."""

    run_id: str

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(parked=tuple(each for each in plan.parked if each != self.run_id))


class StopBlocked(Event, topic="Plan.StopBlocked"):
    """The gate kept the agent from ending its turn."""

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(stops_blocked=plan.stops_blocked + 1)


class GateGaveWay(Event, topic="Plan.GateGaveWay"):
    """The gate has reached its cap for this turn, and let the agent stop."""

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(gate_gave_way=True)


class TurnBegan(Event, topic="Plan.TurnBegan"):
    """Human input began a turn, so the gate counts from zero again."""

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(stops_blocked=0, gate_gave_way=False)


class RestartNoticed(Event, topic="Plan.RestartNoticed"):
    """The agent was told that its host has restarted."""

    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(restart_noticed_at=self.at)


def _without_run(plan: Plan) -> Plan:
    blocks = tuple(block for block in plan.blocks if block.run_id != plan.run_id)
    return plan._replace(blocks=blocks, run_id=None, run_position=0, run_size=0)
