"""Every command that a line may run, and what is known of each."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.limits import SHELL_LINE_BYTES, SHELL_LINE_WORDS
from bythebook.domain.shell import programs, status
from bythebook.domain.shell.grammar import Unreadable
from bythebook.domain.shell.syntax import Pipeline, Script, Stage, Statement, Words, pipelines, read
from bythebook.domain.shell.wrappers import Form, program, unwrapped

UNKNOWN = "$_"  # as any word with a `$` is
_MOST_CHOICES = 8  # of a variable's values, and of the folders that the shell may be in
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:\[[@*]\]|:?[-=]([^{}]*))?\}")
_BRACES = re.compile(r"([^{}\s$]*)\{([^{}\s,]*,[^{}\s]*)\}([^{}\s]*)")
_LOOPS = {"while_statement", "for_statement", "c_style_for_statement", "function_definition"}
_REPEATERS = {"xargs", "parallel", "find", "watch", "retry", "repeat"}
_SETTING_UP = {"", "cd", "export", "set", "source", "."}
_MAY_GIVE_UP = {"timeout", "gtimeout", "ssh", *_REPEATERS}  # and fail after the deed is done


class Place(NamedTuple):
    """Where a command stands in its line. By default, nothing is sure of it."""

    given: str | None = None  # its input, where that is plain to see
    is_quoted: bool = False  # it is in text that may well be only text
    is_plain: bool = False  # if it runs, it does so on this machine and as it is written
    repeats: bool = True
    proven: bool = False  # it succeeded, if the line did
    blamed: bool = False  # it failed or never ran, if the line failed


@dataclass
class Command:
    """Its paths begin at the folder in which the line does."""

    stage: Stage
    place: Place
    spellings: list[list[Form]]  # as it is written, and then with what its variables may hold
    redirects: list[tuple[str, bool]]
    folders: list[str]  # in which the shell may be

    @property
    def forms(self) -> list[Form]:
        return self.spellings[0]

    @cached_property
    def starts(self) -> list[tuple[Words, int]]:
        """Its words, with each place in them at which a program may be named."""
        found = [(form.words, 0) for forms in self.spellings for form in forms if form.words]
        for *_, (words, _, script) in self.spellings:
            if script is None and (start := programs.runs_from(words, self.place.is_quoted)):
                found += [(words, at) for at in range(start, len(words))]
        return found

    @cached_property
    def only_asks(self) -> bool:
        """As `twine upload --help` does. A script may ignore the option, and do its work."""
        written = " ".join(self.forms[-1].words)
        is_bare = re.fullmatch(r"((?!run )[a-zA-Z][\w-]* )+--(help|version)", written)
        return bool(is_bare) and not self.is_script and written.split() == [*self.forms[-1].words]

    @property
    def is_script(self) -> bool:
        """It runs the project's own code, of whose options nothing is known."""
        written, inner = " ".join(self.stage.words[:2]), " ".join(self.forms[-1].words[:2])
        is_interpreted = re.match(r"(\w*sh|source|\.|python\S*|node) [^-]", written)
        return bool(is_interpreted or re.match(r"(?!/)\S*/|(npm|pnpm|yarn|bun) run$", inner))

    @property
    def only_reads(self) -> bool:
        """The commands of a shell's script are there beside it, and speak for themselves."""
        inner = self.forms[-1]
        reads = inner.script is not None or self.only_asks or programs.only_reads(inner.words)
        return reads and not any(is_written for _, is_written in self.redirects)

    @property
    def is_silent(self) -> bool:
        """It adds nothing of its own to its line's output, and takes nothing away."""
        is_quiet = self.forms[-1].script is not None or program(self.stage.words) in _SETTING_UP
        return is_quiet and not self.stage.is_diverted

    def files(self) -> Iterator[tuple[str, str, bool]]:
        """As `programs.files` has them."""
        yield from ((path, "Edit" if written else "Read", True) for path, written in self.redirects)
        for *wrappers, (words, folder, script) in self.spellings:
            named = [] if script else [*programs.files(words, self.place.given)]
            named += [(words[0], "Read", False)] if wrappers else []  # as in `source .env`
            folders = moved(self.folders, [folder])
            for word, kind, is_sure in named:
                if is_sure or not self.place.is_quoted:
                    is_sure = is_sure or "/" in word or "." in word
                    yield from ((path, kind, is_sure) for path in moved(folders, [word]))


