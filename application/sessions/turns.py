"""What a host asks on each turn."""

from bythebook.dispatch.dispatcher import Command, Dispatcher, Transaction
from bythebook.dispatch.operation import Operation
from bythebook.domain.plan import gate, rules
from bythebook.domain.plan.events import GateGaveWay, RestartNoticed, StopBlocked
from bythebook.domain.plan.state import PLAN
from bythebook.domain.run import answers
from bythebook.domain.run.events import LeftOpen
from bythebook.projections import reminder, replies


class Reminder(Operation):
    """What to tell the model before each call, while a run is open."""

    def handle(self, dispatcher: Dispatcher) -> str | None:
        return reminder.reminder(dispatcher.look())


class TryToStop(Command):
    """The model would end its turn. If there is a text, give it that and go on."""

    def decide(self, tx: Transaction) -> bool:
        (plan, run), cap = tx.state, tx.session.stop_cap
        events = list(gate.try_to_stop(plan, run, cap, tx.metadata)) if cap else []
        tx.uow.record(PLAN, tx.session.plan_id, events)
        if run and any(isinstance(event, GateGaveWay) for event in events):
            tx.record([LeftOpen(**tx.metadata)])
        return any(isinstance(event, StopBlocked) for event in events)

    def reply(self, tx: Transaction) -> str | None:
        return reminder.stop_nudge(tx.state) if tx.outcome else None


class NewTurn(Command):
    """Human input has arrived."""

    def handle(self, dispatcher: Dispatcher) -> None:
        from bythebook.sessions.offers import ExpireOffers

        dispatcher.commit(self)
        dispatcher.commit(ExpireOffers())  # apart, so that unreadable offers hold up nothing else

    def decide(self, tx: Transaction) -> None:
        plan, run = tx.state
        tx.uow.record(PLAN, tx.session.plan_id, gate.begin_turn(plan, tx.metadata))
        if run:
            tx.record(answers.hear_user(run, tx.caller))


class NoticeRestart(Command):
    """Points out, once, a step that was left in progress before the caller's engine was opened."""

    def decide(self, tx: Transaction) -> list[int]:
        if positions := rules.stale_positions(*tx.state, tx.dispatcher.opened_at):
            tx.uow.record(PLAN, tx.session.plan_id, [RestartNoticed(**tx.metadata)])
        return positions

    def reply(self, tx: Transaction) -> str | None:
        return replies.stale(tx.outcome) if tx.outcome else None
