"""Asking git where a file comes from, and what a folder has checked out."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from configparser import ConfigParser, Error
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from bythebook.adapters import files, locations
from bythebook.domain.catalog.entries import SourceFile
from bythebook.domain.checkouts import COMMIT, HEAD, Checkout, pin

# A git hook sets these, and they would lead away from the folder that is asked about.
_REDIRECTS = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_STATUS = ("status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal")
_UNKNOWN = "0" * 40  # no commit has this content
_HASHING_SECONDS = 5  # a host may be waiting, and a file that git does not ignore may be huge


def origin_of(folder: str) -> str:
    """The URL of its repository's origin, if any. It runs no git, as a host waits for this."""
    config = ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    with suppress(OSError, Error, ValueError):
        if repository := locations.repository_around(folder):
            lines = Path(repository, "config").read_text().splitlines()
            config.read_file(map(str.strip, lines))
    return config.get('remote "origin"', "url", fallback="").strip('"')


def head_of(folder: str) -> str | None:
    """Its commit. A host may wait, so git is run only if the files do not say, as with reftable."""
    if not (shared := locations.repository_around(folder)):
        return None
    with suppress(OSError, ValueError):
        head = Path(locations.git_folder_of(folder), HEAD).read_text().strip().removeprefix("ref: ")
        if Path(shared, head).is_file():
            head = Path(shared, head).read_text().strip()
        elif not COMMIT.fullmatch(head):
            packed = Path(shared, "packed-refs").read_text(errors="replace")
            head = "".join(re.findall(rf"(?m)^(\w+) {re.escape(head)}$", packed))
        if COMMIT.fullmatch(head):
            return head
    return next(iter(_git(folder, "rev-parse", "--verify", HEAD, seconds=2)), None)


def pinned(folder: str, pins: Sequence[str], with_tree: bool = False) -> str | None:
    """A line for each thing that an approval pins. None if one cannot be read."""
    digests = files.digest_files(folder, [each for each in pins if each != HEAD])
    if digests is None or HEAD not in pins:
        return digests
    at = _commit_of(folder, with_tree)
    return f"{pin(at.commit, at.clean)}\n{digests}".rstrip("\n") if at else None


def checkout_of(folder: str, with_tree: bool) -> Checkout | None:
    at = _commit_of(folder, with_tree)
    return at.model_copy(update={"content": content_of(folder)}) if at and with_tree else at


def content_of(folder: str) -> str | None:
    """The tree that a commit of all its files would have. None outside a repository.

    Git works on a copy of the index, and writes its objects aside.
    """
    if not (shared := locations.repository_around(folder)):
        return None
    with suppress(OSError, subprocess.SubprocessError), TemporaryDirectory() as aside:
        with suppress(FileNotFoundError):
            shutil.copy2(Path(locations.git_folder_of(folder), "index"), aside)
        git = partial(
            _output,
            folder,
            "-c",
            "core.splitIndex=false",
            "-c",
            f"core.hooksPath={os.devnull}",
            seconds=_HASHING_SECONDS,
            GIT_INDEX_FILE=f"{aside}/index",
            GIT_OBJECT_DIRECTORY=aside,
            GIT_ALTERNATE_OBJECT_DIRECTORIES=str(Path(shared, "objects").absolute()),
        )
        if changed := git("ls-files", "-zmo", "--exclude-standard", ":/"):
            git(
                "update-index",
                "--info-only",
                "--add",
                "--remove",
                "--replace",
                "-z",
                "--stdin",
                given=changed,
            )
        if not _hides_files(folder):
            return git("write-tree", "--missing-ok").decode().strip()
    return _UNKNOWN


def _commit_of(folder: str, with_tree: bool) -> Checkout | None:
    """Only the tree takes git itself. A file that it neither tracks nor ignores is a change."""
    if not (with_tree and locations.repository_around(folder)):
        return Checkout(commit=head) if (head := head_of(folder)) else None
    lines = _git(folder, *_STATUS)
    commit = "".join(re.findall(r"(?m)^# branch\.oid (\w+)$", "\n".join(lines)))
    is_clean = all(line.startswith("#") for line in lines if line) and not _hides_files(folder)
    return (
        Checkout(commit=commit, clean=is_clean)
        if COMMIT.fullmatch(commit)
        else _commit_of(folder, with_tree=False)
    )


def _hides_files(folder: str) -> bool:
    """Git was told not to look at a file. One that a sparse checkout left out hides nothing."""
    listed = "\n".join(_git(folder, "ls-files", "-vz", ":/")).split("\0")
    return any(
        each[:1].islower() or (each[:1] == "S" and os.path.lexists(Path(folder, each[2:])))
        for each in listed
    )


def source_of(path: str) -> SourceFile | None:
    """None outside a repository, before its first commit, or where git is not installed."""
    file = Path(path).resolve()
    git = partial(_git, file.parent)
    if not (head := git("rev-parse", "HEAD", "--show-prefix")):
        return None
    # Hashes are compared because `git status` is silent about an ignored or assumed file.
    committed = git("rev-parse", f"{head[0]}:./{file.name}")
    dirty = not committed or committed != git("hash-object", "--", file.name)
    name = file.name.encode(errors="backslashreplace").decode()
    return SourceFile(commit=head[0], path=head[1] + name, dirty=dirty)


def _git(folder: str | Path, *arguments: str, seconds: int = 60) -> list[str]:
    """Its lines, or none if it fails."""
    try:
        output = _output(folder, *arguments, seconds=seconds)
    except (OSError, subprocess.SubprocessError):
        return []
    return output.decode(errors="backslashreplace").split("\n")


def _output(
    folder: str | Path, *arguments: str, seconds: int, given: bytes = b"", **variables: str
) -> bytes:
    """It takes no lock, so the user's own git never waits."""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS} | variables
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    return subprocess.run(
        command, cwd=folder, env=env, input=given, capture_output=True, timeout=seconds, check=True
    ).stdout
