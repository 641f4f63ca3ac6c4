"""Text with `*` and `{{ name }}` in it. The agent picks what is matched, so nothing backtracks."""

import posixpath
from collections.abc import Mapping

from bythebook.domain.documents import PLACEHOLDER

_ANY = "\ud800"  # in no valid text, so a `*` that is filled in stays a plain character


def filled(pattern: str, values: Mapping[str, str]) -> str:
    """A glob for the functions below. A placeholder without a value matches anything."""
    return PLACEHOLDER.sub(lambda m: values.get(m[1], _ANY * 2), pattern.replace("*", _ANY))


def is_literal(glob: str) -> bool:
    return _ANY not in glob


def pieces(glob: str) -> list[str]:
    """The texts between its spaces and its stars, all of which a match has."""
    return glob.replace(_ANY, " ").split()


def matches(glob: str, text: str) -> bool:
    if is_literal(glob):
        return glob == text
    first, *middle, last = glob.split(_ANY)
    at = len(first)
    for piece in middle:
        if (found := text.find(piece, at)) < 0:
            return False
        at = found + len(piece)
    return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)


def matches_command(glob: str, text: str) -> bool:
    """A last word of `*` also matches no word at all."""
    return matches(glob, text) or matches(glob.removesuffix(f" {_ANY}"), text)


def matches_path(glob: str, path: str, *, anywhere: bool) -> bool:
    """`*` stays within one name and `**` crosses folders. `*.sql` alone is in any folder."""
    if anywhere or ("/" not in glob and not is_literal(glob)):
        glob = f"{_ANY * 2}/{glob}"
    if glob.endswith("/"):
        glob += _ANY * 2
    names = path.split("/")
    reached = {0}  # how many of the names the parts so far can stand for
    for part in posixpath.normpath(glob).split("/"):
        if part == _ANY * 2:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and matches(part, names[at])}
        if not reached:
            return False
    return len(names) in reached
