"""What is public, read from the code as one fact a line, so that adding never alters a line."""

import ast
import dataclasses
import importlib
import inspect
import pkgutil
import re
import typing
from enum import EnumType
from functools import cache, reduce
from operator import getitem
from pathlib import Path

import click
from pydantic import BaseModel

import bythebook
from bythebook.adapters.cli.root import bythebook as root_command
from bythebook.adapters.server.app import create_app
from bythebook.adapters.server.settings import Settings
from bythebook.domain import documents
from bythebook.domain.events import Event
from bythebook.domain.kinds import KINDS  # noqa: F401  (it imports every event)
from bythebook.tools.toolbox import offered

MODULES = (
    *("", ".claude_tasks", ".events", ".langchain", ".openai_agents", ".pydantic_ai"),
    *(".temporal", ".testing"),
)
REQUIRED = " is required"
SOURCES = sorted(Path(bythebook.__file__).parent.rglob("*.py"))
_MADE_BY_USERS = {
    *("AsyncEngine", "AsyncSession", "ByTheBook", "Engine", "Worker"),
    *("CommandResult", "HistoryEntry", "ManualClock", "Sandbox", "ScriptedRunner", "TaskReport"),
}
_NAMES = {documents.Step: "Protocol.Step"}
# These have no underscore because other modules of ours use them.
_INTERNAL = {
    "CommandResult.outcome",
    "Engine.keeping_locks_in",
    *("Event.BY_TOPIC", "Event.SCHEMA_VERSION", "Event.mutate", "Event.receipt", "Event.upcast"),
    "Executor.session_for_a_run",
    "HistoryEntry.counts",
    "Protocol.walk",
    *(f"ProtocolMachine.{name}" for name in ("choose", "make_world", "moves", "world")),
    *("ProtocolMachine.move", "ProtocolMachine.start"),
    "Refused.events",
    "Refused.recording",
    "Step.walk",
    "Token.digest",
    "Tokens.find",
    "Tokens.live",
    "ValueCondition.holds_for",
    "Wait.label",
}


def facts():
    """What is required has a second line to say so."""
    return sorted({*python(), *tools(), *command_line(), *routes(), *codes(), *events()})


def owner(fact):
    """The function, command, route or event that a part belongs to."""
    return fact.partition(" > ")[0]


def _part(whole, part, required):
    yield f"{whole} > {part}"
    if required:
        yield f"{whole} > {part}{REQUIRED}"


# Python: the exported names, and every class of ours that they hand out or take


def python():
    for name, thing in public_things().items():
        yield f"python {name}"
        if inspect.isfunction(thing):
            yield from _parameters(name, thing)
        elif isinstance(thing, EnumType):
            yield from (f"python {name} = {member.value}" for member in thing)
        elif is_event(thing):
            yield f"python {name} is {thing.TOPIC}"  # its fields are pinned with the format
        elif inspect.isclass(thing):
            for member, value in members(thing).items():
                yield f"python {name}.{member}"
                if inspect.isfunction(value):
                    yield from _parameters(f"{name}.{member}", value)


@cache
def public_things():
    """A class that is only handed out has no public module, so it goes by its bare name."""
    things = {}
    for module in (importlib.import_module(f"bythebook{name}") for name in MODULES):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    things["FeedEvent"] = things["bythebook.events.FeedEvent"]  # it was released with no module
    waiting = list(things.values())
    for thing in waiting:
        for found in () if is_event(thing) else _classes_in(thing):
            if found not in waiting:
                name = _NAMES.get(found, found.__name__)
                assert not {name, f"bythebook.{name}"} & set(things), f"two classes are {name}"
                things[name] = found
                waiting.append(found)
    return things


def members(kind):
    """Its fields, properties and methods, less those that it has from or for another library."""
    ours = [base for base in kind.__mro__ if _is_ours(base)]
    theirs = {name for base in kind.__mro__ if base not in ours for name in vars(base)}
    found = {}
    for base in reversed(ours):
        found |= inspect.get_annotations(base) | vars(base)
    constructor = {"__init__": kind.__init__} if kind.__name__ in _MADE_BY_USERS else {}
    return constructor | {
        name: value
        for name, value in found.items()
        if not name.startswith(("_", "model_")) and name not in theirs
        if f"{kind.__name__}.{name}" not in _INTERNAL
    }


def is_event(thing):
    return inspect.isclass(thing) and issubclass(thing, Event) and thing is not Event


def _is_ours(kind):
    return inspect.isclass(kind) and kind.__module__.startswith("bythebook")


