"""Whether a run vouches for a commit, so that a pipeline can demand one that does."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bythebook.domain.checkouts import HEAD, pin
from bythebook.domain.four_eyes import is_one_of
from bythebook.domain.guard.holds import CallHold
from bythebook.domain.run import approvals
from bythebook.domain.run.state import HoldKind, ProtocolRun, RunStatus
from bythebook.domain.text import counted


class Approved(NamedTuple):
    what: str
    by: tuple[str, ...]
    covers_commit: bool | None  # None unless it pins HEAD


def approved_in(run: ProtocolRun, used: Iterable[CallHold], commit: str) -> list[Approved]:
    """The last approval of each step as it is written, and of each rule's calls."""

    def covers(pinned: tuple[str, ...], shown: str | None) -> bool | None:
        return pin(commit) in (shown or "").splitlines() if HEAD in pinned else None

    last: dict[object, Approved] = {}
    for step in filter(run.approvers_of, run.instances):
        given = (h for h in run.granted.get(step, ()) if h.kind is HoldKind.CONFIRMATION)
        covered = covers(approvals.terms(run, step).pins, next((h.pins for h in given), None))
        last[run.instances[step].path] = Approved(f"step {step}", run.approvers_of(step), covered)
    for hold in used:
        covered = covers(hold.approval.pins, hold.pins)
        last[hold.rule] = Approved(f"a call under {hold.rule}", hold.approvers, covered)
    return list(last.values())


def lacking(
    runs: list[ProtocolRun], approved: list[Approved], unheeded: int, other_approver: bool
) -> Iterator[str]:
    """Of the first of `runs`. The rest are those that it was carried over from.

    `unheeded` counts the calls that were made although a rule was against them.
    """
    run = runs[0]
    if run.status is not RunStatus.DONE:
        yield f"It is not done: it is {run.status}."
    elif not (run.finished_on and run.finished_on.clean):
        yield "Its tree was not clean: there were uncommitted changes when it finished."
    if run.deviations:
        steps = ", ".join(each.step_id for each in run.deviations)
        yield f"It has {counted(len(run.deviations), 'deviation')}, at {steps}."
    if any(each.declared.needs_watching and not each.watched for each in runs):
        yield "Its locks were not watched: no host reported the agent's tool calls."
    if unheeded:
        yield f"Its locks did not hold: {counted(unheeded, 'call')} went against a rule."
    for each in approved:
        if each.covers_commit is False:
            yield f"The approval of {each.what} pins HEAD, and does not show this commit."
    involved = [who for each in runs for who in each.involved]
    if other_approver and all(is_one_of(who, involved) for each in approved for who in each.by):
        yield "It has no approver other than those who asked for it or worked on it."
