"""The tests of a local engine, run again with a remote one."""

import pytest

from bythebook import Engine
from bythebook.adapters.server.access import Principal


@pytest.fixture
def reopen(listening, db, clock):
    """The token is not in the store, because these tests count the events that are."""
    with Engine(db, clock=clock) as local, pytest.MonkeyPatch.context() as monkeypatch:
        server, ana = listening.switch(local), Principal("ana", "operator", reports_checks=True)
        monkeypatch.setattr(server.app.state.access, "authenticate", {"token": ana}.get)
        yield lambda **options: server.enter_context(
            Engine(server.url, token="token", **{"clock": clock} | options)
        )
