"""Reaching Temporal with its own standard settings: $TEMPORAL_ADDRESS and the rest."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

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
