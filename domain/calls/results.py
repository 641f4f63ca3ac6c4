"""What a tool returned, however its host packs it."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from enum import Enum

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from bythebook.domain.text import maybe_json

EXITED_0 = {"exit_code": 0}

_DEEPEST = 50
_EXIT_CODES = ("exit_code", "exitCode", "returncode", "return_code")
_STRUCTURED = ("structuredContent", "structured_content")
_FAILED = ("isError", "is_error")
_ENVELOPE = {*_STRUCTURED, *_FAILED, "content", "meta", "_meta", "resultType", "result_type"}


def data(result: object) -> object:
    """JSON text, a model, a dataclass or an MCP result, as plain data."""
    found = plain(maybe_json(result))
    if isinstance(found, dict) and found.keys() <= _ENVELOPE:
        structured = next(filter(None, map(found.get, _STRUCTURED)), None)
        told = _in_blocks(found.get("content"), otherwise=structured or found)
        if isinstance(structured, dict) and [*structured] == ["result"] and told != structured:
            return maybe_json(structured["result"])  # MCP wraps whatever is no object in this way
        return structured or told
    return _in_blocks(found, otherwise=found)


def is_error(result: object) -> bool:
    """Whether the result says that the call failed, although its host says that it did not."""
    found = plain(maybe_json(result))
    return isinstance(found, dict) and any(found.get(key) is True for key in _FAILED)


def exit_code(result: object) -> object:
    """That which a shell tool gives among its data, if any."""
    found = data(result)
    return (
        next((found[k] for k in _EXIT_CODES if k in found), None) if type(found) is dict else None
    )


def plain(value: object, within: tuple[int, ...] = ()) -> object:
    """What is nested too deeply is left out, and so is what holds itself."""
    if type(value) in (str, int, float, bool):
        return value
    if isinstance(value, Enum):
        return value.value
    goes_on, within = len(within) < _DEEPEST and id(value) not in within, (*within, id(value))
    if isinstance(value, BaseModel):
        value = value.model_dump(by_alias=True) | dict(value)
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return {str(key): plain(each, within) for key, each in value.items()} if goes_on else None
    if isinstance(value, list | tuple):
        return [plain(each, within) for each in value] if goes_on else None
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == int(value) else float(value)
    return to_jsonable_python(value, fallback=str, bytes_mode="hex")


def _in_blocks(blocks: object, otherwise: object) -> object:
    """The first block of text that holds data, or else all the text."""
    listed = blocks if isinstance(blocks, list) else [blocks]
    texts = [
        b["text"] for b in listed if isinstance(b, dict) and b.get("type") == "text" and "text" in b
    ]
    held = (each for each in map(maybe_json, texts) if isinstance(each, dict | list))
    return next(held, maybe_json("\n".join(map(str, texts)))) if texts else otherwise
