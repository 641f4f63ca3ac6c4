"""What the routes share: request bodies, pages and the Idempotency-Key header."""

from typing import Annotated, Generic, TypeVar

from fastapi import Header
from pydantic import BaseModel, ConfigDict

T = TypeVar("T")

RequestId = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        description="A repeat with the same key returns the first result, and records nothing.",
    ),
]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = None
