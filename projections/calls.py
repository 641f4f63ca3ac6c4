"""What an auditor is shown of the agent's own tool calls."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from bythebook.domain.calls.record import Consent, RuleId
from bythebook.domain.events import Event
from bythebook.domain.guard import memory
from bythebook.domain.guard.holds import CallHold
from bythebook.domain.run.events import CallBegan, CallCounted, CallEnded, CallRefused
from bythebook.domain.run.state import CHOICES, HoldKind
from bythebook.projections.views import Answer, Hold, View


@dataclass
class Call(View):
    tool: str
    summary: str  # its command or its path
    step_id: str | None  # where the run was
    outcome: Literal["ok", "failed", "refused", "unknown", "withdrawn"]
    while_held: bool
    at: datetime
    despite_lock: bool = False  # the host made it although the rules refuse it
    args: dict[str, Any] = field(default_factory=dict)  # of a call that has no `summary`
    rule: RuleId | None = None  # the one that refused it or would have, or else the first about it
    would_refuse: bool = False  # a rule that only observes was against it
    cause: str | None = None
    rules: tuple[RuleId, ...] = ()  # all that were about it
    holds: tuple[str, ...] = ()  # the approvals that it used, or waits for
    approved_by: tuple[str, ...] = ()
    # The rest are known only in a session's list.
    run_id: str | None = None
    consent: Consent | None = None


def of_run(events: Iterable[Event]) -> dict[int, Call]:
    """By number. `events` are all of a run's. A call whose end was never seen is `unknown`."""
    numbered: dict[int, Call] = {}
    count = 0
    for it in events:
        if isinstance(it, CallEnded) and it.began:
            numbered[it.began].outcome = it.outcome
        elif isinstance(it, CallBegan | CallEnded | CallRefused | CallCounted):
            count += 1
            numbered |= {} if isinstance(it, CallCounted) else {count: _in_run(it)}
    return numbered


def of_session(events: Iterable[Event], calls_of: Callable[[str], dict[int, Call]]) -> list[Call]:
    """Those that a rule or a fact was about. `calls_of` gives a run's, which have the text."""
    found: list[Call] = []
    numbered: list[Call] = []
    for it in events:
        if isinstance(it, memory.Ended):
            numbered[it.number - 1].outcome = it.outcome
        elif isinstance(it, memory.JudgedAway):
            found += map(_missed, it.calls)
        elif isinstance(it, memory.Began | memory.CallRefused):
            found.append(call := _in_session(it))
            numbered.append(call)
            if it.in_run:
                own, call.run_id = calls_of(it.in_run.run_id)[it.in_run.number], it.in_run.run_id
                call.summary, call.args = own.summary, own.args
                call.step_id, call.while_held = own.step_id, own.while_held
    return found


def hold_view(hold: CallHold) -> Hold:
    terms, what = hold.approval, hold.summary or hold.tool
    whose = f"{hold.user}'s" if hold.terms == "user" else "an"
    return Hold.of(
        hold,
        kind=HoldKind.CALL,
        choices=CHOICES[HoldKind.CALL],
        reason=f"{hold.rule} needs {whose} approval of this call: {what}",
        asked_by_agent=False,
        field=None,
        run_id=hold.run_id or "",
        name=hold.rule.entry,
        version=hold.rule.version,
        step_id=None,
        text=what,
        description=None,
        command=None,
        check=None,
        params={},
        fields={},
        guidance=[Answer(*given) for given in hold.guidance],
        answer=Answer(*hold.answer) if hold.answer else None,
        by=terms.by,
        not_by=hold.askers if terms.by or terms.count else (),
        count=terms.count or 1,
        approvals=[Answer(*given) for given in hold.approvals],
    )


def _missed(it: memory.Missed) -> Call:
    outcome: Any = "refused" if it.refused else "unknown"
    call = Call(it.tool, "", None, outcome, False, it.at, rule=it.rule, cause="store_away")
    call.would_refuse = it.would_refuse
    return call


def _in_run(it: CallBegan | CallEnded | CallRefused) -> Call:
    if isinstance(it, CallEnded):
        return Call(it.tool, it.summary, it.step, it.outcome, it.while_held, it.at, it.despite_lock)
    call = Call(it.tool, it.summary, it.step, "unknown", it.while_held, it.at, args=it.args)
    call.rules, call.holds = it.rules, it.holds
    call.rule, call.would_refuse = next(iter(it.rules), None), it.would_refuse
    if isinstance(it, CallBegan):
        call.despite_lock, call.approved_by = it.despite_lock, it.approved_by
    else:
        call.outcome, call.cause = "refused", it.cause
    return call


def _in_session(it: memory.Began | memory.CallRefused) -> Call:
    call = Call(it.tool, it.summary, None, "unknown", False, it.at, args=it.args, rules=it.rules)
    if isinstance(it, memory.Began):
        against = it.ignored + it.observed
        call.despite_lock, call.consent = bool(it.ignored), it.consent
        call.approved_by = it.approved_by
    else:
        against, call.outcome = it.objections, "refused"
    call.holds = it.holds
    call.rule = against[0].rule if against else next(iter(it.rules), None)
    call.cause, call.would_refuse = against[0].cause if against else None, bool(it.observed)
    return call
