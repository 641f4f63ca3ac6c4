"""The `skills` tool: find and read the catalog, write advice, and propose changes."""

from typing import Annotated, Any, Literal

from pydantic import Field

from bythebook import wiring
from bythebook.catalog import changes, searching, versions
from bythebook.dispatch import Dispatcher, RequestId, Text, Transaction, operation
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.errors import Refused
from bythebook.projections import contents
from bythebook.projections.catalog import listing
from bythebook.projections.passages import not_carried
from bythebook.tools.handler import Agent, Handler, Reply

_MANUAL = """\
The catalog of skills (advice) and protocols (steps that bind). Search it before a task that may \
have an agreed procedure.
- search: query, area, kind
- load: name (or id), section, page; starts nothing
- create, update: content; saves a skill for this user
- lint: content, original; saves nothing
- propose: content, original, replaces_id; a protocol or a shared skill, for a person to accept
content is Markdown after YAML front matter with kind, name and description. A protocol adds \
steps and post_checks, each a list of texts."""

_HITS = 10


class SkillsTool(Handler):
    NAME, MANUAL = "skills", _MANUAL

    query: str = ""
    area: str = ""
    kind: Literal["any", "skill", "protocol"] = "any"  # a strict schema makes a model pick one
    name: str = ""
    id: str = ""
    section: str = ""
    page: int = 1  # or 0, from a model that a strict schema makes fill in everything
    content: Annotated[str, Text(guess=False)] = ""
    original: Annotated[str, Text("original")] = Field(
        default="", description="The text that content is a rewrite of"
    )
    replaces_id: str = Field(default="", description="The entry that content replaces")

    def search(self, agent: Agent) -> Reply:
        kind = None if self.kind == "any" else self.kind
        where = searching.offered_to_agents(searching.conditions(agent.here.user, self.area, kind))
        rows = searching.search(agent.here.repository.store, self.query, where, _HITS + 1)
        hits = [listing(row) for row in rows[:_HITS]]
        lines = contents.found(hits, more=len(rows) > _HITS)
        return Reply(lines, {"results": [hit.to_dict() for hit in hits]})

    def load(self, agent: Agent) -> Reply:
        if not (name := self.id or self.name).strip():
            raise Refused("invalid_argument", "load needs the entry's name or id.")
        entry = versions.resolve(agent.here.repository, name, agent.here.user, retired=False)
        return Reply(contents.loaded(entry, self.section, self.page or 1), _identity(entry))

    def create(self, agent: Agent) -> Reply:
        return _saved(self._written(agent, "create"))

    def update(self, agent: Agent) -> Reply:
        return _saved(self._written(agent, "update"))

    def lint(self, agent: Agent) -> Reply:
        reading = wiring.formats.read(self._content())
        document, warnings = reading.document, list(map(str, reading.warnings))
        lost = not_carried(self.original, document)
        lines = contents.linted(document, warnings, lost)
        return Reply(lines, {"warnings": warnings, "not_carried": lost})

    def propose(self, agent: Agent) -> Reply:
        made = changes.proposed(self._written(agent, "propose").uow)
        data = {"proposal_id": made.id, "name": made.document.name, "status": made.status}
        return Reply(contents.proposed(made), data)

    def _written(self, agent: Agent, how: str) -> Transaction:
        replaces = self.replaces_id or self.id  # not `name`, which models give for a new entry too
        return _write(agent.here, how, self._content(), replaces, self.original, agent.request_id)

    def _content(self) -> str:
        if not self.content.strip():
            raise Refused("invalid_argument", "Give the whole document as content.")
        return self.content


@operation()
def _write(
    here: Dispatcher,
    how: str,
    content: Annotated[str, Text(guess=False)],
    replaces: str,
    original: Annotated[str, Text()],
    request_id: RequestId = None,
) -> Transaction:
    """The catalog is never erased, so it is the worst place for a running run's secret."""
    document = changes.document_of(content)

    def decide(tx: Transaction) -> None:
        if how == "propose":
            changes.propose(tx.uow, document, replaces, tx.metadata, original)
            changes.try_examples(here.repository, tx.uow)
        elif how == "update":
            changes.update_skill(tx.uow, document, replaces, tx.metadata)
        else:
            changes.create_skill(tx.uow, document, tx.metadata)

    return here.commit(decide, request_id)


def _saved(tx: Transaction) -> Reply:
    assert tx.uow.subject
    entry = tx.uow.get(ENTRY, tx.uow.subject)
    return Reply(contents.saved(entry), _identity(entry))


def _identity(entry: Entry) -> dict[str, Any]:
    return {key: getattr(entry, key) for key in ("id", "kind", "name", "version", "content_hash")}
