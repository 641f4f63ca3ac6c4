"""What the model is told of its own tool calls, and what an auditor is shown of them."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bythebook.domain.calls.locks import Cause, Denial
from bythebook.domain.calls.patterns import ToolCall, catches, hides, spelled_out
from bythebook.domain.errors import Refused
from bythebook.domain.events import Event
from bythebook.domain.run.events import CallBegan, CallCounted, CallEnded, CallRefused
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections import guidance, replies
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import View

STORE_AWAY = (
    "Refused: a protocol locks this call, and its record cannot be reached. Tell the user, and "
    "try again later."
)
_GIVE_UP = 'Next: unless that can change, call protocol {"op": "fail", "reason": "..."}.'


@dataclass
class Call(View):
    tool: str
    summary: str  # its command or its path
    step_id: str | None  # where the run was
    outcome: Literal["ok", "failed", "refused", "unknown"]
    while_held: bool
    at: datetime
    despite_lock: bool = False  # the host made it although the rules refuse it


def calls(events: Iterable[Event]) -> list[Call]:
    """`events` are all of a run's. A call whose end was never seen is `unknown`."""
    numbered: dict[int, Call] = {}
    count = 0
    for it in events:
        if isinstance(it, CallEnded) and it.began:
            numbered[it.began].outcome = it.outcome
        elif isinstance(it, CallBegan | CallEnded | CallRefused | CallCounted):
            count += 1
            numbered |= {} if isinstance(it, CallCounted) else {count: _call(it)}
    return list(numbered.values())


def refusal(now: SessionState, call: ToolCall, denial: Denial, executes: bool) -> str:
    """Why, and which call comes next."""
    run, tool = now.run, _named(call)
    if denial.cause is Cause.NO_RUN or run is None:
        name = one_line(denial.protocol)
        start = f'call protocol {{"op": "start", "name": "{name}"}}.'
        then = f"end the open run, then {start}" if run else start
        return f'Refused: {tool} is allowed only within the protocol "{name}". Next: {then}'
    holds, next_call = guidance.hold_lines(run)[:1], guidance.next_call(now, executes)
    return " ".join([f"Refused: {tool} {_why(now, run, denial)}.", *holds, next_call])


def news(
    now: SessionState, run: ProtocolRun, closed: list[str], problem: Refused | None, executes: bool
) -> str:
    """After a call that closed steps, or that should have."""
    if now.run is None:
        return "\n".join([*replies.ended(run, []), guidance.after_the_end(now)])
    lines = [f"{_step(now, run, step).capitalize()} is done." for step in closed]
    lines += [problem.message] if problem else guidance.current_step_lines(now, run)
    return "\n".join([*lines, *guidance.hold_lines(run), guidance.next_call(now, executes)])


def unproven(now: SessionState, call: ToolCall, executes: bool) -> str | None:
    """After a call that the model would take to have closed its step, such as `make | tail`."""
    if (run := now.run) is None:
        return None
    for step, pattern in ((s, each) for s in run.current for each in run.spec(s).done_by):
        values, opening = run.values(step), f"That does not close {_step(now, run, step)}, as"
        if call.tool == "Bash" and hides(pattern, call, values):
            why = (
                f"{opening} the call would succeed even if its command failed, as with a pipe or "
                "in the background."
            )
            return "\n".join([why, *guidance.hold_lines(run), guidance.next_call(now, executes)])
        wanted = spelled_out(pattern).result
        if wanted and not run.holds and catches(pattern, call, values):
            result = one_line(run.fill(json.dumps(wanted, default=str), step), 400)
            return f"{opening} its result must have {result}.\n{_GIVE_UP}"
    return None


def _call(it: CallBegan | CallEnded | CallRefused) -> Call:
    if isinstance(it, CallBegan):
        return Call(it.tool, it.summary, it.step, "unknown", False, it.at)
    if isinstance(it, CallRefused):
        return Call(it.tool, it.summary, it.step, "refused", it.while_held, it.at)
    return Call(it.tool, it.summary, it.step, it.outcome, it.while_held, it.at, it.despite_lock)


def _named(call: ToolCall) -> str:
    return "this command" if call.tool == "Bash" else one_line(call.tool, 80)


def _step(now: SessionState, run: ProtocolRun, step: str) -> str:
    return f"step {now.position(step)}" if step in run.numbers else "this part of the run"


def _why(now: SessionState, run: ProtocolRun, denial: Denial) -> str:
    name = one_line(run.protocol.name, 80)
    if denial.step is None:
        rule = (
            "is forbidden throughout"
            if denial.cause is Cause.FORBIDDEN
            else "is in no open step of"
        )
        return f'{rule} "{name}"'
    step = f'{_step(now, run, denial.step)} ("{one_line(run.title(denial.step), 80)}")'
    return {
        Cause.FORBIDDEN: f"is forbidden during {step}",
        Cause.LOCKED: f"is locked until {step}",
        Cause.HELD: f"is locked until {step} may go ahead",
        Cause.REPEAT: f"has already been made for {step}, and is not repeated",
    }[denial.cause]
