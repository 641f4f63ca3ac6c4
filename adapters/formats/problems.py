"""What is wrong with a file, where, and how to fix it."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.validation import Finding, KeyPath

_PROBLEMS_IN_A_MESSAGE = 20
_PROBLEMS_KEPT = 200
# What other tools call our keys.
_SYNONYMS = {
    "run": ("cmd", "command", "script"),
    "check": ("verify",),
    "title": ("name",),
    "name": ("title",),
    "params": ("inputs",),
    "choices": ("enum", "options"),
    "pattern": ("regex",),
    "if": ("when", "condition"),
    "for_each": ("loop",),
    "undo": ("rollback",),
    "wait": ("sleep", "delay"),
    "is": ("equals",),
}


@dataclass(frozen=True)
class Problem:
    path: str | None
    line: int
    cause: str
    fix: str

    def __str__(self) -> str:
        place = f"line {self.line}" if self.path is None else f"{self.path}:{self.line}"
        text = f"{place}: {self.cause}. {self.fix}"
        # A cause quotes the file, whose control characters must not reach a terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class InvalidDocument(Refused):
    """The code is `too_large` past a limit, and otherwise `invalid_document`."""

    def __init__(self, code: str, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        lines = [str(problem) for problem in self.problems[:_PROBLEMS_IN_A_MESSAGE]]
        if len(self.problems) > len(lines):
            lines.append("More problems follow these.")
        super().__init__(code, "\n".join(lines))
        self.args = (code, self.problems)  # so that it can be pickled


@dataclass
class Report:
    """Gathers the problems of one file, so that its author can fix them all in one go."""

    path: str | None
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    lines: dict[KeyPath, int] = field(default_factory=dict)  # where each field was read

    def warn(self, line: int, cause: str, fix: str) -> None:
        if len(self.warnings) < _PROBLEMS_KEPT:
            self.warnings.append(Problem(self.path, line, cause, fix))

    def error(self, line: int, cause: str, fix: str) -> None:
        self.errors.append(Problem(self.path, line, cause, fix))
        if len(self.errors) >= _PROBLEMS_KEPT:
            self.raise_errors()

    def add(self, finding: Finding) -> None:
        at = finding.at
        while at and at not in self.lines:
            at = at[:-1]
        line = self.lines.get(at, 1)
        if finding.severity == "too_large":
            raise self.too_large(line, finding.cause, finding.fix)
        record = self.warn if finding.severity == "warning" else self.error
        record(line, finding.cause, finding.fix)

    def raise_errors(self) -> None:
        if self.errors:
            raise InvalidDocument("invalid_document", in_file_order(self.errors))

    def invalid(self, line: int, cause: str, fix: str) -> InvalidDocument:
        """For a problem after which reading cannot go on."""
        return InvalidDocument("invalid_document", [Problem(self.path, line, cause, fix)])

    def too_large(self, line: int, cause: str, fix: str) -> InvalidDocument:
        return InvalidDocument("too_large", [Problem(self.path, line, cause, fix)])

    def too_deep(self, line: int) -> InvalidDocument:
        cause = f"This is nested too deeply; the limit is {limits.DOCUMENT_DEPTH} levels"
        return self.too_large(line, cause, "Flatten it.")


def in_file_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.line))


def excerpt(text: str, length: int = 60) -> str:
    """The start of some text, on one line."""
    text = " ".join(text[: length * 4].split())
    return text if len(text) <= length else text[: length - 1].rstrip() + "…"


def listed(names: Sequence[str], most: int = 12) -> str:
    more = len(names) - most
    return ", ".join(names[:most]) + (f" and {more} more" if more > 0 else "")


def resembles(word: str, keys: Collection[str]) -> bool:
    """Whether the word is one of the keys, or a slip of the hand away from one."""
    word = word.lower()[:100]
    shuffled = any(sorted(word) == sorted(key) and word[0] == key[0] for key in keys)
    return shuffled or bool(get_close_matches(word, keys, n=1, cutoff=0.8))


def nearest(word: str, keys: Collection[str]) -> str:
    word = word.lower()[:100]
    meant = [key for key in keys if word in _SYNONYMS.get(key, ())]
    return (meant or get_close_matches(word, keys, n=1, cutoff=0))[0]
