"""How two stores' histories of one entry relate. A history is its content hashes, oldest first."""

from collections.abc import Sequence


def news(ours: Sequence[str], theirs: Sequence[str]) -> range | None:
    """The positions of their versions that follow on from ours, or None if both have changed."""
    if not ours:
        return range(len(theirs))
    if ours[-1] == theirs[-1]:
        return range(0)
    they_passed, we_passed = _passed(theirs, ours), _passed(ours, theirs)
    if (they_passed is None) == (we_passed is None):
        return None
    return range(0) if they_passed is None else range(they_passed + 1, len(theirs))


def _passed(history: Sequence[str], other: Sequence[str]) -> int | None:
    """Where `history` was at what `other` is at now.

    Going back to earlier content is a change too, so a second visit needs a second visit.
    """
    visits = [position for position, digest in enumerate(history) if digest == other[-1]]
    needed = other.count(other[-1])
    return visits[needed - 1] if len(visits) >= needed else None
