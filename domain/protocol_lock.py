"""What one run of a protocol must know about its other runs, in whichever session they are.

Most protocols never write to this stream, so their runs do not contend for it.
"""

from collections.abc import Iterable
from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, Decision, Event, EventMetadata, derived_id
from bythebook.domain.run import ending
from bythebook.domain.run.state import Hold, HoldKind, OpenCall, ProtocolRun, StepRef


class ProtocolLock(NamedTuple):
    claimed_by: str | None = None  # the running run of an exclusive protocol
    interrupted_steps: tuple[StepRef, ...] = ()  # not yet reconciled


PROTOCOL_LOCK = Aggregate("Interlock", ProtocolLock, ProtocolLock())


def lock_id_of(protocol_id: str) -> str:
    return derived_id("interlock", protocol_id)


class Claimed(Event, topic="Interlock.Claimed"):
    """A run of an exclusive protocol has begun, and keeps others from starting."""

    run_id: str

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(claimed_by=self.run_id)


class Released(Event, topic="Interlock.Released"):
    """The exclusive run has ended."""

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(claimed_by=None)


class DoubtLeft(Event, topic="Interlock.DoubtLeft"):
    """A step was interrupted. It holds the next such run until it is reconciled."""

    step: StepRef

    def mutate(self, lock: ProtocolLock) -> ProtocolLock:
        return lock._replace(interrupted_steps=(*lock.interrupted_steps, self.step))


class DoubtSettled(Event, topic="Interlock.DoubtSettled"):
    """That interrupted step has been reconciled."""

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


def interrupted_in(run: ProtocolRun, lost: Iterable[OpenCall] = ()) -> list[str]:
    """The steps that may or may not have taken effect, and that nobody has answered for."""
    if run.running:
        held = (h for h in run.holds if h.kind is HoldKind.INTERRUPTED and not h.inherited_from)
        steps = [hold.step_id for hold in held if hold.step_id]
        steps += [s for call in lost for s in call.once_only if s not in steps]
    else:
        steps = ending.abandoned(run)
    unsafe = (step for step in steps if run.in_doubt(step) and not run.spec(step).idempotent)
    return [step for step in unsafe if step not in run.reconciled]


def must_follow(before: ProtocolRun, run: ProtocolRun) -> bool:
    """Whether what has happened to a run matters to the other runs of its protocol."""
    if not run.running:
        was_listed = [] if before.running else interrupted_in(before)
        if (before.running and run.protocol.exclusive) or was_listed != interrupted_in(run):
            return True
    return bool(newly_reconciled(before, run))


def newly_reconciled(before: ProtocolRun, run: ProtocolRun) -> list[Hold]:
    """The inherited holds that have been answered in between."""
    return [h for h in run.past_holds[len(before.past_holds) :] if h.inherited_from and h.answer]


def follow(lock: ProtocolLock, run: ProtocolRun, metadata: EventMetadata) -> Decision:
    """It lists the interrupted steps of ended runs, also of those that only use its protocol."""
    if not run.running:
        if lock.claimed_by == run.id:
            yield Released(**metadata)
        listed = [ref for ref in lock.interrupted_steps if ref.run_id == run.id]
        interrupted = [StepRef(run.id, step) for step in interrupted_in(run)]
        yield from (DoubtLeft(**metadata, step=ref) for ref in interrupted if ref not in listed)
        yield from (DoubtSettled(**metadata, step=r) for r in listed if r not in interrupted)
    for hold in run.past_holds:
        if hold.answer and hold.inherited_from and hold.inherited_from in lock.interrupted_steps:
            yield DoubtSettled(**metadata, step=hold.inherited_from)
