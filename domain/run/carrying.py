"""What a new run takes from earlier ones: steps that were done, and steps that were interrupted."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from bythebook.domain.catalog.entries import Entry
from bythebook.domain.documents import CheckCondition
from bythebook.domain.errors import Refused
from bythebook.domain.events import ERASED, CheckNeeded, Decision, Event, derived_id
from bythebook.domain.progress import Carried, Outcome, SkipCause, StepStatus
from bythebook.domain.run import (
    approvals,
    effects,
    execution,
    flow,
    holds,
    marks,
    outputs,
    proof,
    rollback,
)
from bythebook.domain.run.events import (
    ConditionDecided,
    EffectsInherited,
    GuidanceGiven,
    ReconciledElsewhere,
    StepClosed,
)
from bythebook.domain.run.events.execution import answered_in
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.instances import Instance, InstanceKind, Point, PointKind
from bythebook.domain.run.state import Hold, HoldKind, ProtocolRun, Ruling, RunStatus, StepRef

Rank = tuple[int, int]  # which of its namesakes a step is, and of how many
Key = tuple[bool, tuple[tuple[str, Rank, int], ...]]  # what stays of an instance in another version
Frame = tuple[str, Mapping[str, str], list[str]]  # a protocol, its parameters and its loops' items


def require_continuable(earlier: ProtocolRun, entry: Entry, params: Mapping[str, str]) -> None:
    _require_latest(earlier, earlier.continued_by)
    if earlier.status not in (RunStatus.FAILED, RunStatus.CANCELLED):
        problem = f"it is {earlier.status}, not failed or cancelled"
    elif earlier.protocol_id != entry.id:
        problem = f'it ran "{earlier.protocol.name}", not "{entry.name}"'
    elif earlier.folder == ERASED:
        problem = "its parameters and its folder have been erased"
    elif _differ(earlier.params, params):
        problem = "it ran with other parameters"
    else:
        return
    raise Refused(
        "cannot_continue",
        f"Run {earlier.id[:8]} cannot be carried over: {problem}. Start a fresh run instead.",
    )


def _require_latest(earlier: ProtocolRun, later: str | None) -> None:
    if later:
        raise Refused(
            "cannot_continue",
            f"Run {earlier.id[:8]} was already continued by run {later[:8]}, which alone knows "
            "what has been done since. Go on from that one.",
        )


def carry_over(
    run: ProtocolRun, earlier: ProtocolRun, caller: Caller, others: Sequence[ProtocolRun] = ()
) -> Decision:
    """What the earlier run did and decided stands, unless it has changed or no longer passes.

    Nothing stands from the first step that was undone, by that run or by one of the others since:
    what came after it built on it. Nor does anything that rests on a step which is to be done
    anew, or that is inside what is undecided.
    """
    for other in others:  # before 0.3.0, only the later run recorded a continuation
        _require_latest(earlier, other.id if other.carried_from == earlier.id else None)
    line = _forerunners(run, others)
    apart = (other for other in others if other.id not in line)
    theirs = _marked(run, apart, lambda it: ((s, StepRef(it.id, s)) for s in rollback.undone(it)))
    undone = rollback.undone(earlier)
    undone |= {s for s in earlier.instances if theirs and theirs.keys() & marks.sought(earlier, s)}
    found = list(_carried(run, earlier, undone, caller))
    needs = list(dict.fromkeys(each for each in found if isinstance(each, CheckNeeded)))
    yield from [needs[0]._replace(more=tuple(needs[1:]))] if needs else found


def _carried(run: ProtocolRun, earlier: ProtocolRun, undone: set[str], caller: Caller) -> Decision:
    """A check that is lacking is taken to pass, so that one walk finds all that are needed."""
    twins = _Twins(earlier)
    rulings = {r.point: r for n, r in enumerate(earlier.rulings) if n not in earlier.reopened}
    begun = (step for step, each in earlier.progress.items() if each.begun or each.status == "done")
    worked_in = {each.id for step in begun for each in earlier.lineage(step)}
    place, left, is_stale = 0, _Left(), False
    while place < len(run.agenda):
        point = run.agenda[place]
        twin = twins.of(run, point.id)
        if twin and any(each.id in undone for each in earlier.lineage(twin)):
            return
        carried: Iterable[Event | CheckNeeded] = ()
        if twin and not left.affects(run, point) and not left.may_alter(earlier, twin, point):
            if point.kind is PointKind.DO:
                carried = _step(run, point.id, earlier, twin, caller)
            elif not _differ(earlier.values(twin), _fixed_values(run, point.id)):
                ruling = rulings.get(point._replace(id=twin))
                if ruling and is_stale and (_found_nothing_due(ruling) or twin not in worked_in):
                    ruling = None  # it may rest on a step that is now to be done again
                carried = _decision(run, point, earlier, twin, ruling, caller)
        for each in carried:
            yield each
            run = each.mutate(run) if isinstance(each, Event) else run
        if run.agenda[place : place + 1] == (point,):
            left.add(run, point)
            is_stale |= bool(twin) and point.kind is PointKind.DO
            place += 1


def inherit(
    run: ProtocolRun, interrupted_steps: Iterable[tuple[ProtocolRun, str]], caller: Caller
) -> Decision:
    """An interrupted step holds the next run that has its protocol, by itself or as a part."""
    needs, ours = [], list(_frames(run, run.instances.values()))
    for earlier, step in interrupted_steps:
        is_unknown = earlier.folder == ERASED and any(
            not spec.secret for spec in earlier.protocol.params.values()
        )
        if is_unknown or not _placed(earlier, step, ours):
            continue
        state, way_on = "ended before anybody", "--from"
        if earlier.running:
            state, way_on = "was open when this one began. Nobody had then", "resume"
        reason = (
            f"{holds.named(earlier, step)} was interrupted in run {earlier.id[:8]}, which {state} "
            "said whether it took effect."
        )
        if not run.carried_from:
            reason += f" This run does all its other steps anew, where {way_on} would not."
        origin = StepRef(earlier.id, step)
        if (same := _same_step(earlier, step, run)) is None:
            reason += " It matches no step here, so an answer closes none."
            marked = dict.fromkeys(marks.left(earlier, step), origin)  # one may yet come to
            yield EffectsInherited(**caller.metadata, effects=marked)
        needs.append(holds.HoldRequest(HoldKind.INTERRUPTED, same, reason, inherited_from=origin))
    yield from holds.opened(run, needs, caller)


def done_meanwhile(run: ProtocolRun, others: Sequence[ProtocolRun], caller: Caller) -> Decision:
    """Other runs may have done some of this work, with its protocol by itself or as a part.

    A forerunner has handed on all its effects, but before 0.3.0 only those that were carried over.
    """
    line = _forerunners(run, others)
    told = {run.carried_from, *(id_ for id_, each in line.items() if each.continued_by)}
    known = {ref for each in line.values() for ref in effects.carried_into(each)}
    marked = _marked(run, (each for each in others if each.id not in told), effects.standing)
    if marked := {mark: first for mark, first in marked.items() if first not in known}:
        yield EffectsInherited(**caller.metadata, effects=marked)


def _forerunners(run: ProtocolRun, others: Iterable[ProtocolRun]) -> dict[str, ProtocolRun]:
    """The run that it continues, the one that that continues, and so on."""
    by_id, line = {each.id: each for each in others}, {}
    while run.carried_from in by_id:
        run = by_id[run.carried_from]
        line[run.id] = run
    return line


def _marked(
    run: ProtocolRun,
    others: Iterable[ProtocolRun],
    steps_of: Callable[[ProtocolRun], Iterable[tuple[str, StepRef]]],
) -> dict[str, StepRef]:
    """The marks of some steps of other runs, where those are part of the same work as this one."""
    ours = list(_frames(run, run.instances.values()))
    return {
        mark: first
        for other in others
        for step, first in steps_of(other)
        for items in _placed(other, step, ours)
        for mark in marks.left(other, step, items)
    }


def report_back(earlier: ProtocolRun, run: ProtocolRun, hold: Hold, caller: Caller) -> Decision:
    """Whoever answers the earlier run's own hold must know that this one was answered."""
    if earlier.running and hold.inherited_from and hold.answer and hold.answer.choice:
        step, choice = hold.inherited_from.step_id, hold.answer.choice
        yield ReconciledElsewhere(**caller.metadata, step=step, run_id=run.id, choice=choice)


