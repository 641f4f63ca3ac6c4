"""Undoing what hosts do to a model's arguments, so that each means what the model meant."""

from collections.abc import Mapping
from typing import Any

from bythebook.domain.text import maybe_json


def as_object(arguments: object) -> object:
    """The arguments as a whole may be JSON text. What is not is left for the tool to refuse."""
    if not isinstance(arguments, str | bytes):
        return arguments
    return fields if isinstance(fields := maybe_json(arguments), dict) else ""


def as_meant(given: Mapping[str, Any], schema: Mapping[str, Any]) -> dict[str, Any]:
    """Some hosts send objects and lists as JSON text, and some send null or "" for unused ones."""
    declared = schema["properties"]
    meant = {name: _as_meant(value, declared.get(name, {})) for name, value in given.items()}
    return {name: value for name, value in meant.items() if value is not None}


def _as_meant(value: object, schema: Mapping[str, Any]) -> object:
    types = {option.get("type") for option in schema.get("anyOf", [schema])}
    if not isinstance(value, str) or (types <= {"string", None} and "enum" not in schema):
        return value
    if value.strip() in ("", "null"):
        return None
    return maybe_json(value) if types & {"object", "array"} else value
