"""The keys of a document, a parameter or a step, each as text for a person to read."""

import json
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from bythebook.domain.documents import Approval, Protocol, ToolPattern, Value

_COMMANDS = ("run", "check")
_SHOWN_APART = ("params", "steps", "post_checks", "on_failure", "one_of", "undo")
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


def searched(protocol: Protocol) -> Iterator[str]:
    """What a search finds in the steps' keys for flow, tool calls and approvals."""
    for model in (protocol, *protocol.walk()):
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
        case ToolPattern():
            given = value.model_dump(exclude_defaults=True, exclude={"tool"})
            data = (
                f"{k} {json.dumps(v, ensure_ascii=False, sort_keys=True)}" for k, v in given.items()
            )
            return ", ".join([f"tool {value.tool}", *data])
    return str(value).lower()
