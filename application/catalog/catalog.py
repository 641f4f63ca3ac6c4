"""The catalog as an operator uses it."""

from bythebook import wiring
from bythebook.catalog.finding import find
from bythebook.domain.catalog import entries
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.documents import Protocol, Skill
from bythebook.domain.run.guards import Caller
from bythebook.ledger.change import Change
from bythebook.runtime import Actor, Runtime


class Catalog:
    def __init__(self, runtime: Runtime, actor: Actor) -> None:
        self._runtime = runtime
        self._actor = actor

    def add(self, text: str | bytes | Protocol | Skill) -> Entry:
        """Adds a document, or a new version of it. Unchanged content makes no new version."""
        document = text if isinstance(text, Protocol | Skill) else wiring.read_document(text)
        entry_id = entries.entry_id(document.name, None)

        def decide(change: Change, caller: Caller) -> None:
            entry = change.find(ENTRY, entry_id)
            change.decide(ENTRY, entry_id, entries.publish(entry, document, None, caller.act))

        return self._runtime.command(self._actor, decide).get(ENTRY, entry_id)

    def get(self, name: str) -> Entry:
        return self._runtime.ledger.view(lambda change: find(change, name, self._actor.name))
