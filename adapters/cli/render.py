"""Runs, steps and holds, laid out for a person at a terminal."""

import os
import shlex
import textwrap
from datetime import datetime

from bythebook.adapters.cli.command import DEFAULT_SESSION
from bythebook.domain.progress import OPEN, StepStatus
from bythebook.domain.text import one_line
from bythebook.projections.views import Hold, Run, Step

_MARKS = {
    StepStatus.PENDING: " ",
    StepStatus.IN_PROGRESS: ">",
    StepStatus.DONE: "x",
    StepStatus.FAILED: "!",
    StepStatus.SKIPPED: "-",
}


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def indented(text: str, spaces: int = 4) -> str:
    return textwrap.indent(text.rstrip("\n"), " " * spaces)


def step_line(step: Step) -> str:
    line = f"[{_MARKS[step.status]}] {step.index}. {one_line(step.text, 500)}"
    how = ", ".join(filter(None, [step.status, step.skip_cause or step.evidence]))
    return line if step.status is StepStatus.PENDING else f"{line}  ({how})"


def headline(run: Run) -> str:
    return f"{one_line(run.name)} version {run.version}, run {run.id[:8]}: {run.status}"


def run_lines(run: Run, on_a_server: bool) -> list[str]:
    lines = [headline(run), f"Started {when(run.started_at)}", *map(step_line, run.steps)]
    if run.post_checks:
        lines += ["Post-checks", *map(step_line, run.post_checks)]
    return lines + next_lines(run, on_a_server)


def next_lines(run: Run, on_a_server: bool) -> list[str]:
    """What a person does next."""
    if run.status != "running":
        return []
    if run.holds:
        return [line for hold in run.holds for line in ("", *hold_lines(hold))]
    if any(step.status == "failed" for step in run.steps):
        return ["", _next(run, "fail --reason '...'")]
    step = next((step for step in run.steps if step.status in OPEN), None)
    if step is None:
        return ["", _next(run, "finish --report '...'")]
    how = _next(run, f"done {step.index} --validation '...'")
    if step.command and not on_a_server:
        how = f"Next: bythebook resume {run.id[:8]}"
    elif step.command and not step.check:  # only the server's own record can close it
        how = _next(run, """call protocol '{"op": "execute"}'""")
    details = [indented(step.description)] if step.description else []
    runs = "Run" if on_a_server and step.check else "Command"
    details += [indented(f"{runs}: {step.command}")] if step.command else []
    details += [indented(f"Check: {step.check}")] if step.check else []
    details += [indented(f"Feedback: {step.feedback}")] if step.feedback else []
    details += [indented(f"It stays open until {wait.label} ends.") for wait in step.waits]
    return [
        "",
        f"Now: {step.index}. {one_line(step.text, 2000)}",
        *details,
        how,
    ]


def _next(run: Run, command: str) -> str:
    """It names the run's session, unless a command would act in that one anyway."""
    usual = os.environ.get("BYTHEBOOK_SESSION") or DEFAULT_SESSION
    where = "" if run.session == usual else f" --session {shlex.quote(run.session)}"
    return f"Next: bythebook {command}{where}"


def hold_lines(hold: Hold) -> list[str]:
    """An approver sees what would run, where, and with which values."""
    asked = ", asked by the agent" if hold.asked_by_agent else ""
    note = " --note '...'" if "done" in hold.choices else ""
    facts = [
        ("run", f"{one_line(hold.name)} version {hold.version}, {hold.run_id[:8]}, of {hold.user}"),
        ("details", hold.description),
        ("command", hold.command),
        ("check", hold.check),
        *(("param", f"{name}={shlex.quote(value)}") for name, value in hold.params.items()),
        *(("field", f"{name}={shlex.quote(value)}") for name, value in hold.fields.items()),
        ("folder", hold.folder),
        *(("guidance", f"{said.by}: {said.note}") for said in hold.guidance),
    ]
    return [
        f"Hold {hold.id[:8]} ({hold.kind}{asked}): {one_line(hold.reason, 2000)}",
        *(f"  {name:<9}{indented(text, 11).lstrip()}" for name, text in facts if text),
        f"  bythebook answer {hold.id[:8]} {'|'.join(hold.choices)}{note}",
    ]
