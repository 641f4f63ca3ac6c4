"""What an agent is told: by the `protocol` and `todo` tools, on each turn, and at a stop."""

from collections.abc import Callable

from bythebook.domain.calls.patterns import describe
from bythebook.domain.documents import Protocol
from bythebook.domain.plan import focus
from bythebook.domain.progress import OPEN
from bythebook.domain.run import contents
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections import guidance, paging, todo, views
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Step

_BODY_CHARACTERS = 4000
_NAMED = 20
_ROLLBACK = {"done": "is done", "failed": "was not completed"}


def started(now: SessionState, run: ProtocolRun) -> list[str]:
    return [
        f"PROTOCOL STARTED: {guidance.headline(run)}",
        *briefing(run),
        "Steps, now in your todo list:",
        *guidance.step_lines(now, run, whole=True),
        *guidance.post_check_lines(run, whole=True),
        *filter(None, [contents.warning(run, run.started_on.content if run.started_on else None)]),
        *fallbacks(run.protocol, run.fill),
        *_locks(run),
        *guidance.parked_lines(now.plan),
        *guidance.current_step_lines(now, run),
    ]


def status(now: SessionState) -> list[str]:
    run = now.run
    if run is None:
        return ["No protocol is running in this session.", *guidance.parked_lines(now.plan)]
    return [
        f"Running {guidance.headline(run)}",
        f"Started at {run.started_at.isoformat(timespec='seconds')}.",
        *guidance.step_lines(now, run, whole=True),
        *guidance.post_check_lines(run, whole=True),
        *fallbacks(run.protocol, run.fill),
        *guidance.parked_lines(now.plan),
        *guidance.current_step_lines(now, run),
    ]


def updated(now: SessionState, step: Step, run: ProtocolRun | None) -> list[str]:
    """A step that stays open was told of when it became current, and is not again."""
    lines = [f"Step {step.index} is {step.status}."]
    if run and step.skip_cause == "unexplained":
        lines.append("The skip gave no cause, so the log shows it as a deviation.")
    return lines + progress(now, run) if run and step.status not in OPEN else lines


def progress(now: SessionState, run: ProtocolRun) -> list[str]:
    if now.run is None:  # as when the last undo has closed
        return ended(run, [])
    closed = f"{run.closed_steps} of {len(run.step_ids)} steps closed."
    last = [] if run.agenda else [*guidance.post_check_lines(run, whole=True), *_vouched_for(run)]
    return [closed, *guidance.current_step_lines(now, run), *last]


def ended(run: ProtocolRun, skipped: list[int]) -> list[str]:
    name = f'The run of "{one_line(run.protocol.name)}" version {run.version}'
    if run.running:
        return [f"{name} has failed, and stays open until it is rolled back."]
    deviations = [
        f"{each.step_id} {run.title(each.step_id)}: {each.kind.replace('_', ' ')}, by {each.by}"
        for each in run.deviations
    ]
    return [
        f"{name} is {run.status}.",
        *([f"Its rollback {_ROLLBACK[run.rollback]}."] if run.rollback else []),
        *([f"Skipped steps: {', '.join(map(str, skipped))}."] if skipped else []),
        *guidance.bullets("Deviations:", deviations, _NAMED),
        *guidance.bullets("Left undone:", views.left_undone(run), _NAMED),
        *(_if_blocked(run) if run.status == "failed" and not run.rollback else []),
    ]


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


def _vouched_for(run: ProtocolRun) -> list[str]:
    """A post-check with no check is logged as done, whatever the report says of it."""
    unchecked = any(run.is_open(each) and not run.spec(each).check for each in run.post_check_ids)
    return ["To finish is to say that each holds. If one does not, fail the run."] * unchecked


def _background(run: ProtocolRun) -> list[str]:
    text, how = run.fill(run.protocol.body).strip(), guidance.how_to_read(run, "Background")
    return ["About it:", *paging.excerpt(text, _BODY_CHARACTERS, how)] if text else []


def _if_blocked(run: ProtocolRun) -> list[str]:
    """The default only says to fail the run, which has been done."""
    text, how = run.protocol.on_blocked, guidance.how_to_read(run, "Rules")
    if text == Protocol.model_fields["on_blocked"].default:
        return []
    return [
        "The protocol says, for this case:",
        *paging.excerpt(run.fill(text), _BODY_CHARACTERS, how),
    ]


def _locks(run: ProtocolRun) -> list[str]:
    if not run.declared.needs_watching:
        return []
    forbidden = [describe(pattern, run.params) for pattern in run.protocol.forbids]
    unwatched = (
        "This host does not report tool calls, so locks are not enforced: keep to them yourself. "
        "A step that a call would close needs its check, or a person's review."
    )
    return guidance.bullets("Forbidden:", forbidden, _NAMED) + [unwatched] * (not run.watched)


MOST_CHARACTERS = 4000
_CUT = '(Cut short. protocol {"op": "status"} gives the whole step.)'
_PAUSE = ' If the user told you to wait, call protocol {"op": "pause", "reason": "..."} instead.'


def reminder(now: SessionState, executes: bool = True) -> str | None:
    run = now.run
    if run is None:
        return "\n".join(guidance.parked_lines(now.plan)) or None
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
        way_out = "mark it failed" if run.rollback else "fail or cancel the run with a reason"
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