def _parameters(name, function):
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for number, parameter in enumerate(given, 1):
        if not parameter.name.startswith("_"):
            place = "*" if parameter.kind is parameter.KEYWORD_ONLY else number
            required = parameter.default is parameter.empty and "**" not in str(parameter)
            yield from _part(f"python {name}", f"{place}: {parameter.name}", required)


def _classes_in(thing):
    hints = []
    if inspect.isfunction(thing):
        hints = _hints(thing).values()
    elif inspect.isclass(thing):
        shown = members(thing)
        functions = [getattr(value, "fget", value) for value in shown.values()]
        hints = [hint for name, hint in _hints(thing).items() if name in shown]
        hints += [_hints(f).get("return") for f in functions if inspect.isfunction(f)]
    waiting = list(hints)
    for hint in waiting:
        waiting += typing.get_args(hint)
        if _is_ours(kind := typing.get_origin(hint) or hint):
            yield kind


def _hints(thing):
    if inspect.isclass(thing) and issubclass(thing, BaseModel):
        return {name: field.annotation for name, field in thing.model_fields.items()}
    if inspect.isclass(thing) and not (
        dataclasses.is_dataclass(thing) or hasattr(thing, "_fields")
    ):
        return {}
    return typing.get_type_hints(thing, localns=_names_in(thing.__module__))


@cache
def _names_in(module_name):
    """With those that it imports only for the type checker."""
    module = importlib.import_module(module_name)
    names = dict(vars(module))
    for node in ast.walk(ast.parse(inspect.getsource(module))):
        if isinstance(node, ast.ImportFrom):
            for alias in node.names:
                if (name := alias.asname or alias.name) not in names:
                    names[name] = _imported(node.module, alias.name)
    return names


def _imported(module, name):
    try:
        return pkgutil.resolve_name(f"{module}:{name}")
    except AttributeError:
        return importlib.import_module(f"{module}.{name}")


# Everything else


def tools():
    for tool in offered():
        yield from _schema(f"tool {tool.name}", tool.schema, tool.schema)


def commands(group=root_command, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


def command_line():
    for name, command in commands():
        yield f"command {name}"
        arguments = [p for p in command.params if isinstance(p, click.Argument)]
        for parameter in command.params:
            if parameter in arguments:
                parts = [f"argument {arguments.index(parameter) + 1}"]
            else:
                parts = [] if parameter.hidden else parameter.opts + parameter.secondary_opts
            for part in parts:
                yield from _part(f"command {name}", part, parameter.required)


def routes():
    with bythebook.Engine("unused.db") as engine:
        api = create_app(engine, Settings()).openapi()
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            route = f"route {method.upper()} {path}"
            yield route
            for each in operation.get("parameters", ()):
                yield from _part(route, f"{each['in']} {each['name']}", each["required"])
            replies = [reply for code, reply in operation["responses"].items() if code < "300"]
            for way, bodies in (("takes", [operation.get("requestBody", {})]), ("gives", replies)):
                for content in (c for body in bodies for c in body.get("content", {}).values()):
                    yield from _schema(
                        f"{route} > {way}", content.get("schema", {}), api, deep=False
                    )


def _schema(name, schema, document, deep=True):
    if "$ref" in schema:
        schema = reduce(getitem, schema["$ref"].split("/")[1:], document)
    for choice in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from _schema(name, choice, document, deep)
    yield from (f"{name} = {value}" for value in schema.get("enum", ()))
    for key, value in schema.get("properties", {}).items():
        yield f"{name} {key}"
        if deep:
            yield from _schema(f"{name} {key}", value, document)


def error_codes():
    given = (
        r'(?:Refused\(|Refused\.__init__\(self,|super\(\)\.__init__\(|\bcode ?= ?)\s*"([a-z_]+)"'
    )
    written = {code for source in SOURCES for code in re.findall(given, source.read_text())}
    return written | {
        "command_failed",
        "no_such_proposal",
        "no_such_token",
        "not_queued",
    }  # these are put together


def codes():
    return (f"code {code}" for code in error_codes())


def events():
    """Defaults are not stored, so they are part of the format."""
    for topic, event in Event.BY_TOPIC.items():
        if _is_ours(event):
            yield f"event {topic}"
            for name, field in event.model_fields.items():
                if name not in Event.model_fields:
                    default = "" if field.is_required() else f" = {field.default!r}"
                    yield from _part(f"event {topic}", name + default, field.is_required())
