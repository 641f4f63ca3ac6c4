"""Which store and which user, when nobody says. Hooks import this, so it must stay light."""

# pathlib is slow to load.
# ruff: noqa: PTH100, PTH103, PTH109, PTH110, PTH111, PTH112, PTH117, PTH118, PTH119, PTH120
# ruff: noqa: PTH123, PTH211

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
    store = _store_from(here) or _store_from(in_main_checkout(here))
    return store or os.path.join(_data_folder(), STORE_FILE)


def _store_from(folder: str) -> str | None:
    """A project's store is kept in its git folder, if it has one, which `git clean` spares."""
    marks = [os.path.join(each, PROJECT_FOLDER) for each in (folder, in_main_checkout(folder))]
    home = marks[0]
    if (tree := work_tree_of(folder)) and (git := repository_around(folder)):
        home = os.path.normpath(os.path.join(git, "bythebook", os.path.relpath(folder, tree)))
    for each in (*marks, home):
        if os.path.exists(store := os.path.join(each, STORE_FILE)):
            return os.path.realpath(store)
    if any(map(os.path.isdir, marks)):
        store = os.path.join(_made(home), STORE_FILE)
        with suppress(OSError):  # by this it is still found if the project's folder is renamed
            if home != marks[0]:
                os.symlink(os.path.relpath(store, marks[0]), os.path.join(marks[0], STORE_FILE))
        return os.path.realpath(store)
    return None if folder == os.path.dirname(folder) else _store_from(os.path.dirname(folder))


def _nearest(folder: str, name: str, exists: Callable[[str], bool]) -> str | None:
    """The first folder, from this one upward, that holds the name."""
    while not exists(os.path.join(folder, name)):
        if folder == os.path.dirname(folder):
            return None
        folder = os.path.dirname(folder)
    return folder


def work_tree_of(folder: str) -> str | None:
    return _nearest(folder, ".git", os.path.exists)


def in_main_checkout(folder: str) -> str:
    """The folder's twin, if it is in a linked worktree. A bare repository stands in for one."""
    tree = work_tree_of(folder)
    if not tree or not (repository := _repository_of(tree)):
        return folder
    main = os.path.dirname(repository) if os.path.basename(repository) == ".git" else repository
    return os.path.normpath(os.path.join(main, os.path.relpath(folder, tree)))


def repository_around(folder: str) -> str | None:
    """The git folder that has the settings of the work tree, or submodule, that a folder is in."""
    if (tree := work_tree_of(folder)) is None:
        return None
    if os.path.isdir(own := os.path.join(tree, ".git")):
        return own
    with suppress(OSError):
        return _repository_of(tree) or os.path.join(tree, _line(own).removeprefix("gitdir: "))
    return None


def git_folder_of(folder: str) -> str:
    """The one that has the HEAD of that work tree. A linked one shares all else."""
    own = os.path.join(tree := work_tree_of(folder) or folder, ".git")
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

    return _made(user_data_dir("bythebook"))


def _made(folder: str) -> str:
    with suppress(OSError):  # opening the store will say what is wrong, and name the path
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return folder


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
