"""Which store and which user, when nobody says. Hooks import this, so it must stay light."""

# pathlib is slow to load.
# ruff: noqa: PTH100, PTH103, PTH109, PTH111, PTH112, PTH117, PTH118, PTH120, PTH110, PTH119, PTH123

import os
from collections.abc import Callable
from contextlib import suppress

PROJECT_FOLDER = ".bythebook"
STORE_FILE = "store.db"


def default_store() -> str:
    """$BYTHEBOOK_DB, else the nearest .bythebook/ folder upward, else the user's data folder."""
    if named := os.environ.get("BYTHEBOOK_DB"):
        return named
    here = os.getcwd()
    project = _nearest(here, PROJECT_FOLDER, os.path.isdir)
    project = _shared_by_worktrees(here, project) or project
    return os.path.join(_store_folder(project) if project else _data_folder(), STORE_FILE)


def _store_folder(project: str) -> str:
    return os.path.join(project, PROJECT_FOLDER)


def _nearest(folder: str, name: str, exists: Callable[[str], bool]) -> str | None:
    """The first folder, from this one upward, that holds the name."""
    while not exists(os.path.join(folder, name)):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def _shared_by_worktrees(here: str, project: str | None) -> str | None:
    """In a linked git worktree that has no store yet, the same project in the main checkout."""
    tree = _nearest(here, ".git", os.path.exists)
    if not tree or not (repository := _repository_of(tree)):
        return None
    own = project if project and os.path.commonpath([tree, project]) == tree else None
    if own and os.path.exists(os.path.join(_store_folder(own), STORE_FILE)):
        return None
    is_bare = os.path.basename(repository) != ".git"
    main = repository if is_bare else os.path.dirname(repository)
    twin = os.path.normpath(os.path.join(main, os.path.relpath(own or here, tree)))
    if not own:
        return _nearest(twin, PROJECT_FOLDER, os.path.isdir)
    if is_bare:  # There is no main checkout, so the repository itself keeps the store.
        with suppress(OSError):
            os.makedirs(_store_folder(twin), exist_ok=True)
    return twin if os.path.isdir(_store_folder(twin)) else None


def repository_around(folder: str) -> str | None:
    """The git folder that has the settings of the work tree, or submodule, that a folder is in."""
    if (tree := _nearest(folder, ".git", os.path.exists)) is None:
        return None
    if os.path.isdir(own := os.path.join(tree, ".git")):
        return own
    return _repository_of(tree) or os.path.join(tree, _line(own).removeprefix("gitdir: "))


def git_folder_of(folder: str) -> str:
    """The one that has the HEAD of that work tree. A linked one shares all else."""
    own = os.path.join(tree := _nearest(folder, ".git", os.path.exists) or folder, ".git")
    return own if os.path.isdir(own) else os.path.join(tree, _line(own).removeprefix("gitdir: "))


def _repository_of(tree: str) -> str | None:
    """A linked worktree's .git is a file. So is a submodule's, but that has no `commondir`."""
    try:
        private = os.path.join(tree, _line(os.path.join(tree, ".git")).removeprefix("gitdir: "))
        return os.path.realpath(os.path.join(private, _line(os.path.join(private, "commondir"))))
    except (OSError, ValueError):
        return None


def _line(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.readline().rstrip(b"\r\n"))


def _data_folder() -> str:
    from platformdirs import user_data_dir  # slow to load, and a project's store needs none

    data = user_data_dir("bythebook")
    with suppress(OSError):  # opening the store will say what is wrong, and name the path
        os.makedirs(data, mode=0o700, exist_ok=True)
    return data


def is_file(db: str) -> bool:
    """Whether the location is plainly a path, and not a URL or Postgres's keywords."""
    return os.path.isabs(db) or not (":" in db or "=" in db)


def whole(db: str) -> str:
    """The same for a store from any folder."""
    return ascii(os.path.abspath(os.path.expanduser(db)) if is_file(db) else db.rstrip("/"))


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
