"""The stop gate: whether an agent may end its turn."""

from typing import Literal

from bythebook.domain.events import Decision, EventMetadata
from bythebook.domain.plan import focus
from bythebook.domain.plan.events import GateGaveWay, StopBlocked, TurnBegan, UserReplied
from bythebook.domain.plan.state import Plan
from bythebook.domain.run.events import LeftOpen, UserSpoke
from bythebook.domain.run.state import ProtocolRun

DEFAULT_CAP = 3


def has_work(plan: Plan, run: ProtocolRun | None) -> bool:
    """A held run never blocks: an agent that may not wait looks for a way round the hold."""
    is_wanted = not run.holds and run.paused is None if run else plan.has_open_steps
    return is_wanted and not focus.only_waits(plan, run)


def try_to_stop(plan: Plan, run: ProtocolRun | None, cap: int, metadata: EventMetadata) -> Decision:
    if not has_work(plan, run):
        return
    if plan.stops_blocked < cap:
        yield StopBlocked(**metadata)
    elif not plan.gate_gave_way:
        yield GateGaveWay(**metadata)


def begin_turn(plan: Plan, metadata: EventMetadata) -> Decision:
    """Only human input resets the count. If progress did, a looping agent would never stop."""
    if plan.stops_blocked or plan.gate_gave_way:
        yield TurnBegan(**metadata)
    for number, own in enumerate(plan.own):
        if own.progress.needs_approval:
            yield UserReplied(**metadata, number=number)


def end_turn(
    plan: Plan, run: ProtocolRun, cause: Literal["cap", "host"], metadata: EventMetadata
) -> Decision:
    """The log shows each turn that ended with the run open, once."""
    if run.in_turn:
        yield LeftOpen(**metadata, cause=cause if has_work(plan, run) else "waiting")


def reopen_turn(run: ProtocolRun, metadata: EventMetadata) -> Decision:
    if not run.in_turn:
        yield UserSpoke(**metadata)
