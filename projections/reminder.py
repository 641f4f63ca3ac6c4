"""What the model is told on every turn of a run, and when it tries to stop."""

from bythebook.domain.plan import focus
from bythebook.domain.progress import OPEN
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections import guidance
from bythebook.projections.guidance import SessionState

MOST_CHARACTERS = 4000
_CUT = '(Cut short. protocol {"op": "status"} gives the whole step.)'
_PAUSE = ' If the user told you to wait, call protocol {"op": "pause", "reason": "..."} instead.'


def reminder(now: SessionState, executes: bool = True) -> str | None:
    run = now.run
    if run is None:
        return None
    state = [
        f"PROTOCOL ACTIVE: {guidance.headline(run)}",
        *guidance.step_lines(now, run),
        *guidance.post_check_lines(run),
    ]
    next_call = guidance.next_call(now, executes)
    advice = "\n".join(filter(None, [*guidance.hold_lines(run), _standing(now, run), next_call]))
    text = "\n".join(state + guidance.current_step_lines(now, run))
    room = MOST_CHARACTERS - len(advice) - 1
    if len(text) > room:
        whole_lines = text[: room - len(_CUT) - 1].rpartition("\n")[0]
        text = f"{whole_lines}\n{_CUT}"
    return f"{text}\n{advice}"


def stop_nudge(now: SessionState, executes: bool = True) -> str:
    """Worded by the plan's count of blocks, which includes this one."""
    (plan, run), next_call = now, guidance.next_call(now, executes)
    if run and (run.failed_step or not run.agenda):
        name = one_line(run.protocol.name)
        return f'The run of "{name}" is still open and must be closed.\n{next_call}'
    if run:
        left = len(run.step_ids) - run.closed_steps
        first = next(run.open_steps, None)
        step = (
            f'step {now.position(first)} "{one_line(run.title(first))}"' if first else "a condition"
        )
        what = f'"{one_line(run.protocol.name)}" has {left} open, beginning with {step}'
        way_out = "fail or cancel the run with a reason"
    else:
        what = f"your plan has {sum(own.progress.status in OPEN for own in plan.own)} open"
        way_out = "mark them failed or skipped"
    if plan.stops_blocked <= 1:
        opening = f"Before you stop, there are steps left: {what}. Please carry on"
    else:
        opening = f"Do not stop. You must close every step first: {what}. Carry on now"
    return f"{opening}, or {way_out}.{_PAUSE if run else ''}\n{next_call}"


def _standing(now: SessionState, run: ProtocolRun) -> str | None:
    if run.failed_step:
        return f"Step {now.position(run.failed_step)} failed, and no later step may start."
    if run.holds:
        return "Only a person can answer a hold. The turn may end here."
    if run.paused is not None:
        return f"It is paused, and the turn may end here: {one_line(run.paused)}"
    if not run.agenda:
        return None
    if run.current and all(run.progress_of(step).waits for step in run.current):
        return "Background tasks are still running. Their step cannot be closed yet."
    if focus.only_waits(*now):
        return "There is nothing to do but wait."
    if run.rollback:
        return "Do these steps in order. The run then ends by itself."
    return "Go in order, or else fail the run or cancel it. It is not time to stop."
