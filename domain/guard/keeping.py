"""Locks outlive their run. Otherwise a cancel, or a rejected approval, would open them."""

from collections.abc import Iterator

from bythebook.domain.documents import CallPattern
from bythebook.domain.events import EventMetadata
from bythebook.domain.guard import rules
from bythebook.domain.guard.memory import LocksKept, Memory
from bythebook.domain.run.state import Hold, HoldKind, ProtocolRun, RunStatus


def must_follow(before: ProtocolRun, run: ProtocolRun) -> bool:
    """Whether what has happened to a run matters to the session that had it."""
    is_newly_granted = before.granted is not run.granted
    return run.declared.needs_watching and (is_newly_granted or _has_left(before, run))


def follow(
    memory: Memory, before: ProtocolRun, run: ProtocolRun, metadata: EventMetadata
) -> Iterator[LocksKept]:
    if _has_left(before, run):
        asked = (hold for hold in run.past_holds if _was_refused(run, hold))
        refused = tuple(each for hold in asked for each in _lapsing_locks(run, hold.step_id))
        yield LocksKept(**metadata, run_id=run.id, whole=True, refused=refused)
    approved = (s for s in run.granted if _is_approved(run, s))
    granted = [each for step in approved for each in _lapsing_locks(run, step)]
    for run_id, kept in memory.kept.items():
        if (left := tuple(each for each in kept.refused if each not in granted)) != kept.refused:
            yield LocksKept(**metadata, run_id=run_id, whole=kept.whole, refused=left)


def _has_left(before: ProtocolRun, run: ProtocolRun) -> bool:
    has_stopped = before.running and run.status in (RunStatus.CANCELLED, RunStatus.FAILED)
    return has_stopped or (before.user, before.session) != (run.user, run.session)


def _is_approved(run: ProtocolRun, step: str) -> bool:
    """A role's permission is no answer to the question that was refused."""
    return run.is_open(step) and run.is_granted(step, HoldKind.CONFIRMATION)


def _was_refused(run: ProtocolRun, hold: Hold) -> bool:
    if hold.answer:
        return hold.kind is HoldKind.CONFIRMATION and hold.answer.choice == "reject"
    return bool(hold.expires_at and run.ended_at and hold.expires_at <= run.ended_at)


def _lapsing_locks(run: ProtocolRun, step: str | None) -> Iterator[CallPattern]:
    """What the step unlocks, and the catalog does not lock by itself."""
    for each in run.covering(step) if step else ():
        spec = run.definition_of(each)
        if not rules.lock_of(spec, run.protocol_of(each), run.protocol).standing:
            yield from spec.unlocks
