"""The keys of a document, a parameter or a step, each as text for a person to read."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bythebook.domain.documents import (
    Approval,
    Binding,
    Document,
    ExampleCall,
    Protocol,
    ToolPattern,
    Value,
)

_COMMANDS = ("run", "check")
_SHOWN_APART = {"params", "steps", "post_checks", "on_failure", "one_of", "undo"}
_SHOWN_APART |= {"facts", "rules", "examples"}
_DATA = ("max", "initial")  # JSON, in which a number is no length of time
_SEARCHED = {"if", "for_each", "repeat", "uses", "with", "outputs", "approval"}
_SEARCHED |= {"unlocks", "done_by", "forbids"}
_UNITS = {"h": 3_600, "m": 60, "s": 1}


class Key(NamedTuple):
    value: str | tuple[str, ...]
    is_command: bool = False

    @property
    def inline(self) -> str:
        return self.value if isinstance(self.value, str) else ", ".join(self.value)


def of(model: Value) -> dict[str, Key]:
    """Those that are set, by names such as `repeat.until.check`, but not the steps inside it."""
    return dict(_keys(model, ""))


def inline(model: Value) -> str:
    return "; ".join(f"{name}: {key.inline}" for name, key in of(model).items())


def searched(document: Document) -> Iterator[str]:
    """What a search finds in rules, and in the steps' keys for flow, tool calls and approvals."""
    for rule in document.rules if isinstance(document, Binding) else ():
        yield from (key.inline for key in of(rule).values())
    for model in (document, *document.walk()) if isinstance(document, Protocol) else ():
        for name, key in of(model).items():
            if name.partition(".")[0] in _SEARCHED and key.value != "true":
                yield key.inline


def duration(seconds: float) -> str:
    unit = next((unit for unit in "hm" if seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:.3f}".rstrip("0").removesuffix(".") + unit


def _keys(model: Value, prefix: str) -> Iterator[tuple[str, Key]]:
    for name, field in type(model).model_fields.items():
        value = getattr(model, name)
        if value == field.default or name in _SHOWN_APART:
            continue
        path = prefix + (field.alias or name)
        if name in _COMMANDS:
            yield path, Key(value, is_command=True)
        elif name in _DATA:
            yield path, Key(_json(value))
        elif name == "timeout":  # programs that read diffs expect it in seconds
            yield path, Key(f"{value:.15g}s")
        else:
            yield from _flattened(path, value)


def _flattened(path: str, value: object) -> Iterator[tuple[str, Key]]:
    match value:
        case Value():
            yield from [(path, Key("true"))] if isinstance(value, Approval) else []
            yield from _keys(value, f"{path}.")
        case Mapping():
            yield from [(path, Key(tuple(value)))] if path == "outputs" else []
            for name, item in value.items():
                yield from _flattened(f"{path}.{name}", item)
        case tuple():
            yield path, Key(tuple(map(_text, value)))
        case _:
            yield path, Key(_text(value))


def _text(value: object) -> str:
    match value:
        case str():
            return value
        case float():
            return duration(value)
        case ToolPattern() | ExampleCall():
            given = value.model_dump(exclude_defaults=True, exclude={"tool"})
            return ", ".join([f"tool {value.tool}", *(f"{k} {_json(v)}" for k, v in given.items())])
    return str(value).lower()


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
