"""Opening holds: the moments when a run must wait for a person."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision, derived_id
from bythebook.domain.run import guards, marks
from bythebook.domain.run.events import HoldOpened
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import Hold, HoldKind, ProtocolRun, StepRef
from bythebook.domain.text import one_line


class HoldRequest(NamedTuple):
    """A hold that is about to open."""

    kind: HoldKind
    step: str | None
    reason: str
    field: str | None = None
    asked_by_agent: bool = False
    inherited_from: StepRef | None = None
    pins: str | None = None
    expires_at: datetime | None = None
    claim: str = ""


def opened(run: ProtocolRun, needs: Iterable[HoldRequest], caller: Caller) -> Decision:
    """Asking again for a hold that is open yields no other."""
    count = len(run.holds) + len(run.past_holds)
    known = {(h.kind, h.step_id, h.field, h.asked_by_agent, h.inherited_from) for h in run.holds}
    for need in needs:
        subject = (need.kind, need.step, need.field, need.asked_by_agent, need.inherited_from)
        if subject not in known:
            known.add(subject)
            count += 1
            yield HoldOpened(
                **caller.metadata, hold_id=derived_id(run.id, str(count)), **need._asdict()
            )


def ask(
    run: ProtocolRun, question: str, field: str | None, review: bool, caller: Caller
) -> Decision:
    """The agent asks for an answer, a missing field or a review of its current step."""
    guards.require_control(run, caller)
    if not question.strip():
        raise Refused("question_required", "Asking needs a question. Say what you need to know.")
    guards.require_no_failure(run, caller)
    if field is not None and limits.field(field) in run.fields:
        value = one_line(run.fields[field])
        raise Refused("field_set", f"There is no need to wait: {field} is already set to: {value}")
    step = next(iter(run.current), None)
    yield from opened(
        run, [HoldRequest(_kind_asked(review), step, question, field, asked_by_agent=True)], caller
    )


def asked(run: ProtocolRun, field: str | None, review: bool) -> Hold:
    """The open hold that `ask` opened, or found."""
    wanted = (True, _kind_asked(review), field)
    return next(h for h in reversed(run.holds) if (h.asked_by_agent, h.kind, h.field) == wanted)


def need_person(run: ProtocolRun, steps: Iterable[str], caller: Caller) -> Decision:
    """The executor has reached steps or post-checks that have no command, or a question."""
    guards.require_control(run, caller)
    if run.undecided and run.question is not None:
        asked = f"{named(run, run.undecided.id)} asks whether this holds: {run.question}"
        yield from opened(run, [HoldRequest(HoldKind.QUESTION, run.undecided.id, asked)], caller)
        return
    reasons = {s: f"{named(run, s)} needs a person.{marks.done_before(run, s)}" for s in steps}
    needs = [HoldRequest(HoldKind.MANUAL, step, reason) for step, reason in reasons.items()]
    yield from opened(run, needs, caller)


def stalled(run: ProtocolRun, refusal: Refused, caller: Caller) -> Decision:
    """Nobody hears what is refused to an unattended executor, so it becomes a hold."""
    guards.require_control(run, caller)
    step = refusal.step if isinstance(refusal, guards.Blocked) else next(iter(run.current), None)
    if not run.holds and (step is None or run.is_open(step)):
        reason = f"{refusal}\nAnswer resolved to have it tried again."
        yield from opened(run, [HoldRequest(HoldKind.WAITING, step, reason)], caller)


def named(run: ProtocolRun, step: str) -> str:
    """A hold outlives plan positions, so it names its step by id."""
    kind = "Post-check" if run.is_post_check(step) else "Step"
    return f'{kind} {step} "{one_line(run.title(step), 120)}"'


def _kind_asked(review: bool) -> HoldKind:
    return HoldKind.REVIEW if review else HoldKind.WAITING
