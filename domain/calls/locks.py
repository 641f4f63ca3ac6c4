"""Whether the agent may make a tool call now."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

from bythebook.domain.calls.patterns import ToolCall, catches, compiled
from bythebook.domain.calls.standing import StandingLocks
from bythebook.domain.documents import CallPattern
from bythebook.domain.progress import Outcome
from bythebook.domain.run.instances import PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun

_AFTER_A_PASS = (PointKind.UNTIL, PointKind.NO_PASS)  # the run has not left the loop yet


class Cause(StrEnum):
    FORBIDDEN = "forbidden"
    LOCKED = "locked"  # its step is not current
    HELD = "held"  # its step is current, and may not be worked on yet
    REPEAT = "repeat"  # its step allows it once
    NO_RUN = "no_run"  # its protocol is not running


class Denial(NamedTuple):
    cause: Cause
    step: str | None = None  # the one that forbids or unlocks it
    protocol: str = ""  # the one to start


class Permit(NamedTuple):
    """The call is a locked one, and the run is at a step that unlocks it."""

    step: str
    once_only: tuple[str, ...]


class Rule(NamedTuple):
    pattern: CallPattern
    values: dict[str, str]


def judge(
    run: ProtocolRun | None, standing: StandingLocks, call: ToolCall
) -> Denial | Permit | None:
    """None for a call that no rule is about."""
    verdict = _by_run(run, call) if run and run.declared.needs_watching else None
    if run is None or verdict is None:
        return _by_catalog(run, standing, call)
    if isinstance(verdict, Permit):
        # One shell line may hold an unlocked command, and another that is still locked.
        for part in _parts_of(call):
            if isinstance(denial := _by_run(run, part) or _by_catalog(run, standing, part), Denial):
                return denial
    return verdict


def in_force(run: ProtocolRun | None, standing: StandingLocks) -> list[Rule]:
    """What to go by while the store is away. An unlocked call could not be recorded then."""
    rules = [Rule(each, {}) for locks in standing.by_protocol.values() for each in locks.patterns]
    return [*rules, *(rule for _, rule in _forbids(run)), *_locks(run)] if run else rules


def any_catches(rules: Iterable[Rule], call: ToolCall) -> bool:
    return any(catches(pattern, call, values) for pattern, values in rules)


def can_work_on(run: ProtocolRun, step: str) -> bool:
    spec = run.spec(step)
    is_approved = not spec.approval or run.is_granted(step, HoldKind.CONFIRMATION)
    has_waited = not spec.wait or run.progress_of(step).waited
    return is_approved and has_waited and not run.failed_step


def _by_run(run: ProtocolRun, call: ToolCall) -> Denial | Permit | None:
    for step, (pattern, values) in _forbids(run):
        if catches(pattern, call, values):
            return Denial(Cause.FORBIDDEN, step)
    if not any_catches(_locks(run), call):
        return None
    unlocking = [step for step in run.current if _unlocks(run, step, call)]
    if not unlocking:
        return Denial(
            Cause.LOCKED, next((s for s in run.open_steps if _unlocks(run, s, call)), None)
        )
    once_only = [step for step in unlocking if _is_done_by(run, step, call)]
    unspent = [step for step in once_only if not _is_spent(run, step)]
    if once_only and not unspent:
        return Denial(Cause.REPEAT, once_only[0])
    ready = [step for step in unspent or unlocking if can_work_on(run, step)]
    if run.holds or run.paused is not None or not ready:
        return Denial(Cause.HELD, unlocking[0])
    return Permit(ready[0], tuple(step for step in ready if step in unspent))


def _by_catalog(run: ProtocolRun | None, standing: StandingLocks, call: ToolCall) -> Denial | None:
    for locks in standing.by_protocol.values():
        if any(catches(pattern, call, {}) for pattern in locks.patterns):
            is_running = run is not None and run.protocol.name == locks.name
            return Denial(Cause.LOCKED if is_running else Cause.NO_RUN, protocol=locks.name)
    return None


def _parts_of(call: ToolCall) -> Iterator[ToolCall]:
    for words in (command.stage.words for command in call.commands.values()):
        yield replace(call, args={**call.args, "command": shlex.join(words)})


def _locks(run: ProtocolRun) -> Iterator[Rule]:
    """A value that changes within a run matches anything, so that other passes stay locked."""
    return (Rule(lock.pattern, {} if lock.source else run.params) for lock in run.declared.locks)


def _forbids(run: ProtocolRun) -> Iterator[tuple[str | None, Rule]]:
    yield from ((None, Rule(pattern, run.params)) for pattern in run.protocol.forbids)
    point = run.undecided
    for step in [point.id] if point else run.current:
        for each in run.covering(step):
            if point and each.id == step and point.kind not in _AFTER_A_PASS:
                continue  # the run is not inside it yet
            spec = run.definition_of(each)
            yield from ((each.id, Rule(p, run.values(each.id))) for p in spec.forbids)
            if spec.uses:
                patterns = run.used[spec.uses].protocol.forbids
                yield from ((each.id, Rule(p, run.arguments_of(each.id))) for p in patterns)


def _unlocks(run: ProtocolRun, step: str, call: ToolCall) -> bool:
    return any(
        compiled(pattern).permits(call, run.values(each.id))
        for each in run.covering(step)
        for pattern in run.definition_of(each).unlocks
    )


def _is_done_by(run: ProtocolRun, step: str, call: ToolCall) -> bool:
    return any(catches(pattern, call, run.values(step)) for pattern in run.spec(step).done_by)


def _is_spent(run: ProtocolRun, step: str) -> bool:
    execution = run.progress_of(step).execution
    return execution is not None and execution.outcome is not Outcome.FAILED
