"""Step context: all that a model with no history needs in order to carry on."""

from dataclasses import dataclass
from enum import StrEnum

from bythebook.domain.plan import focus
from bythebook.domain.progress import OPEN, StepStatus
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line, quoted
from bythebook.projections import guidance, replies, todo
from bythebook.projections.guidance import SessionState
from bythebook.projections.views import Step, View

NO_SUMMARY = "(no summary was left)"


class Phase(StrEnum):
    PLANNING = "planning"
    EXECUTING = "executing"
    COMPLETED = "completed"


@dataclass
class Work(View):
    """Where a session's work stands."""

    phase: Phase
    current: int  # the current step's position; 0 unless executing
    goal: str
    steps: list[Step]
    scratchpad: str


def work(now: SessionState, steps: list[Step], scratchpad: str) -> Work:
    current = focus.position(*now)
    phase = Phase.EXECUTING if current else Phase.COMPLETED if steps else Phase.PLANNING
    goal = "\n".join(filter(None, [now.plan.goal, now.run and _purpose(now.run)]))
    return Work(phase, current, goal, steps, scratchpad)


def text(
    now: SessionState, state: Work, parents: list[tuple[SessionState, Work]], executes: bool
) -> str | None:
    """A sub-agent reads its ancestors' steps first, without their calls: it cannot make those."""
    if state.phase is Phase.COMPLETED:
        return None
    lines = []
    for parent in parents:
        if inherited := _facts(*parent):
            heading = "The work of the agent that you are helping, which you cannot change:"
            lines += [heading, quoted("\n".join(inherited))]
    if state.phase is Phase.PLANNING:
        return "\n".join(lines + _section("Goal:", state.goal)) or None
    holds = guidance.hold_lines(now.run) if now.run else []
    return "\n".join([*lines, *_facts(now, state), *holds, guidance.next_call(now, executes)])


def _facts(now: SessionState, state: Work) -> list[str]:
    return [
        *_section("Goal:", state.goal),
        *(_protocol(now.run) if now.run else []),
        *_steps(now, state),
        *_current(now, state),
        *_summaries(state.steps),
        *_artifacts(state.steps),
        *_section("Scratchpad:", state.scratchpad),
    ]


def _purpose(run: ProtocolRun) -> str:
    return ": ".join(filter(None, [run.protocol.name, run.fill(run.protocol.description)]))


def _protocol(run: ProtocolRun) -> list[str]:
    return [
        f"Running {guidance.headline(run)}",
        *replies.briefing(run),
        *guidance.bullets("Fields:", [f"{name} = {value}" for name, value in run.fields.items()]),
        *guidance.bullets(
            "Outputs:", [f"{k} = {v.value}" for k, v in run.outputs.get("", {}).items()]
        ),
        *replies.fallbacks(run.protocol, run.fill),
    ]


def _steps(now: SessionState, state: Work) -> list[str]:
    current = {now.position(s) for s in focus.run_in_hand(now.run)} if now.run else {state.current}

    def mark(step: Step) -> str:
        if step.status not in OPEN:
            return step.status
        return "current" if step.index in current else "waiting"

    lines = [todo.line(step.index, mark(step), step.text, step.step_id) for step in state.steps]
    post_checks = guidance.post_check_lines(now.run, whole=True) if now.run else []
    return ["Steps:", *lines, *post_checks] if lines else []


def _current(now: SessionState, state: Work) -> list[str]:
    if not state.current:
        return []
    step = state.steps[state.current - 1]
    if now.run is None:
        lines = [
            f"Current step {step.index}: {one_line(step.text, 2000)}",
            *_section("Details:", step.description),
            *_section("Feedback from an operator:", step.feedback),
            *guidance.wait_lines(step.waits),
            *_section("It waits for the user's approval:", step.needs_approval),
        ]
    else:
        lines = guidance.current_step_lines(now, now.run)
    if step.status is StepStatus.IN_PROGRESS:
        lines.append("It was begun before. Find out how far it got before you repeat any of it.")
    return lines + (_section("So far:", step.summary) if step.status in OPEN else [])


def _summaries(steps: list[Step]) -> list[str]:
    """A failed step's error comes too, or a fresh model would walk into it again."""
    lines = []
    for step in steps:
        if step.status is StepStatus.DONE:
            lines += _section(f"Step {step.index}:", step.summary or NO_SUMMARY)
        elif step.status is StepStatus.FAILED:
            said = "\n".join(filter(None, [step.validation, step.summary]))
            lines += _section(f"Step {step.index} failed:", said)
    return ["Summaries:", *lines] if lines else []


def _artifacts(steps: list[Step]) -> list[str]:
    described = [
        f"{each.name} ({each.type}), from step {step.index}, at {each.path}"
        + (f": {each.description}" if each.description else "")
        for step in steps
        for each in step.artifacts
    ]
    return guidance.bullets("Artifacts:", described)


def _section(heading: str, body: str) -> list[str]:
    return [heading, quoted(body)] if body.strip() else []
