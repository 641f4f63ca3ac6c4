"""Reaching Temporal with its own standard settings: $TEMPORAL_ADDRESS and the rest."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Self

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowQueryRejectedError
from temporalio.common import QueryRejectCondition
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError, RPCStatusCode

from bythebook.adapters.temporal.workflow import ID_PREFIX, RunWorkflow, submit
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

NOT_QUEUED, NO_WORKER = "not_queued", "no_worker"
_QUERY_TIMEOUT = timedelta(seconds=3)
PATIENCE = timedelta(seconds=10)
_DEFAULT_ADDRESS = "localhost:7233"


async def connect() -> Client:
    with reaching_temporal():
        settings = ClientConfig.load_client_connect_config()
        settings.setdefault("target_host", _DEFAULT_ADDRESS)
        client = await Client.connect(**settings, connect_timeout=PATIENCE)
        namespace = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(namespace, timeout=PATIENCE)
    return client


@contextmanager
def reaching_temporal() -> Iterator[None]:
    try:
        yield
    except (RPCError, RuntimeError, ValueError, OSError) as error:  # the SDK raises them all
        raise Refused(
            "temporal_unavailable",
            f"Temporal cannot be used: {one_line(str(error), 300)}\n"
            f"Set $TEMPORAL_ADDRESS (by default {_DEFAULT_ADDRESS}) and $TEMPORAL_NAMESPACE, or "
            "start a server to try it out: temporal server start-dev",
        ) from None


class Queue:
    """For a program with no event loop, to hand over a run and watch it move."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._loop = asyncio.Runner()

    def __enter__(self) -> Self:
        try:
            self._client = self._loop.run(connect())
        except BaseException:
            self._loop.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.close()

    def submit(self, run_id: str) -> None:
        with reaching_temporal():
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
