"""Notifications, through Apprise itself, to a receiver on loopback."""

import json

import pytest

from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.notifications import Notifier, recipients
from bythebook.adapters.server.settings import Settings
from bythebook.runs import attention
from support.helpers import policy, protocol, sql
from support.server import Receiver

PRIVATE = "only-ana-knows-this"
WHO = {"who": {"default": PRIVATE}}
ASKS = {"title": "For {{ who }}", "approval": {"expires": "1h"}}


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with Receiver() as listening:
        yield listening


@pytest.fixture
def notifier(receiver, reopen, engine):
    """Each call is one more server, or the same one after a restart."""
    settings = Settings("https://runs.example")
    return lambda: Notifier(reopen(), *recipients(receiver.for_apprise), settings, Metrics(engine))


def told(notifier, receiver):
    while notifier.turn() == 0:
        pass
    assert PRIVATE.encode() not in b"".join(body for _, body in receiver.requests)
    return [json.loads(body) for _, body in receiver.requests]


def sentences(messages):
    return [each["message"].splitlines()[0] for each in messages]


def test_a_hold_a_hand_over_an_expiry_and_a_failure(notifier, receiver, engine, session, clock):
    engine.catalog.add(protocol(ASKS, params=WHO))
    sending, run = notifier(), session.start("Deploy")
    engine.hand_over(run.id, PRIVATE, user="ben")
    clock.advance(2 * 3600)
    engine.holds()
    messages = told(sending, receiver)
    assert sentences(messages) == [
        "Step s1 needs approval.",
        "It was handed over to ben.",
        "An approval expired before it was given.",
        "It failed.",
    ]
    assert [each["type"] for each in messages] == ["info", "info", "warning", "failure"]
    for each in messages:
        assert each["title"] == f"Deploy, run {run.id[:8]}"
        assert each["message"].splitlines()[1:] == [f"https://runs.example/runs/{run.id}"]


def test_a_calls_hold_and_its_expiry(notifier, receiver, engine, session, clock):
    engine.catalog.add(policy({"tool": "Bash(pay *)", "approval": {"expires": "1h"}}))
    sending = notifier()
    assert session.before_tool("Bash", {"command": f"pay {PRIVATE}"})
    (hold,) = engine.holds()
    clock.advance(3600)
    attention.see_to_all(engine._transport)  # as a server does each second
    link = f"https://runs.example/holds/{hold.id}"
    title = f"Shop@1 rule 1, hold {hold.id[:8]}"
    assert [(each["title"], each["message"]) for each in told(sending, receiver)] == [
        (title, f"A call in a session of ana needs approval.\n{link}"),
        (title, f"An approval expired before it was given.\n{link}"),
    ]


def test_an_interrupted_step_and_a_rollback(notifier, receiver, engine):
    undo = {"title": PRIVATE, "run": "true"}
    engine.catalog.add(protocol({"title": PRIVATE, "run": "kill -9 $PPID", "undo": undo}))
    sending, run = notifier(), engine.executor.run("Deploy")
    engine.answer(run.holds[0].id, "done", note=PRIVATE)
    engine.fail(run.id, PRIVATE)
    engine.executor.resume(run.id)
    assert sentences(told(sending, receiver)) == [
        "Step s1 was interrupted, and may or may not have taken effect.",
        "It failed, and is to be rolled back.",
        "It failed, and was rolled back.",
    ]


def test_what_was_not_taken_is_sent_again_also_after_a_restart(notifier, receiver, engine, session):
    engine.catalog.add(protocol("One"))
    first = notifier()
    session.start("Deploy")
    session.ask(PRIVATE)
    session.cancel(PRIVATE)
    receiver.statuses = [503]
    assert len(told(first, receiver)) == 1
    for sending in (notifier(), first, notifier()):
        assert sentences(told(sending, receiver)) == ["Step s1 waits for a person (waiting)."] * 2


def test_a_recipient_that_refuses_delays_no_other_and_is_given_up_after_a_day(
    receiver, engine, clock
):
    engine.catalog.add(protocol({"title": "Go", "approval": True}))
    url = f"ntfy://127.0.0.1:{receiver.server_port}/oncall/closed?mode=private"
    senders = [Notifier(engine, each, Settings(), Metrics(engine)) for each in recipients(url)]
    by_topic = dict(zip((each.plugin.topics[0] for each in recipients(url)), senders, strict=True))
    titles = [f"Deploy, run {engine.session(n).start('Deploy').id[:8]}" for n in "ab"]

    def heard(topic):
        return [m["title"] for m in told(by_topic[topic], receiver) if m["topic"] == topic]

    receiver.statuses = [403] * 2
    assert heard("closed") == titles[:1]
    assert heard("closed") == titles[:1] * 2
    assert heard("oncall") == titles
    clock.advance(24 * 3600)
    receiver.statuses = [403] * 9
    assert heard("closed") == heard("closed") == [*titles[:1] * 3, titles[1]]


def test_a_damaged_run_holds_up_no_later_message(notifier, receiver, engine, db):
    engine.catalog.add(protocol(ASKS, params=WHO))
    sending, damaged = notifier(), engine.session("one").start("Deploy")
    engine.session("two").start("Deploy")
    sql(
        db,
        "DELETE FROM bythebook_events WHERE originator_id = ? AND originator_version = 1",
        damaged.id,
    )
    assert len(told(sending, receiver)) == 2


def test_serve_refuses_a_url_that_apprise_cannot_use_and_does_not_repeat_it(cli):
    printed = cli("serve", "--port", 0, "--notify", f"nowhere://ana:{PRIVATE}@127.0.0.1", exits=1)
    assert "not one that Apprise can use" in printed
    assert PRIVATE not in printed
