"""A run's events as a story: who did what, through which channel, and on what evidence."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from bythebook.domain.events import ERASED, Erased, Event
from bythebook.domain.progress import Artifact, Evidence
from bythebook.domain.run import events as e
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections.views import (
    ROLLBACKS,
    View,
    after,
    condition_text,
    left_undone,
    skipped_after,
)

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
    choice: str | None  # the answer to a hold or to a condition
    refused: bool  # an attempt that the rules turned down, or a check that did not pass


def entries(events: Iterable[Event], run: Any = None, told: int = 0) -> Iterator[LogEntry]:
    """`events` are a run's from its first, or those after the `told` that brought it to `run`."""
    for number, event in enumerate(events, told + 1):
        run = event.mutate(run)
        kind = event.TOPIC.partition(".")[2]
        tell = _TELLERS.get(type(event), (kind, ""))
        summary, detail = tell(event, run) if callable(tell) else _filled(tell, event, run)
        yield LogEntry(
            number,
            event.at,
            event.by,
            event.via,
            kind,
            step_of(event, run),
            one_line(summary, 500),
            detail,
            _evidence(event),
            _choice(event),
            isinstance(event, e.AttemptRefused | e.CallRefused)
            or (isinstance(event, e.CheckRan) and event.outcome != "succeeded"),
        )


Told = tuple[str, str]  # summary and detail

_REFUSALS = {"out_of_order": "out of order", "held": "the run is held"}
_WATCHED = {
    True: "The host reports the agent's tool calls",
    False: "No host reports the agent's tool calls, so locks are not enforced",
}
_LEASE_ENDED = {True: "The worker died or went silent", False: "The worker let go"}
_CAUSES = {
    "fields": "a field changed",
    "folder": "the folder changed",
    "pins": "a pinned file changed",
    "retry": "the step is to be tried again",
    "expired": "it expired",
    "watched": "the host now reports calls",
    "ended": "the call's end was seen",
}
_UNVERIFIED = {"not_found": ", not found", "not_read": ", only named, and not read", None: ""}
_LEFT_OPEN = {
    "cap": "",
    "host": "The host ended it without leave from the stop gate.",
    "waiting": "The run was waiting.",
}


def step_of(event: Event, run: ProtocolRun) -> str | None:
    hold = run.hold(getattr(event, "hold_id", ""))
    return hold.step_id if hold else getattr(event, "step", None)


def _choice(event: Event) -> str | None:
    if isinstance(event, e.ConditionDecided):
        return "yes" if event.holds else "no"
    return "approve" if isinstance(event, e.ApprovalGiven) else getattr(event, "choice", None)


def _evidence(event: Event) -> Evidence | None:
    """The engine's own record of a command needs no grade."""
    evidence: Evidence | None = getattr(event, "evidence", None)
    return None if isinstance(event, e.CommandEnded) and evidence is Evidence.PROVEN else evidence


def _named(run: ProtocolRun, step: str | None) -> str:
    return f'{step} "{one_line(run.title(step), 120)}"' if step else "the run"


def _hold(event: Any, run: ProtocolRun) -> str:
    hold = run.hold(event.hold_id)
    where = f" on {_named(run, hold.step_id)}" if hold else ""
    return f"hold {event.hold_id[:8]}{where}"


def _filled(told: Told, event: Event, run: ProtocolRun) -> Told:
    """The event is `it`, and `where` is its hold or its step."""
    where = _hold(event, run) if hasattr(event, "hold_id") else _named(run, step_of(event, run))
    return told[0].format(it=event, where=where), told[1].format(it=event)


def _ending(event: e.CheckRan | e.CommandEnded) -> str:
    result = Result(event.outcome, event.exit_code, event.seconds, event.output)
    return f"{result.summary} after {event.seconds:.1f} s"


def _started(event: e.Started, run: ProtocolRun) -> Told:
    origin = f", continuing run {event.carried_from[:8]}" if event.carried_from else ""
    params = [f"{name}={shlex.quote(value)}" for name, value in event.params.items()]
    origin += f", for {event.requested_by}" if event.requested_by else ""
    facts = [
        *([f"at {event.checkout}"] if event.checkout else []),
        *(f"field {name}={shlex.quote(value)}" for name, value in event.fields.items()),
        *(
            f"uses {_version(u.protocol.name, u.version, u.content_hash)}"
            for u in run.used.values()
        ),
        *([_WATCHED[event.watched]] if run.declared.needs_watching or event.watched else []),
    ]
    return (
        f'Started "{event.protocol.name}" version {event.version} in session '
        f"{event.session}{origin}",
        "\n".join([*params, *([f"in {event.folder}"] if event.folder else []), *facts]),
    )


def _time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")


def _version(name: str, version: int, content_hash: str) -> str:
    return f'"{name}" version {version} (SHA-256 {content_hash})'


