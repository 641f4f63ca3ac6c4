"""A queue as a program with no event loop uses it: to hand over a run, and watch it move."""

import asyncio
from datetime import timedelta
from typing import Self

from temporalio.client import WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition
from temporalio.service import RPCError, RPCStatusCode

from bythebook.adapters.temporal import connection
from bythebook.adapters.temporal.workflow import ID_PREFIX, RunWorkflow, submit

NOT_QUEUED, NO_WORKER = "not_queued", "no_worker"
_QUERY_TIMEOUT = timedelta(seconds=3)


class Queue:
    def __init__(self, name: str) -> None:
        self.name = name
        self._loop = asyncio.Runner()

    def __enter__(self) -> Self:
        try:
            self._client = self._loop.run(connection.connect())
        except BaseException:
            self._loop.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.close()

    def submit(self, run_id: str) -> None:
        with connection.reaching_temporal():
            self._loop.run(submit(self._client, run_id, queue=self.name))

    def asleep_on(self, run_id: str) -> str | None:
        """Why the run is not being driven, if it is not. Only a worker can answer this."""
        handle = self._client.get_workflow_handle(ID_PREFIX + run_id)
        asked = handle.query(
            RunWorkflow.asleep_on,
            reject_condition=QueryRejectCondition.NOT_OPEN,
            rpc_timeout=_QUERY_TIMEOUT,
        )
        try:
            return self._loop.run(asked)
        except WorkflowQueryRejectedError:
            return NOT_QUEUED
        except RPCError as error:
            return NOT_QUEUED if error.status is RPCStatusCode.NOT_FOUND else NO_WORKER
