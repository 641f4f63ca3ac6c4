import pytest


@pytest.fixture
def catalog(engine):
    return engine.catalog


@pytest.fixture
def bens(engine):
    """The catalog as another user sees it."""
    return engine.acting_as("ben", "web").catalog