def _closed(event: e.StepClosed, run: ProtocolRun) -> Told:
    cause = event.skip_cause and event.skip_cause + after(skipped_after(run, event.step))
    how = ", ".join(filter(None, [cause, event.evidence])).replace("_", " ")
    is_deviation = event.skip_cause in ("not_applicable", "unexplained") and not event.decided_by
    lines = [event.validation, _produced(event)]
    lines += [f"output: {name}={shlex.quote(value)}" for name, value in event.outputs.items()]
    if carried := event.carried:
        approved = f", approved by {', '.join(carried.approved_by)}" if carried.approved_by else ""
        lines.append(f"In run {carried.run_id[:8]}: closed by {carried.closed_by}{approved}")
    return (
        f"{event.status.capitalize()} ({how}{', a deviation' * is_deviation}): "
        f"{_named(run, event.step)}",
        "\n".join(filter(None, lines)),
    )


def _decided(event: e.ConditionDecided, run: ProtocolRun) -> Told:
    answer, condition = "Yes" if event.holds else "No", condition_text(run, event.point)
    where = _named(run, event.step)
    return f"{answer} ({event.evidence}), {event.key} {one_line(condition)}: {where}", event.reason


def _unblocked(event: e.Unblocked, run: ProtocolRun) -> Told:
    what = {
        ("no_option", True): "The options are tested again",
        ("no_option", False): "Went on with no option taken, a deviation",
        ("no_pass", True): "Allowed a pass beyond the limit, a deviation",
        ("no_pass", False): "Went on though `until` never held, a deviation",
    }[event.at_point, event.again]
    return f"{what}: {_named(run, event.step)}", event.reason


def _entered(event: e.ProtocolEntered, run: ProtocolRun) -> Told:
    used = _version(event.name, event.version, event.content_hash)
    params = [f"{name}={shlex.quote(value)}" for name, value in event.params.items()]
    return f"Entered {used}: {_named(run, event.step)}", "\n".join(params)


def _finished(event: e.Finished, run: ProtocolRun) -> Told:
    vouched = (f"Only vouched for by finishing: {_named(run, step)}" for step in event.vouched_for)
    summary = f"Finished at {event.checkout}" if event.checkout else "Finished"
    return summary, "\n".join([event.report, *vouched])


def _stopped(event: e.Cancelled | e.Failed, run: ProtocolRun) -> Told:
    summary = run.status.capitalize() + (f", and {ROLLBACKS[run.rollback]}" if run.rollback else "")
    return summary, "\n".join([event.reason, *(f"Left undone: {t}" for t in left_undone(run))])


def _facts(event: e.FactsChanged) -> str:
    return ", ".join(f"{each.fact.split()[0]} ({each.how})" for each in event.changes) or ERASED


def _call(what: str, event: e.CallBegan | e.CallEnded | e.CallRefused, run: ProtocolRun) -> Told:
    marks = ", while held" * getattr(event, "while_held", False)
    marks += ", in spite of its lock" * getattr(event, "despite_lock", False)
    marks += ", which a rule would refuse" * getattr(event, "would_refuse", False)
    marks += f", approved by {', '.join(by)}" if (by := getattr(event, "approved_by", ())) else ""
    marks += f" [{rules[0]}]" if (rules := getattr(event, "rules", ())) else ""
    args = json.dumps(args, ensure_ascii=False) if (args := getattr(event, "args", None)) else ""
    return f"Call of {event.tool} {what}{marks}: {_named(run, event.step)}", event.summary or args


def _produced(event: e.StepClosed | e.StepNoted) -> str:
    files = map(_artifact, event.artifacts)
    return "\n".join(filter(None, [getattr(event, "note", ""), event.summary, *files]))


def _artifact(artifact: Artifact) -> str:
    known = f", SHA-256 {artifact.sha256}" if artifact.sha256 else _UNVERIFIED[artifact.unverified]
    return f"artifact: {artifact.name} ({one_line(artifact.path, 4096)}){known}"


def _refused(event: e.AttemptRefused, run: ProtocolRun) -> Told:
    why = _REFUSALS.get(event.code, event.code.replace("_", " "))
    return f"Refused ({why}): {event.attempted} on {_named(run, event.step)}", ""


def _checked(event: e.CheckRan, run: ProtocolRun) -> Told:
    return f"Check {_ending(event)} ({event.evidence}): {_named(run, event.step)}", event.output


def _held(event: e.HoldOpened, run: ProtocolRun) -> Told:
    asked = ", asked by the agent" if event.asked_by_agent else ""
    expires = f"It expires at {_time(event.expires_at)}." if event.expires_at else ""
    detail = "\n".join(filter(None, [event.reason, expires, event.pins]))
    return f"Held ({event.kind}{asked}): {_hold(event, run)}", detail


