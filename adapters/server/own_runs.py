"""A server that runs commands drives the runs that were left to it, whenever they can move."""

import logging
import threading
from dataclasses import replace

from bythebook.dispatch.dispatcher import Dispatcher
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.ids import SERVERS_SESSION
from bythebook.domain.run.actions import next_action
from bythebook.domain.run.state import ProtocolRun, RunStatus
from bythebook.domain.tokens import Role
from bythebook.logs import log
from bythebook.persistence.store import Query
from bythebook.projections.tables import RunRow
from bythebook.runs.executor import IDLE, Executor

SLOTS = 32

_OPEN = Query(
    RunRow,
    [("status = ?", RunStatus.RUNNING), ("session_id LIKE ?", f"{SERVERS_SESSION}%")],
    "started_at, id",
)


class OwnRuns:
    """Several servers may see the same run. Its lease lets one of them drive it."""

    def __init__(self, dispatcher: Dispatcher, folder: str, stop: threading.Event) -> None:
        policy = CallerPolicy(Role.OPERATOR, commands_in=folder)
        self._dispatcher, self._stop = replace(dispatcher, policy=policy), stop
        self._turns: dict[str, threading.Thread] = {}

    def take_turns(self) -> None:
        """Gives each run that can move a thread, until it is held, waits or ends."""
        self._turns = {id_: turn for id_, turn in self._turns.items() if turn.is_alive()}
        for row in self._dispatcher.repository.store.select(_OPEN):
            if len(self._turns) < SLOTS and row.id not in self._turns and self._is_due(row.id):
                self._turns[row.id] = threading.Thread(target=self._drive, args=(row.id,))
                self._turns[row.id].start()

    def join(self) -> None:
        for turn in self._turns.values():
            turn.join()

    def _is_due(self, run_id: str) -> bool:
        try:
            run = self._dispatcher.read_run(run_id)
        except StoreUnavailable:  # one damaged run must not stop the others
            return False
        return _can_move(run) and self._dispatcher.runs_commands_of(run)

    def _drive(self, run_id: str) -> None:
        try:
            Executor(self._dispatcher).resume(run_id, cancel=self._stop, unattended=True)
        except (Refused, StoreUnavailable) as error:
            if error.code != "busy":
                log("run_not_driven", logging.WARNING, run=run_id, code=error.code)


def _can_move(run: ProtocolRun) -> bool:
    return not (next_action(run).kind in IDLE or run.holds or run.lease)
