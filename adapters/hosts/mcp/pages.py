"""Long lists, a page at a time."""

from typing import TypeVar

import mcp_types as types

from bythebook.domain.errors import Refused

T = TypeVar("T")

PAGE = 200


def page(items: list[T], asked: types.PaginatedRequestParams | None) -> tuple[list[T], str | None]:
    """The page that was asked for, and the cursor of the next one."""
    cursor = (asked and asked.cursor) or "0"
    if not cursor.isdecimal() or len(cursor) > 9:
        raise Refused("invalid_argument", "That is not a cursor of this list. Begin without one.")
    end = int(cursor) + PAGE
    return items[int(cursor) : end], str(end) if end < len(items) else None
