"""What the agent's own tool calls do to a run, once they have been judged."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from bythebook.domain.calls.record import CallOutcome
from bythebook.domain.documents import CallPattern
from bythebook.domain.events import CheckNeeded, Decision, Event
from bythebook.domain.progress import Outcome, StepStatus
from bythebook.domain.run import execution, holds, proof
from bythebook.domain.run.declarations import can_watch
from bythebook.domain.run.events import (
    CallCounted,
    CallEnded,
    HoldWithdrawn,
    RerunAllowed,
    StepClosed,
    WatchBegan,
)
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import Hold, HoldKind, OpenCall, ProtocolRun

CALLS_RECORDED = 10_000


def watch(run: ProtocolRun, caller: Caller, sees: Collection[str] = ()) -> Iterator[Event]:
    """A review stood in for a call only because nobody could see the call."""
    if not run.watched and can_watch(run.protocols, sees):
        yield WatchBegan(**caller.metadata)
        for hold in filter(lambda hold: _stands_in_for_a_call(run, hold), run.holds):
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause="watched")


def note(
    run: ProtocolRun, tool: str, summary: str, outcome: CallOutcome, caller: Caller
) -> Iterator[Event]:
    """A call that nothing is about has ended."""
    if run.calls >= CALLS_RECORDED:
        yield CallCounted(**caller.metadata)
        return
    yield CallEnded(
        **caller.metadata,
        tool=tool,
        step=step_in_hand(run),
        outcome=outcome,
        while_held=bool(run.holds),
        summary=summary,
    )


def end(
    run: ProtocolRun,
    number: int,
    outcome: CallOutcome,
    had_effect: bool,
    proves: Mapping[str, dict[str, str]],
    summary: str,
    caller: Caller,
) -> Iterator[Event]:
    """`proves` has the outputs for each step whose `done_by` the call is."""
    call = next(each for each in run.open_calls if each.number == number)
    # A call that was only slow ends the hold that took it for interrupted.
    mistaken = [h for h in run.holds if h.step_id in call.once_only and _is_own_interruption(h)]
    is_held = len(run.holds) > len(mistaken)
    due = call.once_only if is_held else call.may_prove
    proven = {step: proves[step] for step in due if step in proves and run.is_open(step)}
    yield CallEnded(
        **caller.metadata,
        tool=call.tool,
        step=next(iter(proven), call.step),
        outcome=outcome,
        began=number,
        proves=tuple(proven),
        outputs={step: given for step, given in proven.items() if given},
        unsure=had_effect and any(step not in proven for step in call.once_only),
        summary=summary,
    )
    for hold in mistaken:
        if not had_effect or hold.step_id in proven:
            yield HoldWithdrawn(**caller.metadata, hold_id=hold.id, cause="ended")


def interrupt(run: ProtocolRun, calls: Iterable[OpenCall], caller: Caller) -> Decision:
    """Nobody will report the end of these calls, so nobody knows whether they took effect."""
    steps = [s for call in calls for s in call.once_only if run.is_open(s) and run.in_doubt(s)]
    return holds.opened(run, [execution.interruption(run, step) for step in steps], caller)


def settle_by_check(run: ProtocolRun, step: str, may_go_on: bool, caller: Caller) -> Decision:
    """The step's call may have had its effect. A check that says neither yes nor no leaves a hold.

    So does a no for a call that `may_go_on` in the background.
    """
    held = [hold for hold in run.holds if hold.step_id == step and _is_own_interruption(hold)]
    if not held or not run.spec(step).check or run.spec(step).outputs or run.rollback:
        return
    if need := proof.missing(run, step, caller):
        yield need
        return
    if (result := caller.checks[CheckNeeded(run.id, step)]) is None:
        return
    yield proof.check_ran(step, result, caller)
    if result.outcome is Outcome.SUCCEEDED:
        yield StepClosed(
            **caller.metadata,
            step=step,
            status=StepStatus.DONE,
            evidence=result.evidence,
            validation="Its call did not show that it was done. The check exited 0.",
        )
    elif (result.outcome, result.exit_code) == (Outcome.FAILED, 1) and not may_go_on:
        yield HoldWithdrawn(**caller.metadata, hold_id=held[0].id, cause="ended")
        yield RerunAllowed(**caller.metadata, step=step)


def steps_unlocking(run: ProtocolRun, patterns: list[CallPattern]) -> tuple[str, ...]:
    return tuple(s for s in run.open_steps if any(each in patterns for each in run.unlocks(s)))


def step_in_hand(run: ProtocolRun) -> str | None:
    return run.failed_step or next((point.id for point in run.agenda), None)


def _is_own_interruption(hold: Hold) -> bool:
    return hold.kind is HoldKind.INTERRUPTED and hold.inherited_from is None


def _stands_in_for_a_call(run: ProtocolRun, hold: Hold) -> bool:
    spec = run.spec(hold.step_id) if hold.step_id else None
    is_review = hold.kind is HoldKind.REVIEW and not hold.asked_by_agent
    return bool(is_review and spec and spec.done_by and not spec.check)
