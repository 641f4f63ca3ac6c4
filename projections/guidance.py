"""The parts from which replies, reminders and nudges are put together.

Every line that holds users' text begins with something of ours, so none can be forged.
"""

from typing import NamedTuple

from bythebook.domain.plan import focus
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import Progress, Wait
from bythebook.domain.run import execution
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line, quoted
from bythebook.projections import todo

_STEPS_BEHIND = 3
_WINDOW = 10
_NAMED = 8  # of a list that may be long, such as the post-checks


class SessionState(NamedTuple):
    """A session's plan and its running run, at one moment."""

    plan: Plan
    run: ProtocolRun | None

    def position(self, step: str) -> int:
        assert self.run
        return self.plan.run_position + self.run.number(step) - 1


def headline(run: ProtocolRun) -> str:
    return (
        f'"{one_line(run.protocol.name)}" version {run.version}, run {run.id}: '
        f"{run.closed_steps} of {len(run.step_ids)} steps closed."
    )


def step_lines(now: SessionState, run: ProtocolRun, whole: bool = False) -> list[str]:
    """Unless `whole`, a window around the current step."""
    count = len(run.step_ids)
    behind = run.number(run.current[0]) - 1 if run.current else count
    first = 0 if whole else max(0, min(behind - _STEPS_BEHIND, count - _WINDOW))
    last = count if whole else min(count, first + _WINDOW)
    lines = [
        todo.line(now.position(step), run.progress_of(step).status, run.title(step))
        for step in run.step_ids[first:last]
    ]
    before = [f"({first} earlier steps are not shown)"] if first else []
    after = [f"({count - last} later steps are not shown)"] if last < count else []
    return before + lines + after


def post_check_lines(run: ProtocolRun, whole: bool = False) -> list[str]:
    titles = [run.title(step) for step in run.post_check_ids]
    return bullets("Post-checks:", titles, None if whole else _NAMED)


def bullets(heading: str, texts: list[str], most: int | None = None) -> list[str]:
    shown = [f"- {one_line(text, 100 if most else 1000)}" for text in texts[:most]]
    rest = [f"({len(texts) - len(shown)} more)"] if len(texts) > len(shown) else []
    return [heading, *shown, *rest] if texts else []


def hold_lines(run: ProtocolRun) -> list[str]:
    lines = []
    for hold in run.holds[:2]:
        lines.append(f"Held ({hold.kind}, hold {hold.id[:8]}): {one_line(hold.reason, 260)}")
        lines += [f"Guidance on it: {one_line(said.note, 140)}" for said in hold.guidance[-1:]]
    return lines + ([f"({len(run.holds) - 2} more holds)"] if len(run.holds) > 2 else [])


def current_step_lines(now: SessionState, run: ProtocolRun) -> list[str]:
    """The full text of what is to be done now, and of nothing later."""
    lines: list[str] = []
    for step in [] if run.failed_step else run.current[:_NAMED]:
        spec = run.spec(step)
        lines.append(f"Current step {now.position(step)}: {one_line(run.title(step), 2000)}")
        if waits := run.progress_of(step).waits:
            lines += wait_lines(waits)
        parts = {
            "Details:": run.fill(spec.description),
            "Feedback from an operator:": run.progress_of(step).feedback,
            "Notes from whoever answered its holds:": _notes_on(run, step),
            "Its command, which the engine runs:": spec.run,
            "Its check, which the engine runs when you close it:": spec.check,
        }
        for heading, text in parts.items():
            lines += [heading, quoted(text)] if text else []
    return lines


def wait_lines(waits: tuple[Wait, ...]) -> list[str]:
    return bullets("It launched these, and stays open until they end:", [w.label for w in waits], 5)


def next_call(now: SessionState) -> str:
    """The call that the rules would accept."""
    plan, run = now
    if run is None:
        return _next_own(plan)
    if run.failed_step:
        return 'Next: a step has failed, so call protocol {"op": "fail", "reason": "..."}.'
    if run.holds:
        return (
            "Next: tell the user what the run is held on, and wait. Once a person has answered, "
            'call protocol {"op": "status"}.'
        )
    if not (current := run.current):
        return (
            'Next: call protocol {"op": "finish", "report": "..."}, with a report that covers '
            "each post-check."
        )
    step = next((step for step in current if not run.progress_of(step).waits), None)
    if step is None:
        return _wait(now.position(current[0]), run.progress_of(current[0]))
    if run.spec(step).run and not execution.has_succeeded(run, step):
        return f'Next: call protocol {{"op": "execute"}} to run step {now.position(step)}.'
    return _close(now.position(step))


def _next_own(plan: Plan) -> str:
    number = focus.next_own(plan)
    if number is None:
        return 'Next: nothing is open. To begin, call protocol {"op": "start", "name": "..."}.'
    if plan.own[number].progress.waiting or focus.only_waits(plan, None):
        in_hand = focus.own_in_hand(plan)
        number = min(in_hand, key=lambda n: in_hand[n].waiting)
    position, progress = plan.position_of_own(number), plan.own[number].progress
    return _wait(position, progress) if progress.waiting else _close(position)


def _wait(position: int, progress: Progress) -> str:
    what = "the user's approval" if progress.needs_approval else "its background tasks to end"
    return (
        f"Next: step {position} waits for {what}, and the turn may end meanwhile. After that, call "
        f'todo {{"op": "update", "index": {position}, "status": "...", "validation": "..."}}.'
    )


def _close(position: int) -> str:
    return (
        f'Next: do step {position}, then call todo {{"op": "update", "index": {position}, '
        '"status": "done", "validation": "<how you know>"}.'
    )


def _notes_on(run: ProtocolRun, step: str) -> str:
    return "\n".join(
        f"{said.by}: {said.note}"
        for hold in run.past_holds
        if hold.step_id == step and hold.answer
        for said in (*hold.guidance, hold.answer)
        if said.note
    )
