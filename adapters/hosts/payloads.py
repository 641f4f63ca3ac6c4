"""Reading a host's JSON, whose shape may change. What is of another type counts as empty."""

import re

TYPE_CHECKING = False  # a hook cannot afford to load typing
if TYPE_CHECKING:
    from typing import Any

OUR_TOOLS = ("protocol", "scratchpad", "skills", "todo")
# For each kind of tool, what hosts call the arguments that patterns read.
_SEARCHED: "Any" = {"path": ("paths", "dir_path"), "glob": ("include", "include_pattern")}
_ARGUMENTS: dict[str, dict[str, tuple[str, ...]]] = {
    "Bash": {"command": ("cmd", "chars", "input")},
    "Read": {"path": ("paths", "include")},
    "Grep": _SEARCHED,
    "Glob": _SEARCHED,
}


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


def translated(kind: str | None, tool: str, given: object) -> "tuple[str, dict[str, Any]]":
    """A host's call as patterns name it, if it is of a kind that they know. It keeps its name."""
    args = {"input": given} if kind and isinstance(given, str) else dict(fields(given))
    for ours, theirs in _ARGUMENTS.get(kind or "", {}).items():
        if value := next(filter(None, map(args.get, theirs)), None):
            args[ours] = value
    return f"{kind}:{tool}" if kind and kind != tool else tool, args


def mcp_name(server: str, tool: str) -> str:
    return "mcp__{}__{}".format(re.sub(r"[^\w-]+", "_", server), tool)
