"""Everything that can happen to a plan, and what each event does to its state."""

from typing import Annotated

from bythebook.domain.documents import Value
from bythebook.domain.events import ERASED, Erasable, Event
from bythebook.domain.plan.state import Block, OwnStep, Plan
from bythebook.domain.progress import Artifact, Progress, StepStatus


class Task(Value):
    """A step of its own that the agent plans."""

    title: str
    description: str = ""


class Planned(Event, topic="Plan.Planned"):
    """Holds only what follows the unchanged prefix (I10). Steps of ended runs leave the plan."""

    kept: int
    added: int
    tasks: Annotated[tuple[Task, ...], Erasable(())]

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


class OwnStepUpdated(Event, topic="Plan.OwnStepUpdated"):
    number: int
    status: StepStatus
    validation: Annotated[str | None, Erasable()] = None
    summary: Annotated[str, Erasable("")] = ""
    artifacts: Annotated[tuple[Artifact, ...], Erasable(())] = ()

    def mutate(self, plan: Plan) -> Plan:
        own = list(plan.own)
        title, description, before = own[self.number]
        progress = Progress(
            self.status,
            self.at,
            self.validation,
            summary=self.summary,
            artifacts=self.artifacts,
            feedback=before.feedback,
        )
        own[self.number] = OwnStep(title, description, progress)
        return plan._replace(own=tuple(own))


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
        )


class RunEnded(Event, topic="Plan.RunEnded"):
    """Frees the session for another run. The steps stay where they are."""

    reached: int

    def mutate(self, plan: Plan) -> Plan:
        blocks = [
            block._replace(reached=self.reached) if block.run_id == plan.run_id else block
            for block in plan.blocks
        ]
        return plan._replace(blocks=tuple(blocks), run_id=None, run_position=0, run_size=0)


class RunMovedAway(Event, topic="Plan.RunMovedAway"):
    def mutate(self, plan: Plan) -> Plan:
        blocks = tuple(block for block in plan.blocks if block.run_id != plan.run_id)
        return plan._replace(blocks=blocks, run_id=None, run_position=0, run_size=0)


class StopBlocked(Event, topic="Plan.StopBlocked"):
    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(stops_blocked=plan.stops_blocked + 1)


class GateGaveWay(Event, topic="Plan.GateGaveWay"):
    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(gate_gave_way=True)


class TurnBegan(Event, topic="Plan.TurnBegan"):
    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(stops_blocked=0, gate_gave_way=False)


class RestartNoticed(Event, topic="Plan.RestartNoticed"):
    def mutate(self, plan: Plan) -> Plan:
        return plan._replace(restart_noticed_at=self.at)
