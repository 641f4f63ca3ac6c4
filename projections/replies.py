"""The text of the `protocol` and `todo` tools' replies. The tools add the next call."""

from collections.abc import Callable

from bythebook.domain.documents import Protocol
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line, quoted
from bythebook.projections import guidance, todo
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Step

_BODY_CHARACTERS = 4000


def started(now: SessionState, run: ProtocolRun) -> list[str]:
    return [
        f"PROTOCOL STARTED: {guidance.headline(run)}",
        *briefing(run),
        "Steps, now in your todo list:",
        *guidance.step_lines(now, run, whole=True),
        *guidance.post_check_lines(run, whole=True),
        *fallbacks(run.protocol, run.fill),
        "Close each step in order, with evidence. Then finish, with a report.",
        *guidance.current_step_lines(now, run),
    ]


def status(now: SessionState) -> list[str]:
    run = now.run
    if run is None:
        return ["No protocol is running in this session."]
    return [
        f"Running {guidance.headline(run)}",
        f"Started at {run.started_at.isoformat(timespec='seconds')}.",
        *guidance.step_lines(now, run, whole=True),
        *guidance.post_check_lines(run, whole=True),
        *fallbacks(run.protocol, run.fill),
        *guidance.current_step_lines(now, run),
    ]


def updated(now: SessionState, step: Step) -> list[str]:
    lines = [f"Step {step.index} is {step.status}."]
    return lines + progress(now) if step.run_id else lines


def progress(now: SessionState) -> list[str]:
    run = now.run
    if run is None:
        return []
    closed = f"{run.closed_steps} of {len(run.step_ids)} steps closed."
    ahead = (
        guidance.current_step_lines(now, run)
        if run.current
        else guidance.post_check_lines(run, whole=True)
    )
    return [closed, *ahead]


def ended(run: ProtocolRun, skipped: list[int]) -> list[str]:
    lines = [f'The run of "{one_line(run.protocol.name)}" version {run.version} is {run.status}.']
    return lines + ([f"Skipped steps: {', '.join(map(str, skipped))}."] if skipped else [])


def plan(now: SessionState, steps: list[Step]) -> list[str]:
    current = guidance.current_step_lines(now, now.run) if now.run else []
    return (todo.lines(steps) or ["The plan is empty."]) + current


def stale(positions: list[int]) -> str:
    return (
        f"Step {', '.join(map(str, positions))} was left in_progress before a restart. Find out "
        "how far it got before you repeat any of it."
    )


def briefing(run: ProtocolRun) -> list[str]:
    return [
        *_background(run),
        *guidance.bullets("Parameters:", [f"{k} = {v}" for k, v in run.params.items()]),
        *guidance.bullets("Preconditions:", list(map(run.fill, run.protocol.preconditions))),
    ]


def fallbacks(protocol: Protocol, fill: Callable[[str], str] = str) -> list[str]:
    return [
        f"If something differs: {one_line(fill(protocol.on_deviation), 1000)}",
        f"If you are blocked: {one_line(fill(protocol.on_blocked), 1000)}",
        f"If a step is already done: {one_line(fill(protocol.on_already_done), 1000)}",
    ]


def _background(run: ProtocolRun) -> list[str]:
    text = run.fill(run.protocol.body).strip()
    if len(text) > _BODY_CHARACTERS:
        text = text[:_BODY_CHARACTERS] + "\n(Cut short. The skills tool's load gives it all.)"
    return ["About it:", quoted(text)] if text else []
