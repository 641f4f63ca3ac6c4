"""docs/reference.md agrees with the code. Its tables of tools and commands are made from it."""

import inspect
import pkgutil
import re
from operator import attrgetter
from pathlib import Path

import click

import bythebook
from bythebook import events
from bythebook.domain.events import Event
from bythebook.tools.toolbox import offered
from support.commands import commands
from support.generated import ROOT, assert_current

PAGE = "docs/reference.md"
SHARED_OPTIONS = ("--db", "--json", "--user")


def table(*rows):
    heading, *body = (f"| {' | '.join(row)} |" for row in rows)
    return "\n".join([heading, "|---" * len(rows[0]) + "|", *body])


def code(texts):
    return ", ".join(f"`{text}`" for text in texts).replace("|", "\\|")


def python_rows():
    section = (ROOT / PAGE).read_text().partition("## Python")[2].partition("\n## ")[0]
    cells = re.findall(r"(?m)^\| (`.*?`) \|", section)
    return [shown for cell in cells for shown in re.findall("`(.*?)`", cell)]


def words(annotation):
    return set(re.findall(r"\w+", str(annotation)))


def test_the_python_names_have_the_arguments_and_types_that_are_shown():
    with bythebook.Engine("store.db") as engine:
        given = {"engine": engine, "session": engine.session("chat")}
        assert len(python_rows()) > 50
        for shown in python_rows():
            name, arguments, result = re.fullmatch(
                r"([\w.]+)(?:\((.*)\))?(?: -> (.*))?", shown
            ).groups()
            first, _, rest = name.partition(".")
            if first in given:
                thing = attrgetter(rest)(given[first])
            else:
                thing = pkgutil.resolve_name(f"bythebook.{name}")
            if arguments is not None:
                assert_signature(inspect.signature(thing), arguments, result or "", shown)


def assert_signature(real, arguments, result, shown):
    assert words(result) <= words(real.return_annotation), shown
    for name, optional, kind in re.findall(r"(\w+)(\??)(?:: (\w+))?", arguments):
        assert name in real.parameters, shown
        assert words(kind) <= words(real.parameters[name].annotation), shown
        assert not optional or real.parameters[name].default is not real.empty, shown


def test_events():
    rows = [
        (code([topic]), inspect.getdoc(kind).partition("\n")[0])
        for topic, kind in sorted(Event.BY_TOPIC.items())
        if kind in vars(events).values()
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
    for name, command in commands():
        context = click.Context(command)
        arguments = [piece for p in command.params for piece in p.get_usage_pieces(context)]
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        flags = [p.opts[0] for p in options if p.opts[0] not in SHARED_OPTIONS]
        rows.append((code([" ".join([name, *arguments])]), code(flags)))
    assert_current(PAGE, "commands", table(("Command", "Options"), *rows))


def test_every_error_code_and_variable_is_explained():
    page = (ROOT / PAGE).read_text()
    source = "".join(path.read_text() for path in Path(bythebook.__file__).parent.rglob("*.py"))
    given = (
        r'(?:Refused\(|Refused\.__init__\(self,|super\(\)\.__init__\(|\bcode ?= ?)\s*"([a-z_]+)"'
    )
    listed = set(re.findall(r"`([a-z_]+)`", page.partition("## Error codes")[2]))
    assert sorted(set(re.findall(given, source)) - listed) == []
    read = set(re.findall(r"\$(BYTHEBOOK_\w+)", source))
    assert sorted(name for name in read if f"`{name}`" not in page) == []
