"""Prometheus metrics. Labels are names of routes and codes, never ids or users' text."""

from collections.abc import Iterator
from contextlib import suppress

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bythebook.domain.errors import StoreUnavailable
from bythebook.engine import Engine


class Metrics:
    def __init__(self, engine: Engine) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Histogram(
            "bythebook_request_seconds",
            "How long requests took. Those for another host or origin have no route.",
            ["route", "status"],
            buckets=(0.005, 0.025, 0.1, 0.5, 2.5, 10),
            registry=registry,
        )
        self.deliveries = {
            kind: Counter(
                f"bythebook_{kind}_attempts",
                f"Attempts to deliver a {kind}.",
                ["outcome"],
                registry=registry,
            )
            for kind in ("webhook", "notification")
        }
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
