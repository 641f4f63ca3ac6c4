"""The digests of the files that an approval pins."""

import glob
import hashlib
from collections.abc import Iterable
from pathlib import Path

from bythebook.adapters import files

_NAMED = 40  # files; the rest share one digest, so that the whole fits in a check's output


def digest_files(folder: str, patterns: Iterable[str]) -> str | None:
    """A line for each file, as `sha256sum` prints it. None if any of it is unreadable."""
    if not Path(folder).is_dir():
        return None
    found = {pattern: _files(folder, pattern) for pattern in patterns}
    names = sorted({name for each in found.values() for name in each})
    digests = {name: files.sha256_of(Path(folder, name)) for name in names}
    if None in digests.values():
        return None
    lines = [f"{digest}  {_shown(name)}" for name, digest in digests.items()]
    if rest := lines[_NAMED:]:
        together = hashlib.sha256("\n".join(rest).encode()).hexdigest()
        lines[_NAMED:] = [f"{together}  (and {len(rest):,} more)"]
    return "\n".join([*lines, *(f"No file matches {p}" for p, each in found.items() if not each)])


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
