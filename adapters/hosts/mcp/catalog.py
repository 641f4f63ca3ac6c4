"""The catalog and the session's runs as resources, and protocols as prompts."""

import json
import re
from contextlib import suppress
from urllib.parse import unquote

import mcp_types as types

from bythebook.adapters.hosts.mcp import rewriting
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.engine import Engine
from bythebook.session import Session

_CATALOG, _MARKDOWN = "bythebook://catalog/", "text/markdown"
_RUNS, _JSON = "bythebook://runs/", "application/json"


def prompts(engine: Engine) -> types.ListPromptsResult:
    """Clients offer them as slash commands. Getting one starts nothing."""
    listed = [_prompt(slug, _protocol(engine, name)) for slug, name in _names(engine).items()]
    return types.ListPromptsResult(prompts=[*listed, rewriting.PROMPT])


def prompt(engine: Engine, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if params.name == rewriting.PROMPT.name:
        return rewriting.get(params.arguments or {})
    protocol = _protocol(engine, _names(engine).get(params.name, params.name))
    # A client sends an empty text for what the user left blank, and that must not hide a default.
    given = {name: value for name, value in (params.arguments or {}).items() if value}
    arguments = {argument.name: argument for argument in _arguments(protocol)}
    if unknown := sorted(given.keys() - arguments.keys()):
        takes = ", ".join(arguments) or "none"
        raise Refused(
            "invalid_argument", f"{unknown[0]!r:.50} is not an argument. It has: {takes}."
        )
    call = {"op": "start", "name": protocol.name} | ({"params": given} if given else {})
    lines = [
        f'Carry out the protocol "{one_line(protocol.name)}" to its end.',
        f"Begin by calling bythebook's protocol tool with {json.dumps(call, ensure_ascii=False)}.",
    ]
    if missing := [name for name, each in arguments.items() if each.required and name not in given]:
        lines.append(f"It also needs these params, so first ask me for them: {', '.join(missing)}.")
    message = types.PromptMessage(role="user", content=types.TextContent(text="\n".join(lines)))
    return types.GetPromptResult(description=protocol.description or None, messages=[message])


def _names(engine: Engine) -> dict[str, str]:
    """By a form that can be typed after a slash."""
    names: dict[str, str] = {}
    for entry in engine.catalog.list(kind="protocol"):
        slug = "-".join(re.findall(r"\w+", entry.name.lower())) or "protocol"
        is_taken = slug == rewriting.PROMPT.name or names.get(slug, entry.name) != entry.name
        names[f"{slug}-{entry.id[:8]}" if is_taken else slug] = entry.name
    return names


def _protocol(engine: Engine, name: str) -> Protocol:
    document = engine.catalog.get(name).document
    if not isinstance(document, Protocol):
        raise Refused("not_found", f"{name!r:.200} is a {document.kind}, so it is no prompt.")
    return document


def _prompt(slug: str, protocol: Protocol) -> types.Prompt:
    return types.Prompt(
        name=slug,
        title=protocol.name,
        description=protocol.description or None,
        arguments=_arguments(protocol),
    )


def _arguments(protocol: Protocol) -> list[types.PromptArgument]:
    """Those that are required come first, since some clients take them by position."""
    arguments = [
        types.PromptArgument(
            name=name, description=spec.description or None, required=spec.default is None
        )
        for name, spec in protocol.params.items()
        if not spec.secret
    ]
    return sorted(arguments, key=lambda argument: not argument.required)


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


def resources(engine: Engine, session: Session) -> types.ListResourcesResult:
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
        if entry.kind != "policy"
    ]
    return types.ListResourcesResult(resources=runs + entries)


def resource(engine: Engine, session: Session, uri: str) -> types.ReadResourceResult:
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