@lru_cache(maxsize=8)  # a call is read before it is made, and again after
def commands_in(line: str) -> list[Command]:
    """In the order in which they begin. A host makes the call if its verdict is slow to come."""
    if len(line.encode(errors="replace")) > SHELL_LINE_BYTES:
        raise _too_large(f"{SHELL_LINE_BYTES // 1024} KiB")
    reader = _Reader(budget=5 * len(line) + 10_000)
    try:
        reader.text(line, Place(is_plain=True, repeats=False, proven=True, blamed=True))
    except RecursionError:
        stages = _guessed(line, ["?"])
        _Reader(0).count(sum(len(stage.words) for stage in stages))
        return [Command(s, Place(), [[Form(s.words)]], [], [""]) for s in stages]
    return reader.commands


def moved(folders: list[str], targets: Iterable[str]) -> list[str]:
    paths = (t if t[:1] in ("~", "$") else posixpath.join(f, t) for t in targets for f in folders)
    return list(dict.fromkeys(paths))


class _Reader:
    def __init__(self, budget: int) -> None:
        self.commands: list[Command] = []
        self._budget = budget  # in characters, so that no line costs more than its length allows
        self._words = 0
        self._folders = [""]
        self._values: dict[str, list[str]] = {}
        self._proven: set[Stage] = set()
        self._blamed: set[Stage] = set()

    def text(self, text: str, place: Place, pipefail: bool = False) -> None:
        self._spend(len(text))
        try:
            script = read(text)
        except Unreadable:
            stages = _guessed(text, [] if place.is_quoted else ["?"])
            script = [Statement([Pipeline(stages=[stage])]) for stage in stages]
            place = Place(is_quoted=place.is_quoted)
        self._proven.update(status.proven_by_success(script, pipefail) if place.proven else ())
        self._blamed.update(status.blamed_for_failure(script) if place.blamed else ())
        self._script(script, place)

    def count(self, words: int) -> None:
        """Each pattern is tried on each."""
        self._words += words
        if self._words > SHELL_LINE_WORDS:
            raise _too_large(f"{SHELL_LINE_WORDS:,} words")

    def _script(self, script: Script, place: Place) -> None:
        for statement in script:
            seen = self._folders  # a `cd` counts as made only by what `&&` joins to it
            for pipeline in statement.pipelines:
                before = self._folders = seen if pipeline.after == "||" else self._folders
                given = place.given
                for stage in pipeline.stages:
                    self._folders = before  # each stage of a pipe is a shell of its own
                    given = given if stage.input is None else stage.input
                    self._stage(stage, place._replace(given=given))
                    given = _printed(stage, given)
                if pipeline.after == "||" or pipeline.negated or pipeline.stages[1:]:
                    self._folders = _few(before + self._folders)
                seen = seen if seen is self._folders else _few(seen + self._folders)
            self._folders = seen

    def _stage(self, stage: Stage, place: Place) -> None:
        folders = self._folders
        self._script(stage.substitutions, place._replace(given=None))
        self._folders = folders
        for name, _, value in (each.partition("=") for each in stage.assigned):
            known = self._values.get(name := name.removesuffix("+"), [])
            values = [" ".join(words) for words in self._spellings([value])]
            self._values[name] = [*dict.fromkeys(known + values)][-_MOST_CHOICES:]
        if stage.words or stage.redirects:
            self._command(stage, place)
        if stage.body:
            self._script(stage.body, place._replace(repeats=place.repeats or stage.kind in _LOOPS))
            self._folders = folders if stage.kind == "subshell" else self._folders

    def _command(self, stage: Stage, place: Place) -> None:
        self._spend(len(place.given or "") // 4)
        fed = [*(place.given or "").split(), UNKNOWN] if "xargs" in stage.words else []
        spellings = [unwrapped(words, place.given) for words in self._spellings(stage.words + fed)]
        names, folders = [program(form.words) for form in spellings[0]], self._folders
        place = place._replace(
            repeats=place.repeats or names[-1] in _REPEATERS,
            proven=stage in self._proven,
            blamed=stage in self._blamed and _MAY_GIVE_UP.isdisjoint(names),
        )
        redirects = [
            (path, is_written)
            for target, is_written in stage.redirects
            for words in (() if target.startswith("/dev/") else self._spellings([target]))
            for path in moved(folders, words)
        ]
        self.count(len(redirects) + sum(len(forms[0].words) for forms in spellings))
        self.commands.append(Command(stage, place, spellings, redirects, folders))
        inner = [forms[-1] for forms in spellings]
        self._folders = moved(folders, [inner[0].folder]) if inner[0].folder else folders
        self._inside(stage, inner, place)
        self._folders = _few(folders + self._folders) if "eval" in names else folders
        if names[-1] in ("cd", "pushd", "popd"):
            lasts = (["~", *form.words[1:]][-1] for form in inner)
            self._folders = _few(moved(folders, (UNKNOWN if w[:1] == "-" else w for w in lasts)))

    def _inside(self, stage: Stage, forms: list[Form], place: Place) -> None:
        """Reads the scripts that a command runs, or may."""
        given, (words, _, script) = place.given, forms[0]
        if script is not None:
            inherited = place._replace(given=None if script == given else given)
            self.text(script, inherited, "pipefail" in words and words[0] != "eval")
        texts = {form.script: True for form in forms if form.script and form.script != script}
        if script is not None or program(stage.words) in ("sh", "bash", "source", "."):
            printers = (each for p in pipelines(stage.substitutions) for each in p.stages)
            texts |= {text: True for each in printers if (text := _printed(each, each.input))}
        for form in (each for each in forms if each.script is None):
            texts |= programs.scripts(form.words, given, place.is_quoted)
        for text, is_sure in texts.items():
            self.text(text, Place(None if text == given else given, is_quoted=not is_sure))

    def _spellings(self, words: Words) -> list[Words]:
        if not any("$" in word or "{" in word for word in words):
            return [words]
        found = {tuple(words): None}
        names = {each[1] or each[2] for word in words for each in _VARIABLE.finditer(word)}
        for choice in range(max([1, *(len(self._values.get(name, ())) for name in names)])):
            found[tuple(new for word in words for new in self._expanded(word, choice))] = None
        return list(found)

    def _expanded(self, word: str, choice: int) -> list[str]:
        def value(found: re.Match[str]) -> str:
            values = self._values.get(found[1] or found[2]) or [found[3] or found[0]]
            self._spend(len(chosen := values[min(choice, len(values) - 1)]))
            return chosen

        if len(word) < 200 and (braces := _BRACES.fullmatch(word)):
            return [braces[1] + each + braces[3] for each in braces[2].split(",")]
        expanded = _VARIABLE.sub(value, word)
        return expanded.split() if _VARIABLE.fullmatch(word) else [expanded]

    def _spend(self, characters: int) -> None:
        self._budget -= characters
        if self._budget < 0:
            raise RecursionError


def _too_large(limit: str) -> Refused:
    return Refused(
        "too_large",
        f"A command of more than {limit} cannot be judged. Split it into several calls.",
    )


def _few(folders: list[str]) -> list[str]:
    found = [*dict.fromkeys(f if len(f) < 500 and f.count("/") < 20 else UNKNOWN for f in folders)]
    return found if len(found) <= _MOST_CHOICES else [found[0], UNKNOWN, found[-1]]


def _printed(stage: Stage, given: str | None) -> str | None:
    """What the stage writes, where that is plain to see. The next may be a shell."""
    if program(stage.words) in ("echo", "printf"):
        words = [word for word in stage.words[1:] if not re.fullmatch(r"-[neE]+|%s(\\n)?", word)]
        return ("\n" if "%s\\n" in stage.words else " ").join(words).replace("\\n", "\n")
    return given if program(stage.words) in ("cat", "tee") else None


def _guessed(line: str, wrapper: list[str]) -> list[Stage]:
    """In a line that cannot be read, each piece is taken for the words of an unknown wrapper."""
    plain = re.sub(r"""\\\n|['"\\]|[<>]&[\d-]""", "", line)
    pieces = (re.sub("[<>]", " ", piece).split() for piece in re.split(r"[;&|()`\n]", plain))
    return [Stage("command", wrapper + words) for words in pieces if words]
