"""Reading a host's JSON, whose shape may change. What is of another type counts as empty."""

TYPE_CHECKING = False  # a hook cannot afford to load typing
if TYPE_CHECKING:
    from typing import Any

OUR_TOOLS = ("protocol", "scratchpad", "skills", "todo")


def fields(value: object) -> "dict[str, Any]":
    return value if isinstance(value, dict) else {}


def items(value: object) -> "list[dict[str, Any]]":
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def words(value: object) -> str:
    return value if isinstance(value, str) else ""


def text_of(content: object) -> str:
    """Content is a text, or a list of blocks."""
    blocks = [words(block.get("text")) for block in items(content) if block.get("type") == "text"]
    return words(content) or "\n".join(blocks)
