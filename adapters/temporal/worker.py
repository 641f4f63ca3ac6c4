"""A worker: it takes turns at the runs of one queue, and passes on the answers that wake them."""

import asyncio
import logging
import threading
import traceback
from concurrent.futures import Executor, ThreadPoolExecutor
from datetime import datetime, timedelta
from typing import Self

import temporalio.worker
from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from bythebook.adapters.temporal.wakes import Wakes
from bythebook.adapters.temporal.workflow import (
    DEFAULT_QUEUE,
    ENDED,
    HELD,
    PAUSED,
    TURN,
    WAITING,
    RunWorkflow,
    Turn,
)
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.run.actions import ActionKind
from bythebook.engine import Engine
from bythebook.logs import log
from bythebook.projections.views import Run

_HEARTBEAT_SECONDS = 0.5  # the SDK thins them out to suit the timeout
_PASSING = ("busy", "lease_lost", StoreUnavailable.code)
DEFAULT_SLOTS = 8


class Worker:
    """Await `run`, or use it in `async with`. It drives up to `slots` runs at once."""

    def __init__(
        self,
        engine: Engine,
        client: Client,
        *,
        queue: str = DEFAULT_QUEUE,
        slots: int = DEFAULT_SLOTS,
    ) -> None:
        engine._transport.steps.unset += ("TEMPORAL_API_KEY",)
        self._stopping = asyncio.Event()
        self._threads = ThreadPoolExecutor(slots, "bythebook-turn")
        self._turns = Turns(engine, self._threads)
        self._wakes = Wakes(engine, client, queue)
        self._polling = temporalio.worker.Worker(
            client,
            task_queue=queue,
            workflows=[RunWorkflow],
            activities=[self._turns.take],
            max_concurrent_activities=slots,
            # Otherwise a woken run waits ten seconds for the worker that had it last.
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        )

    async def __aenter__(self) -> Self:
        self._running = asyncio.create_task(self.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.stop()
        await self._running

    async def run(self) -> None:
        """Returns once it has been stopped, and has given back its runs."""
        with self._threads:
            async with self._polling:
                waking = asyncio.create_task(self._wakes.relay())
                waking.add_done_callback(lambda _: self.stop())
                try:
                    await self._stopping.wait()
                finally:
                    waking.cancel()
        if not waking.cancelled():
            waking.result()

    def stop(self, *, now: bool = False) -> None:
        """The steps in hand are finished first. With `now` they are ended, and their runs held."""
        self._stopping.set()
        self._turns.give_back(now)


class Turns:
    """The one activity: the executor drives a run as far as it can, in a thread."""

    def __init__(self, engine: Engine, threads: Executor) -> None:
        self._engine = engine
        self._threads = threads
        self._pauses: set[threading.Event] = set()
        self._cancel = threading.Event()

    def give_back(self, now: bool) -> None:
        """Each turn in hand ends after its step, or else `now`."""
        for pause in self._pauses:
            pause.set()
        if now:
            self._cancel.set()

    @activity.defn(name=TURN)
    async def take(self, run_id: str) -> Turn:
        self._pauses.add(pause := threading.Event())
        turn = asyncio.wrap_future(self._threads.submit(self._drive, run_id, pause))
        while not turn.done():
            activity.heartbeat()
            try:
                await asyncio.wait([turn], timeout=_HEARTBEAT_SECONDS)
            except asyncio.CancelledError:
                # The worker is stopping, or Temporal has given up on it. Neither is a reason to
                # leave a step in doubt, and the lease keeps other workers out meanwhile.
                pause.set()
        self._pauses.remove(pause)
        outcome = turn.result().outcome
        log("turn_ended", logging.INFO, run=run_id, outcome=outcome)
        if outcome in _PASSING:  # retries add nothing to the history
            raise ApplicationError(outcome, type=outcome, category=ApplicationErrorCategory.BENIGN)
        return turn.result()

    def _drive(self, run_id: str, pause: threading.Event) -> Turn:
        """Only codes leave here: a message may quote a title, a parameter or a check's output."""
        try:
            run = self._engine.executor.resume(
                run_id, pause=pause, cancel=self._cancel, unattended=True
            )
        except (Refused, StoreUnavailable) as error:
            return Turn(PAUSED if self._cancel.is_set() else error.code)
        except Exception as error:
            where = "".join(traceback.format_tb(error.__traceback__))
            log("turn_crashed", logging.ERROR, run=run_id, error=type(error).__name__, where=where)
            return Turn("internal_error")
        return _outcome(run, self._engine._transport.clock.now())


def _outcome(run: Run, now: datetime) -> Turn:
    if run.status != "running":
        return Turn(ENDED)
    if run.holds:  # no wait ends while it is held
        code, due_at = HELD, min(filter(None, (h.expires_at for h in run.holds)), default=None)
    elif run.next_action is ActionKind.SLEEP:
        code, due_at = WAITING, run.due_at
    else:
        return Turn(PAUSED)
    return Turn(code, max((due_at - now).total_seconds(), 0) + 0.01 if due_at else None)
