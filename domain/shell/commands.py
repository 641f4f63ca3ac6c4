"""Every command that a line may run, and what is known of each."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from bythebook.domain.shell import programs, status
from bythebook.domain.shell.grammar import Unreadable
from bythebook.domain.shell.syntax import Pipeline, Script, Stage, Statement, Words, read
from bythebook.domain.shell.wrappers import Form, program, unwrapped

UNKNOWN = "$_"  # as any word with a `$` is
_MOST_CHOICES = 8  # of a variable's values, and of the folders that the shell may be in
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?:\[[@*]\]|:?[-=]([^{}]*))?\}")
_BRACES = re.compile(r"([^{}\s$]*)\{([^{}\s,]*,[^{}\s]*)\}([^{}\s]*)")
_LOOPS = {"while_statement", "for_statement", "c_style_for_statement", "function_definition"}
_REPEATERS = {"xargs", "parallel", "find", "watch", "retry", "repeat", "trap"}


@dataclass(frozen=True)
class Place:
    """Where a command stands in its line."""

    given: str | None = None  # its input, where that is plain to see
    is_plain: bool = True  # if it runs, it does so here and as it is written
    is_quoted: bool = False  # it is in text that may well be only text
    repeats: bool = False
    proven: bool = True  # it succeeded, if the line did
    blamed: bool = True  # it failed or never ran, if the line failed


@dataclass
class Command:
    stage: Stage
    place: Place
    spellings: list[list[Form]]  # as it is written, and then with what its variables may hold
    redirects: list[tuple[str, bool]]  # from the folder in which the line begins
    folders: list[str]  # in which it may run, from that same folder

    @property
    def forms(self) -> list[Form]:
        return self.spellings[0]

    @cached_property
    def starts(self) -> list[tuple[Words, range]]:
        """Its words, and those of them that may be a program which is run."""
        found = [(form.words, range(1)) for forms in self.spellings for form in forms if form.words]
        for *_, inner in () if self.place.is_quoted else self.spellings:
            if inner.script is None and (start := programs.runs_from(inner.words)) is not None:
                found.append((inner.words, range(start, len(inner.words))))
        return found

    @property
    def only_asks(self) -> bool:
        is_script = re.match(
            r"(\w*sh|source|\.|python\S*|node) [^-]", " ".join(self.stage.words[:2])
        )
        return not is_script and programs.only_asks(self.forms[-1].words)

    @property
    def only_reads(self) -> bool:
        """The commands of a shell's script are there beside it, and speak for themselves."""
        inner = self.forms[-1]
        reads = inner.script is not None or self.only_asks or programs.only_reads(inner.words)
        return reads and not any(is_written for _, is_written in self.redirects)

    def files(self) -> Iterator[tuple[str, str, bool]]:
        """As `programs.files` has them, from the folder in which the line begins."""
        yield from ((path, "Edit" if written else "Read", True) for path, written in self.redirects)
        for *wrappers, inner in self.spellings:
            named = [] if inner.script else [*programs.files(inner.words, self.place.given)]
            named += [(inner.words[0], "Read", False)] if wrappers else []  # as in `source .env`
            for word, kind, is_sure in named:
                if is_sure or not self.place.is_quoted:
                    is_sure = is_sure or "/" in word or "." in word.strip(".")
                    yield from ((path, kind, is_sure) for path in moved(self.folders, [word]))


@lru_cache(maxsize=8)  # a call is read before it is made, and again after
def commands_in(line: str) -> list[Command]:
    """In the order in which they begin."""
    reader = _Reader(20 * len(line) + 10_000)
    try:
        reader.text(line, Place())
    except RecursionError:
        reader = _Reader(0)
        reader.script(
            _guessed(line, is_quoted=False), Place(None, False, False, True, False, False)
        )
    return reader.commands


def moved(folders: list[str], targets: Iterable[str]) -> list[str]:
    paths = (t if t[:1] in ("~", "$") else posixpath.join(f, t) for t in targets for f in folders)
    return list(dict.fromkeys(paths))


