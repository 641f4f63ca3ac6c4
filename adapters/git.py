"""Asking git where a file comes from."""

import subprocess
from pathlib import Path

from bythebook.domain.catalog.entries import SourceFile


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
