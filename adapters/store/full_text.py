"""Each database's own full-text index, which follows the rows of `bythebook_search`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bythebook.persistence.store import Words

_SHORTEST_BEGINNING = 3
_BEST_COLUMN = (
    "CASE WHEN ' ' || name || ' ' LIKE ? THEN 1 WHEN ' ' || triggers || ' ' LIKE ? THEN 0.4"
    " WHEN ' ' || summary || ' ' LIKE ? THEN 0.15 ELSE 0.02 END"
)


class FullText(NamedTuple):
    ddl: Sequence[str]
    hits: Callable[[Words], tuple[str, list[str]]]  # SQL for each `hit` (an id) and its `score`


def _is_beginning(term: str, words: Words) -> bool:
    return words.beginnings and len(term) >= _SHORTEST_BEGINNING


def _sqlite_hits(words: Words) -> tuple[str, list[str]]:
    terms = [f'"{term}"' + "*" * _is_beginning(term, words) for term in words.terms]
    query = f"- id : ({(' AND ' if words.every else ' OR ').join(terms)})"
    score, likes = "-bm25(bythebook_search_index, 0, 1, 0.4, 0.15, 0.02)", []
    if words.every:  # bm25 would read all that has any one term, however few entries have them all
        score = " + ".join([_BEST_COLUMN] * len(terms))
        patterns = (f"% {t}%" if _is_beginning(t, words) else f"% {t} %" for t in words.terms)
        likes = [pattern for pattern in patterns for _ in range(_BEST_COLUMN.count("?"))]
    return (
        f"SELECT id AS hit, {score} AS score FROM bythebook_search_index"
        " WHERE bythebook_search_index MATCH ?",
        [*likes, query],
    )


def _postgres_hits(words: Words) -> tuple[str, list[str]]:
    """Ranked as alternatives, since ts_rank scores a conjunction by distance, not by weight."""
    terms = [term + ":*" * _is_beginning(term, words) for term in words.terms]
    return (
        "SELECT id AS hit,"
        " ts_rank('{0.02, 0.15, 0.4, 1}', terms, (SELECT to_tsquery('simple', ?))) AS score"
        " FROM bythebook_search WHERE terms @@ (SELECT to_tsquery('simple', ?))",
        [" | ".join(terms), (" & " if words.every else " | ").join(terms)],
    )


# The index holds its own copy of the id, because VACUUM may renumber a table's rowids.
_INDEX_NEW = (
    "INSERT INTO bythebook_search_index"
    " VALUES (new.id, new.name, new.triggers, new.summary, new.content);"
)
_FORGET_OLD = (
    "DELETE FROM bythebook_search_index"
    """ WHERE bythebook_search_index MATCH 'id : "' || old.id || '"';"""
)
SQLITE_REFILL = """
    BEGIN IMMEDIATE;
    DELETE FROM bythebook_search_index;
    INSERT INTO bythebook_search_index SELECT * FROM bythebook_search;
    COMMIT"""

SQLITE = FullText(
    ddl=[
        "CREATE VIRTUAL TABLE IF NOT EXISTS bythebook_search_index"
        " USING fts5(id, name, triggers, summary, content, tokenize = \"ascii tokenchars '-'\")",
        *(
            f"CREATE TRIGGER IF NOT EXISTS bythebook_search_{event} AFTER {event}"
            f" ON bythebook_search BEGIN {action} END"
            for event, action in [
                ("insert", _INDEX_NEW),
                ("update", _FORGET_OLD + _INDEX_NEW),
                ("delete", _FORGET_OLD),
            ]
        ),
    ],
    hits=_sqlite_hits,
)

POSTGRES = FullText(
    ddl=[
        "ALTER TABLE bythebook_search ADD COLUMN IF NOT EXISTS terms tsvector GENERATED ALWAYS AS ("
        "setweight(to_tsvector('simple', name), 'A')"
        " || setweight(to_tsvector('simple', triggers), 'B')"
        " || setweight(to_tsvector('simple', summary), 'C')"
        " || to_tsvector('simple', content)) STORED",
        # Every search would have to read through a list of pending updates.
        "CREATE INDEX IF NOT EXISTS bythebook_search_index ON bythebook_search"
        " USING gin (terms) WITH (fastupdate = off)",
    ],
    hits=_postgres_hits,
)
