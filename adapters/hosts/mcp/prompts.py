"""Protocols as prompts, which clients offer as slash commands. Getting one starts nothing."""

import json
import re

import mcp_types as types

from bythebook.adapters.hosts.mcp import rewriting
from bythebook.adapters.hosts.mcp.pages import page
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.engine import Engine


def listed(engine: Engine, params: types.PaginatedRequestParams | None) -> types.ListPromptsResult:
    names = _names(engine)
    shown, cursor = page([*names, rewriting.PROMPT.name], params)
    prompts = [
        _prompt(slug, _protocol(engine, names[slug])) if slug in names else rewriting.PROMPT
        for slug in shown
    ]
    return types.ListPromptsResult(prompts=prompts, next_cursor=cursor)


def get(engine: Engine, params: types.GetPromptRequestParams) -> types.GetPromptResult:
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
        raise Refused("not_found", f"{name!r:.200} is a skill. Only protocols are prompts.")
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
