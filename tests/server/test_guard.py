"""What is refused before any route: another host or origin, a large body, a flood of guesses."""

import socket
from urllib.parse import urlsplit

import pytest

from bythebook.adapters.server.guard import BODY_BYTES
from bythebook.adapters.server.guesses import BURST, Guesses
from support.helpers import refused

TOOL = "/v1/sessions/chat/tools/todo"


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("Runs.Example", 200),
        ("other.example", 421),
        ("localhost.other.example", 421),
        ("[", 421),
    ],
)
def test_it_answers_only_to_its_own_names(serve, host, status):
    client = serve(other_hosts=("runs.example",)).http()
    assert client.get("/v1/me", headers={"Host": host}).status_code == status
    assert client.get("/healthz", headers={"Host": host}).status_code == 200


def test_a_page_of_another_origin_is_refused_even_on_this_machine(server):
    def status(origin, **headers):
        return client.post(TOOL, json={}, headers={"Origin": origin, **headers}).status_code

    client = server.http()
    assert status(server.url) == status("null", **{"Sec-Fetch-Site": "same-origin"}) == 200
    assert status("https://other.example") == status("http://127.0.0.1:1") == status("null") == 403


def test_the_limit_on_a_body_is_exact_and_holds_for_chunks_too(server):
    def post(content):
        return client.post(TOOL, content=content, headers={"Content-Type": "application/json"})

    client, body = server.http(), b'{"op": "read"}'.ljust(BODY_BYTES)
    assert post(body).json()["ok"]
    assert post(iter([body[:5], body[5:]])).json()["ok"]
    for answer in (post(body + b" "), post(iter([body, b" "]))):
        assert (answer.status_code, answer.json()["code"]) == (413, "too_large")
        assert "2,097,152" in answer.json()["detail"]


@pytest.mark.parametrize(("length", "status"), [(10**12, b"413"), (1000, b"401")])
def test_a_refusal_does_not_wait_for_the_body(server, length, status):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
        head = f"POST {TOOL} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
        connection.sendall(head.encode())
        assert connection.recv(100).split()[1] == status


def test_a_flood_of_wrong_tokens_spares_the_store_and_locks_nobody_out(server, monkeypatch):
    honest, stranger = server.http(), server.http(role=None)
    monkeypatch.setattr(server.app.state.access.guesses, "_now", lambda: 0.0)
    wrong = [{"Authorization": f"Bearer btb_{number:064x}"} for number in range(BURST + 11)]
    first = [stranger.get("/v1/me", headers=each).status_code for each in wrong[: BURST + 1]]
    assert first == [401] * BURST + [429]
    assert honest.get("/v1/me").status_code == 200

    monkeypatch.setattr(server.engine._repository, "store", None)
    for each in wrong[BURST + 1 :]:
        answer = stranger.get("/v1/me", headers=each)
        assert (answer.status_code, answer.headers["Retry-After"]) == (429, "1")
    monkeypatch.undo()


def test_the_allowance_comes_back_and_a_new_token_is_known_within_a_second():
    now, live = [0.0], []
    guesses = Guesses(lambda: live, lambda: now[0])
    for _ in range(BURST + 2):
        guesses.missed()
    with refused("too_many_attempts"):
        guesses.admit("new")
    live.append("new")
    now[0] = 1
    guesses.admit("new")
    with refused("too_many_attempts"):
        guesses.admit("wrong")
    now[0] = 2
    guesses.admit("wrong")
