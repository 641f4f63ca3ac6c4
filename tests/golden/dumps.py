"""A store as SQL text that a person can review, and back."""

import os
import re
import sqlite3
import subprocess
from contextlib import closing

import psycopg

from support.helpers import sql

# Of a full-text index, SQLite makes the inner tables itself.
_SQLITE_OBJECTS = """
    SELECT type, name, sql FROM sqlite_master
    WHERE sql IS NOT NULL AND name NOT IN (SELECT name FROM pragma_table_list WHERE type = 'shadow')
    ORDER BY type != 'table', name"""

_POSTGRES_OBJECTS = """
    SELECT concat_ws(' ', table_name, column_name, udt_name, collation_name, is_nullable,
        identity_generation, generation_expression,
        CASE WHEN column_name != 'era' THEN column_default END)  -- a restore may begin a new era
    FROM information_schema.columns WHERE table_schema = current_schema()
    UNION ALL
    SELECT replace(indexdef, schemaname || '.', '') FROM pg_indexes
    WHERE schemaname = current_schema()
    UNION ALL
    SELECT concat_ws(' ', trigger_name, event_manipulation, event_object_table)
    FROM information_schema.triggers WHERE trigger_schema = current_schema()"""

_SQLITE_COLUMNS = """
    SELECT m.name, c.name, c.type, c."notnull", c.dflt_value, c.pk
    FROM sqlite_master AS m, pragma_table_info(m.name) AS c WHERE m.type = 'table'"""


def of_sqlite(db):
    """Triggers come after the rows, so that loading fires none."""
    lines = [f"PRAGMA journal_mode = {sql(db, 'PRAGMA journal_mode')[0][0]}", "BEGIN"]
    for kind, name, definition in sql(db, _SQLITE_OBJECTS):
        lines.append(definition)
        for row in sql(db, f"SELECT * FROM {name} ORDER BY rowid") if kind == "table" else ():
            lines.append(f"INSERT INTO {name} VALUES ({', '.join(map(_literal, row))})")
    return ";\n".join([*lines, "COMMIT", ""])


def of_postgres(postgres, url):
    """What pg_dump writes, without the schema's name and the settings of one server version."""
    ((schema,),) = sql(url, "SELECT current_schema()")
    options = ["--inserts", "--no-owner", "--no-privileges", "--schema", schema]
    dump = subprocess.check_output(
        [postgres.programs / "pg_dump", *options, postgres.url()],
        env=os.environ | {"PGOPTIONS": "-c bytea_output=escape", "PGTZ": "UTC"},
        encoding="utf-8",
    )
    noise = r"^(--.*|SET .*|\\.*|CREATE SCHEMA .*|SELECT pg_catalog.set_config.*|)\n"
    return re.sub(noise, "", dump, flags=re.MULTILINE).replace(f"{schema}.", "")


def load(folder, db):
    if db.startswith("postgresql://"):
        with psycopg.connect(db) as connection:
            connection.execute((folder / "postgres.sql").read_text("utf-8"))
    else:
        with closing(sqlite3.connect(db, isolation_level=None)) as connection:
            connection.executescript((folder / "sqlite.sql").read_text("utf-8"))


def structure(db):
    """Its columns, indexes and triggers, in whatever order they were added."""
    if db.startswith("postgresql://"):
        return set(sql(db, _POSTGRES_OBJECTS))
    others = "SELECT name, sql FROM sqlite_master WHERE type != 'table' OR sql LIKE '%VIRTUAL%'"
    return {*sql(db, _SQLITE_COLUMNS), *sql(db, others)}


def _literal(value):
    if isinstance(value, bytes):
        is_json = value.startswith(b'{"') and value.endswith(b"}")
        return f"CAST({_literal(value.decode())} AS blob)" if is_json else f"X'{value.hex()}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)
