"""A worker: it takes turns at the runs of one queue, and passes on the answers that wake them."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Self

import temporalio.worker
from temporalio.client import Client

from bythebook.adapters.temporal.turns import Turns
from bythebook.adapters.temporal.wakes import Wakes
from bythebook.adapters.temporal.workflow import DEFAULT_QUEUE, RunWorkflow
from bythebook.engine import Engine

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
