"""Each database's own full-text index, which follows the rows of `bythebook_search`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from bythebook.ledger.store import Words

_SHORTEST_BEGINNING = 3


class FullText(NamedTuple):
    ddl: Sequence[str]
    hits: str  # selects each `hit`, which is an id, and its `score`
    values: Callable[[Words], Sequence[str]]  # for the marks in `hits`


def _is_beginning(term: str, words: Words) -> bool:
    return words.beginnings and len(term) >= _SHORTEST_BEGINNING


def _fts5_query(words: Words) -> list[str]:
    terms = [f'"{term}"' + "*" * _is_beginning(term, words) for term in words.terms]
    columns = "triggers" if words.in_triggers else "- id"
    return [f"{columns} : ({(' AND ' if words.every else ' OR ').join(terms)})"]


def _tsqueries(words: Words) -> list[str]:
    """Ranked as alternatives, since ts_rank scores a conjunction by distance, not by weight."""
    weight = "B" if words.in_triggers else ""
    marks = [("*" * _is_beginning(term, words) + weight, term) for term in words.terms]
    terms = [f"{term}:{mark}" if mark else term for mark, term in marks]
    return [" | ".join(terms), (" & " if words.every else " | ").join(terms)]


# The index holds its own copy of the id, because VACUUM may renumber a table's rowids.
_INDEX_NEW = (
    "INSERT INTO bythebook_search_index"
    " VALUES (new.id, new.name, new.triggers, new.summary, new.content);"
)
_FORGET_OLD = (
    "DELETE FROM bythebook_search_index"
    """ WHERE bythebook_search_index MATCH 'id : "' || old.id || '"';"""
)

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
    # Above 1 the weights would saturate, and a long document would lose even by its name.
    hits="SELECT id AS hit, -bm25(bythebook_search_index, 0, 1, 0.02, 0.005, 0.0002) AS score"
    " FROM bythebook_search_index WHERE bythebook_search_index MATCH ?",
    values=_fts5_query,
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
    hits="SELECT id AS hit,"
    " ts_rank('{0.02, 0.15, 0.4, 1}', terms, (SELECT to_tsquery('simple', ?))) AS score"
    " FROM bythebook_search WHERE terms @@ (SELECT to_tsquery('simple', ?))",
    values=_tsqueries,
)
