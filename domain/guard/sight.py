"""A call as it is seen where it is made, with its data whole and its files at hand."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from bythebook.domain import expressions
from bythebook.domain.calls import results
from bythebook.domain.calls.call import Call, Part
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.facts import Facts
from bythebook.domain.guard.book import Book, Source
from bythebook.domain.ids import derived_id
from bythebook.domain.lazy import cached_property


@dataclass
class Sight:
    call: Call
    book: Book
    now: datetime
    session: Callable[[], Mapping[str, str]]  # asked only if an expression uses it
    mask: Callable[[Any], Any]
    holds_secret: Callable[[str], bool]  # surely, where `mask` also guesses
    pins: Callable[[tuple[str, ...], str | None], str | None]  # in a folder, or in the root
    result: object = None
    twin: Callable[[str], str] = str  # from a linked work tree's folder to the main one's

    @cached_property
    def data(self) -> Any:
        if isinstance(self.result, Unevaluable):
            raise self.result
        data = results.data(self.result)
        # Only some hosts drop a command's last line break, as `$(...)` does.
        return data.rstrip("\r\n") if self.call.tool == "Bash" and isinstance(data, str) else data

    def of_parts(self, parts: frozenset[Part]) -> "Sight":
        """With a result only if it is that of these parts alone."""
        if self.call.prints_only(parts):
            return self
        why = "its command must be alone in its line, with its output left as it is"
        return replace(self, result=Unevaluable(why))

    def sources(self) -> Iterator[tuple[int, Source]]:
        """Those that may be about the call, each with its place in the book."""
        own = self.book.runs.sources
        yield from enumerate(own)
        for place in self.book.shelf.index.find(self.call):
            source = Source(self.book.shelf.entries[place])
            if source.rules.where is None or self._binds(source.rules.where):
                yield len(own) + place, source

    def fact_ids(self, source: Source) -> dict[str, str]:
        """What commands found in one work tree is unknown in another. A run has only one."""
        rules = source.rules
        if source.run_id or not rules.facts_of_commands or not self._linked_tree:
            return rules.fact_ids
        here = {n: f"{rules.fact_ids[n]} {self._linked_tree}" for n in rules.facts_of_commands}
        return rules.fact_ids | here

    def facts_of(self, source: Source) -> Facts | None:
        return self.book.runs.facts if source.run_id and self.book.facts else self.book.facts

    def variables(self, source: Source) -> dict[str, Any]:
        """Its run's values and its facts."""
        rules, facts = source.rules, self.facts_of(source)
        if facts and facts.sealed and rules.facts:
            facts = Facts(*(_replaced(part, self._secrets) for part in facts))
        known = facts.of(rules.facts, self.fact_ids(source)) if facts and rules.facts else {}
        return (source.values or {}) | known

    def value(self, text: str, variables: Mapping[str, Any]) -> Any:
        expression = expressions.compiled(text)
        return expression.value(self._for(expression, variables))

    def holds(self, text: str, variables: Mapping[str, Any]) -> bool:
        expression = expressions.compiled(text)
        return expression.holds(self._for(expression, variables))

    def may_hold(self, text: str, variables: Mapping[str, Any]) -> bool:
        try:
            return self.holds(text, variables)
        except Unevaluable:
            return True

    def sealed(self, value: Any, source: str) -> Any:
        """With a digest after each text that masking changes, so that it can still be compared."""
        name = "".join(re.findall(r"\w+", source)[-1:])  # `result.password` gives a password
        return _sealed(value, *self.mask({name: value}).values())

    def _binds(self, where: str) -> bool:
        """A session that moves to a work tree is still in its project."""
        if self.may_hold(where, {}):
            return True
        known = self.session()
        main = {**known, "folder": self.twin(known["folder"])} if "folder" in known else known
        return main != known and replace(self, session=lambda: main).may_hold(where, {})

    @cached_property
    def _linked_tree(self) -> str:
        root = self.call.real(self.call.base)
        return "" if self.twin(root) == root else derived_id(ascii(root))[:8]

    @cached_property
    def _secrets(self) -> dict[str, str]:
        """A sealed fact is whole again for a call that brings the same secret."""
        return {_seal(text): text for text in _texts(self.call.args)}

    def _for(
        self, expression: expressions.Expression, variables: Mapping[str, Any]
    ) -> dict[str, Any]:
        known = {**variables, "args": self.call.args, "now": self.now}
        known |= {"session": self.session()} if "session" in expression.names else {}
        return known | ({"result": self.data} if "result" in expression.names else {})


def _seal(secret: str) -> str:
    return f" sealed:{derived_id('secret', ascii(secret))}"


_SEAL = len(_seal(""))


def _sealed(value: Any, masked: Any) -> Any:
    if value == masked:
        return value
    if isinstance(value, dict) and isinstance(masked, dict):
        pairs = zip(value.values(), masked.items(), strict=False)
        return {key: _sealed(whole, hidden) for whole, (key, hidden) in pairs}
    if isinstance(value, list) and isinstance(masked, list):
        return list(map(_sealed, value, masked))
    return f"{masked}{_seal(value)}" if isinstance(value, str) else masked


def _replaced(value: Any, secrets: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, secrets): _replaced(each, secrets) for key, each in value.items()}
    if isinstance(value, list):
        return [_replaced(each, secrets) for each in value]
    return secrets.get(value[-_SEAL:], value) if isinstance(value, str) else value


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(each)
