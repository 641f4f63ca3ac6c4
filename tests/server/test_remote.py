"""A remote engine: what it has in common with a local one is in remotely/, and the rest is here."""

import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from datetime import timedelta

import pytest

from bythebook import AsyncEngine, Engine, StoreUnavailable
from bythebook.domain.tasks.reports import TaskReport
from support.helpers import protocol, refused, topics
from support.server import Receiver


@pytest.fixture
def remote(server, engine):
    engine.catalog.add(protocol("One", {"title": "Two", "approval": True}, triggers=["ship it"]))
    return server.remote("ana", "operator")


def test_reading_the_catalog_and_the_record_gives_the_same_objects(remote, engine, session):
    engine.catalog.add(protocol("Uno", {"title": "Two", "approval": True}, triggers=["ship it"]))
    engine.catalog.add(protocol(name="a/b ü?"), personal=True)
    engine.catalog.reject(engine.catalog.propose(protocol("No")).id, "no")
    proposal, run = engine.catalog.propose(protocol("Eins")), session.start("Deploy")
    session.update(1, "done", "seen", artifacts=[{"name": "n", "path": "p", "type": "t"}])
    engine.set_role("intern", "deny")
    reads = [
        lambda it: (it.run(run.id[:8]), it.runs(), it.holds(), it.roles()),
        lambda it: (it.catalog.get("deploy@1"), it.catalog.get("a/b ü?"), it.catalog.list()),
        lambda it: (it.catalog.search("deploy", kind="protocol"), it.catalog.match("ship it")),
        lambda it: (it.catalog.history("Deploy"), it.catalog.diff("Deploy")),
        lambda it: it.catalog.diff("Deploy@2", "Deploy@1"),
        lambda it: (it.catalog.proposals(), it.catalog.proposals(None)),
        lambda it: it.catalog.proposal(proposal.id),
        lambda it: it.audit.runs(user="ana", since=run.started_at, open_for=timedelta(0)),
        lambda it: (
            it.audit.log(run.id),
            it.audit.provenance(run.id),
            it.audit.stats()[0].outcomes,
        ),
        lambda it: (it.audit.replay(run.id, event=1), it.audit.export(run.id)),
        lambda it: it.audit.replay_session("chat", at=run.started_at),
        lambda it: (it.audit.feed(limit=3), it.audit.feed_end(), it.audit.verify()),
        lambda it: (it.session("chat").context(), it.session("chat").work()),
        lambda it: (it.session("chat").user, it.session("chat").child("a").tools()),
    ]
    for read in reads:
        assert read(remote) == read(engine)


def test_an_operators_acts_reach_the_store(remote, engine):
    entry = remote.catalog.add(protocol({"title": "Wait", "wait_for": "go"}).encode("utf-16"))
    assert (entry.version, entry.changed) == (2, True)
    assert not remote.catalog.add(entry.document).changed
    run = engine.session("chat", "ben").start("Deploy")
    remote.set_field(run.id, "go", "yes")
    remote.set_role("a/b", "allow")
    assert (remote.sweep(), engine.roles()) == (0, {"a/b": "allow"})
    assert remote.session("chat", "ben").give_feedback(1, "Slowly.").feedback == "Slowly."
    assert remote.hand_over(run.id, "next", user="cho").user == "cho"
    assert remote.waive(run.id, 1, "no need").steps[0].skip_cause == "waived"
    engine.session("next", "cho").finish("private")
    assert remote.audit.erase(run.id, "asked").runs == [run.id]
    assert engine.run(run.id).report == "[erased]"
    assert remote.catalog.retire("Deploy").retired


def test_the_scratchpad_and_tasks_work_and_transcripts_are_read_on_the_client(remote, session):
    there = remote.session("chat")
    there.scratchpad.write("a")
    assert there.scratchpad.append("b") == there.scratchpad.read() == session.scratchpad.read()
    assert there.scratchpad.clear() == session.scratchpad.read() == ""

    there.tasks.record("host", iter([TaskReport("start", "t1", description="Build")]))
    manifest = there.tasks.end_turn("host", transcript="notes.jsonl", running={"t1"})
    assert there.tasks.settle(lambda *_: []) == []
    found = {("host", "notes.jsonl"): [TaskReport("notice", "t1", "completed", summary="Built")]}
    assert [each.id for each in there.tasks.settle(lambda *place: found[place])] == [manifest.id]
    assert there.tasks.tree() == session.tasks.tree()