def tell_twin(twin: ProtocolRun, run: ProtocolRun, hold: Hold, caller: Caller) -> Decision:
    """So must whoever answers for a later run that is held for the same interrupted step."""
    origin = hold.inherited_from or (run.id, hold.step_id)
    for each in twin.holds:
        if hold.answer and hold.answer.choice and each.inherited_from == origin:
            note = answered_in(run.id, hold.answer.choice)
            yield GuidanceGiven(**caller.metadata, hold_id=each.id, note=note)


def _frames(run: ProtocolRun, instances: Iterable[Instance]) -> Iterator[Frame]:
    """The run's protocol and those that these instances use, each with its known parameters."""
    yield run.protocol_id, run.params, []
    for each in instances:
        if each.kind is InstanceKind.HEADING and (uses := run.definition_of(each).uses):
            given = run.arguments_of(each.id).items()
            known = {k: v for k, v in given if "{{" not in v}
            yield run.used[uses].protocol_id, known, marks.items_around(run, each.id)


def _placed(other: ProtocolRun, step: str, ours: list[Frame]) -> list[list[str]]:
    """For each of these protocols that has the step with the same parameters, its items there."""
    items = marks.items_around(other, step)
    return [
        items[: len(items) - len(outer)] + around
        for its, old, outer in _frames(other, other.lineage(step))
        for id_, new, around in ours
        if its == id_ and not _differ(old, new)
    ]


