"""Whether a run vouches for a commit, so that a pipeline can demand one that does.

Throughout, `runs` has the run that is asked about, and then those that it continues.
"""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from itertools import accumulate, dropwhile, takewhile
from typing import NamedTuple

from bythebook.domain.checkouts import HEAD, Checkout, pin
from bythebook.domain.documents import CheckCondition
from bythebook.domain.events import ERASED
from bythebook.domain.four_eyes import is_one_of
from bythebook.domain.guard.holds import CallHold
from bythebook.domain.progress import Evidence, SkipCause, StepStatus
from bythebook.domain.run import approvals, contents, execution
from bythebook.domain.run.state import HoldKind, ProtocolRun, RunStatus
from bythebook.domain.text import counted


class Shown(Enum):
    """What the approver of something that pins HEAD was shown."""

    CLEAN = auto()  # these three are of the commit that is asked about
    DIRTY = auto()
    COMMIT_ALONE = auto()
    OTHER = auto()
    ERASED = auto()


_FALLS_SHORT = {
    Shown.DIRTY: "was given with uncommitted changes in the tree",
    Shown.OTHER: "does not show this commit",
    Shown.ERASED: "what it showed has been erased",
}


class Approved(NamedTuple):
    what: str
    by: tuple[str, ...]
    shown: Shown | None  # None unless it pins HEAD


def approved_in(runs: list[ProtocolRun], used: Iterable[CallHold], commit: str) -> list[Approved]:
    """The last approval of each step as it is written, and of each rule's calls."""
    meanings = {
        pin(commit, True): Shown.CLEAN,
        pin(commit, False): Shown.DIRTY,
        pin(commit, None): Shown.COMMIT_ALONE,
        ERASED: Shown.ERASED,
    }

    def shown(pinned: tuple[str, ...], lines: str | None) -> Shown | None:
        first = (lines or "").partition("\n")[0]
        return meanings.get(first, Shown.OTHER) if HEAD in pinned else None

    run = runs[0]
    last: dict[object, Approved] = {}
    for step in filter(run.approvers_of, run.instances):
        where, there = _where_done(runs, step)
        given = (h.pins for h in where.granted.get(there, ()) if h.kind is HoldKind.CONFIRMATION)
        seen = shown(approvals.terms(run, step).pins, next(given, None))
        last[run.instances[step].path] = Approved(f"step {step}", run.approvers_of(step), seen)
    for hold in used:
        seen = shown(hold.approval.pins, hold.pins)
        last[hold.rule] = Approved(f"a call under {hold.rule}", hold.approvers, seen)
    return list(last.values())


def lacking(
    runs: list[ProtocolRun],
    commit: str,
    approved: list[Approved],
    unheeded: int,
    other_approver: bool,
) -> Iterator[str]:
    """`unheeded` counts the calls that were made although a rule was against them."""
    run = runs[0]
    if run.status is not RunStatus.DONE:
        yield f"It is not done: it is {run.status}."
    elif not (run.finished_on and run.finished_on.clean):
        yield (
            "Its tree was not clean: when it finished, there were uncommitted changes, or files "
            "that git was told not to look at."
        )
    elif outdated := _outdated(run, run.finished_on.content):
        yield (
            f"Its files changed after this was proven: {contents.listed(run, outdated)}. Prove "
            "what is committed, and have git ignore what the steps make."
        )
    yield from (
        f"It carries over work from run {each.id[:8]}, which was not seen both to begin and to "
        "stop at this commit with a clean tree. Start a fresh run."
        for each in _carried_from(runs)
        if not (_is_at(each.started_on, commit) and _is_at(each.stopped_on, commit))
    )
    if run.deviations:
        steps = ", ".join(each.step_id for each in run.deviations)
        yield f"It has {counted(len(run.deviations), 'deviation')}, at {steps}."
    if not all(_was_watched(each) for each in runs if each.declared.needs_watching):
        yield "Its locks were not watched: no host reported the agent's tool calls."
    if unheeded:
        yield f"Its locks did not hold: {counted(unheeded, 'call')} went against a rule."
    for what, _, shown in approved:
        if shown in _FALLS_SHORT:
            yield f"The approval of {what} pins HEAD, and {_FALLS_SHORT[shown]}."
    involved = [who for each in runs for who in each.involved]
    deciding = [each for each in approved if each.shown] or approved
    if other_approver and all(is_one_of(who, involved) for each in deciding for who in each.by):
        yield "It has no approver other than those who asked for it or worked on it."


def not_proven(runs: list[ProtocolRun], commit: str, approved: list[Approved]) -> Iterator[str]:
    """What a reader might take a pass to mean, and the record does not show."""
    run = runs[0]
    yield from _maybe_elsewhere(run, commit)
    for each in _carried_from(runs):
        yield f"That the tree did not change between the start and the stop of run {each.id[:8]}."
    if early := _done_early(runs):
        names = contents.listed(run, early)
        yield f"That the steps were done in their order. This came before its turn: {names}."
    yield from _only_said(runs)
    if run.finished_on and run.finished_on.reported:
        yield "That the work was done on this commit, and watched. That is its client's word."
    if any(each.declared.needs_watching for each in runs):
        calls = counted(sum(each.calls for each in runs), "call")
        yield f"That its host watched throughout. It reported {calls}, and may have missed others."
    for what, _, shown in approved:
        if shown is Shown.COMMIT_ALONE:
            yield f"That the tree was clean for {what}. Its approval pins only the commit."
    for each in runs:
        if each.folder == ERASED:
            yield f"What was written in run {each.id[:8]}. Its text has been erased."