def test_whoever_has_the_database_opens_no_transcript_that_a_client_named(remote, engine, session):
    there, opened = remote.session("chat").tasks, []
    there.record("host", [TaskReport("start", "t1")])
    there.end_turn("host", transcript="somebody-elses.jsonl")

    def read(host, transcript):
        opened.append(transcript)
        return []

    assert engine.settle_tasks(read) == session.tasks.settle(read) == opened == []
    there.record("host", [TaskReport("notice", "t1", "completed")])
    assert len(engine.settle_tasks(read)) == 1


@pytest.mark.parametrize("name", ["a/tools", "..", "%2F", "a?b#c", " ü 会话 "])
def test_any_session_id_and_request_id_arrive_as_they_are(remote, engine, name):
    run = remote.session(name).start("Deploy", request_id=name)
    assert engine.session(name).start("Deploy", request_id=name) == run


def test_a_list_is_gathered_from_all_its_pages(remote, engine):
    for number in range(51):
        engine.catalog.add(protocol(name=f"Number {number}"))
    assert remote.catalog.list() == engine.catalog.list()


def test_it_acts_as_the_tokens_person_and_as_nobody_else(server, remote):
    """Two users of one program must not end up in one session."""
    ben = server.remote("ben")  # while $BYTHEBOOK_USER is ana
    assert ben.session("chat").start("Deploy").user == ben.session("chat", "ben").status().user
    for act in (ben.session("chat", "ana").todo, ben.acting_as("ana").session("chat").todo):
        with refused("forbidden", "ben's"):
            act()


def test_what_needs_the_database_is_refused(remote, engine):
    for act in (
        lambda: remote.tokens,
        lambda: remote.settle_tasks(),
        lambda: remote.session("chat").offers,
        lambda: remote.audit.rebuild(),
        lambda: remote.audit.copy("copy.db"),
        lambda: remote.catalog.sync(engine.catalog),
    ):
        with refused("needs_database", "database itself"):
            act()


def test_a_local_catalog_can_sync_from_a_server(remote, tmp_path):
    with Engine(tmp_path / "laptop.db") as laptop:
        laptop.catalog.sync(remote.catalog)
        assert laptop.catalog.get("Deploy").document == remote.catalog.get("Deploy").document


def test_a_command_whose_answer_is_lost_happens_once(remote, db):
    def lose(request):
        answer = send(request)
        if request.verb == "POST" and not lost:
            lost.append(request)
            raise ConnectionError("the connection broke")
        return answer

    connection, lost = remote._transport.connection, []
    send, connection._exchange = connection._exchange, lose
    run = remote.session("chat").start("Deploy")
    assert (len(lost), topics(db, run.id)) == (1, ["Started"])


def test_a_client_of_another_release_is_told_which_to_install(server, remote, monkeypatch):
    """Those before 0.3 name no release, and ask for routes that are gone."""
    gone = server.http().get("/v1/runs/a/work/gone").json()["detail"]
    monkeypatch.setattr("bythebook.adapters.remote.connection.RELEASE", "9.9")
    with refused("wrong_release", "install bythebook~=0.3.0"):
        remote.session("chat").start("Deploy")
    assert "install bythebook~=0.3.0" in gone
    assert server.engine.runs() == []


def test_a_server_that_is_down_never_breaks_the_turn():
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        with Engine(url, token="t", timeout=0.01) as remote:
            session = remote.session("chat")
            assert [session.reminder(), session.stop_nudge(), session.new_turn()] == [None] * 3
            assert session.call("todo", {"op": "read"}).code == "store_unavailable"
            with pytest.raises(StoreUnavailable, match=f"{url} does not answer"):
                session.todo()


