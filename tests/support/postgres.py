"""A private Postgres server, for tests and benchmarks. It is found, or installed, and started."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from support.stores import in_memory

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


def installed(find, package, advice):
    """What `find` returns, after installing the Debian package if it is missing and we may."""
    if find() is None and os.geteuid() == 0 and shutil.which("apt-get"):
        install = f"apt-get update -qq && apt-get install -qq -y {package}"
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["flock", "/run/lock/bythebook-apt", "sh", "-c", install], env=env)
    if (found := find()) is None:
        raise RuntimeError(advice)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def server_folder(parent=None):
    """A new folder, and the `subprocess` options to work in it: servers will not run as root."""
    folder = Path(tempfile.mkdtemp(prefix="bythebook-pg-", dir=parent))
    if os.geteuid() != 0:
        return folder, {"cwd": folder}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return folder, {"cwd": folder, "user": nobody.pw_uid, "group": nobody.pw_gid}


class Postgres:
    """Use it as a context manager. Unless `durable`, commits do not wait for the disk.

    With `standby_of` it is a copy of that server, which then waits for it at every commit.
    """

    def __init__(self, durable=False, standby_of=None, port=None):
        self.programs = installed(find_programs, "postgresql", HOW_TO_INSTALL)
        self.port = port or free_port()
        self.folder, self._as_owner = server_folder(None if durable else in_memory())
        self.data = self.folder / "data"
        self._durable = durable
        self._primary = standby_of

    def __enter__(self):
        if self._primary:
            self._follow(self._primary)
        else:
            options = ["-U", "postgres", "-A", "trust", "-E", "UTF8", "--nosync", "--no-locale"]
            self.run("initdb", "-D", self.data, *options)
            self.start()
        return self

    def __exit__(self, *_):
        self.destroy()

    def destroy(self):
        if (self.data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        fsync = "on" if self._durable else "off"
        options = (
            f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={fsync} -c max_connections=400"
        )
        self.run("pg_ctl", "-D", self.data, "-l", self.folder / "log", "-o", options, "-w", "start")

    def stop(self):
        """At once, as in a crash."""
        self.run("pg_ctl", "-D", self.data, "-m", "immediate", "-w", "stop")

    def promote(self):
        self.run("pg_ctl", "-D", self.data, "-w", "promote")

    @contextmanager
    def frozen(self):
        """Its sockets stay open and nothing answers, as when a machine hangs."""
        postmaster = psutil.Process(int((self.data / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            _signal(processes, signal.SIGSTOP)
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def url(self, database="postgres"):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def new_store(self):
        """The URL of an empty schema, which is much quicker to make than a database."""
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE SCHEMA {name}")
        return f"{self.url()}?options=-csearch_path%3D{name}"

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, program, *arguments):
        command = [self.programs / program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True, **self._as_owner)
        if done.returncode:
            raise RuntimeError(f"{program} failed:\n{done.stdout}{done.stderr}")

    def _follow(self, primary):
        primary.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
        primary.execute("ALTER SYSTEM SET wal_keep_size = '256MB'")
        primary.execute("SELECT pg_reload_conf()")
        self.run("pg_basebackup", "-d", primary.url(), "-D", self.data, "-R", "-c", "fast", "-N")
        self.start()


def _signal(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)
