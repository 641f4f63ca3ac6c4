"""Prometheus metrics. Labels are names of routes and codes, never ids or users' text."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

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
        self.deliveries = Counter(
            "bythebook_webhook_attempts",
            "Attempts to deliver a webhook.",
            ["outcome"],
            registry=registry,
        )
        holds = Gauge("bythebook_open_holds", "Holds that wait for a person.", registry=registry)
        holds.set_function(lambda: len(engine.holds()))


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
