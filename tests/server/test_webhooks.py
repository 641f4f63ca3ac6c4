"""Webhooks, to a receiver on loopback that checks them with the standard's own library."""

import base64
import os

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from bythebook.adapters.server import webhooks
from bythebook.adapters.server.delivery import LONGEST_PAUSE
from bythebook.adapters.server.metrics import Metrics
from bythebook.adapters.server.settings import Settings
from support.helpers import policy, protocol
from support.server import Receiver

KEY = os.urandom(32)


@pytest.fixture
def receiver():
    with Receiver() as listening:
        yield listening


@pytest.fixture
def sender(receiver, reopen, engine):
    """Each call is one more server, or the same one after a restart."""
    engine.catalog.add(protocol({"title": "For {{ who }}", "approval": True}, params={"who": {}}))
    return lambda url=receiver.url: webhooks.Webhook(
        reopen(), url, Settings(webhook_key=KEY), Metrics(engine)
    )


def held_and_cancelled(session):
    run = session.start("Deploy", {"who": "private"})
    session.cancel("private")
    return run


def drain(sender):
    while (pause := sender.turn()) == 0:
        pass
    return pause


def messages(receiver):
    verifier = Webhook(base64.b64encode(KEY).decode())
    return [verifier.verify(body, headers) for headers, body in receiver.requests]


def test_a_hold_and_an_ending_are_posted_signed_and_without_free_text(sender, receiver, session):
    held_and_cancelled(session)  # before the URL was first named
    sending, run = sender(), held_and_cancelled(session)
    drain(sending)
    about = {"run_id": run.id, "name": "Deploy", "version": 1, "user": "ana"}
    about["url"] = f"{Settings().url}/runs/{run.id}"
    hold = {"hold_id": run.holds[0].id, "kind": "confirmation", "step_id": "s1"}
    assert [(each["type"], each["data"]) for each in messages(receiver)] == [
        ("hold.opened", about | hold),
        ("run.closed", about | {"status": "cancelled"}),
    ]
    headers, body = receiver.requests[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(base64.b64encode(KEY).decode()).verify(body.replace(b"ana", b"ben"), headers)


def test_a_failed_delivery_is_tried_again_with_the_same_id_and_bounded_pauses(
    sender, receiver, session
):
    """A redirect is a failure, and is not followed."""
    sending = sender()
    held_and_cancelled(session)
    receiver.statuses = [307] + [500] * 10
    pauses = [drain(sending) for _ in range(11)]
    assert pauses == [1, 2, 4, 8, 16, 32, 64, 128, 256, LONGEST_PAUSE, LONGEST_PAUSE]
    drain(sending)
    assert [each["type"] for each in messages(receiver)] == ["hold.opened"] * 12 + ["run.closed"]
    assert len({headers["webhook-id"] for headers, _ in receiver.requests}) == 2


def test_what_happens_while_no_server_is_up_is_delivered_later_and_once(
    sender, receiver, session, engine
):
    one, two = sender(), sender()
    held_and_cancelled(session)
    receiver.statuses = [200, 503]
    drain(one)
    for sending in (sender(), two, one, sender()):
        drain(sending)
    assert [each["type"] for each in messages(receiver)] == ["hold.opened", *["run.closed"] * 2]
    assert engine.audit.verify().findings == []


def test_each_url_keeps_its_own_place(sender, receiver, session):
    senders = [sender(), sender(f"{receiver.url}?second")]
    held_and_cancelled(session)
    for sending in senders:
        drain(sending)
    assert len(messages(receiver)) == 4


def test_a_calls_hold_and_any_expiry_are_posted(sender, receiver, session, engine, clock):
    hour = {"approval": {"expires": "1h"}}
    engine.catalog.add(policy({"tool": "refund"} | hour))
    engine.catalog.add(protocol({"title": "Go"} | hour))
    sending = sender()
    assert session.before_tool("refund", {"to": "private"})
    (hold,) = engine.holds()
    run = session.start("Deploy")
    clock.advance(3600)
    engine.holds()
    drain(sending)
    about = {"run_id": None, "name": "Shop", "version": 1, "rule": 1, "user": "ana"}
    about |= {"hold_id": hold.id, "kind": "call", "step_id": None}
    about["url"] = f"{Settings().url}/holds/{hold.id}"
    told = [(each["type"], each["data"]) for each in messages(receiver)]
    assert [each for each in told if not each[1]["run_id"]] == [
        ("hold.opened", about),
        ("hold.expired", about),
    ]
    assert [(kind, data.get("hold_id")) for kind, data in told if data["run_id"]] == [
        ("hold.opened", run.holds[0].id),
        ("hold.expired", run.holds[0].id),
        ("run.closed", None),
    ]
