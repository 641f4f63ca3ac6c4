"""docs/reference.md lists the surface, and most of it is made from the code."""

import inspect
import re
from enum import EnumType

import click

from bythebook.tools.toolbox import offered
from support import surface
from support.generated import ROOT, assert_current

PAGE = "docs/reference.md"
SHARED_OPTIONS = ("--db", "--json", "--user")


def table(*rows):
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def code(texts):
    return ", ".join(f"`{text}`" for text in texts).replace("|", "\\|")


def call(name, function):
    """Its parameters, with ? after those that are optional."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        stars = "**" * (parameter.kind is parameter.VAR_KEYWORD)
        words.append(stars + parameter.name + "?" * (parameter.default is not parameter.empty))
    return f"{name}({', '.join(words)})"


def test_python():
    doers, values = [], []
    for name, thing in sorted(surface.public_things().items()):
        if surface.is_event(thing) or name == "FeedEvent":
            continue
        if inspect.isfunction(thing):
            doers.append((code([name]), code([call("", thing)])))
        elif isinstance(thing, EnumType):
            values.append((code([name]), f"One of {code(thing)}"))
        elif inspect.isclass(thing):
            members = surface.members(thing)
            members.pop("to_dict", None)
            shown = [
                call(key.replace("__init__", thing.__name__), v) if inspect.isfunction(v) else key
                for key, v in members.items()
            ]
            acts = sum("(" in each for each in shown) * 2 >= len(shown) > 0
            (doers if acts else values).append(
                (code([name]), code(shown).replace("`, `", "`<br>`" if acts else "`, `"))
            )
    assert_current(PAGE, "calls", table(("Name", "Calls"), *doers))
    assert_current(PAGE, "values", table(("Name", "Holds"), *values))


def test_events():
    kinds = [item for item in surface.public_things().items() if surface.is_event(item[1])]
    rows = [
        (code([kind.TOPIC]), inspect.getdoc(kind).partition("\n")[0])
        for _, kind in sorted(kinds, key=lambda item: item[1].TOPIC)
    ]
    assert_current("docs/events.md", "topics", table(("Topic", "What happened"), *rows))


def test_tools():
    rows = []
    for tool in offered():
        arguments = dict(tool.schema["properties"])
        rows.append((code([tool.name]), code(arguments.pop("op")["enum"]), code(arguments)))
    assert_current(PAGE, "tools", table(("Tool", "`op`", "Arguments"), *rows))


def test_commands():
    rows = []
    for name, command in surface.commands():
        context = click.Context(command)
        arguments = [piece for p in command.params for piece in p.get_usage_pieces(context)]
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        flags = [p.opts[0] for p in options if p.opts[0] not in SHARED_OPTIONS]
        rows.append((code([" ".join([name, *arguments])]), code(flags)))
    assert_current(PAGE, "commands", table(("Command", "Options"), *rows))


def test_every_error_code_and_variable_is_explained():
    page = (ROOT / PAGE).read_text()
    listed = set(re.findall(r"`([a-z_]+)`", page.partition("## Error codes")[2]))
    assert sorted(surface.error_codes() - listed) == []
    read = {
        name for s in surface.SOURCES for name in re.findall(r"\$(BYTHEBOOK_\w+)", s.read_text())
    }
    assert sorted(name for name in read if f"`{name}`" not in page) == []
