"""Runs and holds in every session, and what only a person with authority does to them."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import BeforeValidator, Field

from bythebook.dispatch.dispatcher import Command, Dispatcher, RunCommand, Transaction
from bythebook.dispatch.operation import Id, Name, Operation, RequestId, Text, Verbatim
from bythebook.domain import groups, limits, roles
from bythebook.domain.errors import Refused
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.plan import rules
from bythebook.domain.plan.events import RunMovedAway
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.roles import ROLES, ROLES_ID, Policy
from bythebook.domain.run import answers, ending, starting, steps
from bythebook.domain.run.events import HoldAnswered
from bythebook.domain.run.state import RUN
from bythebook.projections.tables import HoldRow
from bythebook.projections.views import Hold, Run, hold_view
from bythebook.runs import attention, lookup
from bythebook.sessions.planning import Outputs


class GetRun(Operation):
    run_id: Id

    def handle(self, dispatcher: Dispatcher) -> Run:
        run_id = dispatcher.run_id(self.run_id)
        attention.see_to(dispatcher, dispatcher.read_run(run_id))
        return dispatcher.repository.view(lambda uow: lookup.view_of(uow, run_id))


class RecentRuns(Operation):
    """The newest runs, whole. An agent is given its own person's only."""

    limit: int = lookup.DEFAULT_PAGE

    def handle(self, dispatcher: Dispatcher) -> list[Run]:
        attention.see_to_all(dispatcher)
        return lookup.newest(dispatcher.repository, dispatcher.visible_runs(), self.limit)


class ListHolds(Operation):
    """Those that are open, oldest first."""

    def handle(self, dispatcher: Dispatcher) -> list[Hold]:
        attention.see_to_all(dispatcher)
        return lookup.open_holds(dispatcher.repository)


class AnswerHold(RunCommand):
    """A note with no choice is kept as guidance, and the hold stays open."""

    run_id: str = Field(default="", exclude=True)
    hold_id: Id
    choice: str | None = None
    note: Annotated[str | None, Text("note")] = None
    outputs: Outputs = None
    request_id: RequestId = None

    def prepare(self, dispatcher: Dispatcher) -> Self:
        row = lookup.by_id(dispatcher.repository, HoldRow, self.hold_id, "hold")
        found = {"run_id": row.run_id, "hold_id": row.id, "note": self.note or ""}
        return self.model_copy(update=found)

    def decide(self, tx: Transaction) -> None:
        if (hold := tx.run.hold(self.hold_id)) is None:
            raise Refused("no_such_hold", f"Run {self.run_id[:8]} has no hold {self.hold_id[:8]}.")
        note, outputs = self.note or "", self.outputs or {}
        tx.record(answers.answer(tx.run, hold, self.choice, note, tx.approver, outputs))

    def reply(self, tx: Transaction) -> Hold:
        hold = tx.run.hold(self.hold_id)
        assert hold
        return hold_view(tx.run, hold)


class RunChange(RunCommand):
    request_id: RequestId = None

    def reply(self, tx: Transaction) -> Run:
        return lookup.view_of(tx.uow, self.run_id)


class CancelRun(RunChange):
    """Ends a run in any session, and its command if one is running. It undoes nothing."""

    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.cancel(tx.run, self.reason, tx.caller))


class FailRun(RunChange):
    """Fails a run in any session. One that owes undos stays open until they are done."""

    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(ending.fail(tx.run, self.reason, tx.caller))


class AddNote(RunChange):
    """A remark or a correction, also after the end. It changes no outcome."""

    text: Annotated[str, Text("note")]

    def decide(self, tx: Transaction) -> None:
        tx.record(steps.note(self.text, tx.caller))


class Move(RunChange):
    """Names the folder that the run's commands run in from now on."""

    folder: Annotated[str, Verbatim("folder")]

    def decide(self, tx: Transaction) -> None:
        tx.record(answers.move(tx.run, self.folder, tx.caller))


class Waive(RunChange):
    """Excuses a step (2 or "s2") or a post-check ("p1")."""

    step: str | int
    reason: Annotated[str, Text("reason")]

    def decide(self, tx: Transaction) -> None:
        tx.record(steps.waive(tx.run, str(self.step), self.reason, tx.approver))


class HandOver(RunChange):
    """Moves an open run to a session of `user`, or of whoever has it now."""

    session: Annotated[str, Name("session id")]
    user: Annotated[str | None, Name("user")] = None
    scratchpad: bool = False

    def decide(self, tx: Transaction) -> None:
        from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id, write

        uow, run = tx.uow, tx.run
        moved = tx.record(starting.hand_over(run, self.user or run.user, self.session, tx.caller))
        old, new = plan_id(run.user, run.session), plan_id(moved.user, self.session)
        plan = uow.get(PLAN, new)
        running = uow.get(RUN, plan.run_id) if plan.run_id else None
        rules.require_no_run(running, f"Session {self.session}")
        uow.record(PLAN, old, [RunMovedAway(**tx.metadata)])
        uow.record(PLAN, new, rules.insert(plan, moved, None, tx.metadata))
        if self.scratchpad:
            theirs, ours = (uow.get(SCRATCHPAD, scratchpad_id(id_)) for id_ in (new, old))
            text = "\n".join(filter(None, [theirs.text, ours.text]))
            uow.record(SCRATCHPAD, scratchpad_id(new), write(theirs, text, tx.metadata))


class SetField(RunCommand):
    """Gives a run a value that it waits for. The next sweep wakes it."""

    field: Annotated[str, BeforeValidator(limits.field)]
    value: Annotated[str, Verbatim("field's value")]

    def decide(self, tx: Transaction) -> None:
        tx.record(answers.set_field(tx.run, self.field, self.value, tx.caller))


class Wake(RunCommand):
    def decide(self, tx: Transaction) -> None:
        tx.record(answers.wake(tx.run, tx.caller))


class Sweep(Operation):
    """Releases the waits whose field is now set. Listing the holds sees to all else that is due."""

    def handle(self, dispatcher: Dispatcher) -> int:
        waiting = {hold.run_id: None for hold in dispatcher.send(ListHolds()) if hold.field}
        events = (e for id_ in waiting for _, e in dispatcher.commit(Wake(run_id=id_)).uow.events)
        return sum(isinstance(event, HoldAnswered) for event in events)


class ListRoles(Operation):
    """Whether steps with each role may run commands."""

    def handle(self, dispatcher: Dispatcher) -> dict[str, Policy]:
        return dict(dispatcher.repository.read(ROLES, ROLES_ID).policies)


class SetRole(Command):
    role: Annotated[str, Name("role")]
    policy: str

    def decide(self, tx: Transaction) -> None:
        known = tx.uow.get(ROLES, ROLES_ID)
        tx.uow.record(ROLES, ROLES_ID, roles.set_policy(known, self.role, self.policy, tx.metadata))


class ListGroups(Operation):
    """The people in each group that an approval can name as `@group`."""

    def handle(self, dispatcher: Dispatcher) -> dict[str, list[str]]:
        known = dispatcher.repository.read(GROUPS, GROUPS_ID)
        return {name: list(people) for name, people in known.members.items() if people}


class ChangeGroup(Command):
    group: Annotated[str, Name("group")]
    add: Sequence[Annotated[str, Name("person's name")]] = ()
    remove: Sequence[Annotated[str, Name("person's name")]] = ()

    def decide(self, tx: Transaction) -> None:
        known = tx.uow.get(GROUPS, GROUPS_ID)
        changed = groups.change(known, self.group, self.add, self.remove, tx.caller)
        tx.uow.record(GROUPS, GROUPS_ID, changed)
