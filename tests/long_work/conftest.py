import pytest

from support.helpers import protocol


@pytest.fixture
def db(request, tmp_path):
    """SQLite, unless a test is about the store and asks for both with `on_both_stores`."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres").new_store()
    return str(tmp_path / "store.db")


@pytest.fixture(params=["own steps", "a run's steps"])
def two_steps(request, engine, session):
    engine.catalog.add(protocol("One", "Two"))
    session.set_plan(["One", "Two"]) if request.param == "own steps" else session.start("Deploy")
    return session
