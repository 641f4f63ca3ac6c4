"""What an audit does in its own way on Postgres."""

from collections.abc import Sequence

from bythebook.adapters.store import postgres_feed, schema
from bythebook.adapters.store.archive import BLANK, SqlArchive, deletion, marks
from bythebook.adapters.store.postgres import IF_APPENDED, with_rows
from bythebook.persistence.store import ChainedEvent
from bythebook.projections.tables import Row


class PostgresArchive(SqlArchive):
    FEED_ORDER = postgres_feed.FEED_ORDER
    SETTLED = postgres_feed.SETTLED

    def erase(self, erasure: ChainedEvent, rows: Sequence[Row]) -> bool:
        changed, stale = self._changes(erasure.originator_id, rows)
        event = schema.event_values(erasure)
        parts = [
            f"appended AS (INSERT INTO bythebook_events ({schema.EVENT_COLUMNS})"
            f" VALUES {marks(len(event))} ON CONFLICT DO NOTHING RETURNING 1)",
            f"blanked AS ({BLANK} AND {IF_APPENDED})",
            *(f"stale_{n} AS ({deletion(row)} AND {IF_APPENDED})" for n, row in enumerate(stale)),
        ]
        values = [*event, erasure.originator_id, erasure.originator_version]
        values += [row[0] for row in stale]
        values += [value for row in changed for value in row]
        return bool(self._query(with_rows(parts, list(map(type, changed))), values))

    def name(self) -> str:
        where = "SELECT system_identifier, current_database(), current_schema()"
        return "/".join(map(str, self._query(f"{where} FROM pg_control_system()")[0]))

    def reindex(self) -> None:
        """The index is one of the table's own, so it cannot drift from its rows."""

    def scrub(self) -> None:
        """Old row versions, the log and backups are the server's, and beyond a client's reach."""
