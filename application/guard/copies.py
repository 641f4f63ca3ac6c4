"""The rules as they were last known, kept on the agent's machine for when the store is away."""

from contextlib import suppress
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from bythebook import wiring
from bythebook.dispatch import Transport
from bythebook.domain.guard.book import Book, RunRules, Source
from bythebook.domain.guard.memory import Missed
from bythebook.domain.guard.rules import Shelf
from bythebook.guard.routes import Tags

_MOST_FREE, _MOST_MISSED = 256, 1000


class Copy:
    """One session's. A memo outlives the process, so it holds rules and none of the user's data."""

    def __init__(self, transport: Transport) -> None:
        place, session = transport.place, transport.session
        self.held = Book("", Shelf()), Tags()
        self.free: dict[str, None] = {}  # the calls under way that no rule was about
        self._shelf = wiring.memo("rules", place, session.user) if place else None
        self._own = wiring.memo("rules", place, session.user, session.id) if place else None
        self._in_force: object = None
        self._noted: dict[str, str] = {}  # the session's memo, as this process last left it

    @classmethod
    def of(cls, transport: Transport) -> "Copy":
        key = transport.session.user, transport.session.id
        try:
            copy: Copy = transport.copies.get(key)
        except KeyError:
            transport.copies.put(key, copy := cls(transport))
        return copy

    def learn(self, book: Book, tags: Tags) -> None:
        is_new, self.held = tags.shelf != self.held[1].shelf, (book, tags)
        if is_new and self._shelf and self._shelf.read().get("tag") != tags.shelf:
            rules = book.shelf.model_dump_json() if book.shelf.entries else ""
            self._shelf.write(tag=tags.shelf, user=book.user, rules=rules)
        in_force = [(s.run_id, s.step, s.in_force, len(s.rules.rules)) for s in book.runs.sources]
        if in_force != self._in_force:
            self._in_force = in_force
            blind = [s._replace(values=s.values and {}) for s in book.runs.sources]
            self._note(rules=_sources().dump_json(blind).decode() if blind else "", unread="")

    def last_known(self) -> Book | None:
        """With no keys and no facts, as neither can be kept up."""
        (book, tags), own = self.held, self._read()
        if own.get("unread"):
            return None
        with suppress(ValidationError, KeyError):  # another process may have learned more
            known = self._shelf.read() if self._shelf else {}
            if known.get("tag", tags.shelf) != tags.shelf or not tags.shelf:
                book = Book(known["user"], Shelf.model_validate_json(known["rules"] or "{}"))
            sources = book.runs.sources or _sources().validate_json(own.get("rules", "[]"))
            return Book(book.user, book.shelf, RunRules(tuple(sources), folder=book.runs.folder))
        return None

    def lose(self) -> None:
        """A run with locks has begun, and they could not be read."""
        self._in_force = None
        self._note(unread="yes")

    @property
    def missed(self) -> tuple[Missed, ...]:
        """The verdicts that the store has yet to be told of."""
        book, tags = self.held
        is_shared = book.has_facts or not tags.shelf or "missed" in self._noted
        own = self._read() if is_shared else self._noted
        return tuple(map(Missed.model_validate_json, own.get("missed", "").splitlines()))

    def miss(self, verdict: Missed | None) -> None:
        """With none, the store has been told. Past a bound, only what changes a fact is kept."""
        lines = self._read().get("missed", "").splitlines() if verdict else []
        if verdict and (
            len(lines) < _MOST_MISSED or not all(f in str(lines) for f in verdict.facts)
        ):
            lines.append(verdict.model_dump_json())
        # A memo that is gone says nothing, so another process would tell the store again.
        self._note(missed="\n".join(lines), told="" if verdict else "yes")

    def mark_free(self, key: str) -> None:
        self.free[key] = None
        if len(self.free) > _MOST_FREE:
            self.free.pop(next(iter(self.free)), None)

    def _read(self) -> dict[str, str]:
        return (self._own and self._own.read()) or self._noted

    def _note(self, **changes: str) -> None:
        old = self._read()
        self._noted = {name: text for name, text in (old | changes).items() if text}
        if self._own and self._noted != old:
            self._own.write(**self._noted) if self._noted else self._own.forget()


@cache
def _sources() -> TypeAdapter[Any]:
    return TypeAdapter(list[Source])
