"""Text with `*` and `{{ name }}` in it. The agent picks what is matched, so nothing backtracks."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from bythebook.domain.documents import PLACEHOLDER

Values = Mapping[str, str]

ANY = "\ud800"  # in no valid text, so a `*` that is filled in stays a plain character
DEEP = ANY * 2


def filled(pattern: str, values: Values) -> str:
    """A glob for the functions below. A placeholder without a value matches anything."""
    return PLACEHOLDER.sub(lambda m: values.get(m[1], DEEP), pattern.replace("*", ANY))


def is_literal(glob: str) -> bool:
    return ANY not in glob


def matches(glob: str, text: str) -> bool:
    if is_literal(glob):
        return glob == text
    first, *middle, last = glob.split(ANY)
    at = len(first)
    for piece in middle:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)


def may_match(glob: str, name: str) -> bool:
    """The name may be a shell's glob itself, whose `*` passes over names that begin with a dot."""
    expands = any(each in name for each in "*?[") and glob[:1] + name[:1] not in (".*", ".?")
    return matches(glob, name) or (expands and is_literal(glob) and fnmatchcase(glob, name[:255]))


def matches_path(glob: str, path: str, same: Callable[[str, str], bool] = matches) -> bool:
    """`*` stays within one name, and `**` crosses folders."""
    names = path.split("/")
    reached = {0}  # how many of the names the parts so far can stand for
    for part in glob.split("/"):
        if part == DEEP:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and same(part, names[at])}
        if not reached:
            return False
    return len(names) in reached
