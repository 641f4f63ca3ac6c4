"""Whether a call's arguments or result include what a pattern gives, however a host packs them."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum

from pydantic import BaseModel

from bythebook.domain.calls import globs
from bythebook.domain.text import maybe_json

_ENVELOPES = ("structuredContent", "structured_content", "content", "text")


def includes(given: object, wanted: object, values: Mapping[str, str]) -> bool:
    if isinstance(wanted, Mapping):
        found = _data(given)
        return isinstance(found, Mapping) and all(
            key in found and includes(found[key], each, values) for key, each in wanted.items()
        )
    if isinstance(wanted, list | tuple):
        items = _data(given)
        return (
            isinstance(items, list | tuple)
            and bool(items) == bool(wanted)
            and all(any(includes(item, each, values) for item in items) for each in wanted)
        )
    if isinstance(given, float | Decimal) or isinstance(wanted, float):
        with suppress(ArithmeticError):
            return Decimal(_text(given)) == Decimal(globs.filled(_text(wanted), values))
    return globs.matches(globs.filled(_text(wanted), values), _text(given))


def unpacked(result: object, keys: Iterable[str]) -> Iterator[object]:
    """The result if it has any of the keys, or else what MCP's envelope or blocks of text hold."""
    data = _data(result)
    if isinstance(data, Mapping) and any(key in data for key in keys):
        yield data
    elif isinstance(data, Mapping):
        for envelope in _ENVELOPES:
            yield from unpacked(data.get(envelope), keys)
    elif isinstance(data, list | tuple):
        for block in map(_data, data):
            if isinstance(block, Mapping) and block.get("type") == "text":
                yield _data(block.get("text"))


def _data(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True) | dict(value)
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return maybe_json(value)


def _text(value: object) -> str:
    """Models send 77 and true as readily as "77" and "true"."""
    if isinstance(value, Enum):
        return _text(value.value)
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)
