"""What the server does while nobody asks it anything."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace

from anyio import to_thread

from bythebook.adapters.server.delivery import Delivery
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import REQUESTS_AT_ONCE, Settings
from bythebook.adapters.server.webhooks import Webhook
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.policy import CallerPolicy
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.run.state import Driver, RunStatus
from bythebook.domain.tokens import Role
from bythebook.engine import Engine
from bythebook.executor import Executor
from bythebook.logs import log
from bythebook.persistence.store import Query
from bythebook.projections.tables import RunRow
from bythebook.runs import attention
from bythebook.runs.work import Standing

ROUND_SECONDS = 1.0
SLOTS = 32

_OPEN = Query(
    RunRow,
    [("status = ?", RunStatus.RUNNING), ("driver = ?", Driver.SERVER)],
    "started_at, id",
)


class Background:
    """Every server does all of this. A commit is guarded, so each thing is recorded once."""

    def __init__(self, engine: Engine, settings: Settings, metrics: Metrics) -> None:
        self._dispatcher = local(engine.acting_as("server", "server")._transport)
        self._stop = threading.Event()
        self._deliveries = list(_deliveries(engine, settings, metrics))
        folder = settings.commands_in
        self._own_runs = OwnRuns(self._dispatcher, folder, self._stop) if folder else None

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        for delivery in self._deliveries:
            threading.Thread(target=delivery.run, args=(self._stop,), daemon=True).start()
        rounds = threading.Thread(target=self._go_round, daemon=True)
        rounds.start()
        to_thread.current_default_thread_limiter().total_tokens = REQUESTS_AT_ONCE
        try:
            yield
        finally:
            self._stop.set()
            await asyncio.to_thread(rounds.join)

    def end_commands(self) -> None:
        """Begins no more, and returns once the end of each that was running is recorded."""
        self._stop.set()
        self._dispatcher.steps.in_hand.end_all()

    def round(self) -> None:
        """Expires approvals, ends waits, notices dead workers and drives the server's own runs."""
        attention.see_to_all(self._dispatcher)
        if self._own_runs:
            self._own_runs.take_turns()

    def _go_round(self) -> None:
        failure = None
        while not self._stop.wait(ROUND_SECONDS):
            try:
                self.round()
                failure = None
            except Exception as error:  # whatever it was, the next round must come
                if failure is not type(error):
                    log("round_failed", logging.WARNING, error=type(error).__name__)
                failure = type(error)
        if self._own_runs:
            self._own_runs.join()


def _deliveries(engine: Engine, settings: Settings, metrics: Metrics) -> Iterator[Delivery]:
    for url in dict.fromkeys(settings.webhooks):
        yield Webhook(engine, url, settings, metrics)
    for url in dict.fromkeys(settings.notify):
        from bythebook.adapters.server.notifications import Notifier, recipients  # an extra

        yield from (Notifier(engine, each, settings, metrics) for each in recipients(url))


class OwnRuns:
    """The runs that were left to a server that runs commands. A lease lets one server drive."""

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
        can_move = not (run.lease or Standing.of(run, self._dispatcher.clock.now()).is_idle)
        return can_move and self._dispatcher.runs_commands_of(run)

    def _drive(self, run_id: str) -> None:
        try:
            Executor(self._dispatcher).resume(run_id, cancel=self._stop, unattended=True)
        except (Refused, StoreUnavailable) as error:
            if error.code != "busy":
                log("run_not_driven", logging.WARNING, run=run_id, code=error.code)
