"""Runs as OpenTelemetry traces: a span for the run, and one in it for each step.

Spans are made from the record once a run has ended, so they cost a run nothing and survive its
crashes. A trace's id is its run's, so sending one twice makes no second trace. No free text is
sent, since it could not be erased there.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from bythebook.adapters.extras import needs
from bythebook.audit.feed import FeedEvent
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.projections.timeline import ENDINGS, LogEntry
from bythebook.projections.views import Run, Step

with needs("otel"):
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource
    from opentelemetry.sdk.trace import Event, ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope
    from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags


def send_traces(engine: Engine, events: Iterable[FeedEvent], exporter: SpanExporter) -> int:
    """Sends each run that these events of the feed end, and returns how many there were."""
    ended = [e.stream_id for e in events if e.topic.removeprefix("ProtocolRun.") in ENDINGS]
    resource = Resource.create({"service.name": "bythebook"}).merge(OTELResourceDetector().detect())
    spans = [
        span
        for run_id in ended
        for span in _trace(engine.run(run_id), engine.audit.log(run_id), resource)
    ]
    if spans and exporter.export(spans) is not SpanExportResult.SUCCESS:
        raise Refused(
            "export_failed",
            "The collector did not take the spans. Check $OTEL_EXPORTER_OTLP_ENDPOINT and try "
            "again: nothing is lost.",
        )
    return len(ended)


@contextmanager
def otlp_exporter() -> Iterator[SpanExporter]:
    exporter: SpanExporter = OTLPSpanExporter()
    try:
        yield exporter
    finally:
        exporter.shutdown()


def _trace(run: Run, log: list[LogEntry], resource: Resource) -> Iterator[ReadableSpan]:
    ended_at = run.ended_at or log[-1].at
    steps = {step.step_id: step for step in (*run.steps, *run.post_checks)}
    events = defaultdict(list)
    for entry in log:  # a heading has no span, so what is decided about one goes on the run's
        events[entry.step_id if entry.step_id in steps else None].append(_event(entry))

    def span(
        step: Step | None, began: datetime, ended: datetime, attributes: dict[str, Any]
    ) -> ReadableSpan:
        step_id, subject = (step.step_id, step) if step else (None, run)
        attributes = {"run.id": run.id, "protocol.name": run.name, **attributes}
        return ReadableSpan(
            name=f"{run.name} {step_id}" if step else run.name,
            context=_context(run.id, step_id),
            parent=_context(run.id, None) if step else None,
            resource=resource,
            attributes={
                f"bythebook.{k}": _plain(v) for k, v in attributes.items() if v is not None
            },
            events=events[step_id],
            status=Status(StatusCode.ERROR if subject.status == "failed" else StatusCode.UNSET),
            start_time=_nanoseconds(min(began, ended)),
            end_time=_nanoseconds(ended),
            instrumentation_scope=InstrumentationScope("bythebook"),
        )

    about = {
        "run.status": run.status,
        "run.rollback": run.rollback,
        "protocol.version": run.version,
        "protocol.content_hash": run.content_hash,
        "user": run.user,
        "session": run.session,
    }
    yield span(None, run.started_at, ended_at, about)
    times = _times(log, ended_at)
    for step in steps.values():
        if step.step_id in times:
            facts = {
                "step.id": step.step_id,
                "step.kind": step.kind,
                "step.pass": next(
                    (h.pass_number for h in step.within[::-1] if h.pass_number), None
                ),
                "step.status": step.status,
                "step.evidence": step.evidence,
                "step.skip_cause": step.skip_cause,
            }
            yield span(step, *times[step.step_id], facts)


def _times(log: list[LogEntry], ended_at: datetime) -> dict[str | None, tuple[datetime, datetime]]:
    """A step lasts from the closing of the last one before it was taken up, until its own."""
    times: dict[str | None, tuple[datetime, datetime]] = {}
    reached_at = log[0].at
    for entry in log:
        if entry.step_id and entry.kind != "AttemptRefused":
            began, _ = times.setdefault(entry.step_id, (reached_at, ended_at))
            if entry.kind == "StepClosed":
                times[entry.step_id], reached_at = (began, entry.at), entry.at
    return times


def _event(entry: LogEntry) -> Event:
    facts: dict[str, str | bool | None] = {
        "by": entry.by,
        "via": entry.via,
        "refused": entry.refused,
        "choice": entry.choice,
        "step.id": entry.step_id,
        "evidence": entry.evidence and str(entry.evidence),
    }
    attributes = {f"bythebook.{name}": value for name, value in facts.items() if value}
    return Event(entry.kind, attributes, _nanoseconds(entry.at))


def _context(run_id: str, step_id: str | None) -> SpanContext:
    span_id = int.from_bytes(hashlib.sha256(f"{run_id} {step_id or ''}".encode()).digest()[:8])
    trace_id = int(run_id.replace("-", ""), 16)
    return SpanContext(trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))


def _plain(value: str | int) -> str | int:
    return value if isinstance(value, int) else str(value)


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
