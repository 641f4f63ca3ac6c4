"""What a host asks on each turn."""

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Operation
from bythebook.domain.calls import recording
from bythebook.domain.plan import gate, rules
from bythebook.domain.plan.events import RestartNoticed, StopBlocked
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run import answers
from bythebook.projections import reminder, replies
from bythebook.runs import attention


class Reminder(Operation):
    """What to tell the model before each call, while a run is open."""

    def handle(self, dispatcher: Dispatcher) -> str | None:
        now = attention.look(dispatcher)
        return reminder.reminder(now, dispatcher.executes(now))


class TryToStop(Command):
    """The model would end its turn. If there is a text, give it that and go on."""

    def decide(self, tx: Transaction) -> bool:
        _give_up_open_calls(tx)
        (plan, run), cap = tx.state, tx.session.stop_cap
        events = list(gate.try_to_stop(plan, run, cap, tx.metadata)) if cap else []
        tx.uow.record(PLAN, tx.session.plan_id, events)
        is_blocked = any(isinstance(event, StopBlocked) for event in events)
        if run and not is_blocked:
            tx.record(gate.end_turn(plan, run, "cap" if cap else "host", tx.metadata))
        return is_blocked

    def reply(self, tx: Transaction) -> str | None:
        now = tx.state
        return reminder.stop_nudge(now, tx.dispatcher.executes(now)) if tx.outcome else None


class NewTurn(Command):
    """Human input has arrived."""

    def handle(self, dispatcher: Dispatcher) -> None:
        from bythebook.sessions.offers import ExpireOffers

        dispatcher.commit(self)
        dispatcher.commit(ExpireOffers())  # apart, so that unreadable offers hold up nothing else

    def decide(self, tx: Transaction) -> None:
        _give_up_open_calls(tx)
        plan, run = tx.state
        tx.uow.record(PLAN, tx.session.plan_id, gate.begin_turn(plan, tx.metadata))
        if run:
            tx.record(gate.end_turn(plan, run, "host", tx.metadata))
            tx.record(gate.reopen_turn(tx.run, tx.metadata))
            tx.record(answers.hear_user(tx.run, tx.caller))


class NoticeRestart(Command):
    """Points out, once, a step that was left in progress before the caller's engine was opened."""

    def decide(self, tx: Transaction) -> list[int]:
        if positions := rules.stale_positions(*tx.state, tx.dispatcher.opened_at):
            tx.uow.record(PLAN, tx.session.plan_id, [RestartNoticed(**tx.metadata)])
        return positions

    def reply(self, tx: Transaction) -> str | None:
        return replies.stale(tx.outcome) if tx.outcome else None


def _give_up_open_calls(tx: Transaction) -> None:
    """No call outlasts its turn, so the end of one that is still open will never be reported."""
    if (run := tx.state.run) and run.open_calls:
        tx.record(recording.interrupt(run, list(run.open_calls), tx.caller))
