"""Two `bythebook serve` processes on one Postgres."""

import base64
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from standardwebhooks import Webhook

from bythebook import Engine, StoreUnavailable
from support.helpers import protocol, topics, wait_until
from support.server import Receiver, server_processes

STEPS = 12


def test_they_serve_one_session_in_turn_and_killing_one_loses_nothing(postgres, monkeypatch):
    db, secret = postgres.new_store(), f"whsec_{base64.b64encode(os.urandom(32)).decode()}"
    monkeypatch.setenv("BYTHEBOOK_WEBHOOK_SECRET", secret)
    with ExitStack() as stack:
        engine, receiver = stack.enter_context(Engine(db)), stack.enter_context(Receiver())
        engine.catalog.add(protocol(*(f"Step {number}" for number in range(STEPS))))
        token, _ = engine.tokens.create("ana", "agent")
        servers = stack.enter_context(server_processes(2, db, "--webhook", receiver.url))
        doomed, survivor = sessions = [
            stack.enter_context(Engine(url, token=token)).session("chat") for _, url in servers
        ]
        run = doomed.start("Deploy")
        for index in range(1, 5):
            sessions[index % 2].update(index, "done", "seen")
            assert doomed.reminder() == survivor.reminder() == engine.session("chat").reminder()

        under_way, killed = threading.Event(), threading.Event()

        def work(session):
            for index in range(5, STEPS + 1):
                session.update(index, "done", "seen", request_id=f"step {index}")
                under_way.set()
            assert killed.wait(60)
            session.finish("Done.", request_id="finish")

        with ThreadPoolExecutor() as pool:
            working = pool.submit(work, doomed)
            assert under_way.wait(60)
            servers[0][0].kill()
            servers[0][0].wait()
            killed.set()
            assert isinstance(working.exception(), StoreUnavailable)
        assert engine.run(run.id).steps[4].status == "done"
        work(survivor)  # all of it again, as by a client that cannot know what got through

        assert topics(db, run.id) == ["Started", *["StepClosed"] * STEPS, "Finished"]
        assert engine.audit.verify().findings == []
        headers, body = wait_until(lambda: receiver.requests)[0]
        assert Webhook(secret).verify(body, headers)["data"]["status"] == "done"
