import pytest


@pytest.fixture
def db(request, tmp_path):
    """SQLite, unless a test is about the store and asks for both with `on_both_stores`."""
    if getattr(request, "param", "sqlite") == "postgres":
        return request.getfixturevalue("postgres").new_store()
    return str(tmp_path / "store.db")
