"""CEL expressions over JSON-like data, at a bounded cost.

The library checks the syntax and runs the expression. But it copies every variable whole, counts
no cost, and will not add an int to a double. So `rewriting` turns each use of the data, and each
sum, into a call back to one of our `operations`.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from bythebook.domain.expressions.evaluation import Evaluation, Site, Unevaluable
from bythebook.domain.expressions.operations import as_json
from bythebook.domain.expressions.rewriting import Rewriter

__all__ = ["Expression", "Unevaluable", "compiled", "problem"]


@dataclass(frozen=True)
class Expression:
    names: frozenset[str]  # the variables that it uses
    _program: Any = field(repr=False)
    _sites: list[Site] = field(repr=False)

    def value(self, variables: Mapping[str, Any]) -> Any:
        """What it gives, as JSON holds it. So a time is text, which `timestamp()` reads."""
        return as_json(Evaluation(self._sites, variables).run(self._program))

    def holds(self, variables: Mapping[str, Any]) -> bool:
        return Evaluation(self._sites, variables).test(self._program)


@lru_cache(maxsize=8192)
def compiled(text: str) -> Expression:
    rewriter = Rewriter(text)
    program = rewriter.program()
    return Expression(frozenset(rewriter.names), program, rewriter.sites)


def problem(text: str, names: Collection[str]) -> str | None:
    """Why the text is no expression over these names, if it is not."""
    try:
        unknown = sorted(compiled(text).names.difference(names))
    except Unevaluable as error:
        return str(error)
    if not unknown:
        return None
    if close := get_close_matches(unknown[0], names, n=1):
        return f"Nothing defines `{unknown[0]}`. Did you mean `{close[0]}`?"
    known = ", ".join(sorted(names)[:20])
    return f"Nothing defines `{unknown[0]}`. Put it in quotes if it is text, or use: {known}."
