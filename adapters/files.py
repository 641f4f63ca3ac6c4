"""Reading and writing the files that callers name, and saying why one cannot be used.

When a process closes any descriptor of a file, it loses all its locks on that file. SQLite does
not notice, and goes on to acknowledge commits that nobody else will see. So a path that comes
from outside is opened here, where a store's files are refused under any of their names.
"""

import errno
import glob
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator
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


_NAMED = 40  # files; the rest share one digest, so that the whole fits in a check's output


def digest_files(folder: str, patterns: Iterable[str]) -> str | None:
    """A line for each file, as `sha256sum` prints it. None if one is unreadable or missing."""
    if not Path(folder).is_dir():
        return None
    found = {pattern: _files(folder, pattern) for pattern in patterns}
    names = sorted({name for each in found.values() for name in each})
    digests = {name: sha256_of(Path(folder, name)) for name in names}
    if None in digests.values() or not all(found.values()):
        return None
    lines = [f"{digest}  {_shown(name)}" for name, digest in digests.items()]
    if rest := lines[_NAMED:]:
        together = hashlib.sha256("\n".join(rest).encode()).hexdigest()
        lines[_NAMED:] = [f"{together}  (and {len(rest):,} more)"]
    return "\n".join(lines)


def _files(folder: str, pattern: str) -> list[str]:
    """A folder stands for all that is in it."""
    names = (
        name
        for each in (pattern, f"{pattern}/**")
        for name in glob.iglob(each, root_dir=folder, recursive=True, include_hidden=True)  # noqa: PTH207 (a pattern may be absolute)
    )
    # Some Pythons find "1.sql/" for "1.sql/**", though it is no folder.
    return [name for name in names if Path(folder, name).is_file() and not name.endswith("/")]


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)
