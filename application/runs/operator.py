"""What only a person with authority does to a run. No agent tool leads here."""

from bythebook.domain import limits, roles
from bythebook.domain.errors import Refused
from bythebook.domain.roles import ROLES, ROLES_ID
from bythebook.domain.run import answers, steps
from bythebook.domain.run.events import HoldAnswered
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.persistence.requests import request
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections.tables import HoldRow
from bythebook.projections.views import Hold, Run, hold_view
from bythebook.runs import lookup
from bythebook.runs.moves import in_plan, move
from bythebook.runtime import Actor, Runtime


def answer(
    runtime: Runtime,
    actor: Actor,
    hold_id: str,
    choice: str | None,
    note: str,
    request_id: str | None,
) -> Hold:
    limits.note(note, "note")
    row = lookup.by_id(runtime.repository, HoldRow, hold_id, "hold")

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        run = uow.get(RUN, row.run_id)
        hold, caller = run.hold(row.id), in_plan(uow, run, caller)
        if hold is None:
            raise Refused("no_such_hold", f"Run {run.id[:8]} has no hold {row.id[:8]}.")
        said = runtime.commands.without_secrets(run.protocol, note)
        move(uow, run, answers.answer(run, hold, choice, said, caller), caller)

    asked = request(request_id, actor.name, "answer", row.id, choice, note)
    run = runtime.command(actor, decide, asked).get(RUN, row.run_id)
    answered = run.hold(row.id)
    assert answered
    return hold_view(run, answered)


def waive(
    runtime: Runtime,
    actor: Actor,
    run_id: str,
    step: str | int,
    reason: str,
    request_id: str | None,
) -> Run:
    """`step` is an id, such as s2 or p1, or the step's number in its protocol."""
    limits.note(reason, "reason")
    run_id = lookup.run_id(runtime.repository, run_id)
    step_id = f"s{step}" if str(step).isdigit() else str(step).lower()

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        run = uow.get(RUN, run_id)
        caller, said = (
            in_plan(uow, run, caller),
            runtime.commands.without_secrets(run.protocol, reason),
        )
        move(uow, run, steps.waive(run, step_id, said, caller), caller)

    asked = request(request_id, actor.name, "waive", run_id, step_id, reason)
    return lookup.view_of(runtime.command(actor, decide, asked), run_id)


def set_field(runtime: Runtime, actor: Actor, run_id: str, field: str, value: str) -> None:
    limits.field(field)
    limits.note(value, "field's value")
    run_id = lookup.run_id(runtime.repository, run_id)

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        uow.record(RUN, run_id, answers.set_field(uow.get(RUN, run_id), field, value, caller))

    runtime.command(actor, decide)


def sweep(runtime: Runtime, actor: Actor) -> int:
    waiting = dict.fromkeys(
        hold.run_id for hold in lookup.open_holds(runtime.repository) if hold.field
    )
    return sum(_wake(runtime, actor, run_id) for run_id in waiting)


def set_role(runtime: Runtime, actor: Actor, role: str, policy: str) -> None:
    limits.name(role, "role")

    def decide(uow: UnitOfWork, caller: Caller) -> None:
        known = uow.get(ROLES, ROLES_ID)
        uow.record(ROLES, ROLES_ID, roles.set_policy(known, role, policy, caller.metadata))

    runtime.command(actor, decide)


def _wake(runtime: Runtime, actor: Actor, run_id: str) -> int:
    def decide(uow: UnitOfWork, caller: Caller) -> None:
        run = uow.get(RUN, run_id)
        move(uow, run, answers.wake(run, caller), caller)

    return sum(
        isinstance(event, HoldAnswered) for _, event in runtime.command(actor, decide).events
    )
