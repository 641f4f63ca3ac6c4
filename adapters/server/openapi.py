"""The OpenAPI document. FastAPI writes it, from the types that read requests and write answers."""

from collections.abc import Callable
from inspect import Parameter, Signature, getdoc
from types import NoneType
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Header, Query
from fastapi.security import HTTPBearer

from bythebook.adapters.remote import RELEASE
from bythebook.adapters.server.problems import MEDIA_TYPE, Problem
from bythebook.adapters.server.shapes import Shape

_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"description": "Refused.", "model": Problem, **_PROBLEM},
    "503": {"description": "The store is unavailable. Try again.", **_PROBLEM},
}
_REPEAT = "A repeat with the same key returns the first result, and records nothing."
_REQUEST_ID = Annotated[str, Header(default_factory=str, description=_REPEAT)]


class Document(FastAPI):
    """An application that is only described, and never served."""

    def __init__(self) -> None:
        super().__init__(title="bythebook", version=RELEASE, responses=_ERRORS)

    def add(
        self,
        path: str,
        source: Callable[..., object],
        takes: dict[str, Any] | None = None,
        **how: Any,
    ) -> None:
        def described() -> None:
            """FastAPI reads what a route takes from its signature."""

        kinds = (takes or {}).items()
        vars(described)["__signature__"] = Signature(
            [Parameter(name, Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in kinds]
        )
        usual: dict[str, Any] = {
            "operation_id": source.__name__,
            "name": source.__name__,
            "dependencies": [Depends(HTTPBearer())],
        }
        self.add_api_route(path, described, description=getdoc(source), **usual | how)

    def add_operation(self, shape: Shape) -> None:
        it, body = shape.operation, shape.body
        takes: dict[str, Any] = dict.fromkeys(it.in_path, str)
        takes |= {"query": Annotated[shape.query, Query()]} | ({"body": body} if body else {})
        takes |= {"Idempotency_Key": _REQUEST_ID} if shape.has_request_id else {}
        reply = {"status_code": 204} if it.reply is NoneType else {"response_model": shape.reply}
        about = {"operation_id": it.name, "name": it.name, "tags": [shape.route.tag]}
        self.add(f"/v1{it.path}", it.function, takes, methods=[it.verb], **about, **reply)
