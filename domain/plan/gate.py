"""The stop gate: whether an agent may end its turn."""

from bythebook.domain.events import Decision, EventMetadata
from bythebook.domain.plan import focus
from bythebook.domain.plan.events import GateGaveWay, StopBlocked, TurnBegan, UserReplied
from bythebook.domain.plan.state import Plan
from bythebook.domain.run.state import ProtocolRun

DEFAULT_CAP = 3


def has_work(plan: Plan, run: ProtocolRun | None) -> bool:
    """A held run never blocks: an agent that may not wait looks for a way round the hold."""
    return (not run.holds if run else plan.has_open_steps) and not focus.only_waits(plan, run)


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
