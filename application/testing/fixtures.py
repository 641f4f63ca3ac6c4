"""Fixtures for pytest. Import one into a conftest.py to use it."""

from collections.abc import Iterator

import pytest

from bythebook.simulation.sandbox import Sandbox


@pytest.fixture
def sandbox() -> Iterator[Sandbox]:
    """A throwaway `engine`, with a `clock` to move and a scripted `runner`."""
    with Sandbox() as made:
        yield made
