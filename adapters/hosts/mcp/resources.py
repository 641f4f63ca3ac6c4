"""The catalog and the session's runs, as resources."""

import json
from contextlib import suppress
from urllib.parse import unquote

import mcp_types as types

from bythebook.adapters.hosts.mcp.pages import page
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.sessions.session import Session

_CATALOG, _MARKDOWN = "bythebook://catalog/", "text/markdown"
_RUNS, _JSON = "bythebook://runs/", "application/json"


def templates() -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(
        resource_templates=[
            types.ResourceTemplate(
                name="entry",
                description="A protocol or a skill, by its id, its name or NAME@VERSION.",
                uri_template=_CATALOG + "{name}",
                mime_type=_MARKDOWN,
            ),
            types.ResourceTemplate(
                name="run",
                description="A run of this session, with its steps and their evidence.",
                uri_template=_RUNS + "{id}",
                mime_type=_JSON,
            ),
        ]
    )


def listed(
    engine: Engine, session: Session, params: types.PaginatedRequestParams | None
) -> types.ListResourcesResult:
    runs = [
        types.Resource(uri=_RUNS + run.id, name=f"{run.name} ({run.status})", mime_type=_JSON)
        for run in session.runs()
    ]
    entries = [
        types.Resource(
            uri=_CATALOG + entry.id,  # a personal entry may have a shared one's name
            name=entry.name,
            description=entry.description or None,
            mime_type=_MARKDOWN,
        )
        for entry in engine.catalog.list()
    ]
    resources, cursor = page(runs + entries, params)
    return types.ListResourcesResult(resources=resources, next_cursor=cursor)


def read(engine: Engine, session: Session, uri: str) -> types.ReadResourceResult:
    if uri.startswith(_CATALOG):
        from bythebook.adapters import formats

        entry = engine.catalog.get(unquote(uri.removeprefix(_CATALOG)))
        return _contents(uri, _MARKDOWN, formats.write(entry.document))
    run = None
    with suppress(Refused):  # its words would tell which ids other people's runs have
        run = engine.run(uri.removeprefix(_RUNS)) if uri.startswith(_RUNS) else None
    if run is None or (run.user, run.session) != (session.user, session.id):
        raise Refused("not_found", f"This session has no resource {uri!r:.200}. List them.")
    return _contents(uri, _JSON, json.dumps(run.to_dict(), ensure_ascii=False))


def _contents(uri: str, mime_type: str, text: str) -> types.ReadResourceResult:
    contents = types.TextResourceContents(uri=uri, mime_type=mime_type, text=text)
    return types.ReadResourceResult(contents=[contents])
