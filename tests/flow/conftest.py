"""Each test here runs on a file, and again through a server whose client runs the commands."""

import pytest

from support.flow import outline
from support.helpers import protocol


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(params=["local", "remote"])
def client(request, engine, clock):
    if request.param == "local":
        return engine
    server = request.getfixturevalue("listening").switch(engine)
    return server.remote("ana", "operator", runs_commands=True, clock=clock)


@pytest.fixture
def strongest(client, engine):
    """The best evidence that the client can give."""
    return "proven" if client is engine else "reported"


@pytest.fixture
def session(client):
    return client.session("chat")


@pytest.fixture
def start(engine, session):
    def start(*steps, given=None, **fields):
        engine.catalog.add(protocol(*steps, **fields))
        return session.start("Deploy", given)

    return start


@pytest.fixture
def drive(engine, client):
    def drive(*steps, given=None, **fields):
        engine.catalog.add(protocol(*steps, **fields))
        return client.executor.run("Deploy", given)

    return drive


@pytest.fixture(autouse=True)
def _the_record_verifies(engine):
    yield
    assert engine.audit.verify().findings == []
    for run in engine.runs():
        assert outline(engine.audit.replay(run.id).run) == outline(run)
        assert run.id[:8] in engine.audit.export(run.id, "markdown")
