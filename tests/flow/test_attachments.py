import json
import os
import random
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

import pytest

from bythebook import Engine, verify_bundle
from support.helpers import events, protocol, refused

MIB = 1024 * 1024
PICTURE = random.Random(1).randbytes(300_000)
DIGEST = sha256(PICTURE).hexdigest()


@pytest.fixture
def run(start):
    Path("shot.png").write_bytes(PICTURE)
    return start("One", "Two")


def test_a_file_comes_back_as_it_was(client, session, run, db):
    step = session.update(1, "done", "seen", attach=["shot.png", ("empty/..", b"")])
    Path("shot.png").unlink()
    assert [(a.name, a.size, a.by) for a in step.attachments] == [
        ("shot.png", 300_000, "ana"),
        ("empty/..", 0, "ana"),
    ]
    assert step.to_dict()["attachments"][0]["sha256"] == DIGEST
    for which in ("shot.png", DIGEST, DIGEST[:8]):
        assert client.audit.attachment(run.id[:8], which).content == PICTURE
    assert client.audit.attachment(run.id, "empty/..").content == b""
    assert client.audit.log(run.id)[1].detail == f"shot.png, SHA-256 {DIGEST}"
    assert len(json.dumps(events(db, run.id))) < 10_000
    assert len(json.dumps(client.audit.feed().to_dict())) < 20_000
    with refused("no_such_attachment"):
        client.audit.attachment(run.id, "other.png")


def test_the_same_bytes_are_stored_once_and_a_repeat_records_nothing(session, run, db):
    session.update(1, "in_progress", attach=["shot.png"], request_id="r")
    count = len(events(db))
    session.update(1, "in_progress", attach=["shot.png"], request_id="r")
    assert len(events(db)) == count
    with refused("request_reused"):
        session.update(1, "in_progress", attach=[("shot.png", b"other")], request_id="r")
    assert len(session.update(1, "done", "seen", attach=["shot.png"]).attachments) == 1
    assert len(session.update(2, "done", "seen", attach=["shot.png"]).attachments) == 1
    added = [each["topic"] for each in events(db)[count:]]
    assert added == ["StepClosed", "FileAttached", "StepClosed"]


def test_a_name_that_two_files_have_is_not_guessed_at(client, session, run):
    session.update(1, "done", "seen", attach=[("a.txt", b"before"), ("a.txt", b"after")])
    with refused("ambiguous_id", "SHA-256"):
        client.audit.attachment(run.id, "a.txt")


def test_a_refused_update_keeps_no_file_and_a_checked_one_does(session, start, db):
    start({"title": "One", "check": "test -e ready"}, "Two")
    for index, code in [(2, "out_of_order"), (1, "check_failed")]:
        with refused(code):
            session.update(index, "done", "seen", attach=[("a", b"a")])
    assert not {"FileAttached", "PieceStored"} & {each["topic"] for each in events(db)}
    Path("ready").touch()
    assert len(session.update(1, "done", "seen", attach=[("a", b"a")]).attachments) == 1


def test_the_limit_is_ten_mebibytes(client, session, run):
    Path("huge").touch()
    os.truncate("huge", 1024**4)  # it is sparse, and could never be read whole
    for files in (["huge"], [("a", bytes(10 * MIB + 1))], [("a", bytes(10 * MIB)), "shot.png"]):
        with refused("too_large", "10 MiB"):
            session.update(1, "done", "seen", attach=files)
    session.update(1, "done", "seen", attach=[("a", bytes(10 * MIB))])
    assert client.audit.attachment(run.id, "a").content == bytes(10 * MIB)


