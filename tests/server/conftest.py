from contextlib import ExitStack

import pytest

from support.server import Served


@pytest.fixture
def db(tmp_path):
    """The server is the same on either store. The test of two servers uses Postgres."""
    return str(tmp_path / "store.db")


@pytest.fixture
def serve(engine):
    with ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Served(engine, **settings))


@pytest.fixture
def server(serve):
    return serve()
