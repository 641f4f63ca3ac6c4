"""The holds of single calls, which belong to no run."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from bythebook import lookup
from bythebook.dispatch import Dispatcher, Transaction
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.guard import holds
from bythebook.domain.guard.holds import CALL_HOLD, CallHold
from bythebook.domain.run.state import HoldStatus
from bythebook.domain.tokens import Role
from bythebook.persistence.store import Query
from bythebook.projections.calls import hold_view
from bythebook.projections.tables import HoldRow
from bythebook.projections.views import Hold


def open_holds(here: Dispatcher) -> Iterator[CallHold]:
    wanted = Query(HoldRow, [("status = ? AND id = run_id", HoldStatus.OPEN)], "opened_at, id")
    for row in here.repository.store.select(wanted):
        with suppress(Refused, StoreUnavailable):  # whoever only looks may be unable to write
            if (hold := up_to_date(here, row.id)).status is HoldStatus.OPEN:
                yield hold


def up_to_date(here: Dispatcher, hold_id: str) -> CallHold:
    """It is withdrawn if its time is up."""
    hold = here.repository.read(CALL_HOLD, hold_id)
    if hold.status is HoldStatus.OPEN and hold.is_spent(here.clock.now()):
        return here.commit(partial(_expire, id_=hold_id)).uow.get(CALL_HOLD, hold_id)
    return hold


def answer(
    here: Dispatcher, hold_id: str, choice: str | None, note: str, request_id: str | None
) -> Hold:
    def decide(tx: Transaction) -> None:
        is_asked = holds.is_asked(tx.uow.get(CALL_HOLD, hold_id), tx.approver)
        if here.policy.role is Role.APPROVER and not is_asked:
            raise lookup.no_such("hold", hold_id)
        _expire(tx, hold_id)
        tx.uow.keep()
        hold = tx.uow.get(CALL_HOLD, hold_id)
        tx.uow.record(CALL_HOLD, hold_id, holds.answer(hold, choice, note, tx.approver))

    return hold_view(here.commit(decide, request_id).uow.get(CALL_HOLD, hold_id))


def _expire(tx: Transaction, id_: str) -> None:
    tx.uow.record(CALL_HOLD, id_, holds.expire(tx.uow.get(CALL_HOLD, id_), tx.metadata))
