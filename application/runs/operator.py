"""What only a person with authority does to a run. No agent tool leads here (I6)."""

from bythebook.domain import interlock, limits, roles
from bythebook.domain.errors import Refused
from bythebook.domain.interlock import INTERLOCK, interlock_id
from bythebook.domain.roles import ROLES, ROLES_ID
from bythebook.domain.run import answers, steps
from bythebook.domain.run.events import HoldAnswered
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import RUN
from bythebook.ledger.change import Change
from bythebook.ledger.requests import request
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
    row = lookup.by_id(runtime.ledger, HoldRow, hold_id, "hold")

    def decide(change: Change, caller: Caller) -> None:
        run = change.get(RUN, row.run_id)
        hold, caller = run.hold(row.id), in_plan(change, run, caller)
        if hold is None:
            raise Refused("no_such_hold", f"Run {run.id[:8]} has no hold {row.id[:8]}.")
        said = runtime.commands.without_secrets(run.protocol, note)
        move(change, run, answers.answer(run, hold, choice, said, caller), caller)
        if choice and hold.inherited_from:
            lock_id = interlock_id(run.protocol_id)
            lock = change.get(INTERLOCK, lock_id)
            change.decide(
                INTERLOCK, lock_id, interlock.settle(lock, hold.inherited_from, caller.act)
            )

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
    run_id = lookup.run_id(runtime.ledger, run_id)
    step_id = f"s{step}" if str(step).isdigit() else str(step).lower()

    def decide(change: Change, caller: Caller) -> None:
        run = change.get(RUN, run_id)
        caller, said = (
            in_plan(change, run, caller),
            runtime.commands.without_secrets(run.protocol, reason),
        )
        move(change, run, steps.waive(run, step_id, said, caller), caller)

    asked = request(request_id, actor.name, "waive", run_id, step_id, reason)
    return lookup.view_of(runtime.command(actor, decide, asked), run_id)


def set_field(runtime: Runtime, actor: Actor, run_id: str, field: str, value: str) -> None:
    limits.field(field)
    limits.note(value, "field's value")
    run_id = lookup.run_id(runtime.ledger, run_id)

    def decide(change: Change, caller: Caller) -> None:
        change.decide(RUN, run_id, answers.set_field(change.get(RUN, run_id), field, value, caller))

    runtime.command(actor, decide)


def sweep(runtime: Runtime, actor: Actor) -> int:
    """E12."""
    waiting = dict.fromkeys(hold.run_id for hold in lookup.open_holds(runtime.ledger) if hold.field)
    return sum(_wake(runtime, actor, run_id) for run_id in waiting)


def set_role(runtime: Runtime, actor: Actor, role: str, policy: str) -> None:
    limits.name(role, "role")

    def decide(change: Change, caller: Caller) -> None:
        known = change.get(ROLES, ROLES_ID)
        change.decide(ROLES, ROLES_ID, roles.set_policy(known, role, policy, caller.act))

    runtime.command(actor, decide)


def _wake(runtime: Runtime, actor: Actor, run_id: str) -> int:
    def decide(change: Change, caller: Caller) -> None:
        run = change.get(RUN, run_id)
        move(change, run, answers.wake(run, caller), caller)

    return sum(
        isinstance(event, HoldAnswered) for _, event in runtime.command(actor, decide).events
    )
