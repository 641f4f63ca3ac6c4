"""What the model is told on every turn of a run, and when it tries to stop."""

from bythebook.domain.progress import OPEN
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections import guidance
from bythebook.projections.guidance import SessionState

MOST_CHARACTERS = 4000
_CUT = '(Cut short. protocol {"op": "status"} gives the whole step.)'


def reminder(now: SessionState) -> str | None:
    run = now.run
    if run is None:
        return None
    state = [
        f"PROTOCOL ACTIVE: {guidance.headline(run)}",
        *guidance.step_lines(now, run),
        *guidance.post_check_lines(run),
    ]
    advice = "\n".join([*guidance.hold_lines(run), _standing(now, run), guidance.next_call(now)])
    text = "\n".join(state + guidance.current_step_lines(now, run))
    room = MOST_CHARACTERS - len(advice) - 1
    if len(text) > room:
        text = f"{text[: room - len(_CUT) - 1]}\n{_CUT}"
    return f"{text}\n{advice}"


def stop_nudge(now: SessionState) -> str:
    """Worded by the plan's count of blocks, which includes this one."""
    plan, run = now
    if run and (run.failed_step or not run.current):
        name = one_line(run.protocol.name)
        return f'The run of "{name}" is still open and must be closed.\n{guidance.next_call(now)}'
    if run:
        left = len(run.step_ids) - run.closed_steps
        step = f'step {now.position(run.current[0])} "{one_line(run.title(run.current[0]))}"'
        what = f'"{one_line(run.protocol.name)}" has {left} open, beginning with {step}'
        way_out = "fail or cancel the run with a reason"
    else:
        what = f"your plan has {sum(own.progress.status in OPEN for own in plan.own)} open"
        way_out = "mark them failed or skipped"
    if plan.stops_blocked <= 1:
        opening = f"Before you stop, there are steps left: {what}. Please carry on"
    else:
        opening = f"Do not stop. You must close every step first: {what}. Carry on now"
    return f"{opening}, or {way_out}.\n{guidance.next_call(now)}"


def _standing(now: SessionState, run: ProtocolRun) -> str:
    if run.failed_step:
        return f"Step {now.position(run.failed_step)} failed, and no later step may start."
    if run.holds:
        return "Only a person can answer a hold. The turn may end here."
    if not (current := run.current):
        return "Every step is done or skipped. The run is open until it is finished."
    if all(run.progress_of(step).waits for step in current):
        return "Background tasks are still running. Their step cannot be closed yet."
    return (
        "Steps close in order, each with evidence. If one cannot be done, the way out is to fail "
        "the run; if it is no longer wanted, to cancel it. Both need a reason. It is not time to "
        "stop yet."
    )
