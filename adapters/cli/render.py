"""Runs, steps and holds, laid out for a person at a terminal."""

import json
import os
import shlex
import textwrap
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from bythebook.adapters.cli.command import DEFAULT_SESSION
from bythebook.domain.documents import Protocol
from bythebook.domain.progress import StepStatus
from bythebook.domain.run.state import Driver
from bythebook.domain.text import one_line
from bythebook.projections.views import ROLLBACKS, Heading, Hold, Move, Run, Step, after

_MARKS = {
    StepStatus.PENDING: " ",
    StepStatus.IN_PROGRESS: ">",
    StepStatus.DONE: "x",
    StepStatus.FAILED: "!",
    StepStatus.SKIPPED: "-",
}
_USUAL_ON_BLOCKED = Protocol.model_fields["on_blocked"].default


def when(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S %Z")


def indented(text: str, spaces: int = 4) -> str:
    return textwrap.indent(text.rstrip("\n"), " " * spaces)


def step_line(step: Step) -> str:
    line = f"[{_MARKS[step.status]}] {step.index}. {one_line(step.text, 500)}"
    if step.step_id not in (None, f"s{step.index}", f"p{step.index}"):
        line += f" [{step.step_id}]"
    carried = step.carried_from and "carried over"
    how = ", ".join(filter(None, [step.status, step.skip_cause or step.evidence, carried]))
    return (
        line if step.status is StepStatus.PENDING else f"{line}  ({how}{after(step.skipped_after)})"
    )


def headline(run: Run) -> str:
    how = f" ({ROLLBACKS[run.rollback]})" if run.rollback else " (parked)" * run.parked
    return f"{one_line(run.name)} version {run.version}, run {run.id[:8]}: {run.status}{how}"


def outline(steps: list[Step], lines_of: Callable[[Step], Iterable[str]]) -> Iterator[str]:
    """Each step's lines, set in under the headings that it is inside."""
    shown: list[Heading] = []
    for step in steps:
        around = [each for each in step.within if each.id != step.step_id]
        for depth, heading in enumerate(around):
            if shown[depth : depth + 1] != [heading]:
                yield "  " * depth + _heading_line(heading)
        shown = around
        yield from (indented(line, 2 * len(around)) for line in lines_of(step))


def run_lines(run: Run, on_a_server: bool) -> list[str]:
    lines = [headline(run), f"Started {when(run.started_at)}"]
    lines += outline(run.steps, lambda step: [step_line(step)])
    if run.post_checks:
        lines += ["Post-checks", *map(step_line, run.post_checks)]
    return lines + next_lines(run, on_a_server)


def outcome_lines(run: Run) -> list[str]:
    """What departed from the protocol, and what an ended run leaves behind."""
    lines = [
        f"Deviation ({each.how}, by {each.by}): {one_line(each.text)}" for each in run.deviations
    ]
    lines += [f"Left undone: {one_line(text, 500)}" for text in run.left]
    lines += [f"Note by {each.by}: {one_line(each.text, 1000)}" for each in run.notes]
    if run.status == "failed" and not run.rollback and run.on_blocked != _USUAL_ON_BLOCKED:
        lines += ["The protocol says, for this case:", indented(run.on_blocked)]
    return lines


def next_lines(run: Run, on_a_server: bool) -> list[str]:
    """What a person does next."""
    if run.status != "running":
        return outcome_lines(run)
    if run.holds:
        return [line for hold in run.holds for line in ("", *hold_lines(hold))]
    resume = f"Next: bythebook resume {run.id[:8]}"
    is_the_executors = run.driver is not Driver.AGENT
    match move := run.next.move:
        case _ if run.parked or move is Move.FAIL:
            unpark = f"""call protocol '{{"op": "resume", "id": "{run.id[:8]}"}}'"""
            return ["", _next(run, unpark if run.parked else "fail --reason '...'")]
        case Move.ANSWER:
            asked = f"Does this hold: {one_line(run.question or '', 2000)}"
            return ["", asked, _next(run, "decide yes|no --reason '...'")]
        case Move.SLEEP if run.due_at:
            return ["", f"It waits until {when(run.due_at)}.", _next(run, "status")]
        case Move.RUNNING:
            return ["", "A worker is running it.", _next(run, "status")]
        case Move.DECIDE | Move.FINISH:
            command = "status" if move is Move.DECIDE else "finish --report '...'"
            return ["", resume if is_the_executors else _next(run, command)]
    step = next(step for step in run.steps if step.step_id == run.next.steps[0])
    outputs = "".join(f" --output {name}=..." for name in run.next.owes or step.asks_for)
    how = _next(run, f"done {step.index} --validation '...'{outputs}")
    if move is Move.EXECUTE and (is_the_executors or not on_a_server):
        how = resume
    elif move is Move.EXECUTE and not step.check:  # only a worker's record can close it
        how = _next(run, """call protocol '{"op": "execute"}'""")
    details = [
        f"In: {' > '.join(map(_heading_line, step.within))}" if step.within else "",
        *(each.description for each in step.within if each.id != step.step_id),
        step.description,
        step.command and f"{'Run' if on_a_server and step.check else 'Command'}: {step.command}",
        step.check and f"Check: {step.check}",
        step.feedback and f"Feedback: {step.feedback}",
        step.note and f"Last note: {step.note}",
        *(f"It stays open until {wait.label} ends." for wait in step.waits),
    ]
    now = f"Now: {step.index}. {one_line(step.text, 2000)}"
    return ["", now, *(indented(text) for text in details if text), how]


def _heading_line(heading: Heading) -> str:
    uses = f" ({heading.uses})" if heading.uses else ""
    return one_line(heading.text, 500) + heading.which_pass + uses


def _next(run: Run, command: str) -> str:
    """It names the run's session, unless a command would act in that one anyway."""
    usual = os.environ.get("BYTHEBOOK_SESSION") or DEFAULT_SESSION
    where = "" if run.session == usual else f" --session {shlex.quote(run.session)}"
    return f"Next: bythebook {command}{where}"


def hold_lines(hold: Hold) -> list[str]:
    """An approver sees what would run, where, and with which values."""
    asked = ", asked by the agent" if hold.asked_by_agent else ""
    note = " --note '...'" if "done" in hold.choices else ""
    note += "".join(f" --output {name}=..." for name in hold.asks_for if hold.kind == "manual")
    approvers = f"{hold.count} of {', '.join(hold.by) or 'the operators'}" if hold.not_by else ""
    waits_for = hold.field if hold.kind == "waiting" else None
    run = f"{one_line(hold.name)} version {hold.version}, {hold.run_id[:8]}, of {hold.user}"
    facts = [
        ("session", f"{hold.session}, of {hold.user}") if hold.tool else ("run", run),
        ("tool", hold.tool),
        *(
            ("arg", f"{name}={json.dumps(it, ensure_ascii=False)}")
            for name, it in hold.args.items()
        ),
        ("details", hold.description),
        ("command", hold.command),
        ("check", hold.check),
        *(
            ("param", f"{name}={shlex.quote(value)}")
            for name, value in (hold.params | hold.values).items()
        ),
        *(("field", f"{name}={shlex.quote(value)}") for name, value in hold.fields.items()),
        ("folder", hold.folder),
        ("for", hold.requested_by),
        ("pins", hold.pins),
        ("unlocks", ", ".join(hold.unlocks)),
        ("needs", approvers and f"{approvers}, and not {' or '.join(hold.not_by)}"),
        *(("approved", said.by) for said in hold.approvals),
        ("expires", when(hold.expires_at) if hold.expires_at else ""),
        *(("guidance", f"{said.by}: {said.note}") for said in hold.guidance),
    ]
    return [
        f"Hold {hold.id[:8]} ({hold.kind}{asked}): {one_line(hold.reason, 2000)}",
        *(f"  {name:<9}{indented(text, 11).lstrip()}" for name, text in facts if text),
        *([f"  bythebook field {hold.run_id[:8]} {waits_for} VALUE"] if waits_for else []),
        f"  bythebook answer {hold.id[:8]} {'|'.join(hold.choices)}{note}",
    ]
