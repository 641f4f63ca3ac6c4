"""The OpenAPI document, from the same types that read requests and write answers."""

import inspect
from collections.abc import Iterable, Mapping
from types import NoneType
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import JsonSchemaMode

from bythebook.adapters.remote import RELEASE
from bythebook.adapters.server.problems import MEDIA_TYPE, Problem
from bythebook.adapters.server.shapes import Shape

Json = dict[str, Any]

_REQUEST_ID = "A repeat with the same key returns the first result, and records nothing."


class Document:
    def __init__(self) -> None:
        self._paths: dict[str, Json] = {}
        # Schemas are filled in together at the end, so that each model is defined once.
        self._blanks: list[tuple[Json, JsonSchemaMode, TypeAdapter[Any]]] = []
        problem = {MEDIA_TYPE: {"schema": self._schema(TypeAdapter(Problem), "serialization")}}
        self._errors = {
            "4XX": {"description": "Refused.", "content": problem},
            "503": {"description": "The store is unavailable. Try again.", "content": problem},
        }

    def add(self, verb: str, path: str, name: str, source: object, reply: Any, **more: Any) -> None:
        """`source` has the route's description as its docstring. A `reply` of `str` is text."""
        kind = "text/plain" if reply is str else "application/json"
        adapter = reply if isinstance(reply, TypeAdapter) else TypeAdapter(reply)
        content = {kind: {"schema": self._schema(adapter, "serialization")}}
        answer = {"200": {"description": "Done.", "content": content}}
        self._paths.setdefault(path, {})[verb.lower()] = {
            "operationId": name,
            "description": inspect.cleandoc(source.__doc__ or ""),
            "responses": ({"204": {"description": "Done."}} if reply is None else answer)
            | self._errors,
            **more,
        }

    def add_operation(self, shape: Shape) -> None:
        route, more = (
            shape.operation,
            {"tags": [shape.route.tag], "parameters": list(self._parameters(shape))},
        )
        if body := shape.body:
            content = {"application/json": {"schema": self._schema(TypeAdapter(body))}}
            more["requestBody"] = {"required": True, "content": content}
        reply = None if route.reply is NoneType else shape.reply
        self.add(route.verb, f"/v1{route.path}", route.name, route.function, reply, **more)

    def finished(self) -> Json:
        schemas, shared = TypeAdapter.json_schemas(
            [(number, mode, kind) for number, (_, mode, kind) in enumerate(self._blanks)],
            ref_template="#/components/schemas/{model}",
        )
        for number, (blank, mode, _) in enumerate(self._blanks):
            blank.update(schemas[number, mode])
        schemes = {"token": {"type": "http", "scheme": "bearer"}}
        return {
            "openapi": "3.1.0",
            "info": {"title": "bythebook", "version": RELEASE},
            "security": [{"token": []}],
            "paths": self._paths,
            "components": {"schemas": shared["$defs"], "securitySchemes": schemes},
        }

    def _parameters(self, shape: Shape) -> Iterable[Mapping[str, Any]]:
        text = {"schema": {"type": "string"}}
        for name in shape.operation.in_path:
            yield {"name": name, "in": "path", "required": True, **text}
        if shape.has_request_id:
            yield {"name": "Idempotency-Key", "in": "header", "description": _REQUEST_ID, **text}
        for name, field in shape.query.model_fields.items():
            kind = TypeAdapter[Any](field.rebuild_annotation())
            about = {"description": field.description or "", "required": field.is_required()}
            yield {"name": name, "in": "query", "schema": self._schema(kind), **about}

    def _schema(self, kind: TypeAdapter[Any], mode: JsonSchemaMode = "validation") -> Json:
        self._blanks.append(({}, mode, kind))
        return self._blanks[-1][0]