class _Reader:
    def __init__(self, budget: int) -> None:
        self.commands: list[Command] = []
        self._budget = budget  # in characters, so that no line costs more than its length allows
        self._folders = [""]
        self._values: dict[str, list[str]] = {}

    def text(self, text: str, place: Place, pipefail: bool = False) -> None:
        self._spend(len(text))
        try:
            script = read(text)
        except Unreadable:
            script, place = _guessed(text, place.is_quoted), _in_doubt(place)
        proven = {*status.proven_by_success(script, pipefail)} if place.proven else set()
        blamed = {*status.blamed_for_failure(script)} if place.blamed else set()
        self.script(script, place, (proven, blamed))

    def script(self, script: Script, place: Place, ends: tuple[set[Stage], ...] = ()) -> None:
        proven, blamed = ends or (set(), set())
        for statement in script:
            seen = self._folders  # a `cd` counts as made only by what `&&` joins to it
            for pipeline in statement.pipelines:
                before = self._folders = seen if pipeline.after == "||" else self._folders
                given = place.given
                for stage in pipeline.stages:
                    given = given if stage.input is None else stage.input
                    here = replace(
                        place, given=given, proven=stage in proven, blamed=stage in blamed
                    )
                    self._stage(stage, here, ends)
                    given = _printed(stage, given)
                if pipeline.after == "||" or pipeline.negated or pipeline.stages[1:]:
                    self._folders = _few(before + self._folders)
                seen = _few(seen + self._folders)
            self._folders = seen

    def _stage(self, stage: Stage, place: Place, ends: tuple[set[Stage], ...]) -> None:
        folders = self._folders
        self.script(stage.substitutions, replace(place, given=None))
        self._folders = folders
        for assignment in stage.assigned:
            name, _, value = assignment.partition("=")
            known = self._values.get(name := name.removesuffix("+"), [])
            values = [" ".join(words) for words in self._spellings([value])]
            self._values[name] = [*dict.fromkeys(known + values)][-_MOST_CHOICES:]
        if stage.words or stage.redirects:
            self._command(stage, place)
        if stage.body:
            self.script(
                stage.body, replace(place, repeats=place.repeats or stage.kind in _LOOPS), ends
            )
            self._folders = folders if stage.kind == "subshell" else self._folders

    def _command(self, stage: Stage, place: Place) -> None:
        fed = [*(place.given or "").split(), UNKNOWN] if "xargs" in stage.words else []
        spellings = [unwrapped(words, place.given) for words in self._spellings(stage.words + fed)]
        outer = folders = self._folders
        for form in spellings[0]:
            folders = moved(folders, [form.folder]) if form.folder else folders
        names = {program(form.words) for form in spellings[0]}
        place = replace(
            place,
            repeats=place.repeats or bool(names & _REPEATERS),
            blamed=place.blamed and not names & {"timeout", "gtimeout"},
        )
        redirects = [
            (path, is_written)
            for target, is_written in stage.redirects
            for words in self._spellings([target] * (not target.startswith("/dev/")))
            for path in moved(outer, words)
        ]
        self.commands.append(Command(stage, place, spellings, redirects, folders))
        self._folders = folders
        self._inside([forms[-1] for forms in spellings], place)
        self._folders = _few(outer + self._folders) if "eval" in names else outer
        if program(spellings[0][-1].words) in ("cd", "pushd", "popd"):
            lasts = (["~", *forms[-1].words[1:]][-1] for forms in spellings)
            self._folders = _few(moved(outer, (UNKNOWN if w[:1] == "-" else w for w in lasts)))

    def _inside(self, forms: list[Form], place: Place) -> None:
        """Reads the scripts that a command runs, or may."""
        given, script = place.given, forms[0].script
        if script is not None:
            inherited = replace(place, given=None if script == given else given)
            self.text(
                script, inherited, "pipefail" in forms[0].words and forms[0].words[0] != "eval"
            )
        texts = {form.script: True for form in forms if form.script not in (None, script)}
        for form in () if place.is_quoted else forms:
            texts |= programs.scripts(form.words, given) if form.script is None else ()
        for text, is_sure in texts.items() if self._budget else ():
            inherited = replace(
                place, given=None if text == given else given, is_quoted=not is_sure
            )
            self.text(text or "", _in_doubt(inherited))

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
        if self._budget:
            self._budget = (self._budget - characters) or -1
        if self._budget < 0:
            raise RecursionError


def _in_doubt(place: Place) -> Place:
    return replace(place, is_plain=False, repeats=True, proven=False, blamed=False)


def _few(folders: list[str]) -> list[str]:
    found = [*dict.fromkeys(each if len(each) < 500 else UNKNOWN for each in folders)]
    return found if len(found) <= _MOST_CHOICES else [found[0], UNKNOWN, *found[-3:]]


def _printed(stage: Stage, given: str | None) -> str | None:
    """What the stage writes, where that is plain to see. The next may be a shell."""
    if program(stage.words) in ("echo", "printf"):
        words = [word for word in stage.words[1:] if not re.fullmatch(r"-[neE]+|%s(\\n)?", word)]
        return ("\n" if "%s\\n" in stage.words else " ").join(words).replace("\\n", "\n")
    return given if program(stage.words) in ("cat", "tee") else None


def _guessed(line: str, is_quoted: bool) -> Script:
    """In a line that cannot be read, each piece is taken for the words of an unknown wrapper."""
    plain = re.sub(r"""\\\n|['"\\]|[<>]&[\d-]""", "", line)
    pieces = (re.sub("[<>]", " ", piece).split() for piece in re.split(r"[;&|()`\n]", plain))
    stages = [Stage("command", words if is_quoted else ["?", *words]) for words in pieces if words]
    return [Statement([Pipeline(stages=[stage])]) for stage in stages]
