"""Every free-text argument of every operation, found from the models, on each way in."""

from typing import Annotated, get_args, get_origin

import pytest

from bythebook import Refused, TaskReport
from bythebook.adapters.server.routes import ROUTES
from bythebook.dispatch import Limited, Verbatim
from bythebook.sessions.attaching import File
from bythebook.tools import toolbox
from support.helpers import events, protocol

SECRET = "correct-horse-battery"
SAID = f"I saw {SECRET} there"
ARTIFACT = {"name": "a", "path": "a", "type": "a", "description": SAID}
OTHER = protocol(name="Other")

# How the secret is put into an argument that is no plain text.
HOLDING = {
    "tasks": [SAID],
    "artifacts": [ARTIFACT],
    "reports": [TaskReport("start", "t1", description=SAID)],
    "found": {"log": [TaskReport("notice", "t0", "completed", summary=SAID)]},
    "params": {"note": SAID},
    "outputs": {"tag": SAID},
    "attach": [File("log.txt", SAID.encode())],
}
# A value for each argument that is required, by its name.
USUAL = {"index": 1, "status": "in_progress", "answer": True, "host": "h", "step": 1, "code": "x"}
USUAL |= {"field": "f", "name": "Deploy", "session": "chat", "tasks": ["Mine"], "text": OTHER}
# Text that is matched or refused, and is never stored as it is.
NOT_FREE = {"tool", "step", "field", "choice", "policy", "name", "replaces", "against", "cause"}
NOT_FREE |= {"run_id", "hold_id", "proposal_id", "from_run", "index", "message", "format", "code"}
NOT_FREE |= {"lease_id", "id", "ended", "process", "session", "call_id", "cwd", "witness"}

FREE = [(route, name) for route in ROUTES for name in route.operation.texts]


def prepare(engine, kind):
    """Puts the store in a state in which such an operation is carried out."""
    first = {"title": "One", "outputs": {"tag": {"default": ""}}}
    first |= {"decide": {"if": "It rains"}, "answer": {"approval": True}}.get(kind, {})
    engine.catalog.add(protocol(first, params={"note": {"default": ""}}))
    engine.catalog.add(protocol(name="Secretive", params={"key": {"secret": True}}))
    ids = {"proposal_id": engine.acting_as("bo").catalog.propose(OTHER + "More").id}
    session = engine.session("chat")
    if kind == "settle_tasks":
        session.tasks.record("h", [TaskReport("start", "t0")])
        session.tasks.end_turn("h", transcript="log")
    if kind != "start":
        run = session.start("Deploy")
        ids |= {"run_id": run.id, "hold_id": run.holds[0].id if run.holds else ""}
    if kind in ("finish", "redo"):
        session.update(1, "done", "seen")
    if kind.startswith("erase"):
        session.cancel("No more")
    return ids


@pytest.mark.parametrize("way", ["library", "only the client knows", "only the server knows"])
@pytest.mark.parametrize(
    ("route", "name"), FREE, ids=[f"{route.operation.name}-{name}" for route, name in FREE]
)
def test_a_secret_is_masked_or_refused(engine, server, db, monkeypatch, route, name, way):
    operation = route.operation
    known = USUAL | prepare(engine, operation.name)
    given = {each: known.get(each, "why") for each in operation.required}
    given[name] = HOLDING.get(name, SAID)
    sender = engine if way == "library" else server.remote("ana", "operator", runs_commands=True)
    monkeypatch.setenv("PARAM_KEY", SECRET)
    if way == "only the client knows":
        monkeypatch.setattr("bythebook.dispatch.dispatcher.without_secrets", lambda _, it, __: it)
    elif way == "only the server knows":
        monkeypatch.setattr(
            "bythebook.adapters.remote.transport.without_secrets", lambda _, given, __: given
        )
    transport = sender._transport.in_session("chat")

    if isinstance(operation.texts[name], Verbatim):
        if operation.name != "dry_run":  # which stores nothing
            with pytest.raises(Refused, match="There is a secret in"):
                route.serve(transport, given)
    else:
        route.serve(transport, given)
        assert "I saw *** there" in str(events(db))
    assert SECRET not in str(events(db))


def test_no_text_argument_is_left_unmarked():
    assert [
        (operation.name, name)
        for operation, *_ in ROUTES
        for name, (kind, _, sent_as) in operation.arguments.items()
        if operation.verb != "GET" and sent_as and name not in NOT_FREE
        if (get_args(kind)[0] if get_origin(kind) is Annotated else kind) in (str, str | None)
        if not any(isinstance(mark, Limited) for mark in get_args(kind))
    ] == []


def test_a_tool_marks_every_argument_that_an_operation_does():
    """A client masks a tool call by the tool's own marks."""
    free = {name for _, name in FREE}
    for handler in toolbox._HANDLERS.values():
        assert free & set(handler.model_fields) <= set(toolbox.texts_of(handler))


@pytest.mark.parametrize("through_a_server", [False, True])
def test_a_variable_is_a_secret_only_if_some_protocol_says_so(
    engine, server, db, monkeypatch, through_a_server
):
    monkeypatch.setenv("PARAM_ENV", "production")
    monkeypatch.setenv("PARAM_KEY", "open-sesame")
    engine.catalog.add(protocol(name="Other", params={"key": {"secret": True}}))
    engine.catalog.add(protocol(name="Other"))  # A run may still be on the old version.
    engine.catalog.add(protocol("Go to {{ env }}", params={"env": {}}))
    session = (server.remote() if through_a_server else engine).session("chat")
    session.start("Deploy", {"env": "production"})
    session.update(1, "done", "production took open-sesame")
    assert "production took ***" in str(events(db))