_TELLERS: dict[type[Event], Told | Callable[[Any, ProtocolRun], Told]] = {
    e.Started: _started,
    e.Finished: _finished,
    e.Cancelled: _stopped,
    e.Failed: _stopped,
    e.RollbackBegan: ("Failed, and began to roll back", "{it.reason}"),
    e.UndoLeft: ("Left undone, and went on: {where}", "{it.reason}"),
    e.WaiverGiven: ("Would waive, and more must: {where}", "{it.reason}"),
    e.Paused: ("Paused, as the agent says the user asked", "{it.reason}"),
    e.Parked: ("Parked for run {it.for_run:.8}, with its locks in force", ""),
    e.Resumed: ("Resumed", ""),
    e.Noted: ("Added a note", "{it.text}"),
    e.ConditionDecided: _decided,
    e.ItemsListed: lambda it, run: (
        f"Listed {it.count} item{'s' * (it.count != 1)}: {_named(run, it.step)}",
        "\n".join(it.items),
    ),
    e.ProtocolEntered: _entered,
    e.Unblocked: _unblocked,
    e.WaitBegan: lambda it, run: (f"Waits until {_time(it.until)}: {_named(run, it.step)}", ""),
    e.WaitEnded: ("The wait ended: {where}", ""),
    e.Redone: ("Went back to {where}", "{it.reason}"),
    e.OutputSupplied: ("Gave {it.name} by hand: {where}", "{it.value}"),
    e.ApprovalGiven: ("Approved, and more must: {where}", "{it.note}"),
    e.HoldWithdrawn: lambda it, run: (f"Withdrawn, as {_CAUSES[it.cause]}: {_hold(it, run)}", ""),
    e.ApprovalVoided: lambda it, run: (
        f"Approval void, as {_CAUSES[it.cause]}: {_hold(it, run)}",
        "",
    ),
    e.FolderSet: ("Named another folder", "{it.folder}"),
    e.ReconciledElsewhere: ("Answered {it.choice} in run {it.run_id:.8}: {where}", ""),
    e.WatchBegan: (_WATCHED[True], ""),
    e.CallBegan: lambda it, run: _call("began", it, run),
    e.CallEnded: lambda it, run: _call(f"ended ({it.outcome})", it, run),
    e.CallRefused: lambda it, run: _call(f"was refused ({it.cause.replace('_', ' ')})", it, run),
    e.FactsChanged: lambda it, _: (f"Facts changed: {_facts(it)}", ""),
    e.CallCounted: lambda _, run: (f"Call {run.calls:,} was counted, and not recorded", ""),
    e.HandedOver: ("Handed over to session {it.session} of {it.user}", ""),
    e.LeftOpen: lambda it, _: ("The agent's turn ended with the run open", _LEFT_OPEN[it.cause]),
    e.UserSpoke: ("The user began another turn", ""),
    e.StepMarked: ("Marked {it.status}: {where}", ""),
    e.StepNoted: lambda it, run: (f"Noted progress: {_named(run, it.step)}", _produced(it)),
    e.FeedbackGiven: ("Gave feedback: {where}", "{it.feedback}"),
    e.FileAttached: (
        "Attached a file of {it.size:,} bytes: {where}",
        "{it.name}, SHA-256 {it.sha256}",
    ),
    e.TaskLaunched: ("Launched task {it.ref}: {where}", "{it.description}"),
    e.TaskEnded: lambda it, run: (
        f"Task {it.ref} ended ({it.status or 'no status'}): {_named(run, it.step)}",
        "",
    ),
    e.StepClosed: _closed,
    e.CheckRan: _checked,
    e.AttemptRefused: _refused,
    e.HoldOpened: _held,
    e.HoldAnswered: ("Answered {it.choice}: {where}", "{it.note}"),
    e.GuidanceGiven: ("Gave guidance: {where}", "{it.note}"),
    e.FieldSet: ("Set the field {it.field}", "{it.value}"),
    e.WakeWithheld: ("Not woken, as a person must answer: {where}", ""),
    e.LeaseTaken: ("A worker took the run (lease {it.epoch})", ""),
    e.LeaseEnded: lambda it, _: (_LEASE_ENDED[it.lapsed], ""),
    e.CommandStarted: lambda it, run: (
        f"Command began (attempt {it.attempt}): {_named(run, it.step)}",
        run.spec(it.step).run or "",
    ),
    e.CommandEnded: lambda it, run: (f"Command {_ending(it)}: {_named(run, it.step)}", it.output),
    e.EffectsInherited: ("Steps that would repeat an earlier run's effects will be held", ""),
    e.Continued: ("Continued by run {it.run_id:.8}", ""),
    e.Restored: ("Goes on in a copy of its store, which may lack what was done since", ""),
    e.RerunAllowed: ("May run again: {where}", ""),
    Erased: ("Erased the run's free text", "{it.reason}"),
}
