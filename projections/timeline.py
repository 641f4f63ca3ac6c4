"""A run's events as a story: who did what, through which channel, and on what evidence."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bythebook.domain.events import Erased, Event
from bythebook.domain.progress import Evidence
from bythebook.domain.run import events as e
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections.views import View

ENDINGS = ("Finished", "Cancelled", "Failed")  # the kinds of entry that end a run


@dataclass
class LogEntry(View):
    number: int  # the event's version in its run's stream
    at: datetime
    by: str
    via: str
    kind: str  # such as "StepClosed"
    step_id: str | None
    summary: str  # one line
    detail: str  # what was said or printed: a note, a report, a reason or output
    evidence: Evidence | None
    choice: str | None  # the answer to a hold
    refused: bool  # an attempt that the rules turned down, or a check that did not pass


def entries(events: Iterable[Event]) -> Iterator[LogEntry]:
    """`events` are all of a run's, from its first."""
    run: Any = None
    for number, event in enumerate(events, 1):
        run = event.mutate(run)
        kind = event.TOPIC.partition(".")[2]
        tell = _TELLERS.get(type(event))
        summary, detail = tell(event, run) if tell else (kind, "")
        yield LogEntry(
            number,
            event.at,
            event.by,
            event.via,
            kind,
            _step_of(event, run),
            one_line(summary, 500),
            detail,
            getattr(event, "evidence", None),
            getattr(event, "choice", None),
            isinstance(event, e.AttemptRefused)
            or (isinstance(event, e.CheckRan) and event.outcome != "succeeded"),
        )


Told = tuple[str, str]  # summary and detail

_REFUSALS = {"out_of_order": "out of order", "held": "the run is held"}


def _step_of(event: Event, run: ProtocolRun) -> str | None:
    hold = run.hold(getattr(event, "hold_id", ""))
    return hold.step_id if hold else getattr(event, "step", None)


def _named(run: ProtocolRun, step: str | None) -> str:
    return f'{step} "{one_line(run.title(step), 120)}"' if step else "the run"


def _hold(event: Any, run: ProtocolRun) -> str:
    hold = run.hold(event.hold_id)
    where = f" on {_named(run, hold.step_id)}" if hold else ""
    return f"hold {event.hold_id[:8]}{where}"


def _ending(event: e.CheckRan | e.CommandEnded) -> str:
    result = Result(event.outcome, event.exit_code, event.seconds, event.output)
    return f"{result.summary} after {event.seconds:.1f} s"


def _started(event: e.Started, run: ProtocolRun) -> Told:
    origin = f", continuing run {event.carried_from[:8]}" if event.carried_from else ""
    params = [f"{name}={shlex.quote(value)}" for name, value in event.params.items()]
    return (
        f'Started "{event.protocol.name}" version {event.version} in session '
        f"{event.session}{origin}",
        "\n".join([*params, f"in {event.folder}"]),
    )


def _closed(event: e.StepClosed, run: ProtocolRun) -> Told:
    how = ", ".join(filter(None, [event.skip_cause, event.evidence])).replace("_", " ")
    return (
        f"{event.status.capitalize()} ({how}): {_named(run, event.step)}",
        "\n".join(filter(None, [event.validation, _produced(event)])),
    )


def _produced(event: e.StepClosed | e.StepNoted) -> str:
    files = [
        f"artifact: {each.name} ({each.path})" + (f", SHA-256 {each.sha256}" if each.sha256 else "")
        for each in event.artifacts
    ]
    return "\n".join(filter(None, [event.summary, *files]))


def _launched(event: e.TaskLaunched, run: ProtocolRun) -> Told:
    return f"Launched task {event.ref}: {_named(run, event.step)}", event.description


def _task_ended(event: e.TaskEnded, run: ProtocolRun) -> Told:
    return f"Task {event.ref} ended ({event.status or 'no status'}): {_named(run, event.step)}", ""


def _refused(event: e.AttemptRefused, run: ProtocolRun) -> Told:
    why = _REFUSALS.get(event.code, event.code.replace("_", " "))
    return f"Refused ({why}): {event.attempted} on {_named(run, event.step)}", ""


def _checked(event: e.CheckRan, run: ProtocolRun) -> Told:
    return f"Check {_ending(event)} ({event.evidence}): {_named(run, event.step)}", event.output


def _held(event: e.HoldOpened, run: ProtocolRun) -> Told:
    asked = ", asked by the agent" if event.asked_by_agent else ""
    return f"Held ({event.kind}{asked}): {_hold(event, run)}", event.reason


def _began(event: e.CommandStarted, run: ProtocolRun) -> Told:
    summary = f"Command began (attempt {event.attempt}): {_named(run, event.step)}"
    return summary, run.spec(event.step).run or ""


def _lease_ended(event: e.LeaseEnded, _: ProtocolRun) -> Told:
    return "The worker died or went silent" if event.lapsed else "The worker let go", ""


_TELLERS: dict[type[Event], Callable[[Any, ProtocolRun], Told]] = {
    e.Started: _started,
    e.Finished: lambda it, _: ("Finished", it.report),
    e.Cancelled: lambda it, _: ("Cancelled", it.reason),
    e.Failed: lambda it, _: ("Failed", it.reason),
    e.HandedOver: lambda it, _: (f"Handed over to session {it.session} of {it.user}", ""),
    e.LeftOpen: lambda *_: ("The agent's turn ended with the run open", ""),
    e.StepMarked: lambda it, run: (f"Marked {it.status}: {_named(run, it.step)}", ""),
    e.StepNoted: lambda it, run: (f"Noted progress: {_named(run, it.step)}", _produced(it)),
    e.FeedbackGiven: lambda it, run: (f"Gave feedback: {_named(run, it.step)}", it.feedback),
    e.TaskLaunched: _launched,
    e.TaskEnded: _task_ended,
    e.StepClosed: _closed,
    e.CheckRan: _checked,
    e.AttemptRefused: _refused,
    e.HoldOpened: _held,
    e.HoldAnswered: lambda it, run: (f"Answered {it.choice}: {_hold(it, run)}", it.note),
    e.GuidanceGiven: lambda it, run: (f"Gave guidance: {_hold(it, run)}", it.note),
    e.FieldSet: lambda it, _: (f"Set the field {it.field}", it.value),
    e.WakeWithheld: lambda it, run: (f"Not woken, as a person must answer: {_hold(it, run)}", ""),
    e.LeaseTaken: lambda it, _: (f"A worker took the run (lease {it.epoch})", ""),
    e.LeaseEnded: _lease_ended,
    e.CommandStarted: _began,
    e.CommandEnded: lambda it, run: (f"Command {_ending(it)}: {_named(run, it.step)}", it.output),
    e.RerunAllowed: lambda it, run: (f"May run again: {_named(run, it.step)}", ""),
    Erased: lambda it, _: ("Erased the run's free text", it.reason),
}
