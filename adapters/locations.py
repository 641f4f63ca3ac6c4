"""Which store and which user, when nobody says. Hooks import this, so it must stay light."""

# pathlib is slow to load.
# ruff: noqa: PTH103, PTH109, PTH111, PTH112, PTH117, PTH118, PTH120

import os
import sys
from contextlib import suppress

PROJECT_FOLDER = ".bythebook"
STORE_FILE = "store.db"


def default_store() -> str:
    """$BYTHEBOOK_DB, else the nearest .bythebook/ folder upward, else the user's data folder."""
    if named := os.environ.get("BYTHEBOOK_DB"):
        return named
    folder = os.getcwd()
    while not os.path.isdir(os.path.join(folder, PROJECT_FOLDER)):
        if folder == os.path.dirname(folder):
            return os.path.join(_data_folder(), STORE_FILE)
        folder = os.path.dirname(folder)
    return os.path.join(folder, PROJECT_FOLDER, STORE_FILE)


def _data_folder() -> str:
    if sys.platform == "linux":  # as platformdirs has it, which takes as long to load as Python
        shared = os.environ.get("XDG_DATA_HOME", "").strip()
        data = os.path.join(shared or os.path.expanduser("~/.local/share"), "bythebook")
    else:
        from platformdirs import user_data_dir

        data = user_data_dir("bythebook")
    with suppress(OSError):  # opening the store will say what is wrong, and name the path
        os.makedirs(data, mode=0o700, exist_ok=True)
    return data


def is_file(db: str) -> bool:
    """Whether the location is plainly a path, and not a URL or Postgres's keywords."""
    return os.path.isabs(db) or not (":" in db or "=" in db)


def is_missing(db: str) -> bool:
    """Whether it is the path of a file that opening the store would make."""
    return is_file(db) and not os.path.lexists(os.path.expanduser(db))


def default_user() -> str:
    if named := os.environ.get("BYTHEBOOK_USER"):
        return named
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a uid that has no name
        return f"uid-{os.getuid()}"
