"""Deciding what lies between steps: conditions, lists, loops and protocols that are used."""

import re
from collections.abc import Iterable, Iterator

from bythebook.domain import expressions, parameters
from bythebook.domain.documents import CheckCondition, ExpressionCondition, ValueCondition
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Decision, Event
from bythebook.domain.facts import fact_ids
from bythebook.domain.progress import Evidence, Outcome, SkipCause, StepStatus
from bythebook.domain.run import guards, holds, marks, outputs
from bythebook.domain.run.events import (
    ConditionDecided,
    HoldAnswered,
    ItemsListed,
    ProtocolEntered,
    StepClosed,
)
from bythebook.domain.run.events.flow import points_within, ruled_out
from bythebook.domain.run.guards import Caller, Result
from bythebook.domain.run.holds import HoldRequest
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun
from bythebook.domain.text import one_line, quoted
from bythebook.domain.validation import LOOP_PASSES, RUN_STEPS

_NO = (Outcome.FAILED, 1)


def items_in(value: str) -> tuple[str, ...]:
    return tuple(item for part in re.split(r"[,\n]", value) if (item := part.strip()))


def due(run: ProtocolRun, caller: Caller) -> Decision:
    """Decides the point that the run has reached, if the engine can."""
    point = run.undecided
    if point is None or run.holds:
        return
    if unset := list(outputs.holds_for_unset(run, point)):
        yield from holds.opened(run, unset, caller)
    elif point.kind is PointKind.LIST:
        yield from _list(run, point.id, caller)
    elif point.kind is PointKind.ENTER:
        yield from _enter(run, point.id, caller)
    elif point.kind in (PointKind.IF, PointKind.UNTIL):
        yield from tested(run, point, caller)
    else:
        yield from _hold(run, HoldKind.BLOCKED, point.id, _why_blocked(run, point), caller)


def list_settled(run: ProtocolRun, caller: Caller) -> Iterator[Event]:
    """At the start, so that the plan shows every pass that is already known. One at a time."""
    for kind, loop in run.agenda:
        is_outermost = kind is PointKind.LIST and not any(e.pass_number for e in run.lineage(loop))
        if is_outermost and _is_settled(run, loop) and (items := _items(run, loop)):
            if problem := _problem_with(run, loop, items):
                raise problem
            yield from listed(run, loop, items, caller)
            return


def decide(run: ProtocolRun, answer: bool, reason: str, caller: Caller) -> Decision:
    """Whoever does the run answers a condition that is in words."""
    guards.require_control(run, caller)
    guards.require_no_failure(run, caller)
    asked = [hold for hold in run.holds if hold.kind is HoldKind.QUESTION]
    if len(asked) < len(run.holds):
        guards.require_no_hold(run, None, "decide", caller)
    if run.undecided is None or run.question is None:
        raise Refused("no_question", "The run has no question to answer now.")
    if not reason.strip():
        raise Refused("reason_required", "An answer needs a reason. Say how you know.")
    for hold in asked:
        choice = "yes" if answer else "no"
        yield HoldAnswered(**caller.metadata, hold_id=hold.id, choice=choice, note=reason)
    yield from found(run, run.undecided, answer, Evidence.CLAIMED, reason, caller)


def decided(
    run: ProtocolRun, point: Point, holds: bool, evidence: Evidence, reason: str, caller: Caller
) -> Iterator[Event]:
    yield ConditionDecided(
        **caller.metadata,
        step=point.id,
        key="if" if point.kind is PointKind.IF else "until",
        holds=holds,
        evidence=evidence,
        reason=reason,
    )
    why = f"Another option was taken: {one_line(run.title(point.id))}" if holds else reason
    yield from _left_out(ruled_out(run, point, holds), point.id, evidence, why, caller)


def listed(run: ProtocolRun, loop: str, items: tuple[str, ...], caller: Caller) -> Iterator[Event]:
    settled = _is_settled(run, loop)
    yield ItemsListed(**caller.metadata, step=loop, count=len(items), items=items, settled=settled)
    if not items:
        inside = points_within(run, Point(PointKind.LIST, loop), loop)
        yield from _left_out(inside, loop, Evidence.PROVEN, "The list has no items.", caller)


