"""Which tests run on Postgres as well as on SQLite, and where their files are kept."""

import os
import shutil
from pathlib import Path

import pytest

on_both_stores = pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)

# These write SQL of their own, race, crash or migrate. The rest only use the store's contract.
_STORE_MATTERS = (
    *("audit/", "faults/", "release/", "store/", "temporal/"),
    *("catalog/test_search.py", "control/test_interruptions.py", "runs/test_runs.py"),
)
_MEMORY = Path("/dev/shm")


def needs_no_postgres(item):
    """Whether this is the Postgres twin of a test in which the store does not matter."""
    is_twin = hasattr(item, "callspec") and item.callspec.params.get("db") == "postgres"
    asks_for_it = any("db" in mark.args[0] for mark in item.iter_markers("parametrize"))
    matters = item.nodeid.removeprefix("tests/").startswith(_STORE_MATTERS)
    return is_twin and not (asks_for_it or matters or os.environ.get("BYTHEBOOK_TEST_PG_BIN"))


def in_memory():
    """A folder where a commit waits for no disk, if there is a roomy one that can hold programs."""
    if _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 4 << 30:
        return None if os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC else _MEMORY
    return None
