"""The session's runs, as resources."""

import json

import mcp_types as types

from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.sessions.session import Session

_RUNS = "bythebook://runs/"
_JSON = "application/json"


def templates() -> types.ListResourceTemplatesResult:
    run = types.ResourceTemplate(name="run", uri_template=_RUNS + "{id}", mime_type=_JSON)
    return types.ListResourceTemplatesResult(resource_templates=[run])


def listed(engine: Engine, session: Session) -> types.ListResourcesResult:
    runs = [
        types.Resource(uri=_RUNS + run.id, name=f"{run.name} ({run.status})", mime_type=_JSON)
        for run in session.runs()
    ]
    return types.ListResourcesResult(resources=runs)


def read(engine: Engine, session: Session, uri: str) -> types.ReadResourceResult:
    run = engine.run(uri.removeprefix(_RUNS)) if uri.startswith(_RUNS) else None
    if run is None or (run.user, run.session) != (session.user, session.id):
        raise Refused("not_found", f"This session has no resource {uri!r:.200}. List them.")
    text = json.dumps(run.to_dict(), ensure_ascii=False)
    return types.ReadResourceResult(
        contents=[types.TextResourceContents(uri=uri, mime_type=_JSON, text=text)]
    )
