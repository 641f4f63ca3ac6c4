"""One run: its steps and timeline, now or as they were, and what vouches for them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from itertools import pairwise
from typing import Literal, TypeVar

from fastapi import Response

from bythebook.adapters.server.access import access_of
from bythebook.adapters.web.routing import download, page_router
from bythebook.adapters.web.visitors import AsHoldReader, AsReader, Visit
from bythebook.domain.attachments import MOST_BYTES
from bythebook.domain.errors import BrokenChain
from bythebook.domain.progress import OPEN, SkipCause, StepStatus
from bythebook.domain.tokens import Role
from bythebook.lookup import LARGEST_PAGE
from bythebook.projections.calls import Call
from bythebook.projections.timeline import LogEntry
from bythebook.projections.views import Decision, Heading, Hold, Run, Step
from bythebook.runs import options

router = page_router()

_SUFFIXES = {"bundle": "json", "markdown": "md", "html": "html"}


@router.get("/runs/{run_id}")
def run_page(
    visit: AsHoldReader,
    run_id: str,
    event: int | None = None,
    moment: int | None = None,
    seen: str = "",
) -> Response:
    """The timeline asks for an `event`, and the slider for a `moment`.

    An open page asks again with the number of events that it has `seen`.
    """
    return show_run(visit, run_id, event, moment, seen)


@router.get("/runs/{run_id}/export")
def export(
    visit: AsReader, run_id: str, format: Literal["bundle", "markdown", "html"] = "bundle"
) -> Response:
    name = f"run-{visit.engine.run(run_id).id[:8]}.{_SUFFIXES[format]}"
    return download([visit.engine.audit.export(run_id, format)], name)


@router.get("/runs/{run_id}/files/{digest}")
def attachment(visit: AsHoldReader, run_id: str, digest: str, name: str = "") -> Response:
    """The same bytes may be attached under several names, and `name` picks one of those."""
    file = visit.engine.audit.attachment(run_id, digest)
    run = visit.engine.run(run_id)
    names = {each.name for step in run.steps for each in step.attachments if each.sha256 == digest}
    return download([file.content], name if name in names else file.name)


def show_run(
    visit: Visit,
    run_id: str,
    event: int | None = None,
    moment: int | None = None,
    seen: str = "",
    **given: object,
) -> Response:
    audit = visit.engine.audit
    try:
        now = visit.engine.run(run_id)  # first, as it notices a dead worker or a time that is up
        log = audit.log(now.id)
        of_calls = options.calls_held_in(visit.dispatcher, now.id)  # these leave no entry in it
        stamp = "-".join(
            [str(len(log)), *(f"{it.hold.id:.8}{len(it.hold.approvals)}" for it in of_calls)]
        )
        if seen == stamp:
            return Response(status_code=204)
        moments = _moments(log)
        if moment is not None:
            event = moments[min(max(moment, 1), len(moments)) - 1]
        past = None if event is None else audit.replay(run_id, event=event)
        past = past if past and past.event < past.events else None
        run = past.run if past and past.run else visit.engine.run(now.id)  # no older than the log
        provenance, calls = audit.provenance(run.id), past.calls if past else audit.calls(run.id)
        offered = options.as_it_was(run) if past else options.in_run(visit.dispatcher, run.id)
    except BrokenChain as broken:
        return visit.render("broken", 409, broken=broken, run_id=run_id)
    return visit.render(
        "run",
        run=run,
        tree=step_tree(run, calls),
        offered=offered,
        of_calls=[] if past else of_calls,
        stamp=stamp,
        redoable=redoable(run),
        shown_state=state_of(run),
        people=partial(people, visit),
        most_bytes=MOST_BYTES,
        log=log,
        past=past,
        moments=len(moments),
        moment=bisect_left(moments, past.event) + 1 if past else len(moments),
        provenance=provenance,
        verdict=audit.verify(run_id),
        **given,
    )


def state_of(run: Run) -> str:
    """What a form about the run takes for granted. Steps and holds have ids of their own."""
    shown = (run.status, run.rollback, run.user, run.session, len(run.steps), len(run.decisions))
    return sha256(" ".join(map(str, shown)).encode()).hexdigest()[:16]


def people(visit: Visit) -> list[str]:
    """Those who can work on a run, in a browser or through an agent."""
    now, able = visit.dispatcher.clock.now(), (Role.OPERATOR, Role.AGENT)
    recent = visit.engine.audit.runs(limit=LARGEST_PAGE).items  # on one machine, they need no token
    names = {visit.visitor.person, *(run.started_by for run in recent)}
    names |= {t.person for t in visit.engine.tokens.list() if t.role in able and t.lives(now)}
    names |= {p.name for p in access_of(visit.request).sign_ins.people() if p.role in able}
    return sorted(names)


def _moments(log: list[LogEntry]) -> list[int]:
    """The last event of each command. The run was never in a state between the others."""
    return [*(one.number for one, later in pairwise(log) if later.at != one.at), len(log)]


T = TypeVar("T")

_PARTS = {"undo": "Rolling back", "on_failure": "After the failure", "post-check": "Post-checks"}


@dataclass
class Row:
    step: Step
    number: int
    state: str  # the name of its mark and of its colour
    is_current: bool
    stopped_here: bool
    heading: Heading | None  # if the step is itself a pass of a loop
    decisions: list[Decision]
    calls: list[Call]


@dataclass
class Section:
    heading: Heading | None
    decisions: list[Decision] = field(default_factory=list)
    items: list["Section | Row"] = field(default_factory=list)


@dataclass
class StepTree:
    parts: list[tuple[str, Section]]  # each under its name; the protocol's own steps have none
    other_decisions: list[Decision]  # about a heading that has no step to show
    other_calls: list[Call]  # made while no step was current


def step_tree(run: Run, calls: list[Call]) -> StepTree:
    decisions = _grouped(run.decisions, lambda each: each.step_id)
    made = _grouped(calls, lambda each: each.step_id)
    holds = _grouped(run.holds, lambda each: each.step_id)
    stopped_at, parts = _stopped_at(run), list[tuple[str, Section]]()
    for number, step in (*enumerate(run.steps, 1), *enumerate(run.post_checks, 1)):
        name = _PARTS.get(step.kind, "")
        if not parts or parts[-1][0] != name:
            parts.append((name, Section(None)))
        section, id_ = parts[-1][1], step.step_id
        for heading in (each for each in step.within if each.id != id_):
            last = section.items[-1] if section.items else None
            if not (isinstance(last, Section) and last.heading and last.heading.id == heading.id):
                section.items.append(last := Section(heading, decisions.pop(heading.id, [])))
            section = last
        row = Row(
            step,
            number,
            _end_of(run) if step is stopped_at else _state(step, holds[id_]),
            is_current=id_ in run.next.steps or bool(holds[id_]),
            stopped_here=step is stopped_at,
            heading=next((each for each in step.within if each.id == id_), None),
            decisions=decisions.pop(id_, []),
            calls=made.pop(id_, []),
        )
        section.items.append(row)
    return StepTree(parts, _joined(decisions), _joined(made))


def redoable(run: Run) -> list[Step]:
    """The steps that somebody closed, and not a condition or the run's going back."""
    departed = {each.step_id for each in run.deviations}
    return [
        step
        for step in ([] if run.rollback else run.steps)
        if not step.replaced
        if step.status is StepStatus.DONE
        or step.skip_cause is SkipCause.ALREADY_DONE
        or (step.step_id in departed and step.status not in OPEN)
    ]


def _state(step: Step, holds: list[Hold]) -> str:
    if holds:
        return "interrupted" if any(hold.kind == "interrupted" for hold in holds) else "held"
    if step.skip_cause is SkipCause.ABANDONED:
        return "pending"
    return "running" if step.status is StepStatus.IN_PROGRESS else step.status


def _end_of(run: Run) -> str:
    return "failed" if run.rollback else run.status


def _stopped_at(run: Run) -> Step | None:
    """Where a run stood when it was stopped with no step failed.

    It is the first of the last stretch that was set aside, as going back sets steps aside too.
    """
    own = [step for step in run.steps if step.kind in ("step", "post-check")]
    is_stopped = run.rollback or run.status in ("failed", "cancelled")
    if not is_stopped or any(step.status is StepStatus.FAILED for step in own):
        return None
    found = None
    for step in reversed(own):
        if step.skip_cause is SkipCause.ABANDONED or step.status in OPEN:
            found = step
        elif found and step.status is StepStatus.DONE:
            break
    return found


def _grouped(items: Iterable[T], key: Callable[[T], str | None]) -> dict[str | None, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _joined(groups: dict[str | None, list[T]]) -> list[T]:
    return [item for group in groups.values() for item in group]
