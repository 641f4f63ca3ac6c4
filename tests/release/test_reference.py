"""docs/reference.md agrees with the code. Its lists of tools and commands are made from it."""

import ast
import inspect
import pkgutil
import re
from collections import defaultdict
from operator import attrgetter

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
    streams = defaultdict(list)
    for topic, kind in sorted(Event.BY_TOPIC.items()):
        if kind in vars(events).values():
            assert kind.__doc__, f"The manual says that {topic} has a docstring."
            stream, name = topic.split(".")
            streams[stream].append(name)
    lines = [f"- **{stream}**: {code(names)}" for stream, names in streams.items()]
    assert_current("docs/events.md", "topics", "\n".join(lines))


def test_tools():
    rows = []
    for tool in offered():
        arguments = dict(tool.schema["properties"])
        rows.append((code([tool.name]), code(arguments.pop("op")["enum"]), code(arguments)))
    assert_current(PAGE, "tools", table(("Tool", "`op`", "Arguments"), *rows))


def test_commands():
    lines = []
    for name, command in commands():
        context = click.Context(command)
        arguments = [piece for p in command.params for piece in p.get_usage_pieces(context)]
        options = [p for p in command.params if isinstance(p, click.Option) and not p.hidden]
        flags = [p.opts[0] for p in options if p.opts[0] not in SHARED_OPTIONS]
        lines.append(" ".join([name, *arguments, *flags]))
    assert_current(PAGE, "commands", "\n".join(["```text", *lines, "```"]))


LAYERS = ("domain", "projections", "application", "adapters")
SOURCES = [path.read_text() for layer in LAYERS for path in (ROOT / layer).rglob("*.py")]


def error_codes():
    """The text that is first given to a kind of refusal, or that is set as a `code`."""
    nodes = [node for source in SOURCES for node in ast.walk(ast.parse(source))]
    kinds = {"Refused"}
    for _ in range(3):  # a kind may be met before its base
        classes = (node for node in nodes if isinstance(node, ast.ClassDef))
        kinds |= {each.name for each in classes if kinds & set(map(last_name, each.bases))}
    for node in nodes:
        if isinstance(node, ast.Call) and last_name(node.func) in {*kinds, "__init__"}:
            yield from texts_of(next((a for a in node.args if last_name(a) != "self"), None))
        elif isinstance(node, ast.Assign) and last_name(node.targets[0]) == "code":
            yield from texts_of(node.value)
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "(code, message)":
            yield from texts_of(node.value.elts[0])


def last_name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


def texts_of(node):
    if isinstance(node, ast.IfExp):
        return texts_of(node.body) + texts_of(node.orelse)
    return (
        re.findall(r"\A[a-z][a-z_]+\Z", str(node.value)) if isinstance(node, ast.Constant) else []
    )


def test_every_error_code_is_explained():
    page = (ROOT / PAGE).read_text().partition("## Error codes")[2]
    codes = set(error_codes())
    assert {"outputs_required", "command_failed", "store_unavailable", "waiting"} <= codes
    assert sorted(codes - set(re.findall(r"`([a-z_]+)`", page))) == []


def test_every_variable_is_explained():
    page = (ROOT / PAGE).read_text()
    read = set(re.findall(r"\bBYTHEBOOK_[A-Z_]*[A-Z]\b", "".join(SOURCES)))
    assert "BYTHEBOOK_DB" in read
    assert sorted(name for name in read if f"`{name}`" not in page) == []