def test_a_bad_url_or_token_is_named(server, db):
    not_ours = pytest.raises(StoreUnavailable, match="not as a server of bythebook")
    with Receiver() as other, Engine(other.url, token="t") as remote, not_ours:
        remote.sweep()
    with pytest.raises(StoreUnavailable, match="no user, password") as caught:
        Engine(server.url.replace("//", "//ana:hunter2@"))
    assert "hunter2" not in str(caught.value)
    for token, said in [(None, "BYTHEBOOK_TOKEN"), ("é\n", "BYTHEBOOK_TOKEN"), ("t", "not known")]:
        with Engine(server.url, token=token) as remote, refused("unauthorized", said):
            assert remote.session("chat").reminder() is None
            remote.holds()
    with refused("invalid_argument", "for a server"):
        Engine(db, token="t")


@pytest.mark.anyio
async def test_it_can_be_awaited(server, remote):
    async with AsyncEngine(server.url, token=server.token()) as engine:
        assert (await engine.session("chat").start("Deploy")).status == "running"


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_a_proxy_is_used_with_its_password_but_never_for_this_machine(server, monkeypatch):
    with Receiver() as proxy:
        monkeypatch.setenv("http_proxy", f"http://ana:a%40b@127.0.0.1:{proxy.server_port}")
        monkeypatch.setenv("no_proxy", "")
        assert server.remote(role="operator").sweep() == 0
        with Engine("http://runs.invalid/under", token="t") as far, pytest.raises(StoreUnavailable):
            far.sweep()
    ((headers, _),) = proxy.requests
    assert (headers["Host"], headers["Proxy-Authorization"]) == (
        "runs.invalid",
        "Basic YW5hOmFAYg==",
    )


def test_a_certificate_is_checked_and_ssl_cert_file_can_vouch_for_it(monkeypatch):
    made = "req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        ["openssl", *made.split(), "-keyout", "key", "-out", "cert"],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert", "key")
    with Receiver() as other:
        accept = other.get_request
        other.get_request = lambda: (
            context.wrap_socket((it := accept())[0], server_side=True),
            it[1],
        )
        for said in ("certificate verify failed", "status 200"):
            url = other.url.replace("http:", "https:")
            with Engine(url, token="t") as remote, pytest.raises(StoreUnavailable, match=said):
                remote.sweep()
            monkeypatch.setenv("SSL_CERT_FILE", "cert")
    assert len(other.requests) == 1


OURS = b"HTTP/1.1 200 OK\r\nbythebook-release: 0.3\r\n"
RELEASED = b'{"released": 7}'


@pytest.mark.parametrize(
    ("answer", "is_whole"),
    [
        (OURS + b"Content-Length: 15\r\n\r\n" + RELEASED, True),
        (OURS + b"Transfer-Encoding: chunked\r\n\r\nf\r\n" + RELEASED + b"\r\n0\r\n\r\n", True),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OURS + b"\r\n" + RELEASED, True),
        (OURS + b"Content-Length: 16\r\n\r\n" + RELEASED, False),
        (OURS + b"Transfer-Encoding: chunked\r\n\r\nf\r\n" + RELEASED, False),
        (b"SSH-2.0\r\n", False),
        (b"", False),
    ],
)
def test_an_answer_counts_only_if_whole_and_a_closed_connection_is_not_used_again(answer, is_whole):
    """A sweep has no request id, so it is never sent twice."""

    def serve_one():
        with listener.accept()[0] as connection:
            assert connection.recv(9999).startswith(b"POST /v1/sweep ")
            connection.sendall(answer)

    listener = socket.create_server(("127.0.0.1", 0))
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with listener, ThreadPoolExecutor() as pool, Engine(url, token="t") as remote:
        for _ in range(2):
            served = pool.submit(serve_one)
            with (
                nullcontext()
                if is_whole
                else pytest.raises(StoreUnavailable, match="does not answer")
            ):
                assert remote.sweep() == 7
            served.result()


def test_a_body_that_is_refused_before_it_is_all_sent_leaves_the_engine_usable(remote):
    with refused("too_large", "2 MiB"):
        remote.catalog.add("x" * 20_000_000)
    assert remote.sweep() == 0
