"""The `skills` tool: find and read the catalog, write advice, and propose changes."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field

from bythebook.catalog import changes, searching, versions
from bythebook.domain.catalog.entries import ENTRY, Entry
from bythebook.domain.documents import Protocol, Skill
from bythebook.domain.errors import Refused
from bythebook.domain.events import EventMetadata
from bythebook.persistence.unit_of_work import UnitOfWork
from bythebook.projections import catalog_replies
from bythebook.projections.catalog import listing
from bythebook.sessions.desk import Desk
from bythebook.tools.handler import Arguments, Handler, Reply

MANUAL = """\
The catalog of skills (advice) and protocols (steps that bind). Search it before a task that may \
have an agreed procedure.
- search: query, area, kind
- load: name (or id); starts nothing
- create, update: content; saves a skill for this user
- propose: content, replaces_id; a protocol or a shared skill, for a person to accept
content is Markdown after YAML front matter with kind, name and description. A protocol adds \
steps and post_checks, each a list of texts."""

_HITS = 10


class SkillsArguments(Arguments):
    query: str = ""
    area: str = ""
    kind: Literal["skill", "protocol"] | None = None
    name: str = ""
    id: str = ""
    content: str = ""
    replaces_id: str = Field(default="", description="The entry that content is a new version of")


def _search(desk: Desk, given: SkillsArguments, _: str | None) -> Reply:
    where = searching.conditions(desk.actor.name, given.area, given.kind)
    rows = searching.search(desk.runtime.repository.store, given.query, where, _HITS + 1)
    hits = [listing(row) for row in rows[:_HITS]]
    lines = catalog_replies.found(hits, more=len(rows) > _HITS)
    return Reply(desk.look(), lines, {"results": [hit.to_dict() for hit in hits]})


def _load(desk: Desk, given: SkillsArguments, _: str | None) -> Reply:
    if not (name := given.id or given.name).strip():
        raise Refused("invalid_argument", "load needs the entry's name or id.")
    entry = versions.resolve(desk.runtime.repository, name, desk.actor.name, retired=False)
    return Reply(desk.look(), catalog_replies.loaded(entry), _identity(entry))


def _create(desk: Desk, given: SkillsArguments, request_id: str | None) -> Reply:
    return _saved(desk, _write(desk, changes.create_skill, given, request_id))


def _update(desk: Desk, given: SkillsArguments, request_id: str | None) -> Reply:
    return _saved(desk, _write(desk, changes.update_skill, given, request_id))


def _propose(desk: Desk, given: SkillsArguments, request_id: str | None) -> Reply:
    uow = _write(desk, changes.propose, given, request_id)
    proposal = changes.proposed(uow)
    data = {"proposal_id": proposal.id, "name": proposal.document.name, "status": proposal.status}
    return Reply(desk.situation(uow), catalog_replies.proposed(proposal), data)


def _write(
    desk: Desk,
    write: Callable[[UnitOfWork, Protocol | Skill, str, EventMetadata], None],
    given: SkillsArguments,
    request_id: str | None,
) -> UnitOfWork:
    if not given.content.strip():
        raise Refused("invalid_argument", "Give the whole document as content.")
    # The catalog is never erased, so it is the worst place for a running run's secret.
    document = changes.document_of(desk.masked(desk.look(), given.content))
    replaces = given.replaces_id or given.id  # not `name`, which models give for a new entry too
    return desk.command(
        lambda uow, _, caller: write(uow, document, replaces, caller.metadata),
        desk.request(request_id, write.__name__, given.content, replaces),
    )


def _saved(desk: Desk, uow: UnitOfWork) -> Reply:
    assert uow.subject
    entry = uow.get(ENTRY, uow.subject)
    return Reply(desk.situation(uow), catalog_replies.saved(entry), _identity(entry))


def _identity(entry: Entry) -> dict[str, Any]:
    return {key: getattr(entry, key) for key in ("id", "kind", "name", "version", "content_hash")}


HANDLER = Handler(
    "skills",
    MANUAL,
    SkillsArguments,
    {"search": _search, "load": _load, "create": _create, "update": _update, "propose": _propose},
)
