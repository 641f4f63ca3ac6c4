"""Asking git where a file comes from."""

import subprocess
from configparser import ConfigParser, Error
from contextlib import suppress
from pathlib import Path

from bythebook.adapters import locations
from bythebook.domain.catalog.entries import SourceFile


def origin_of(folder: str) -> str:
    """The URL of its repository's origin, if any. It runs no git, as a host waits for this."""
    config = ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    with suppress(OSError, Error, ValueError):
        if repository := locations.repository_around(folder):
            lines = Path(repository, "config").read_text().splitlines()
            config.read_file(map(str.strip, lines))
    return config.get('remote "origin"', "url", fallback="").strip('"')


def source_of(path: str) -> SourceFile | None:
    """None outside a repository, before its first commit, or where git is not installed."""
    file = Path(path).resolve()

    def git(*arguments: str) -> list[str]:
        try:
            ran = subprocess.run(["git", *arguments], cwd=file.parent, capture_output=True)
        except OSError:
            return []
        return [] if ran.returncode else ran.stdout.decode(errors="backslashreplace").split("\n")

    if not (head := git("rev-parse", "HEAD", "--show-prefix")):
        return None
    # Hashes are compared because `git status` is silent about an ignored or assumed file.
    committed = git("rev-parse", f"{head[0]}:./{file.name}")
    dirty = not committed or committed != git("hash-object", "--", file.name)
    name = file.name.encode(errors="backslashreplace").decode()
    return SourceFile(commit=head[0], path=head[1] + name, dirty=dirty)
