"""Finding a connection's store on Postgres, and making or migrating it in one transaction."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bythebook.adapters.store import migration, schema
from bythebook.adapters.store.archive import SqlArchive
from bythebook.adapters.store.postgres_connection import Connection
from bythebook.adapters.store.schema import Dialect
from bythebook.domain.errors import StoreUnavailable

_WHOLE_ENCODINGS = ("UTF8", "SQL_ASCII")  # The second keeps any bytes as they come.
_MIGRATION_SECONDS = 3600

# A store is in the first schema of the search path. But the default path begins with "$user", and
# making a schema for a role must not hide the store that the role has been using.
_HOME = """
    SELECT quote_ident(nspname) FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relname = 'bythebook_format' AND nspname = ANY (current_schemas(false))
        AND (nspname = current_schema() OR current_schema() = current_user
            AND current_setting('search_path') LIKE '"$user"%')
    ORDER BY array_position(current_schemas(false), nspname) LIMIT 1"""

_TABLES = r"""
    SELECT quote_ident(tablename) FROM pg_tables
    WHERE schemaname = current_schema() AND tablename LIKE 'bythebook\_%'"""

_RIGHTS_ON_RUNS = """
    SELECT privilege_type, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
    FROM pg_class, aclexplode(coalesce(relacl, acldefault('r', relowner)))
    WHERE oid = 'bythebook_runs'::regclass"""


@dataclass
class _Transaction(SqlArchive):
    connection: Connection
    dialect: Dialect

    def query(self, sql: str, values: Sequence[object] = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, values)


def make_current(connection: Connection, dialect: Dialect, timeout: float) -> None:
    """If it raises, the connection must be closed, which undoes whatever was begun."""
    if schema.is_current(_format(connection)):
        return
    connection.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
    connection.execute("SELECT pg_advisory_xact_lock(hashtext('bythebook schema'))::text")
    found = _format(connection)
    if not found:
        _require_whole_encoding(connection)
        migration.upgrade(_Transaction(connection, dialect), found)
    elif not schema.is_current(found):
        _migrate(_Transaction(connection, dialect), found)
        connection.deadline = time.monotonic() + timeout
    connection.execute("COMMIT")


def _migrate(transaction: _Transaction, found: int) -> None:
    """A new table gets the grants that the others have, so that the same roles can carry on."""
    query = transaction.query
    ((home,),) = query(_HOME)
    query("SELECT set_config('search_path', ?, true)", (home,))
    query("LOCK bythebook_events")
    transaction.connection.deadline = time.monotonic() + _MIGRATION_SECONDS
    before = set(query(_TABLES))
    migration.upgrade(transaction, found)
    for (table,) in set(query(_TABLES)) - before:
        for right, role in query(_RIGHTS_ON_RUNS):
            transaction.connection.execute_script([f"GRANT {right} ON {table} TO {role}"])


def _format(connection: Connection) -> int:
    if not connection.execute(_HOME):
        return 0
    return connection.execute(schema.READ_FORMAT)[0][0] or 0


def _require_whole_encoding(connection: Connection) -> None:
    if connection.encoding not in _WHOLE_ENCODINGS:
        raise StoreUnavailable(
            f"The database's encoding is {connection.encoding}, which cannot hold all text. Use a "
            "database that was made with ENCODING 'UTF8'. Nothing was changed."
        )