def _outdated(run: ProtocolRun, content: str | None) -> list[str]:
    """The steps that had to be proven on the commit's content, and were not.

    Those are the last one, and any since the folder first held that content: a later step must
    not hide that a change was tested and then taken back. Post-checks, and what follows the last
    approval that pins HEAD, may look only at the outside world, so they count only if alone.
    """
    proven = contents.proven_on(run)
    approved = filter(run.approvers_of, run.step_ids)
    pinned = [step for step in approved if HEAD in approvals.terms(run, step).pins]
    early = set(takewhile(lambda step: step not in pinned[-1:], run.step_ids))
    steps = [step for step in proven if step in early] or list(proven)
    began_so = run.started_on is not None and run.started_on.content == content
    since = dropwhile(lambda step: not began_so and content not in proven[step], steps)
    return [step for step in list(since) or steps[-1:] if proven[step][-1] != content]


def _maybe_elsewhere(run: ProtocolRun, commit: str) -> Iterator[str]:
    """What was proven on other content, or done before the folder was seen to hold this."""
    content, proven = run.finished_on.content if run.finished_on else None, contents.proven_on(run)
    if steps := contents.proven_elsewhere(run, content):
        names = contents.listed(run, steps)
        yield f"That what was proven on other content holds for this commit: {names}."
    early = takewhile(lambda step: content not in proven.get(step, ()), run.step_ids)
    unseen = [s for s in early if s not in proven and run.progress_of(s).status is StepStatus.DONE]
    if unseen and not _is_at(run.started_on, commit):
        names, start = contents.listed(run, unseen), run.started_on or "no known commit"
        yield f"That this was done on the commit: {names}. The run began at {start}."


def claimed(run: ProtocolRun) -> Iterator[str]:
    """What never had more behind it than somebody's word."""
    said = [step for step in run.step_ids if run.progress_of(step).evidence is Evidence.CLAIMED]
    left_out = [s for s in said if run.progress_of(s).skip_cause is SkipCause.NOT_APPLICABLE]
    if done := [step for step in said if step not in left_out and not run.spec(step).run]:
        yield f"That this was done: {contents.listed(run, done)}. Somebody said so."
    if left_out:
        yield f"That this did not apply: {contents.listed(run, left_out)}. Somebody said so."


def _done_early(runs: list[ProtocolRun]) -> list[str]:
    """The steps that were carried over from before one that now precedes them."""
    run, ages = runs[0], {each.id: -age for age, each in enumerate(runs)}
    done = [step for step in run.step_ids if run.progress_of(step).status is StepStatus.DONE]
    origins = (_where_done(runs, step) for step in done)
    times = [(ages[where.id], where.numbers.get(there, 0)) for where, there in origins]
    timed = zip(done, times, accumulate(times, max), strict=True)
    return [step for step, time, latest in timed if time < latest and run.progress[step].carried]


def _only_said(runs: list[ProtocolRun]) -> Iterator[str]:
    """Where somebody's word stands in for a command."""
    run = runs[0]
    for step in run.step_ids:
        spec, progress = run.spec(step), run.progress_of(step)
        is_done = progress.status == "done" or progress.skip_cause is SkipCause.ALREADY_DONE
        if spec.run and is_done and not execution.has_succeeded(*_where_done(runs, step)):
            yield f"That the command of step {step} succeeded. Somebody said that it was done."
    for ruling in run.rulings:
        is_checked = isinstance(run.condition_at(ruling.point), CheckCondition)
        if is_checked and ruling.evidence is Evidence.CLAIMED:
            yield f"The condition of step {ruling.point.id}. Somebody answered for its check."


def _where_done(runs: list[ProtocolRun], step: str) -> tuple[ProtocolRun, str]:
    if carried := runs[0].progress_of(step).carried:
        return next(each for each in runs if each.id == carried.run_id), carried.step
    return runs[0], step


def _carried_from(runs: list[ProtocolRun]) -> list[ProtocolRun]:
    """A decision does not say where it was first made, so any may have been carried over."""
    sources = {each.carried.run_id for each in runs[0].progress.values() if each.carried}
    return [run for run in runs[1:] if run.id in sources or run.rulings]


def _is_at(seen: Checkout | None, commit: str) -> bool:
    return seen is not None and seen.commit == commit and bool(seen.clean)


def _was_watched(run: ProtocolRun) -> bool:
    """A host that watches reports some call, if the agent does a step that unlocks one."""
    done = (s for s, it in run.progress.items() if it.status is StepStatus.DONE and not it.carried)
    calls_were_due = any(any(run.unlocks(step)) and not run.spec(step).run for step in done)
    return run.watched and bool(run.calls or not calls_were_due)
