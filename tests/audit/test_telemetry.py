import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.helpers import protocol
from support.stories import quick

pytestmark = pytest.mark.parametrize("db", ["sqlite"], indirect=True)


class Collector(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.status == 200:
            self.server.bodies.append(body)
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.bodies, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{address}/v1/traces")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def spans(collector):
    (resource,) = ExportTraceServiceRequest.FromString(collector.bodies[-1]).resource_spans
    return list(resource.scope_spans[0].spans)


def attributes(span):
    return {each.key: each.value.string_value or each.value.int_value for each in span.attributes}


def test_an_ended_run_becomes_a_trace_with_no_free_text(cli, run, collector, strongest):
    assert cli("spans", "--cursor-file", "cursor", "--json") == {"runs": 1}
    root, *steps = spans(collector)
    assert (root.name, root.trace_id.hex()) == ("Release", run.id.replace("-", ""))
    assert attributes(root)["bythebook.protocol.version"] == 1
    assert [step.name for step in steps] == ["Release s1", "Release s2", "Release s3"]
    assert {step.parent_span_id for step in steps} == {root.span_id}
    assert attributes(steps[1])["bythebook.step.evidence"] == strongest
    assert [event.name for event in steps[2].events][1:3] == ["HoldOpened", "HoldAnswered"]
    starts = [step.start_time_unix_nano for step in steps]
    assert starts == [root.start_time_unix_nano, *(s.end_time_unix_nano for s in steps[:-1])]
    assert b"Private" not in collector.bodies[0]


def test_a_trace_shows_the_path_that_was_taken(cli, engine, collector, strongest):
    copy = {"title": "Copy {{ item }}", "run": "true", "undo": {"title": "Remove", "run": "true"}}
    loop = {
        "title": "Each",
        "for_each": {"item": ["a", "b"]},
        "if": {"check": "true"},
        "steps": [copy],
    }
    engine.catalog.add(protocol(loop, {"title": "Switch", "run": "false"}))
    engine.executor.run("Deploy")
    cli("spans", "--cursor-file", "cursor")
    root, *steps = spans(collector)
    assert attributes(root)["bythebook.run.rollback"] == "done"
    decided = attributes(next(each for each in root.events if each.name == "ConditionDecided"))
    assert (decided["bythebook.choice"], decided["bythebook.evidence"]) == ("yes", strongest)
    path = [
        (a["bythebook.step.kind"], a.get("bythebook.step.pass")) for a in map(attributes, steps)
    ]
    assert path == [("step", 1), ("step", 2), ("step", None), *[("undo", None)] * 2]


def test_a_run_is_sent_once_it_ends_and_again_if_the_collector_refuses(cli, engine, collector):
    engine.catalog.add(protocol())
    quick(engine, end=None)
    assert cli("spans", "--cursor-file", "cursor", "--json") == {"runs": 0}
    cursor = Path("cursor").read_text()
    engine.session("chat").fail("broke")
    collector.status = 400
    assert "nothing is lost" in cli("spans", "--cursor-file", "cursor", exits=1)
    assert Path("cursor").read_text() == cursor
    collector.status = 200
    assert [cli("spans", "--cursor-file", "cursor", "--json")["runs"] for _ in "12"] == [1, 0]
    assert spans(collector)[0].status.code == 2  # an error


def test_the_feed_prints_a_line_for_each_event(cli, run):
    events = list(map(json.loads, cli("feed").splitlines()))
    assert len(events) == 13
    assert (
        list(map(json.loads, cli("feed", "--after", events[9]["cursor"]).splitlines()))
        == events[10:]
    )
