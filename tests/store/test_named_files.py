"""Which store a folder uses, and that no path from a caller costs the store its locks."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bythebook import Engine, Refused
from bythebook.adapters import files, locations
from support.helpers import protocol

LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+b'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def is_locked(path):
    return (
        b"BlockingIO"
        in subprocess.run(
            [sys.executable, "-S", "-c", LOCK, path], capture_output=True, check=False
        ).stderr
    )


def test_a_store_s_files_are_refused_under_any_name_until_it_is_closed():
    with Engine("s.db") as engine:
        engine.catalog.add(protocol())
        for name in ("s.db", "s.db-wal", "s.db-shm"):
            os.link(name, f"hard-{name}")
            Path(f"soft-{name}").symlink_to(name)
            for path in (name, f"hard-{name}", f"soft-{name}"):
                assert files.sha256_of(path) is None
                with pytest.raises(Refused, match="in use"), files.replacing(Path(path)):
                    pass
                with pytest.raises(Refused, match="in use"):
                    engine.audit.checkpoint(path)
                with pytest.raises(Refused, match="in use"):
                    engine.audit.verify(checkpoint=path)
        assert is_locked("s.db")
        assert is_locked("s.db-shm")
    assert not is_locked("s.db")
    assert files.sha256_of("s.db") == hashlib.sha256(Path("s.db").read_bytes()).hexdigest()


def git(*arguments):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *author, *map(str, arguments)], check=True, capture_output=True)


def test_a_worktree_uses_its_repository_s_store_unless_it_has_one(tmp_path, monkeypatch):
    def store_of(folder):
        monkeypatch.chdir(tmp_path / folder)
        return Path(locations.default_store()).relative_to(tmp_path).as_posix()

    git("init", "main")
    git("-C", "main", "commit", "--allow-empty", "-m", "Begin")
    git("-C", "main", "worktree", "add", "../untracked")
    for project in ("main", "main/service"):
        Path(project, ".bythebook").mkdir(parents=True)
        Path(project, ".bythebook/.gitignore").touch()
    git("-C", "main", "add", ".")
    git("-C", "main", "commit", "-m", "Add the stores")
    git("-C", "main", "worktree", "add", "../tree")
    git("clone", "--bare", "main", "bare.git")
    git("-C", "bare.git", "worktree", "add", "../of-bare")
    assert store_of("tree") == store_of("untracked") == "main/.git/bythebook/store.db"
    assert store_of("tree/service") == "main/.git/bythebook/service/store.db"
    assert store_of("of-bare") == "bare.git/bythebook/store.db"
    for old in ("bare.git/.bythebook", "main/.bythebook", "tree/.bythebook"):
        (tmp_path / old).mkdir(exist_ok=True)
        (tmp_path / old / "store.db").unlink(missing_ok=True)
        (tmp_path / old / "store.db").touch()
        assert store_of("of-bare" if "bare" in old else "tree") == f"{old}/store.db"


@pytest.mark.parametrize("change", [("clean", "-fdx"), ("mv", "service", "api")])
def test_a_project_s_store_outlasts_what_git_does_to_its_folder(tmp_path, monkeypatch, change):
    git("init")
    Path("service/.bythebook").mkdir(parents=True)
    Path("service/main.py").touch()
    git("add", "service/main.py")
    monkeypatch.chdir("service")
    with Engine() as engine:
        engine.catalog.add(protocol("Work"))
    git("-C", tmp_path, *change)
    with Engine() as engine:
        assert engine.catalog.get("Deploy").version == 1


def test_a_store_and_its_copy_are_their_owner_s_alone(tmp_path):
    with Engine("own.db") as engine:
        engine.catalog.add(protocol("Work"))
        engine.audit.copy("own.copy")
        modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.glob("own.*")}
    assert modes == dict.fromkeys(["own.db", "own.db-wal", "own.db-shm", "own.copy"], 0o600)