def arguments(run: ProtocolRun, frame: str) -> dict[str, str]:
    """They are checked as the parameters of a run are."""
    spec = run.spec(frame)
    given = {name: run.fill(text, frame) for name, text in spec.with_.items()}
    return parameters.bind(run.used[spec.uses or ""].protocol, given)


def entered(run: ProtocolRun, frame: str, params: dict[str, str], caller: Caller) -> Event:
    used = run.used[run.spec(frame).uses or ""]
    return ProtocolEntered(
        **caller.metadata,
        step=frame,
        name=used.protocol.name,
        version=used.version,
        content_hash=used.content_hash,
        params=params,
    )


def answer_of(check: Result) -> bool | None:
    if check.outcome is Outcome.SUCCEEDED:
        return True
    return False if (check.outcome, check.exit_code) == _NO else None


def found(
    run: ProtocolRun, point: Point, answer: bool, evidence: Evidence, reason: str, caller: Caller
) -> Decision:
    """Only a person may overturn an answer that an earlier run acted on, or that asked somebody."""
    contrary = marks.of_answer(run, point, not answer) if run.effects else ()
    now, then = ("yes", "no") if answer else ("no", "yes")
    if first := next(filter(None, map(run.effects.get, contrary)), None):
        when = (
            f"in run {first.run_id[:8]}, whose own work may have changed it. If it did, answer "
            f"{then}, and otherwise {now}"
        )
    elif evidence is Evidence.CLAIMED and _drops_an_approval(run, point, answer):
        when = "before the run went back. The new answer leaves out a step that needs approval"
    else:
        return decided(run, point, answer, evidence, reason, caller)
    problem = f"has a condition that says {now}, but said {then} {when}.\n{reason}"
    return _hold(run, HoldKind.CONDITION, point.id, problem, caller)


def _drops_an_approval(run: ProtocolRun, point: Point, answer: bool) -> bool:
    """Going back, and then saying otherwise, must be no way round an approver."""
    name = run.instances[point.id].name
    before = (r for r in run.rulings if r.point.kind is point.kind and r.holds != answer)
    left_out = (step for kind, step in ruled_out(run, point, answer) if kind is PointKind.DO)
    return any(run.spec(step).approval for step in left_out) and any(
        run.instances[each.point.id].name == name for each in before
    )


def _left_out(
    points: Iterable[Point], by: str, evidence: Evidence, why: str, caller: Caller
) -> Iterator[Event]:
    for kind, step in points:
        if kind is PointKind.DO:
            yield StepClosed(
                **caller.metadata,
                step=step,
                status=StepStatus.SKIPPED,
                evidence=evidence,
                skip_cause=SkipCause.NOT_APPLICABLE,
                validation=why,
                decided_by=by,
            )


def tested(run: ProtocolRun, point: Point, caller: Caller) -> Decision:
    match condition := run.condition_at(point):
        case None:
            yield from decided(run, point, True, Evidence.PROVEN, "No earlier option held.", caller)
        case ValueCondition():
            value = run.values(point.id)[condition.value]
            reason = f"{condition.value} is {value!r}."
            yield from found(
                run, point, condition.holds_for(value), Evidence.PROVEN, reason, caller
            )
        case ExpressionCondition():
            yield from _test_by_expression(run, point, condition.expr, caller)
        case CheckCondition() if guards.is_at_work(run, caller) and not caller.hurried:
            yield from _test_by_check(run, point, condition.check, caller)


