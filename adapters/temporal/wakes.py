"""Waking a run when its hold ends or its course changes, through whichever channel.

Nothing here is durable, or needs to be: a workflow that is not woken asks for a turn by itself.
"""

import asyncio
import logging

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import SignalWorkflowExecutionRequest
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from bythebook.adapters.temporal.connection import PATIENCE
from bythebook.adapters.temporal.workflow import ID_PREFIX, WAKE, WORKFLOW
from bythebook.audit.feed import FeedEvent
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.events import derived_id
from bythebook.domain.progress import SkipCause, StepStatus
from bythebook.domain.run.events import (
    Cancelled,
    Failed,
    Finished,
    HoldAnswered,
    HoldWithdrawn,
    Redone,
    RollbackBegan,
    StepClosed,
)
from bythebook.engine import Engine
from bythebook.logs import log

_POLL_SECONDS = 0.5
_RETRY_SECONDS = 5.0
_WAKING = {
    event.TOPIC
    for event in (HoldAnswered, HoldWithdrawn, Redone, RollbackBegan, Cancelled, Failed, Finished)
}


class Wakes:
    def __init__(self, engine: Engine, client: Client, queue: str) -> None:
        self._engine = engine
        self._client = client
        self._queue = queue
        self._cursor: str | None = None

    async def relay(self) -> None:
        """Until cancelled."""
        while True:
            try:
                await (self._follow(self._cursor) if self._cursor else self._catch_up())
            except (Refused, StoreUnavailable, RPCError) as error:
                log("wakes_delayed", logging.WARNING, error=type(error).__name__)
                if isinstance(error, Refused):  # the store was restored, and lost the cursor
                    self._cursor = None
                await asyncio.sleep(_RETRY_SECONDS)

    async def _catch_up(self) -> None:
        """Wakes the queue's runs that are not held: they may have been answered before now."""
        cursor = await asyncio.to_thread(self._engine.audit.feed_end)
        held = {hold.run_id for hold in await asyncio.to_thread(self._engine.holds)}
        running = f"WorkflowType = '{WORKFLOW}' AND ExecutionStatus = 'Running'"
        async for found in self._client.list_workflows(running, rpc_timeout=PATIENCE):
            run_id = found.id.removeprefix(ID_PREFIX)
            if found.task_queue == self._queue and run_id not in held:
                await self._wake(run_id, cursor)
        self._cursor = cursor

    async def _follow(self, cursor: str) -> None:
        page = await asyncio.to_thread(self._engine.audit.feed, cursor)
        for event in filter(_wakes_its_run, page.items):
            await self._wake(event.stream_id, event.cursor)
        self._cursor = page.cursor
        if not page.items:
            await asyncio.sleep(_POLL_SECONDS)

    async def _wake(self, run_id: str, cause: str) -> None:
        """Every worker sends this. By the request's id, Temporal delivers it once."""
        signal = SignalWorkflowExecutionRequest(
            namespace=self._client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=ID_PREFIX + run_id),
            signal_name=WAKE,
            identity=self._client.identity,
            request_id=derived_id(WAKE, cause),
        )
        try:
            await self._client.workflow_service.signal_workflow_execution(signal, timeout=PATIENCE)
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:  # most runs are not Temporal's
                raise


def _wakes_its_run(event: FeedEvent) -> bool:
    if event.topic == StepClosed.TOPIC and isinstance(closed := event.event, StepClosed):
        return closed.status is StepStatus.FAILED or closed.skip_cause is SkipCause.WAIVED
    return event.topic in _WAKING
