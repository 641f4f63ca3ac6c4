"""Which store and which user, when nobody says. Hooks import this, so it must stay light."""

import os
from contextlib import suppress
from pathlib import Path

PROJECT_FOLDER = ".bythebook"
STORE_FILE = "store.db"


def default_store() -> str:
    """$BYTHEBOOK_DB, else the nearest .bythebook/ folder upward, else the user's data folder."""
    if named := os.environ.get("BYTHEBOOK_DB"):
        return named
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / PROJECT_FOLDER).is_dir():
            return str(folder / PROJECT_FOLDER / STORE_FILE)
    from platformdirs import user_data_path

    data = user_data_path("bythebook")
    with suppress(OSError):  # opening the store will say what is wrong, and name the path
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(data / STORE_FILE)


def default_user() -> str:
    if named := os.environ.get("BYTHEBOOK_USER"):
        return named
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may run under a uid that has no name
        return f"uid-{os.getuid()}"