def _test_by_expression(run: ProtocolRun, point: Point, text: str, caller: Caller) -> Decision:
    instance = run.instances[point.id]
    owner = run.used[instance.source].protocol_id if instance.source else run.protocol_id
    specs = run.protocol_of(instance).facts
    known = run.values(point.id) | run.facts.of(specs, fact_ids(owner, specs))
    try:
        answer = expressions.compiled(text).holds(known | {"now": caller.metadata["at"]})
    except expressions.Unevaluable as why:
        problem = f"has a condition that cannot be evaluated ({why}):\n{quoted(text)}"
        yield from _hold(run, HoldKind.CONDITION, point.id, problem, caller)
    else:
        reason = f"`{one_line(text)}` is {str(answer).lower()}."
        yield from found(run, point, answer, Evidence.PROVEN, reason, caller)


def _test_by_check(run: ProtocolRun, point: Point, command: str, caller: Caller) -> Decision:
    need = CheckNeeded(run.id, point.id, "if" if point.kind is PointKind.IF else "until")
    if need not in caller.checks:
        yield need
        return
    result = caller.checks[need]
    if result is None:
        problem = f"has a condition that nobody here may run:\n{quoted(command)}"
    else:
        output = f"\n{quoted(result.output)}" if result.output else ""
        if (answer := answer_of(result)) is not None:
            reason = f"`{one_line(command)}` {result.summary}.{output}"
            yield from found(run, point, answer, result.evidence, reason, caller)
            return
        problem = f"has a condition whose check {result.summary}: neither yes nor no.{output}"
    yield from _hold(run, HoldKind.CONDITION, point.id, problem, caller)


def _list(run: ProtocolRun, loop: str, caller: Caller) -> Decision:
    items = _items(run, loop)
    if problem := _problem_with(run, loop, items):
        yield from holds.opened(run, [HoldRequest(HoldKind.WAITING, loop, problem.message)], caller)
    else:
        yield from listed(run, loop, items, caller)


def _items(run: ProtocolRun, loop: str) -> tuple[str, ...]:
    (source,) = run.spec(loop).for_each.values()
    return items_in(run.values(loop)[source]) if isinstance(source, str) else source


def _is_settled(run: ProtocolRun, loop: str) -> bool:
    (source,) = run.spec(loop).for_each.values()
    return not isinstance(source, str) or (not run.instances[loop].frame and source in run.params)


def _problem_with(run: ProtocolRun, loop: str, items: tuple[str, ...]) -> Refused | None:
    name = holds.named(run, loop)
    if len(items) > LOOP_PASSES:
        return Refused(
            "too_large", f"{name} has {len(items):,} items; the limit is {LOOP_PASSES:,}."
        )
    inside = points_within(run, Point(PointKind.LIST, loop), loop)
    each_pass = sum(point.kind is PointKind.DO for point in inside)
    if (size := len(run.step_ids) + each_pass * (len(items) - 1)) > RUN_STEPS:
        return Refused(
            "too_large", f"{name} would make {size:,} steps; the limit is {RUN_STEPS:,}."
        )
    (source,) = run.spec(loop).for_each.values()
    if isinstance(source, str) and (option := next((i for i in items if i[0] == "-"), None)):
        return Refused(
            "invalid_parameter",
            f"{name} has the item {option!r:.80}, which a command would read as an option.",
        )
    return None


def _enter(run: ProtocolRun, frame: str, caller: Caller) -> Decision:
    try:
        params = arguments(run, frame)
    except Refused as refusal:
        yield from _hold(run, HoldKind.WAITING, frame, f"cannot begin. {refusal}", caller)
    else:
        yield entered(run, frame, params, caller)


def _why_blocked(run: ProtocolRun, point: Point) -> str:
    if point.kind is PointKind.NO_OPTION:
        return "has no option that holds. Retry tests them again, and skip goes on without any."
    passes = run.instances[point.id].pass_number
    return (
        f"has had {passes} passes, and its `until` does not hold. Retry allows one more, and skip "
        "goes on all the same."
    )


def _hold(run: ProtocolRun, kind: HoldKind, step: str, problem: str, caller: Caller) -> Decision:
    reason = f"{holds.named(run, step)} {problem}"
    return holds.opened(run, [HoldRequest(kind, step, reason)], caller)