def test_what_cannot_be_attached_is_refused(session, run, db):
    os.mkfifo("pipe")
    for path in ("gone.png", ".", "pipe", db, "a\0b"):
        with refused("unusable_file", "cannot be attached"):
            session.update(1, "done", "seen", attach=[path])
    for given in ("shot.png", [7], [("a", "text")], [("a\nb", b"")]):
        with refused("invalid_argument"):
            session.update(1, "done", "seen", attach=given)
    session.set_plan(["Mine"])
    with refused("invalid_argument", "Only a protocol's step"):
        session.update(3, "done", "seen", attach=["shot.png"])
    assert session.todo()[0].status == "pending"


def test_a_file_with_a_secret_in_it_is_refused(session, start, monkeypatch):
    monkeypatch.setenv("PARAM_KEY", "correct-horse-battery")
    start("One", params={"key": {"secret": True}})
    Path("log").write_bytes(PICTURE + b"key=correct-horse-battery")
    with refused("invalid_argument", "secret in `attach`"):
        session.update(1, "done", "seen", attach=["log"])
    call = {"op": "update", "index": 1, "status": "in_progress", "attach": ["log"]}
    assert "secret in `attach`" in session.call("todo", call).text


def test_an_agent_attaches_by_path(client, session, run):
    call = {"op": "update", "index": 1, "status": "done", "validation": "seen"}
    assert session.call("todo", call | {"attach": ["gone.png"]}).code == "unusable_file"
    assert session.call("todo", call | {"attach": ["shot.png"]}).ok
    assert client.audit.attachment(run.id, "shot.png").content == PICTURE
    (todo,) = (tool for tool in session.tools() if tool.name == "todo")
    assert todo.schema["properties"]["attach"]["items"] == {"type": "string"}


def test_a_server_reads_no_path_that_a_caller_names(engine, listening, db):
    Path("shot.png").write_bytes(PICTURE)
    engine.catalog.add(protocol())
    run = engine.session("chat").start("Deploy")
    http = listening.switch(engine, commands_in=str(Path.cwd())).http()
    update = {"index": 1, "status": "in_progress", "attach": [str(Path("shot.png").absolute())]}
    call = {"op": "update"} | update
    assert http.post("/v1/sessions/chat/update", json=update).status_code == 422
    for path, body in [("tools/todo", call), ("call", {"tool": "todo", "arguments": call})]:
        assert "No path is read" in http.post(f"/v1/sessions/chat/{path}", json=body).json()["text"]
    with Engine(db, runner=None) as without_commands:
        assert "No path is read" in without_commands.session("chat").call("todo", call).text
    assert engine.run(run.id).steps[0].attachments == ()

    def sent(content):
        file = {"name": "a", "content": b64encode(content).decode()}
        return http.post("/v1/sessions/chat/update", json=update | {"attach": [file]}).status_code

    assert [sent(bytes(10 * MIB + 1)), sent(bytes(11 * MIB)), sent(PICTURE)] == [413, 413, 200]
    assert engine.audit.attachment(run.id, "a").content == PICTURE


def test_erasing_takes_the_bytes_and_the_name_and_leaves_the_digest(client, session, run, db):
    session.update(1, "done", "seen", attach=["shot.png"])
    session.cancel("enough")
    client.audit.erase(run.id, "asked to")
    (left,) = client.run(run.id).steps[0].attachments
    assert (left.name, left.sha256) == ("[erased]", DIGEST)
    with refused("erased"):
        client.audit.attachment(run.id, DIGEST)
    assert not any(each.get("content") for each in events(db))
    Path("run.json").write_text(client.audit.export(run.id))
    assert verify_bundle("run.json").ok


def test_the_log_tells_an_artifact_that_was_read_from_one_that_was_not(
    client, engine, session, run
):
    named = [{"name": p, "path": p, "type": "image"} for p in ("shot.png", "gone.png", ".")]
    session.update(1, "done", "seen", artifacts=named)
    unread = "only named, and not read"
    expected = [f"SHA-256 {DIGEST}", "not found", unread] if client is engine else [unread] * 3
    lines = client.audit.log(run.id)[-1].detail.splitlines()[1:]
    assert [line.partition("), ")[2] for line in lines] == expected
