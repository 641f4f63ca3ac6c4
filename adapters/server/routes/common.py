"""What the routes share: ids in paths, pages and the Idempotency-Key header."""

import base64
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from urllib.parse import unquote

from fastapi import Depends, Header, Query
from pydantic import AfterValidator, BaseModel, Field

from bythebook.domain.errors import Refused
from bythebook.lookup import LARGEST_PAGE

T = TypeVar("T")

Encoded = Annotated[str, AfterValidator(unquote)]  # with %XX, as paths and headers carry text

RequestId = Annotated[
    Encoded | None,
    Header(
        alias="Idempotency-Key",
        description="A repeat with the same key returns the first result, and records nothing.",
    ),
]


def from_request(kind: type) -> Any:
    """Like `Depends(kind)`, which would spend a thread on building it."""

    async def build(**fields: Any) -> Any:
        return kind(**fields)

    vars(build)["__signature__"] = inspect.signature(kind)
    return Depends(build)


class Page(BaseModel, Generic[T]):
    items: list[T]
    next: str | None = Field(default=None, description="If there is more, pass this as `after`.")


@dataclass
class _Paging:
    after: Annotated[str | None, Query(description="The `next` of the page before.")] = None
    limit: Annotated[int, Query(ge=1, le=LARGEST_PAGE)] = 50

    def of(self, items: Iterable[T], key: Callable[[T], str]) -> Page[T]:
        """A page begins after a key, not at a count, so items that leave make none be missed."""
        last = self._last_key()
        rest = sorted((item for item in items if key(item) > last), key=key)
        page = rest[: self.limit]
        more = len(rest) > len(page)
        cursor = base64.urlsafe_b64encode(key(page[-1]).encode()).decode() if more else None
        return Page(items=page, next=cursor)

    def _last_key(self) -> str:
        try:
            return base64.b64decode(self.after or "", b"-_", validate=True).decode()
        except ValueError:
            raise Refused("invalid_argument", "`after` must be the `next` of a page.") from None


Paging = Annotated[_Paging, from_request(_Paging)]