def _differ(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    return any(old[name] != new[name] for name in old.keys() & new.keys())


def _step(
    run: ProtocolRun, step: str, earlier: ProtocolRun, twin: str, caller: Caller
) -> Iterator[Event | CheckNeeded]:
    before, spec = earlier.progress_of(twin), run.spec(step)
    was_closed = before.status is StepStatus.DONE or before.skip_cause is SkipCause.ALREADY_DONE
    was_closed |= any(d.step_id == twin and d.kind == "not_applicable" for d in earlier.deviations)
    given = before.outputs if was_closed else outputs.written(earlier, twin)
    if not (was_closed or execution.has_succeeded(earlier, twin)) or spec != earlier.spec(twin):
        return
    if _differ(earlier.values(twin), run.values(step) | given):
        return
    if not was_closed and given.keys() != spec.outputs.keys():
        return
    pinned = yield from _pinned(run, earlier, twin, caller)
    if pinned is None:
        return
    evidence = before.evidence if was_closed else execution.evidence_of(earlier, twin)
    if spec.check:
        need = CheckNeeded(earlier.id, twin, outputs=tuple(given.items()))
        if need not in caller.checks:
            yield need
        elif result := caller.checks[need]:
            yield proof.check_ran(step, result, caller)
            evidence = result.evidence if result.outcome is Outcome.SUCCEEDED else None
        else:
            return
    elif before.status is StepStatus.FAILED:
        return  # somebody found it wrong, whatever its command said
    if evidence:
        note = f"Carried over from run {earlier.id[:8]}"
        closer = before.closed_by or earlier.user
        yield StepClosed(
            **caller.metadata,
            step=step,
            status=before.status if was_closed else StepStatus.DONE,
            skip_cause=before.skip_cause if was_closed else None,
            evidence=evidence,
            validation=f"{note}: {before.validation}" if was_closed else f"{note}.",
            summary=before.summary,
            artifacts=before.artifacts,
            outputs=given,
            ran_on=earlier.ran_on.get(twin),
            carried=before.carried
            or Carried(
                run_id=earlier.id,
                step=twin,
                closed_by=closer,
                approved_by=earlier.approvers_of(twin),
                pinned=pinned,
            ),
        )


def _pinned(
    run: ProtocolRun, earlier: ProtocolRun, twin: str, caller: Caller
) -> Generator[CheckNeeded, None, str | None]:
    """A digest of the files that the step's approval covered, or None if anything has changed."""
    carried = earlier.progress_of(twin).carried
    pinned = carried.pinned if carried else ""
    for hold in (h for h in earlier.granted.get(twin, ()) if h.kind is HoldKind.CONFIRMATION):
        if hold.folder != run.folder or _differ(hold.fields, run.fields):
            return None
        pinned = derived_id(hold.pins) if hold.pins else ""
    if not (approvals.terms(earlier, twin).pins and earlier.approvers_of(twin)):
        return pinned
    if (need := CheckNeeded(earlier.id, twin, "pins")) not in caller.checks:
        yield need
        return pinned
    now = caller.checks[need]
    return pinned if now and derived_id(now.output) == pinned else None


def _decision(
    run: ProtocolRun,
    point: Point,
    earlier: ProtocolRun,
    twin: str,
    ruling: Ruling | None,
    caller: Caller,
) -> Iterator[Event | CheckNeeded]:
    items = earlier.items_of(earlier.instances[twin])
    if ruling and run.condition_at(point) == earlier.condition_at(ruling.point):
        if _has_other_inputs(run, point, earlier, ruling, caller):
            return
        if _found_nothing_due(ruling) and isinstance(run.condition_at(point), CheckCondition):
            need = CheckNeeded(earlier.id, twin, "until" if ruling.holds else "if")
            if need not in caller.checks:
                yield need
            elif not (now := caller.checks[need]) or flow.answer_of(now) != ruling.holds:
                return
        reason = f"Carried over from run {earlier.id[:8]}: {ruling.reason}"
        yield from flow.decided(run, point, ruling.holds, ruling.evidence, reason, caller)
    elif point.kind is PointKind.LIST:
        if items and run.spec(point.id).for_each == earlier.spec(twin).for_each:
            yield from flow.listed(run, point.id, items, caller)
    elif point.kind is PointKind.ENTER and twin in earlier.arguments:
        with suppress(Refused):  # the run is held for that when it gets there
            params = flow.arguments(run, point.id)
            if not _differ(earlier.arguments[twin], params):
                yield flow.entered(run, point.id, params, caller)


def _found_nothing_due(ruling: Ruling) -> bool:
    return ruling.holds == (ruling.point.kind is PointKind.UNTIL)


def _has_other_inputs(
    run: ProtocolRun, point: Point, earlier: ProtocolRun, ruling: Ruling, caller: Caller
) -> bool:
    """Whether its words now read otherwise, or the engine no longer finds the same answer."""
    condition = run.condition_at(point)
    has_led_to_a_pass = point.kind is PointKind.UNTIL and not ruling.holds
    if has_led_to_a_pass or isinstance(condition, CheckCondition):
        return False
    if isinstance(condition, str):
        return run.fill(condition, point.id) != earlier.fill(condition, ruling.point.id)
    if any(outputs.holds_for_unset(run, point)):
        return True
    now = next(iter(flow.tested(run, point, caller)))
    return not (isinstance(now, ConditionDecided) and now.holds == ruling.holds)


def _fixed_values(run: ProtocolRun, step: str) -> dict[str, str]:
    """Outputs are left out, as a step inside may have given them anew since the decision."""
    changing = run.declared.outputs.get(run.instances[step].source, ())
    return {name: value for name, value in run.values(step).items() if name not in changing}


def _is_unlisted(run: ProtocolRun, step: str) -> bool:
    passes = (each for each in run.lineage(step) if each.pass_number)
    return any(each.item is None and run.definition_of(each).for_each for each in passes)


def _same_step(earlier: ProtocolRun, step: str, run: ProtocolRun) -> str | None:
    """The protocol may have been edited in between."""
    if earlier.instances[step].in_rollback:
        return None
    old, values, twins = earlier.spec(step), earlier.values(step), _Twins(earlier)
    steps = [
        each
        for each in run.open_steps
        if not _is_unlisted(run, each) and not _differ(values, run.values(each))
    ]
    by_place = [each for each in steps if twins.of(run, each) == step]
    by_title = [each for each in steps if run.spec(each).title == old.title]
    by_command = [each for each in steps if old.run and run.spec(each).run == old.run]
    return next((found[0] for found in (by_place, by_title, by_command) if len(found) == 1), None)


class _Left:
    """What was not carried over, and so is for the new run to do or to decide."""

    def __init__(self) -> None:
        self._outputs: set[str] = set()
        self._undecided: set[str | None] = set()
        self._unfinished: set[str] = set()
        self._has_work = False

    def add(self, run: ProtocolRun, point: Point) -> None:
        instance = run.instances[point.id]
        self._unfinished.update(each.id for each in run.lineage(point.id))
        if point.kind is PointKind.DO:
            self._outputs.update(run.spec(point.id).outputs)
            self._has_work = True
        else:  # whether a later option is taken depends on this one
            self._undecided.add(instance.parent if instance.is_option else instance.id)

    def affects(self, run: ProtocolRun, point: Point) -> bool:
        """An `until` and a used protocol's post-checks are about the steps before them."""
        instance = run.instances[point.id]
        return (
            (point.kind is PointKind.UNTIL and point.id in self._unfinished)
            or (instance.only_verifies and instance.frame in self._unfinished)
            or any(each.id in self._undecided for each in run.lineage(point.id))
            or any(use.is_to(name) for name in self._outputs for use in outputs.uses(run, point))
        )

    def may_alter(self, earlier: ProtocolRun, twin: str, point: Point) -> bool:
        """Whether it may change what a step was approved for, waited for or could read."""
        if point.kind is PointKind.DO:
            spec = earlier.spec(twin)
            if self._has_work and (spec.wait or approvals.terms(earlier, twin).pins):
                return True
            sees_all = bool(spec.run or spec.check or spec.approval)
        else:
            sees_all = point.kind is PointKind.IF and isinstance(
                earlier.spec(twin).if_, CheckCondition
            )
        return sees_all and bool(self._outputs and self._outputs & earlier.values(twin).keys())


class _Twins:
    """Finds an instance in an earlier run by the titles that lead to it, as numbers may move.

    Once a namesake has come or gone, nobody knows which of them is which.
    """

    def __init__(self, earlier: ProtocolRun) -> None:
        self._namesakes: dict[tuple[str, str, tuple[str | int, ...]], list[Rank]] = {}
        forward = (each.id for each in earlier.instances.values() if not each.in_rollback)
        self._ids = {self._key(earlier, id_): id_ for id_ in forward}  # a redo replaces the first

    def of(self, run: ProtocolRun, step: str) -> str | None:
        return self._ids.get(self._key(run, step))

    def _key(self, run: ProtocolRun, step: str) -> Key:
        return run.instances[step].only_verifies, tuple(
            (run.definition_of(each).title, self._rank(run, each), each.pass_number)
            for each in run.lineage(step)
        )

    def _rank(self, run: ProtocolRun, instance: Instance) -> Rank:
        *holder, number = instance.path
        place = (run.id, instance.source, (*holder,))
        if place not in self._namesakes:
            titles = [sibling.title for sibling in run.siblings_of(instance)]
            seen, total = Counter[str](), Counter(titles)
            ranks = self._namesakes[place] = []
            for title in titles:
                ranks.append((seen[title], total[title]))
                seen[title] += 1
        return self._namesakes[place][int(number)]
