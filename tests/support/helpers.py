"""Small things that many tests need."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import yaml

from bythebook import Refused

BYTHEBOOK = str(Path(sys.executable).with_name("bythebook"))


def protocol(*steps, name="Deploy", **fields):
    """The text of a protocol. With no steps given, it has three plain ones."""
    front = {"kind": "protocol", "name": name, "steps": list(steps or ("One", "Two", "Three"))}
    return f"---\n{yaml.safe_dump(front | fields, allow_unicode=True, sort_keys=False)}---\n"


def policy(*rules, name="Shop", **fields):
    return yaml.safe_dump({"kind": "policy", "name": name, "rules": list(rules)} | fields)


@contextmanager
def refused(code, match=None):
    with pytest.raises(Refused, match=match) as caught:
        yield caught
    assert caught.value.code == code, caught.value


def statuses(steps):
    return [step.status for step in steps]


def sql(db, statement, *values):
    """Plain SQL, behind the engine's back, with ? marks."""
    if db.startswith("postgresql://"):
        with psycopg.connect(db, autocommit=True) as connection:
            cursor = connection.execute(statement.replace("?", "%s"), values or None)
            return cursor.fetchall() if cursor.description else []
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def events(db, stream_id=None):
    """Each stored event as one dict: its topic, its chained fields and its free text."""
    where, values = ("WHERE originator_id = ?", [stream_id]) if stream_id else ("", [])
    query = f"SELECT topic, state, free_text FROM bythebook_events {where} ORDER BY position"
    return [
        {"topic": topic.partition(".")[2], **json.loads(state), **json.loads(text or "{}")}
        for topic, state, text in sql(db, query, *values)
    ]


def topics(db, stream_id=None):
    return [event["topic"] for event in events(db, stream_id)]


def spawn(*arguments, **options):
    """Starts the real command in a process of its own."""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen([BYTHEBOOK, *map(str, arguments)], text=True, **pipes | options)


def wait_until(condition, seconds=60):
    """For another process to get somewhere. The limit only stops a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return result
