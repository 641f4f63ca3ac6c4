"""Prometheus metrics. Labels are names of routes and codes, never ids or users' text."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus

from anyio import to_thread
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bythebook.domain.errors import StoreUnavailable
from bythebook.engine import Engine


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "bythebook_request_seconds",
            "How long requests took. Those refused before routing have no route.",
            ["route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        self.webhooks = Counter(
            "bythebook_webhook_attempts",
            "Attempts to deliver a webhook.",
            ["outcome"],
            registry=registry,
        )
        self.notifications = Counter(
            "bythebook_notification_attempts",
            "Attempts to deliver a notification.",
            ["outcome"],
            registry=registry,
        )
        registry.register(_StoreCollector(engine))


class _StoreCollector(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        """A count that cannot be had is left out, as a zero would say that nothing waits."""
        holds = None
        with suppress(StoreUnavailable):
            holds = len(self._engine.holds())
            yield GaugeMetricFamily("bythebook_open_holds", "Holds that wait for a person.", holds)
        is_up = holds is not None
        yield GaugeMetricFamily("bythebook_store_up", "1 if the store answers, or else 0.", is_up)


class Timing:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._requests = metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, noting)
        finally:
            route = getattr(scope.get("route"), "name", "")
            self._requests.labels(route, status).observe(time.perf_counter() - began)


class ScrapingInOutages:
    """A token cannot be checked without the store, and that is when metrics matter most.

    So a token whose last scrape was allowed may go on scraping while the store is down.
    """

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._registry = metrics.registry
        self._allowed: set[bytes] = set()  # digests of Authorization headers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (scope.get("method"), scope.get("path")) != ("GET", "/metrics"):
            await self._app(scope, receive, send)
            return
        caller = hashlib.sha256(dict(scope["headers"]).get(b"authorization", b"")).digest()
        answer: list[Message] = []

        async def keep(message: Message) -> None:
            answer.append(message)

        await self._app(scope, receive, keep)
        status = answer[0]["status"]
        if status == HTTPStatus.SERVICE_UNAVAILABLE and caller in self._allowed:
            text = await to_thread.run_sync(generate_latest, self._registry)
            await Response(text, media_type=CONTENT_TYPE_LATEST)(scope, receive, send)
            return
        if status == HTTPStatus.OK:
            self._allowed.add(caller)
        else:
            self._allowed.discard(caller)
        for message in answer:
            await send(message)
