import pytest

from bythebook.adapters.store import archive
from support.stories import release


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    """So that streams lie across the edges of pages, as they do in a large store."""
    monkeypatch.setattr(archive, "PAGE", 7)


@pytest.fixture
def run(engine, tmp_path):
    """A finished run of ten events."""
    return release(engine, tmp_path)
