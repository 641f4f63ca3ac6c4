"""Reading and writing the files that callers name, and saying why one cannot be used.

When a process closes any descriptor of a file, it loses all its locks on that file. SQLite does
not notice, and goes on to acknowledge commits that nobody else will see. So a path that comes
from outside is opened here, where a store's files are refused under any of their names.
"""

import errno
import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import IO
from weakref import WeakKeyDictionary

from bythebook.domain.errors import Refused

FilePath = str | os.PathLike[str]

SQLITE_PATHS: WeakKeyDictionary[object, Path] = WeakKeyDictionary()  # of each store that is open
_NEVER_CLOSED: list[IO[bytes]] = []


def reading(path: FilePath, *, regular: bool = False) -> BufferedReader:
    """Like `open(path, "rb")`, but a file of an open store raises `OSError` too.

    With `regular`, so does a pipe or a device, which might never end.
    """
    _spare_stores(path)
    if regular and not stat.S_ISREG(Path(path).stat().st_mode):
        raise OSError(errno.EINVAL, "It is not a regular file", os.fspath(path))
    file = Path(path).open("rb")  # noqa: SIM115
    if store_file(file.fileno()):  # The path was changed after it was checked.
        _NEVER_CLOSED.append(file)
        raise _in_use(path)
    return file


def read_bytes(path: FilePath, limit: int = -1, *, regular: bool = False) -> bytes:
    with reading(path, regular=regular) as file:
        return file.read(limit)


def sha256_of(path: FilePath) -> str | None:
    """None unless it is a regular file that can be read."""
    with suppress(OSError, ValueError), reading(path, regular=True) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def is_missing(path: FilePath) -> bool:
    return not os.path.exists(path)  # noqa: PTH110 (unlike Path's, it never raises)


def store_file(file: FilePath | int) -> str | None:
    """If this is a file of an open store, that store's real path."""
    stores = [SQLITE_PATHS.get(store) for ref in SQLITE_PATHS.keyrefs() if (store := ref())]
    for path in map(os.path.realpath, filter(None, stores)):
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                if os.path.samestat(os.stat(file), os.stat(path + suffix)):  # noqa: PTH116
                    return path
    return None


def _spare_stores(path: FilePath) -> None:
    if store_file(path):
        raise _in_use(path)


def _in_use(path: FilePath) -> OSError:
    return OSError(errno.EBUSY, "It is part of a store that is in use", os.fspath(path))


@contextmanager
def replacing(target: FilePath) -> Iterator[IO[bytes]]:
    """The file is the old one or the whole new one, whatever happens."""
    path = Path(target)
    if path.exists() and not path.is_file():
        raise Refused("invalid_argument", f"{path} is not a file. Name a new file.")
    if not path.parent.is_dir():
        raise Refused("invalid_argument", f"There is no folder {path.parent}. Make it first.")
    with explaining_errors():
        _spare_stores(path)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        where = error.filename or "The file"
        raise Refused("unusable_file", f"{where} cannot be used: {error.strerror}.") from None
