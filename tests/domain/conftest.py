import inspect

import pytest


def pytest_runtest_setup(item):
    given = item.callspec.params if hasattr(item, "callspec") else {}
    if fixtures := inspect.signature(item.obj).parameters.keys() - given.keys():
        pytest.fail(f"tests/mutants.py calls this test directly. Do without {min(fixtures)}.")
