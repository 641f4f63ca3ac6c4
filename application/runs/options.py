"""What the rules would let one person do, so that a page offers nothing that can only fail."""

from collections.abc import Callable
from typing import NamedTuple

from bythebook import lookup
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.run import answers, approvals
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun
from bythebook.projections.views import Hold, Run, hold_view
from bythebook.runs import attention


class Asked(NamedTuple):
    """An open hold, as it is put to one person."""

    hold: Hold
    barred: dict[str, str]  # the choices that are not theirs, each with the reason

    @property
    def names_them(self) -> bool:
        """Whether the approval is asked of them, by name or through a group."""
        return bool(self.hold.by) and not self.barred


class Inbox(NamedTuple):
    holds: list[Asked]  # first those that name the person, last those that bar them; oldest first
    damaged: list[BrokenChain]


class Options(NamedTuple):
    holds: list[Asked]
    waivable: set[str]
    runs_commands: bool


def inbox(dispatcher: Dispatcher) -> Inbox:
    attention.see_to_all(dispatcher)
    caller, damaged = _caller(dispatcher), list[BrokenChain]()
    runs = lookup.held_runs(dispatcher.repository, damaged.append)
    holds = [each for run in runs for each in _asked(run, caller)]
    return Inbox(sorted(holds, key=lambda it: (not it.names_them, bool(it.barred))), damaged)


def in_run(dispatcher: Dispatcher, run_id: str) -> Options:
    run, caller = dispatcher.read_run(run_id), _caller(dispatcher)
    steps = filter(run.is_open, (*run.step_ids, *run.post_check_ids))
    waivable = {s for s in steps if not _objection(approvals.require_approver, run, s, caller)}
    return Options(_asked(run, caller), waivable, dispatcher.runs_commands_of(run))


def as_it_was(run: Run) -> Options:
    """Nothing can be done about the past."""
    return Options([Asked(hold, {}) for hold in run.holds], set(), False)


def _caller(dispatcher: Dispatcher) -> Caller:
    groups = dispatcher.repository.read(GROUPS, GROUPS_ID).of(dispatcher.user)
    return Caller(dispatcher.metadata(), four_eyes=dispatcher.policy.four_eyes, groups=groups)


def _asked(run: ProtocolRun, caller: Caller) -> list[Asked]:
    found = []
    for hold in run.holds:
        why = {c: _objection(answers.allowed, run, hold, c, caller) for c in run.choices(hold)}
        found.append(Asked(hold_view(run, hold), {c: text for c, text in why.items() if text}))
    return found


def _objection(rule: Callable[..., object], *given: object) -> str | None:
    try:
        rule(*given)
    except Refused as refusal:
        return refusal.message
    return None
