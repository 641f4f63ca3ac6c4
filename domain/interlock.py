"""What one run of a protocol must know about its other runs, in whichever session they are.

Most protocols never write to this stream, so their runs do not contend for it.
"""

from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.events import Act, Aggregate, Decision, Event, derived_id
from bythebook.domain.run import ending
from bythebook.domain.run.state import ProtocolRun, StepRef


class Interlock(NamedTuple):
    claimed_by: str | None = None  # the running run of an exclusive protocol
    doubts: tuple[StepRef, ...] = ()  # interrupted steps of ended runs, not yet reconciled


INTERLOCK = Aggregate("Interlock", Interlock, Interlock())


def interlock_id(protocol_id: str) -> str:
    return derived_id("interlock", protocol_id)


class Claimed(Event, topic="Interlock.Claimed"):
    run_id: str

    def mutate(self, interlock: Interlock) -> Interlock:
        return interlock._replace(claimed_by=self.run_id)


class Released(Event, topic="Interlock.Released"):
    def mutate(self, interlock: Interlock) -> Interlock:
        return interlock._replace(claimed_by=None)


class DoubtLeft(Event, topic="Interlock.DoubtLeft"):
    step: StepRef

    def mutate(self, interlock: Interlock) -> Interlock:
        return interlock._replace(doubts=(*interlock.doubts, self.step))


class DoubtSettled(Event, topic="Interlock.DoubtSettled"):
    step: StepRef

    def mutate(self, interlock: Interlock) -> Interlock:
        return interlock._replace(doubts=tuple(d for d in interlock.doubts if d != self.step))


def enter(interlock: Interlock, run: ProtocolRun, act: Act) -> Decision:
    if interlock.claimed_by:
        raise Refused(
            "exclusive",
            f'"{run.protocol.name}" runs in one session at a time, and run '
            f"{interlock.claimed_by[:8]} is still open. Wait until it ends.",
        )
    if run.protocol.exclusive:
        yield Claimed(**act, run_id=run.id)


def doubts_left_by(run: ProtocolRun) -> list[str]:
    if run.status == "done":
        return []
    return [s for s in ending.abandoned(run) if run.in_doubt(s) and not run.spec(s).idempotent]


def leave(interlock: Interlock, run: ProtocolRun, act: Act) -> Decision:
    if interlock.claimed_by == run.id:
        yield Released(**act)
    for step in doubts_left_by(run):
        yield DoubtLeft(**act, step=StepRef(run.id, step))


def settle(interlock: Interlock, step: StepRef, act: Act) -> Decision:
    if step in interlock.doubts:
        yield DoubtSettled(**act, step=step)
