"""The `protocol` and `todo` tools, as a model meets them."""

import json

import jsonschema
import pytest
import structlog

from bythebook import Engine
from support.helpers import protocol, refused, topics

STEPS = [
    {"title": "Warn {{ who }}", "description": "First details"},
    {"title": "Two", "description": "Second details"},
]
START = {"op": "start", "name": "Deploy", "params": {"who": "ops"}}
DONE = {"op": "update", "index": 1, "status": "done", "validation": "seen"}


@pytest.fixture
def entry(engine):
    return engine.catalog.add(
        protocol(
            *STEPS,
            params={"who": {}},
            preconditions=["It is daytime"],
            post_checks=["It serves traffic"],
            on_deviation="Stop there",
            on_blocked="Page someone",
            on_already_done="Look twice",
        )
    )


def test_start_tells_the_model_all_that_it_needs(session, entry):
    result = session.call("protocol", START)
    assert result.data == {
        "run_id": session.status().id,
        "protocol_id": entry.id,
        "name": "Deploy",
        "version": 1,
        "step_indexes": [1, 2],
    }
    assert result.text.startswith("PROTOCOL STARTED")
    parts = ["It is daytime", "1. [pending] Warn ops", "2. [pending] Two", "It serves traffic"]
    for part in [*parts, "Stop there", "Page someone", "Look twice", "First details"]:
        assert part in result.text
    assert "Second details" not in result.text


def test_a_model_that_only_follows_the_next_call_finishes(session, entry):
    result = session.call("protocol", START)
    for _ in range(3):
        call = result.text.splitlines()[-1].partition("call ")[2]
        tool, _, rest = call.partition(" ")
        result = session.call(tool, json.JSONDecoder().raw_decode(rest)[0])
        assert result.ok, result.text
    assert session.runs()[0].status == "done"


@pytest.mark.parametrize(
    ("tool", "arguments", "code", "hint"),
    [
        ("protocol", {"op": "approve"}, "unknown_op", "start, status, execute, ask, finish"),
        ("todo", {}, "unknown_op", "set, update, read"),
        ("todo", {"op": ["read"]}, "unknown_op", "set, update, read"),
        ("shell", {}, "unknown_tool", "protocol, todo"),
        ("todo", "{not json", "invalid_argument", "one JSON object"),
        ("todo", [1], "invalid_argument", "one JSON object"),
        ("todo", {"op": "set"}, "invalid_argument", "needs tasks"),
        ("todo", {"op": "update", "index": []}, "invalid_argument", "Input should be"),
        ("todo", DONE | {"exit_code": 0}, "invalid_argument", "exit_code"),
        ("todo", DONE | {"session": "other"}, "invalid_argument", "session"),
        ("protocol", {"op": "start", "name": "Deploy"}, "invalid_parameter", "who"),
        ("protocol", START | {"params": {"who": ["a"]}}, "invalid_argument", "must be text"),
    ],
)
def test_a_bad_call_is_refused_with_the_way_on(db, session, entry, tool, arguments, code, hint):
    result = session.call(tool, arguments)
    assert (result.ok, result.code) == (False, code)
    assert hint in result.text
    assert result.text.splitlines()[-1].startswith("Next:")
    assert topics(db) == ["Published"]


def test_a_missing_store_is_a_result_and_not_an_exception(tmp_path):
    result = Engine(tmp_path / "nowhere" / "store.db").session("chat").call("todo", {"op": "read"})
    assert (result.ok, result.code) == (False, "store_unavailable")


def test_nulls_for_unused_arguments_and_json_text_are_taken(session, entry):
    assert session.call("protocol", json.dumps(START | {"id": None, "report": None})).ok


def test_a_skip_with_no_cause_is_told_what_the_log_says_and_can_be_taken_back(session, entry):
    session.call("protocol", START)
    text = session.call("todo", DONE | {"status": "skipped", "validation": "No time"}).text
    assert "the log shows it as a deviation" in text
    assert session.call("protocol", {"op": "redo", "index": 1, "reason": "Not done"}).ok


def test_the_agent_is_told_that_finishing_vouches_for_the_post_checks(session, entry):
    session.call("protocol", START)
    texts = [session.call("todo", DONE | {"index": index}).text for index in (1, 2)]
    assert ["If one does not, fail the run." in text for text in texts] == [False, True]


def test_a_missing_parameter_is_named_with_its_choices(engine, session):
    engine.catalog.add(protocol(params={"env": {"description": "Where", "choices": ["a", "b"]}}))
    text = session.call("protocol", {"op": "start", "name": "Deploy"}).text
    assert "env (Where; one of: a, b)" in text


def test_the_schemas_accept_what_the_tools_do(session):
    schemas = {tool.name: tool.schema for tool in session.tools()}
    jsonschema.validate(START, schemas["protocol"])
    jsonschema.validate(DONE, schemas["todo"])
    jsonschema.validate({"op": "set", "tasks": ["A", {"title": "B"}]}, schemas["todo"])
    for wrong in (DONE | {"status": "finished"}, DONE | {"op": "approve"}, DONE | {"ok": True}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(wrong, schemas["todo"])


def test_every_route_gives_the_same_refusal(cli, session, entry):
    session.call("protocol", START)
    with refused("out_of_order") as typed:
        session.update(2, "done", "seen")
    assert str(typed.value) in session.call("todo", DONE | {"index": 2}).text
    said = cli("done", 2, "--validation", "seen", "--session", "chat", "--json", exits=1)
    assert said == {"ok": False, "code": "out_of_order", "text": str(typed.value)}


def test_a_repeated_request_gives_its_first_reply_however_late(db, reopen, session, entry):
    calls = [
        ("todo", {"op": "set", "tasks": []}),
        ("protocol", START),
        ("todo", DONE),
        ("protocol", {"op": "cancel", "reason": "enough"}),
    ]
    first = [session.call(*call, request_id=str(n)) for n, call in enumerate(calls)]
    session.set_plan(["Something later"])
    recorded = topics(db)
    for repeater in (session, reopen().session("chat")):
        assert [repeater.call(*call, request_id=str(n)) for n, call in enumerate(calls)] == first
    assert session.call("todo", DONE | {"index": 2}, request_id="2").code == "request_reused"
    assert topics(db) == recorded
    assert reopen().session("other").call("protocol", START, request_id="1").data != first[1].data


def test_log_events_name_the_run_and_hold_no_free_text(session, entry, capsys):
    with structlog.testing.capture_logs() as logged:
        run = session.start("Deploy", {"who": "private-value"})
        session.update(1, "done", "private-note")
    structlog.reset_defaults()
    closed = next(event for event in logged if event["event"] == "ProtocolRun.StepClosed")
    assert (closed["session"], closed["run"], closed["version"]) == ("chat", run.id, 1)
    assert "private" not in repr(logged)
    session.cancel("with logging not configured, nothing is printed")
    assert capsys.readouterr() == ("", "")
