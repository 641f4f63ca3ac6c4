import pytest

from support.postgres import Postgres
from support.proxy import Proxy


@pytest.fixture(scope="session")
def server():
    """A Postgres that may be stopped and frozen, as no other test shares it."""
    with Postgres() as own:
        yield own


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as running:
        yield running
