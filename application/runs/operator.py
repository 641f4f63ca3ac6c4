"""Runs and holds in every session, and what only a person with authority does to them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator

from bythebook import lookup
from bythebook.dispatch import (
    ALL_BUT_APPROVERS,
    OPERATORS,
    READERS,
    WORKERS,
    Facade,
    Id,
    Name,
    Reason,
    RequestId,
    Sent,
    Text,
    Transaction,
    Verbatim,
    checkouts,
    operation,
)
from bythebook.dispatch.arguments import Outputs
from bythebook.dispatch.policy import ANSWERERS, HOLD_READERS, RUN_READERS
from bythebook.domain import groups, limits, roles
from bythebook.domain.errors import Refused
from bythebook.domain.events import Decision
from bythebook.domain.four_eyes import ACT, ACTS_ID, Request
from bythebook.domain.groups import GROUPS, GROUPS_ID
from bythebook.domain.plan import rules
from bythebook.domain.plan.state import PLAN, plan_id
from bythebook.domain.roles import ROLES, ROLES_ID, RolePolicy
from bythebook.domain.run import answers, ending, starting, steps
from bythebook.domain.run.events import HoldAnswered
from bythebook.domain.run.state import RUN, HoldKind
from bythebook.domain.scratchpad import SCRATCHPAD, scratchpad_id, write
from bythebook.guard import holds as call_holds
from bythebook.projections.tables import HoldRow
from bythebook.projections.views import Hold, Run, hold_view
from bythebook.runs import attention, options

Folder = Annotated[
    str | os.PathLike[str],
    Sent(lambda _, path: str(Path(path).absolute()), Annotated[str, Verbatim("folder")]),
]
People = Sequence[Annotated[str, Name("person's name")]]


def _hold_order(hold: Hold) -> str:
    """Those that opened together go by their steps, with an approval before a permission."""
    place = f"{hold.run_id}{hold.step_id or '':>6}{hold.kind}"
    return lookup.in_time(hold.opened_at, place + hold.id)


class Operator(Facade):
    """Ids may be shortened."""

    @operation("GET /runs/{run_id}", RUN_READERS, name="get_run")
    def run(self, run_id: Id) -> Run:
        here, run_id = self._here, self._here.run_id(run_id)
        attention.see_to(here, here.read_run(run_id))
        return here.repository.view(lambda uow: lookup.view_of(uow, run_id))

    @operation("GET /recent-runs", ALL_BUT_APPROVERS, name="recent_runs")
    def runs(self, limit: int = lookup.DEFAULT_PAGE) -> list[Run]:
        """Newest first. An agent's token is given its own person's only."""
        attention.see_to_all(self._here)
        return lookup.newest(self._here.repository, self._here.visible_runs(), limit)

    @operation("GET /holds", HOLD_READERS, name="list_holds", order=_hold_order)
    def holds(self) -> list[Hold]:
        """Those that are open, oldest first."""
        return [each.hold for each in options.open_holds(self._here)]

    @operation("GET /requests", READERS, name="list_requests")
    def requests(self) -> list[Request]:
        """Under four eyes, what one operator has asked for and a second has yet to."""
        return self._here.repository.read(ACT, ACTS_ID).waiting(self._here.clock.now())

    @operation("POST /holds/{hold_id}/answer", ANSWERERS, checks=True)
    def answer(
        self,
        hold_id: Id,
        choice: str | None = None,
        *,
        note: Annotated[str | None, Text("note")] = None,
        outputs: Outputs = None,
        by: str | None = None,
        request_id: RequestId = None,
    ) -> Hold:
        """A note with no choice is kept as guidance, and the hold stays open."""
        row = lookup.by_id(self._here.repository, HoldRow, hold_id, "hold")
        if row.run_id == row.id:
            return call_holds.answer(self._here, row.id, choice, note or "", request_id)

        def decide(tx: Transaction) -> None:
            if (hold := tx.run.hold(row.id)) is None:
                raise Refused("no_such_hold", f"Run {row.run_id[:8]} has no hold {row.id[:8]}.")
            rule = checkouts.noting(answers.answer, self._here.policy)
            run = tx.record(rule(tx.run, hold, choice, note or "", tx.approver, outputs or {}))
            if hold.kind is HoldKind.INTERRUPTED:
                attention.tell_twins(self._here, tx, run.hold(hold.id) or hold)

        run = self._commit(decide, request_id, run_id=self._here.run_id(row.run_id)).run
        answered = run.hold(row.id)
        assert answered
        return hold_view(run, answered)

    @operation("POST /runs/{run_id}/waive", OPERATORS)
    def waive(
        self,
        run_id: Id,
        step: str | int,
        reason: Reason,
        *,
        by: str | None = None,
        request_id: RequestId = None,
    ) -> Run:
        """Excuses a step (2 or "s2") or a post-check ("p1"), as when its check is wrong."""
        return self._change(
            run_id, lambda tx: steps.waive(tx.run, str(step), reason, tx.approver), request_id
        )

    @operation("POST /runs/{run_id}/cancel", OPERATORS, name="cancel_run", checkout=True)
    def cancel(
        self, run_id: Id, reason: Reason, *, by: str | None = None, request_id: RequestId = None
    ) -> Run:
        """Ends a run, and its command if a worker is running one. It undoes nothing."""
        return self._change(run_id, lambda tx: ending.cancel(tx.run, reason, tx.caller), request_id)

    @operation("POST /runs/{run_id}/fail", OPERATORS, name="fail_run", checkout=True)
    def fail(
        self,
        run_id: Id,
        reason: Reason,
        *,
        give_up: bool = False,
        by: str | None = None,
        request_id: RequestId = None,
    ) -> Run:
        """Like `cancel`, but a run that owes undos stays open until they are done, or given up."""
        end = ending.give_up if give_up else ending.fail
        return self._change(run_id, lambda tx: end(tx.run, reason, tx.caller), request_id)

    @operation("POST /runs/{run_id}/notes", WORKERS)
    def note(
        self,
        run_id: Id,
        text: Annotated[str, Text("note")],
        *,
        by: str | None = None,
        request_id: RequestId = None,
    ) -> Run:
        """Adds a remark or a correction, also after the end. It changes no outcome."""
        return self._change(run_id, lambda tx: steps.note(text, tx.caller), request_id)

    @operation("POST /runs/{run_id}/move", OPERATORS)
    def move(
        self, run_id: Id, folder: Folder, *, by: str | None = None, request_id: RequestId = None
    ) -> Run:
        """Names the folder that the run's commands run in from now on."""
        return self._change(
            run_id, lambda tx: answers.move(tx.run, str(folder), tx.caller), request_id
        )

    @operation("POST /runs/{run_id}/hand-over", OPERATORS)
    def hand_over(
        self,
        run_id: Id,
        session: Annotated[str, Name("session id")],
        *,
        user: Annotated[str | None, Name("user")] = None,
        scratchpad: bool = False,
        by: str | None = None,
        request_id: RequestId = None,
    ) -> Run:
        """Moves an open run to a session of `user`, or of whoever has it now."""

        def decide(tx: Transaction) -> None:
            uow, run = tx.uow, tx.run
            moved = tx.record(starting.hand_over(run, user or run.user, session, tx.caller))
            old, new = plan_id(run.user, run.session), plan_id(moved.user, session)
            plan = uow.get(PLAN, new)
            running = uow.get(RUN, plan.run_id) if plan.run_id else None
            rules.require_no_run(running, f"Session {session}")
            uow.record(PLAN, old, rules.let_go(uow.get(PLAN, old), run, tx.metadata))
            uow.record(PLAN, new, rules.insert(plan, moved, None, tx.metadata))
            if scratchpad:
                theirs, ours = (uow.get(SCRATCHPAD, scratchpad_id(id_)) for id_ in (new, old))
                text = "\n".join(filter(None, [theirs.text, ours.text]))
                uow.record(SCRATCHPAD, scratchpad_id(new), write(theirs, text, tx.metadata))

        return self._commit(decide, request_id, run_id=self._here.run_id(run_id)).run_view()

    @operation("PUT /runs/{run_id}/fields/{field}", OPERATORS)
    def set_field(
        self,
        run_id: Id,
        field: Annotated[str, BeforeValidator(limits.field)],
        value: Annotated[str, Verbatim("field's value")],
        *,
        by: str | None = None,
    ) -> None:
        """Gives a run a value that it waits for. The next `sweep` wakes it."""
        self._apply(answers.set_field, field, value, run_id=self._here.run_id(run_id))

    @operation("POST /sweep", OPERATORS, key="released")
    def sweep(self) -> int:
        """Releases the waits whose field is now set, and returns how many."""
        waiting = {hold.run_id: None for hold in self.holds() if hold.field}
        events = (e for id_ in waiting for _, e in self._apply(answers.wake, run_id=id_).uow.events)
        return sum(isinstance(event, HoldAnswered) for event in events)

    @operation("GET /roles", READERS, name="list_roles")
    def roles(self) -> dict[str, RolePolicy]:
        """Whether steps with each role may run commands."""
        return dict(self._here.repository.read(ROLES, ROLES_ID).policies)

    @operation("PUT /roles/{role}", OPERATORS)
    def set_role(
        self, role: Annotated[str, Name("role")], policy: str, *, by: str | None = None
    ) -> None:
        """Says whether steps with this role may run commands: allow, ask or deny."""

        def decide(tx: Transaction) -> None:
            known, about = tx.uow.get(ROLES, ROLES_ID), f"role {role}"
            if known.is_weakened_by(role, policy):
                tx.require_second(f"set the role {role} to {policy}", about)
            tx.withdraw_request(about)
            tx.uow.record(ROLES, ROLES_ID, roles.set_policy(known, role, policy, tx.metadata))

        self._commit(decide)

    @operation("GET /groups", READERS, name="list_groups")
    def groups(self) -> dict[str, list[str]]:
        """The people in each group that an approval can name as `@group`."""
        known = self._here.repository.read(GROUPS, GROUPS_ID)
        return {name: list(people) for name, people in known.members.items() if people}

    @operation("POST /groups/{group}", OPERATORS)
    def change_group(
        self,
        group: Annotated[str, Name("group")],
        *,
        add: People = (),
        remove: People = (),
        by: str | None = None,
    ) -> None:
        """Says who is in a group that an approval names as `@group`."""

        def decide(tx: Transaction) -> None:
            known, about = tx.uow.get(GROUPS, GROUPS_ID), f"group {groups.group_key(group)}"
            if changes := list(groups.change(known, group, add, remove, tx.metadata)):
                tx.require_second(groups.in_words(changes), about)
                tx.uow.record(GROUPS, GROUPS_ID, changes)
            tx.withdraw_request(about)

        self._commit(decide)

    def _change(
        self, run_id: str, rule: Callable[[Transaction], Decision], request_id: str | None
    ) -> Run:
        def decide(tx: Transaction) -> None:
            tx.record(checkouts.noted(rule(tx), tx.run.folder, self._here.policy))

        return self._commit(decide, request_id, run_id=self._here.run_id(run_id)).run_view()
