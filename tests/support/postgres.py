"""A private Postgres server, for tests and benchmarks. It is found, or installed, and started."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg

HOW_TO_INSTALL = (
    "These tests need the Postgres server programs. Install them (apt-get install postgresql, or "
    "brew install postgresql), or set $BYTHEBOOK_TEST_PG_BIN to the folder that holds initdb."
)


def find_programs():
    if named := os.environ.get("BYTHEBOOK_TEST_PG_BIN"):
        return Path(named)
    debian = sorted(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda p: float(p.parts[-3])
    )
    initdb = debian[-1] if debian else shutil.which("initdb")
    return Path(initdb).resolve().parent if initdb else None


def programs():
    if find_programs() is None and os.geteuid() == 0 and shutil.which("apt-get"):
        install = "apt-get update -qq && apt-get install -qq -y postgresql"
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["flock", "/run/lock/bythebook-apt", "sh", "-c", install], env=env)
    if (found := find_programs()) is None:
        raise RuntimeError(HOW_TO_INSTALL)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    """Use it as a context manager. Unless `durable`, commits do not wait for the disk."""

    def __init__(self, durable=False):
        self.programs = programs()
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="bythebook-pg-"))
        self.data = self.folder / "data"
        self._durable = durable
        # Postgres will not run as root.
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None
        if self.account:
            os.chown(self.folder, self.account.pw_uid, self.account.pw_gid)

    def __enter__(self):
        self.run(
            "initdb",
            "-D",
            self.data,
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-locale",
        )
        self.start()
        return self

    def __exit__(self, *_):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        fsync = "on" if self._durable else "off"
        options = (
            f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={fsync} -c max_connections=200"
        )
        self.run("pg_ctl", "-D", self.data, "-l", self.folder / "log", "-o", options, "-w", "start")

    def stop(self):
        """At once, as in a crash."""
        self.run("pg_ctl", "-D", self.data, "-m", "immediate", "-w", "stop")

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def new_store(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, program, *arguments):
        account = (
            {"user": self.account.pw_uid, "group": self.account.pw_gid} if self.account else {}
        )
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **account)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")
