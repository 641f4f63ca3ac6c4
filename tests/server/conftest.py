from functools import partial

import pytest


@pytest.fixture
def db(tmp_path):
    """The server is the same on either store. Schemathesis and two servers use Postgres."""
    return str(tmp_path / "store.db")


@pytest.fixture
def serve(listening, engine):
    """Serves the test's store, with the settings given."""
    return partial(listening.switch, engine)


@pytest.fixture
def server(serve):
    return serve()
