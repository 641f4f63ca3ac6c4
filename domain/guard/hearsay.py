"""Where a server guards a tool, an agent's word on what it returned counts for nothing."""

from collections.abc import Collection

from bythebook.domain.calls.patterns import are_all_about
from bythebook.domain.facts import FactChange
from bythebook.domain.guard.book import Book
from bythebook.domain.guard.ending import Ending


def discounted(ending: Ending, book: Book, guarded: Collection[str]) -> Ending:
    """It proves no step and sets no fact that only the `guarded` tools could."""
    documents = [*book.shelf.entries, *(each.rules for each in book.runs.sources)]
    told = {change.fact for change in ending.changes}
    doubted = {
        id_
        for rules in documents
        for name, id_ in rules.fact_ids.items()
        if id_ in told and are_all_about(rules.facts[name].from_, guarded)
    }
    changes = [
        FactChange(fact=each.fact, key=each.key, how="unset") if each.fact in doubted else each
        for each in ending.changes
    ]
    proves = {
        step: outputs
        for step, outputs in ending.proves.items()
        if not are_all_about([p.pattern for p in book.runs.proofs if p.step == step], guarded)
    }
    return ending._replace(changes=tuple(changes), proves=proves)
