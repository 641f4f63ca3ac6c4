"""What the rules would let one person do, so that a page offers nothing that can only fail."""

from collections.abc import Callable, Iterable
from functools import partial
from heapq import merge
from typing import NamedTuple

from bythebook import lookup
from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.domain.errors import BrokenChain, Refused, stop_at
from bythebook.domain.guard import holds as call_rules
from bythebook.domain.run import answers, approvals
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun
from bythebook.guard import holds as call_holds
from bythebook.projections import calls
from bythebook.projections.tables import HoldRow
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
    not_begun: list[str]  # the steps in hand that have an undo, which is owed once they are begun


def inbox(dispatcher: Dispatcher) -> Inbox:
    damaged = list[BrokenChain]()
    holds = sorted(
        open_holds(dispatcher, damaged.append), key=lambda it: (not it.names_them, bool(it.barred))
    )
    return Inbox(holds, damaged)


def open_holds(
    dispatcher: Dispatcher, on_damage: Callable[[BrokenChain], None] = stop_at
) -> list[Asked]:
    """Of runs and of single calls, oldest first. An approver has only those that ask for them."""
    attention.see_to_all(dispatcher)
    caller, sees_all = dispatcher.approver(), dispatcher.policy.sees_all_runs
    runs = lookup.held_runs(dispatcher.repository, on_damage)
    of_runs = [
        it for run in runs for it in _asked(run, caller) if sees_all or caller.is_among(it.hold.by)
    ]
    of_calls = _put_calls(dispatcher, call_holds.open_holds(dispatcher), caller)
    return list(merge(of_runs, of_calls, key=lambda it: it.hold.opened_at))


def of_call(dispatcher: Dispatcher, hold_id: str) -> Asked:
    """Open or not."""
    row = lookup.by_id(dispatcher.repository, HoldRow, hold_id, "hold", where=[("id = run_id",)])
    hold = call_holds.up_to_date(dispatcher, row.id)
    for asked in _put_calls(dispatcher, [hold], dispatcher.approver()):
        return asked
    raise lookup.no_such("hold", hold_id)


def calls_held_in(dispatcher: Dispatcher, run_id: str) -> list[Asked]:
    waiting = call_holds.open_holds(dispatcher) if dispatcher.read_run(run_id).calls else ()
    its_own = [each for each in waiting if each.run_id == run_id]
    return _put_calls(dispatcher, its_own, dispatcher.approver())


def in_run(dispatcher: Dispatcher, run_id: str) -> Options:
    run, caller = dispatcher.read_run(run_id), dispatcher.approver()
    steps = filter(run.is_open, (*run.step_ids, *run.post_check_ids))
    waivable = {s for s in steps if not _objection(approvals.require_approver, run, s, caller)}
    not_begun = [
        step
        for step in ([] if run.rollback else run.current)
        if not (run.spec(step).run or run.progress_of(step).begun)
        if any(run.definition_of(each).undo for each in run.lineage(step))
    ]
    return Options(_asked(run, caller), waivable, dispatcher.runs_commands_of(run), not_begun)


def as_it_was(run: Run) -> Options:
    """Nothing can be done about the past."""
    return Options([Asked(hold, {}) for hold in run.holds], set(), False, [])


def _asked(run: ProtocolRun, caller: Caller) -> list[Asked]:
    return [_put(hold_view(run, it), partial(answers.allowed, run, it), caller) for it in run.holds]


def _put_calls(
    dispatcher: Dispatcher, holds: Iterable[call_rules.CallHold], caller: Caller
) -> list[Asked]:
    return [
        _put(calls.hold_view(hold), partial(call_rules.allowed, hold), caller)
        for hold in holds
        if dispatcher.policy.sees_all_runs or call_rules.is_asked(hold, caller)
    ]


def _put(hold: Hold, allowed: Callable[[str, Caller], object], caller: Caller) -> Asked:
    why = {choice: _objection(allowed, choice, caller) for choice in hold.choices}
    return Asked(hold, {choice: text for choice, text in why.items() if text})


def _objection(rule: Callable[..., object], *given: object) -> str | None:
    try:
        rule(*given)
    except Refused as refusal:
        return refusal.message
    return None
