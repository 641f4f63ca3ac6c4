"""The order of all events on Postgres, which must never put a new event before an old one.

A sequence will not do, because a slow transaction commits its low number late. So events are
ordered by transaction id, and are given out only once every older transaction has ended.

Transaction ids belong to a cluster, and a dump that is restored into a newer one brings ids from
its future. The first writer to connect notices, and begins a new era, which sorts after them.
"""

from bythebook.adapters.store.postgres_connection import Connection

FEED_ORDER = ("era", "transaction_id", "position")

_FROM_THE_FUTURE = "transaction_id >= pg_snapshot_xmax(pg_current_snapshot())"

# Whether no event can still be committed ahead of this one.
SETTLED = (
    f"(transaction_id < pg_snapshot_xmin(pg_current_snapshot()) OR {_FROM_THE_FUTURE}"
    " OR era < (SELECT max(era) FROM bythebook_events))"
)

_NEXT_ERA = f"""
    SELECT era + 1
    FROM (
        SELECT era, transaction_id FROM bythebook_events
        ORDER BY era DESC, transaction_id DESC LIMIT 1
    ) AS last
    WHERE {_FROM_THE_FUTURE}
        AND has_table_privilege('bythebook_events', 'INSERT')
        AND current_setting('transaction_read_only') = 'off'"""

_CURRENT_ERA = """
    SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef
    JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum)
    WHERE adrelid = 'bythebook_events'::regclass AND attname = 'era'"""


def begin_era_if_restored(connection: Connection) -> None:
    """The era is the column's default, so that a commit pays nothing for it."""
    for (era,) in connection.execute(_NEXT_ERA):
        if connection.execute(_CURRENT_ERA) != [(str(era),)]:
            connection.execute_script([f"ALTER TABLE bythebook_events ALTER era SET DEFAULT {era}"])
