"""What one run of a protocol must know about its other runs, in whichever session they are.

Most protocols never write to this stream, so their runs do not contend for it.
"""

from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id
from bythebook.domain.run import ending
from bythebook.domain.run.state import ProtocolRun, StepRef


class ProtocolLock(NamedTuple):
    claimed_by: str | None = None  # the running run of an exclusive protocol
    interrupted_steps: tuple[StepRef, ...] = ()  # not yet reconciled


PROTOCOL_LOCK = Aggregate("Interlock", ProtocolLock, ProtocolLock())


def lock_id_of(protocol_id: str) -> str:
    return derived_id("interlock", protocol_id)


class Claimed(Event, topic="Interlock.Claimed"):
    run_id: str

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(claimed_by=self.run_id)


class Released(Event, topic="Interlock.Released"):
    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(claimed_by=None)


class DoubtLeft(Event, topic="Interlock.DoubtLeft"):
    step: StepRef

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(interrupted_steps=(*lock.interrupted_steps, self.step))


class DoubtSettled(Event, topic="Interlock.DoubtSettled"):
    step: StepRef

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(
            interrupted_steps=tuple(d for d in lock.interrupted_steps if d != self.step)
        )


def enter(lock: ProtocolLock, run: ProtocolRun, metadata: EventMetadata) -> Decision:
    if lock.claimed_by:
        raise Refused(
            "exclusive",
            f'"{run.protocol.name}" runs in one session at a time, and run '
            f"{lock.claimed_by[:8]} is still open. Wait until it ends.",
        )
    if run.protocol.exclusive:
        yield Claimed(**metadata, run_id=run.id)


def interrupted_in(run: ProtocolRun) -> list[str]:
    if run.status == "done":
        return []
    return [s for s in ending.abandoned(run) if run.in_doubt(s) and not run.spec(s).idempotent]


def must_follow(before: ProtocolRun | None, run: ProtocolRun) -> bool:
    """Whether what has happened to a run matters to the other runs of its protocol."""
    if before is None:
        return False
    if before.running and not run.running and (run.protocol.exclusive or interrupted_in(run)):
        return True
    return any(hold.inherited_from for hold in run.past_holds[len(before.past_holds) :])


def follow(lock: ProtocolLock, run: ProtocolRun, metadata: EventMetadata) -> Decision:
    if not run.running:
        if lock.claimed_by == run.id:
            yield Released(**metadata)
        for step in interrupted_in(run):
            yield DoubtLeft(**metadata, step=StepRef(run.id, step))
    for hold in run.past_holds:
        if hold.answer and hold.inherited_from and hold.inherited_from in lock.interrupted_steps:
            yield DoubtSettled(**metadata, step=hold.inherited_from)
