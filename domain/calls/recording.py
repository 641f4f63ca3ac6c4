"""What a host's report of a tool call adds to the run."""

from collections.abc import Iterator
from typing import NamedTuple

from bythebook.domain.calls import locks
from bythebook.domain.calls.locks import Cause, Denial, Permit
from bythebook.domain.calls.patterns import ToolCall, compiled, hides
from bythebook.domain.calls.standing import StandingLocks
from bythebook.domain.events import Decision, Event
from bythebook.domain.run import execution, holds
from bythebook.domain.run.events import (
    CallBegan,
    CallCounted,
    CallEnded,
    CallRefused,
    HoldWithdrawn,
    WatchBegan,
)
from bythebook.domain.run.events.calls import CallOutcome
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import Hold, HoldKind, OpenCall, ProtocolRun

CALLS_RECORDED = 10_000


class Report(NamedTuple):
    """A call as its host tells of it."""

    call: ToolCall
    tool: str  # these two have no secret in them
    summary: str
    key: str  # the same before and after the call
    witness: str  # whoever tells of it


def watch(run: ProtocolRun, caller: Caller) -> Iterator[Event]:
    """A review stood in for a call only because nobody could see the call."""
    if not run.watched:
        yield WatchBegan(**caller.metadata)
        for hold in filter(lambda hold: _stands_in_for_a_call(run, hold), run.holds):
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause="watched")


def before(run: ProtocolRun, report: Report, verdict: Denial | Permit, caller: Caller) -> Decision:
    _, tool, summary, key, witness = report
    if isinstance(verdict, Permit):
        yield CallBegan(
            **caller.metadata,
            tool=tool,
            step=verdict.step,
            once_only=verdict.once_only,
            summary=summary,
            key=key,
            witness=witness,
        )
        return
    yield CallRefused(
        **caller.metadata,
        tool=tool,
        step=_step_in_hand(run),
        cause=verdict.cause,
        while_held=bool(run.holds),
        summary=summary,
    )
    if verdict.cause is Cause.REPEAT:
        yield from interrupt(run, [c for c in run.open_calls if c.witness != witness], caller)


def after(
    run: ProtocolRun,
    standing: StandingLocks,
    report: Report,
    outcome: CallOutcome,
    result: object,
    caller: Caller,
) -> Decision:
    call = report.call
    # The latest, as a like call that a crash cut off may still be open.
    begun = next((each for each in reversed(run.open_calls) if each.key == report.key), None)
    verdict = None if begun else locks.judge(run, standing, call)
    once_only = begun.once_only if begun else ()
    # A call that was only slow ends the hold that took it for interrupted.
    mistaken = [h for h in run.holds if h.step_id in once_only and _is_own_interruption(h)]
    is_held = len(run.holds) > len(mistaken)
    steps = [
        s for s in run.current if s in once_only or (not is_held and locks.can_work_on(run, s))
    ]
    proven = tuple(
        step
        for step in (steps if outcome == "ok" and not isinstance(verdict, Denial) else ())
        if any(
            compiled(each).proves(call, run.values(step), result) for each in run.spec(step).done_by
        )
    )
    if run.calls >= CALLS_RECORDED and not (begun or verdict or proven):
        yield CallCounted(**caller.metadata)
        return
    unproven = [step for step in once_only if step not in proven]
    unsure = outcome == "unknown" or (outcome == "ok" and _hides_its_result(run, unproven, call))
    yield CallEnded(
        **caller.metadata,
        tool=report.tool,
        step=begun.step if begun else next(iter(proven), None) or _step_in_hand(run),
        outcome=outcome,
        began=begun.number if begun else None,
        while_held=is_held and not begun,
        despite_lock=isinstance(verdict, Denial),
        proves=proven,
        unsure=unsure and bool(once_only),
        summary=report.summary,
    )
    for hold in mistaken:
        if not unsure or hold.step_id in proven:
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause="ended")


def interrupt(run: ProtocolRun, calls: list[OpenCall], caller: Caller) -> Decision:
    """Nobody will report the end of these calls, so nobody knows whether they took effect."""
    steps = [s for call in calls for s in call.once_only if run.is_open(s) and run.in_doubt(s)]
    return holds.opened(run, [execution.interruption(run, step) for step in steps], caller)


def _step_in_hand(run: ProtocolRun) -> str | None:
    return run.failed_step or next((point.id for point in run.agenda), None)


def _is_own_interruption(hold: Hold) -> bool:
    return hold.kind is HoldKind.INTERRUPTED and hold.inherited_from is None


def _stands_in_for_a_call(run: ProtocolRun, hold: Hold) -> bool:
    spec = run.spec(hold.step_id) if hold.step_id else None
    is_review = hold.kind is HoldKind.REVIEW and not hold.asked_by_agent
    return bool(is_review and spec and spec.done_by and not spec.check)


def _hides_its_result(run: ProtocolRun, steps: list[str], call: ToolCall) -> bool:
    """A result that differs from the one wanted is a plain failure."""
    return any(
        hides(pattern, call, run.values(step))
        for step in steps
        for pattern in run.spec(step).done_by
    )
