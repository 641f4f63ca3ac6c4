"""No engine at all: each command is one committed INSERT of a row of about 300 bytes."""

import json
import sqlite3
import uuid

import psycopg

PADDING = "." * 230
TABLE = (
    "CREATE TABLE IF NOT EXISTS commands (run {}, n int, body {} NOT NULL, PRIMARY KEY (run, n))"
)


class _Floor:
    def run(self, steps, work):
        run = self.new_id()
        self.record(run, 0, "started")
        for number in range(1, steps + 1):
            work()
            self.record(run, number, "step")
        self.record(run, steps + 1, "finished")
        return run

    def record(self, run, number, kind):
        body = json.dumps({"kind": kind, "data": PADDING}).encode()
        self.cursor.execute(self.INSERT, (run, number, body))

    def steps_done(self, run):
        rows = self.cursor.execute(self.SELECT, (run,)).fetchall()
        return [json.loads(body)["kind"] for (body,) in rows].count("step")

    def close(self):
        self.cursor.connection.close()


class Postgres(_Floor):
    INSERT = "INSERT INTO commands VALUES (%s, %s, %s)"
    SELECT = "SELECT body FROM commands WHERE run = %s ORDER BY n"
    ONE_ROW = "SELECT body FROM commands WHERE run = %s AND n = 1"
    new_id = staticmethod(uuid.uuid4)

    def __init__(self, url):
        connection = psycopg.connect(url, autocommit=True, prepare_threshold=0)
        self.cursor = connection.cursor(binary=True)
        self.cursor.execute(TABLE.format("uuid", "bytea"))


class Sqlite(_Floor):
    INSERT = "INSERT INTO commands VALUES (?, ?, ?)"
    SELECT = "SELECT body FROM commands WHERE run = ? ORDER BY n"
    ONE_ROW = "SELECT body FROM commands WHERE run = ? AND n = 1"

    def __init__(self, path):
        self.cursor = sqlite3.connect(path, timeout=60, isolation_level=None).cursor()
        self.cursor.execute("PRAGMA journal_mode = WAL")
        self.cursor.execute("PRAGMA synchronous = FULL")
        self.cursor.execute(TABLE.format("blob", "blob"))

    def new_id(self):
        return uuid.uuid4().bytes
