"""Listing entries, searching them, and matching a message to their triggers."""

import re
from collections.abc import Sequence
from typing import Any

from bythebook.domain import limits
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.errors import Refused
from bythebook.lookup import visible_to
from bythebook.persistence.store import Query, Store, Words
from bythebook.projections import search_terms
from bythebook.projections.tables import NOT_OFFERED, EntryRow

Conditions = Sequence[tuple[Any, ...]]

_QUERY_TERMS = 64
_MESSAGE_CHARACTERS = 4000
_SENTENCE_END = re.compile(r"[.!?]\s|[\n\u3002\uff01\uff1f]")


def conditions(user: str, area: str | None, kind: str | None, retired: bool = False) -> Conditions:
    where: list[tuple[Any, ...]] = [visible_to(user)]
    if kind:
        if kind not in ("protocol", "skill", "policy"):
            raise Refused("invalid_argument", "A kind is protocol, skill or policy.")
        where.append(("kind = ?", kind))
    if area:
        where.append(("area_key = ?", name_key(limits.name(area, "area"))))
    return where if retired else [*where, ("NOT retired",)]


def offered_to_agents(where: Conditions) -> Conditions:
    return [*where, ("trigger_terms <> ?", NOT_OFFERED)]


def listed(store: Store, where: Conditions, limit: int | None = None) -> list[EntryRow]:
    return store.select(Query(EntryRow, where, "name_key, owner", limit))


def search(store: Store, query: str, where: Conditions, limit: int) -> list[EntryRow]:
    """Entries that have every word, then every word's beginning. Failing that, any word."""
    if not limits.note(query, "query").strip():
        return listed(store, where, limit)
    sought, name = search_terms.sought(query)[:_QUERY_TERMS], name_key(query.replace("\0", " "))
    found = store.select(Query(EntryRow, [*where, ("name_key = ?", name)], "owner DESC"))

    def extend(words: Words) -> None:
        hits = store.select(Query(EntryRow, where, "score DESC, name_key, owner", limit, words))
        found.extend(row for row in hits if row not in found)

    if sought:
        extend(Words(sought))
        # A beginning costs as much as all that it finds, even if another word rules that out.
        if len(found) < (limit if len(sought) == 1 else 1):
            extend(Words(sought, beginnings=True))
        if not found and len(sought) > 1:
            extend(Words(sought, every=False))
    return found[:limit]


def match(store: Store, message: str, where: Conditions, limit: int) -> list[EntryRow]:
    """A trigger fits if one sentence has all of its words. The longest fit comes first."""
    if not isinstance(message, str):
        raise Refused("invalid_argument", "The message must be text.")
    half = _MESSAGE_CHARACTERS // 2  # a request stands before or after what is pasted with it
    text = message if len(message) <= 2 * half else f"{message[:half]}\n{message[-half:]}"
    sentences = [set(search_terms.present(sentence)) for sentence in _SENTENCE_END.split(text)]
    said = sorted(set().union(*sentences))
    if not said:
        return []

    def fit(row: EntryRow) -> int:
        triggers = (set(trigger.split()) for trigger in row.trigger_terms.splitlines())
        return max((len(t) for t in triggers if any(t <= s for s in sentences)), default=0)

    words = Words(search_terms.of_triggers(said), every=False)
    candidates = store.select(Query(EntryRow, where, "name_key, owner", matching=words))
    return sorted(filter(fit, candidates), key=fit, reverse=True)[:limit]
