"""How deep a protocol is and how many steps a run of it can have. Counted, never expanded."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from bythebook.domain import limits
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.documents import Document, Protocol, Step
from bythebook.domain.validation.finding import STEP_LISTS, Finding, KeyPath

LOOP_PASSES = 1_000
LEVELS = 8
RUN_STEPS = 10_000

Used = Mapping[str, Document]  # by the text of `uses`


def used_by(protocol: Protocol, find: Callable[[str], Document | None]) -> Used:
    """All that the protocol uses, directly or not. What `find` does not have is left out."""
    found: dict[str, Document | None] = {}
    users = [protocol]
    for _ in range(LEVELS):  # anything further away is too deep, whatever it holds
        wanted = (step.uses for user in users for step in user.walk() if step.uses)
        new = {text: find(text) for text in dict.fromkeys(wanted) if text not in found}
        found |= new
        users = [each for each in new.values() if isinstance(each, Protocol)]
    return {text: each for text, each in found.items() if each}


def findings(protocol: Protocol, used: Used, lengths: Mapping[str, int] = {}) -> Iterator[Finding]:
    """At most one. With none, it is safe to walk the protocol and all that it uses.

    `lengths` has the number of items in each parameter, once a run has them.
    """
    try:
        _Measure(protocol, used, lengths).protocol(protocol, 0)
    except _Unbounded as stop:
        yield stop.finding


class _Unbounded(Exception):
    def __init__(self, finding: Finding) -> None:
        self.finding = finding


class _Measure:
    """Stops at the first limit that is passed, so the work is bounded by the limits."""

    def __init__(self, root: Protocol, used: Used, lengths: Mapping[str, int]) -> None:
        self._lengths = lengths
        self._root = root
        self._used = used
        self._counts: dict[tuple[str, int], int] = {}
        self._within: list[str] = []

    def protocol(self, protocol: Protocol, level: int) -> int:
        """`level` is how many headings are around it."""
        count = 0
        for key in STEP_LISTS:
            count = self._add(count, getattr(protocol, key), (key,), level)
        return count

    def _add(self, count: int, steps: Sequence[Step], at: KeyPath, level: int) -> int:
        if len(steps) > limits.PROTOCOL_STEPS:
            cause = f"There are {len(steps):,} steps; the limit is {limits.PROTOCOL_STEPS:,}"
            raise _too_large(at, cause, "Split the protocol into several.")
        for number, step in enumerate(steps):
            count += self._step(step, (*at, number), level)
            if count > RUN_STEPS:
                raise _too_large(
                    (*at, number),
                    "With every pass of its loops, its undos and the protocols that it uses, a run "
                    f"has more steps than the limit of {RUN_STEPS:,}",
                    "Lower a `max`, shorten a list, or do it in several runs.",
                )
        return count

    def _step(self, step: Step, at: KeyPath, level: int) -> int:
        if step.is_heading and level == LEVELS:
            cause = f"This is nested too deeply; the limit is {LEVELS} levels of steps"
            raise _too_large(at, cause, "Flatten it.")
        count = 0 if step.is_heading else 1
        if step.uses:
            count += self._use(step.uses, (*at, "uses"), level + 1)
        count = self._add(count, step.steps, (*at, "steps"), level + 1)
        count = self._add(count, step.one_of, (*at, "one_of"), level + 1)
        if step.undo:
            count += self._step(step.undo, (*at, "undo"), level)
        return count * _passes(step, at, {} if self._within else self._lengths)

    def _use(self, text: str, at: KeyPath, level: int) -> int:
        protocol = self._used.get(text)
        is_itself = name_key(text) == name_key(self._root.name) and protocol in (None, self._root)
        if is_itself or text in self._within:
            chain = (self._root.name, *self._within, text)
            cause = "There is a cycle: " + " uses ".join(f'"{name}"' for name in chain)
            fix = "Move what they share into a protocol of its own. For a loop, use `repeat`."
            raise _Unbounded(Finding(at, cause, fix))
        if not isinstance(protocol, Protocol):
            return 1
        if (text, level) not in self._counts:
            self._within.append(text)
            try:
                self._counts[text, level] = self.protocol(protocol, level)
            except _Unbounded as stop:
                raise _Unbounded(replace(stop.finding, at=at)) from None
            self._within.pop()
        return self._counts[text, level]


def _passes(step: Step, at: KeyPath, lengths: Mapping[str, int]) -> int:
    """The items of a value are not known until the run, which counts them itself."""
    passes = 1
    for name, items in step.for_each.items():
        passes = max(len(items) if isinstance(items, tuple) else lengths.get(items, 1), 1)
        if passes > LOOP_PASSES:
            cause = f"There are {passes:,} items; the limit is {LOOP_PASSES:,}"
            raise _too_large((*at, "for_each", name), cause, "Do them in several runs.")
    if step.repeat and step.repeat.max > LOOP_PASSES:
        cause = f"`max` is {step.repeat.max:,}; the limit is {LOOP_PASSES:,}"
        fix = "Lower it. To poll for longer, `wait` between passes."
        raise _too_large((*at, "repeat", "max"), cause, fix)
    return max(step.repeat.max, 1) if step.repeat else passes


def _too_large(at: KeyPath, cause: str, fix: str) -> _Unbounded:
    return _Unbounded(Finding(at, cause, fix, "too_large"))
