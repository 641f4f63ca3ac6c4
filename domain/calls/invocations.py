"""Which commands `Bash(...)` means."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from bythebook.domain import patterns as regexes
from bythebook.domain.calls import globs
from bythebook.domain.calls.call import Call, Part
from bythebook.domain.calls.globs import ANY, Values
from bythebook.domain.documents import PLACEHOLDER, Parameter
from bythebook.domain.shell.commands import moved
from bythebook.domain.shell.programs import TOOLS
from bythebook.domain.shell.syntax import Words, as_variable

Params = Mapping[str, Parameter]

_VERSION = re.compile(r"(?<=\w)([@=:].*|[-_.]?v?\d[\d.]{0,20}|\.(exe|cmd|bat))$")
_BUNDLE = re.compile(r"-([a-zA-Z0-9]+)")
_SHORT = {  # the usual letters for a long option; any other has its first
    "all": "aA",
    "delete": "dD",
    "recursive": "rR",
    "request": "X",
    "method": "X",
    **{name: name[0] for name in ("force", "global", "namespace", "no-verify", "volumes", "yes")},
}
_BEFORE_SUBCOMMAND = re.compile(r"[-+]|\w+=|.*\$|(image|container|alpha|beta)$")
_MOST_STARTS = 20  # a command that names a program more often is caught unread


class Invocation:
    def __init__(self, pattern: str) -> None:
        written = re.sub(r"\$\([^()]*\)", lambda found: as_variable(found[0]), pattern)
        written = PLACEHOLDER.sub(r"{{\1}}", re.sub(r":\*$", " *", written))
        written = re.sub("^docker-compose ", "docker compose ", written)
        self.words = written.split() or [""]
        with suppress(ValueError):
            self.words = shlex.split(written) or [""]
        self._names = set(PLACEHOLDER.findall(written))
        self._is_bare = "*" not in written and len(self.words) == 1 + (self.words[0] in TOOLS)
        self._options: list[str] = []
        self._operands: list[str] = []  # in order
        self._loose: list[str] = []  # anywhere, as each may be the value of the option before it
        for before, word in pairwise(["", *_split(self.words[1:])]):
            if letters := re.fullmatch(r"-([a-zA-Z]{1,4})\*?", word):
                self._options += [f"-{letter}" for letter in letters[1]]
            elif word not in ("*", "--"):
                others = self._loose if before.startswith("-") else self._operands
                (self._options if word.startswith("-") else others).append(word)

    def caught(self, call: Call, values: Values, params: Params) -> Iterator[Part]:
        head, *rest = wanted = [globs.filled(word, values) for word in self.words]
        name = posixpath.basename(head).casefold()
        needed = [_VERSION.sub("", name), *filter(str.isalpha, self._operands)]
        if not all(call.may_say(word.casefold()) for word in needed if globs.is_literal(word)):
            return

        def is_caught(words: Words, is_exact: bool) -> bool:
            is_text = "$" not in words[0] and self._names.isdisjoint(params)
            is_plain = is_text and _reads_as(rest, words[1:])
            return is_plain or self._may_be(name, words, is_exact, values, params)

        for part, command in call.commands.items():
            if head.startswith(ANY) and _reads_as(wanted, command.stage.words):
                yield part
            elif not command.only_asks or command.forms[-1].words[-1] in rest:
                named = [(w, at) for w, at in command.starts if self._may_name(head, w[at], at)]
                # Nobody knows where a command ends behind an unknown wrapper.
                found = (is_caught(words[at:], self._is_bare and not at) for words, at in named)
                if len(named) > _MOST_STARTS or any(found):
                    yield part

    def meant(self, call: Call, values: Values) -> Iterator[Part]:
        head, *rest = [globs.filled(word, values) for word in self.words]
        rest = rest or [ANY] * head.endswith(ANY)
        file = call.real(call.absolute(head, call.base)) if "/" in head else None
        for part, command in call.commands.items():
            for (path, *words), folder, _ in (form for form in command.forms if form.words):
                folders = moved(command.folders, [folder])
                paths = (call.real(call.absolute(each)) for each in moved(folders, [path]))
                names = paths if file else [posixpath.basename(path)]
                is_it = all(globs.matches(file or head, n) for n in names) and self._is(rest, words)
                if "-C" not in rest:  # or else the pattern itself says where
                    folders += moved(command.folders, [command.forms[-1].folder])
                if is_it and command.place.is_plain and all(map(call.is_within_root, folders)):
                    yield part

    def _is(self, wanted: list[str], words: list[str]) -> bool:
        """A value is one word, a last `dist/*` means paths, and last options may come later."""
        if wanted and "/" in (last := wanted[-1]) and not globs.is_literal(last):
            paths = [word for word in words[len(wanted) - 1 :] if not word.startswith("-")]
            if not all(globs.matches(last, path) and "/../" not in path for path in paths):
                return False
        fixed = next((at for at, word in enumerate(wanted) if word.startswith("-")), None)
        if fixed is not None and wanted[-1].endswith(ANY) and "--" not in words:
            options = [word for word in wanted[fixed:] if word != ANY]
            if all(o[0] == "-" and any(globs.matches(o, word) for word in words) for o in options):
                wanted = [*wanted[:fixed], ANY]
        return _reads_as(wanted, words, "\0" if self._names else " ")

    def _may_name(self, head: str, word: str, at: int) -> bool:
        """Under any path or version. A variable may be any program that takes the subcommand."""
        name, given = posixpath.basename(head).casefold(), word.rpartition("/")[2].casefold()[:200]
        if name.startswith(ANY):  # as in `./scripts/*`, whose folder is all that tells it apart
            return globs.matches(ANY + posixpath.normpath(head), word)
        if "$" in given:
            says = set(re.split(r"[\W_]+", name)) <= set(re.split(r"[\W_]+", given))
            return says or (at == 0 and any(each.isalpha() for each in self._operands[:1]))
        unversioned = name[:-1] if name in ("python3", "pip3") else name
        return globs.matches(name, given) or _VERSION.sub("", given) == unversioned

    def _may_be(
        self, name: str, command: Words, exact: bool, values: Values, params: Params
    ) -> bool:
        words = _split(command[1:])
        if name == "git":  # a refspec says where a push goes, and whether it is forced
            words += ["--force"] * any(word.startswith("+") for word in words)
            words += [re.sub(r"^\+?([^:]*:)?(refs/\w+/)?", "", word) for word in words[2:]]
        found = [*words, *(w[at:] for w in words if _BUNDLE.match(w) for at in (2, 3))]  # `-sXPOST`
        options = [] if "$@" in words else self._options  # a function may be given any
        if not all(_has_option(globs.filled(each, values), words) for each in options):
            return False
        for each in self._loose:
            if not any("$" in word or _may_equal(each, word, values, params) for word in found):
                return False
        waiting, passed = list(self._operands), False
        for at, (before, word) in enumerate(pairwise(["", *words]), 1):
            is_first = len(waiting) == len(self._operands)
            # A variable may be the next word, but is taken for a subcommand only if it comes last.
            is_open = "$" in word and not passed and (at == len(words) or not is_first)
            is_open = is_open and "$" not in command[0]
            if waiting and (is_open or _may_equal(waiting[0], word, values, params)):
                del waiting[0]
            elif not (_BEFORE_SUBCOMMAND.match(word) or re.match("-(?!-no-)", before)):
                if waiting and is_first and name in TOOLS and self.words[1] != "*":
                    return False
                passed = True
        return not waiting and not (exact and passed)


def _reads_as(wanted: Words, words: Words, space: str = " ") -> bool:
    """A star is any text, and a last word of `*` also matches no word at all."""
    glob, text = (space.join(["", *each]) for each in (wanted, words))
    return globs.matches(glob, text) or globs.matches(glob.removesuffix(space + ANY), text)


def _split(words: Words) -> list[str]:
    return [each for word in words for each in word.split("=", int(word.startswith("-")))]


def _has_option(option: str, words: Words) -> bool:
    """As it is written, abbreviated, in a bundle, or in its usual other form."""
    name = option.lstrip("-").rstrip(ANY)
    given = {word.lstrip("-") for word in words if word.startswith("-")}
    if len(option) == 2:
        letters = "".join(found[1] for found in map(_BUNDLE.match, words) if found)
        longs = {long for long, shorts in _SHORT.items() if name in shorts}
        return bool({*("rR" if name in "rR" else name)} & {*letters} or longs & given)
    letters = "".join(found[1] for found in map(_BUNDLE.fullmatch, words) if found)
    shorts = _SHORT.get(name, name[:1]) if option.startswith("--") else ""
    abbreviations = {name[:end] for end in range(3, len(name)) if name[end] != "-"}
    is_written = any(globs.matches(option.lstrip("-"), each) for each in given)
    return is_written or bool({*shorts} & {*letters} or abbreviations & given)


def _may_equal(wanted: str, word: str, values: Values, params: Params) -> bool:
    match PLACEHOLDER.split(wanted):
        case [before, name, after] if name in params and "*" not in wanted:
            value = word.removeprefix(before).removesuffix(after)
            return before + value + after == word and _allows(params[name], value)
    glob, path = (posixpath.normpath(w).casefold() for w in (globs.filled(wanted, values), word))
    is_file = re.match(r"[^/].*[./]", glob)  # which may be named from any folder
    return globs.matches(glob, path) or bool(
        is_file and (globs.matches(f"{ANY}/{glob}", path) or glob.endswith(f"/{path}"))
    )


def _allows(parameter: Parameter, value: str) -> bool:
    if "$" in value or parameter.choices:
        return "$" in value or value in parameter.choices
    with suppress(TimeoutError):
        return not parameter.pattern or regexes.matches(parameter.pattern, value)
    return True
