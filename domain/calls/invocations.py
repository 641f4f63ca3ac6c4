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
from bythebook.domain.calls.globs import ANY
from bythebook.domain.documents import PLACEHOLDER, Parameter
from bythebook.domain.shell import programs
from bythebook.domain.shell.commands import Command
from bythebook.domain.shell.syntax import Words, as_variable

Values = Mapping[str, str]
Params = Mapping[str, Parameter]

_VERSION = re.compile(r"(?<=\w)([@=:].*|[-_.]?v?\d[\d.]{0,20}|\.(exe|cmd|bat))$")
_BUNDLE = re.compile(r"-[a-zA-Z0-9]+")
_LONG = {  # what a letter usually stands for, beside any long option that a pattern begins with it
    "a": "all",
    "A": "all",
    "d": "delete",
    "D": "delete",
    "f": "force",
    "m": "message",
    "n": "namespace no-verify",
    "r": "recursive",
    "R": "recursive",
    "X": "request method",
    "g": "global",
    "i": "in-place",
    "v": "volumes",
    "y": "yes",
}
_NO_SUBCOMMAND = re.compile(r"\+|\w+=|(image|container|alpha|beta)$")
_MOST_STARTS = 20
_QUOTES = str.maketrans("", "", "'\"")


class Invocation:
    def __init__(self, pattern: str) -> None:
        written = re.sub(r"\$\([^()]*\)", lambda m: as_variable(m[0]), pattern)
        written = PLACEHOLDER.sub(r"{{\1}}", re.sub(r":\*$", " *", written))
        self.words = written.split() or [""]
        with suppress(ValueError):
            self.words = shlex.split(written) or [""]
        self._options: list[str] = []
        self._operands: list[str] = []  # in order
        self._loose: list[str] = []  # anywhere, as each may be the value of the option before it
        for before, word in pairwise(["", *_split(self.words[1:])]):
            if _BUNDLE.fullmatch(word.rstrip("*")) and len(word.rstrip("*")) <= 5:
                self._options += [f"-{letter}" for letter in word[1:].rstrip("*")]
            elif word.startswith("-"):
                self._options += [word] if word != "--" else []
            elif word != "*":
                (self._loose if before.startswith("-") else self._operands).append(word)

    def caught(self, call: Call, values: Values, params: Params) -> Iterator[Part]:
        head, *rest = [globs.filled(word, values) for word in self.words]
        name = posixpath.basename(head).casefold()
        is_named = globs.is_literal(name)
        # Quotes may split a word, as in `g"i"t`, and an escape or an expansion may spell one.
        says = _VERSION.sub("", name) in call.line.translate(_QUOTES).casefold()
        if is_named and not (says or re.search(r"[\\$`{]", call.line)):
            return
        is_textual = not params.keys() & set(PLACEHOLDER.findall(" ".join(self.words)))
        for part, command in call.commands.items():
            if is_named and command.only_asks and command.forms[-1].words[-1] not in rest:
                continue
            found = [
                (words, at)
                for words, starts in command.starts
                for at in starts[: _MOST_STARTS if head.startswith(ANY) else None]
                if self._may_name(head, words[at], at, call)
            ]
            if len(found) > _MOST_STARTS or any(
                (
                    is_textual
                    and "$" not in words[at]
                    and _reads_as(
                        *(
                            ([head, *rest], words)
                            if head.startswith(ANY)
                            else (rest, words[at + 1 :])
                        )
                    )
                )
                or (name != ANY and self._may_be(name, words[at:], values, params))
                for words, at in found
            ):
                yield part

    def meant(self, call: Call, values: Values) -> Iterator[tuple[Part, Command]]:
        head, *rest = [globs.filled(word, values) for word in self.words]
        for part, command in call.commands.items():
            for path, *arguments in (form.words for form in command.forms if form.words):
                if "/" in head:
                    wanted = posixpath.normpath(posixpath.join(call.real(call.base), head))
                    wanted = (
                        call.real(call.absolute(head) if head[0] == "~" else wanted)
                        if globs.is_literal(head)
                        else wanted
                    )
                    paths = (posixpath.join(folder, path) for folder in command.folders)
                    is_named = all(
                        globs.matches(wanted, call.real(call.absolute(p))) for p in paths
                    )
                else:
                    is_named = globs.matches(head, posixpath.basename(path))
                is_whole = head.endswith(ANY) and not rest
                if is_named and (is_whole or self._is(rest, arguments)) and call.runs_here(command):
                    yield part, command
                    break

    def _is(self, wanted: list[str], words: list[str]) -> bool:
        """A value is one word, a last `dist/*` is paths, and last options may come later."""
        if wanted and "/" in (last := wanted[-1]) and not globs.is_literal(last):
            others = [word for word in words[len(wanted) - 1 :] if not word.startswith("-")]
            if not all(globs.matches(last, word) and ".." not in word for word in others):
                return False
        if _reads_as(wanted, words, "\0" if PLACEHOLDER.search("".join(self.words)) else " "):
            return True
        fixed = next((at for at, word in enumerate(wanted) if word.startswith("-")), 0)
        options = [word for word in wanted[fixed:] if word != ANY]
        return (
            bool(options)
            and wanted[-1].endswith(ANY)
            and wanted[:fixed] == words[:fixed]
            and "--" not in words
            and all(o[0] == "-" and any(globs.matches(o, word) for word in words) for o in options)
        )

    def _may_name(self, head: str, word: str, at: int, call: Call) -> bool:
        if head.startswith(ANY):
            return at == 0
        if "/" in head and not globs.is_literal(posixpath.basename(head)):
            path = posixpath.normpath(call.absolute(word))
            return globs.matches(f"{ANY}/{posixpath.normpath(head).lstrip('/')}", path)
        name, given = posixpath.basename(head).casefold(), word.rpartition("/")[2].casefold()
        if "$" in given:
            says = name in re.split(r"[\W_]+", given) or name.replace("-", "_") in given
            return says or (at < 2 and any(word.isalpha() for word in self._operands[:1]))
        bare = _VERSION.sub("", given[:100])
        return globs.matches(name, given) or bare in (
            name,
            re.sub(r"(?<=python|...pip)3$|^pip3$", lambda m: m[0][:-1], name),
        )

    def _may_be(self, name: str, command: Words, values: Values, params: Params) -> bool:
        words = list(_split(command[1:]))
        if name == "git":  # a refspec says both where a push goes, and whether it is forced
            words = [re.sub(r"^(?!-)\+?([^:]*:)?(refs/\w+/)?", "", word) for word in words]
            words += ["--force"] * any(word.startswith("+") for word in command)
        if not all(_has_option(globs.filled(each, values), words) for each in self._options):
            return False
        attached = [word[2:] for word in words if re.match(r"-\w.", word)]
        if not all(
            any("$" in word or _may_equal(each, word, values, params) for word in words + attached)
            for each in self._loose
        ):
            return False
        done, passed = 0, 0  # operands of the pattern that were found, and others of the command
        for at, (before, word) in enumerate(pairwise(["", *words]), 1):
            is_next = done < len(self._operands)
            is_open = (
                "$" in word and not passed and "$" not in command[0] and (done or at == len(words))
            )
            if is_next and (is_open or _may_equal(self._operands[done], word, values, params)):
                done += 1
            elif not (
                word.startswith("-") or re.match("-(?!-no-)", before) or _NO_SUBCOMMAND.match(word)
            ):
                if (
                    is_next
                    and not done
                    and name in programs.TOOLS
                    and "$" not in word
                    and self.words[1] != "*"
                ):
                    return False
                passed += 1
        names_no_more = len(self.words) == 1 + (name in programs.TOOLS)
        is_exact = names_no_more and "*" not in "".join(self.words)
        return done == len(self._operands) and not (is_exact and passed)


def _reads_as(wanted: Words, words: Words, space: str = " ") -> bool:
    """A star is any text, and a last word of `*` also matches no word at all."""
    glob, text = (space.join(["", *each]) for each in (wanted, words))
    return globs.matches(glob, text) or globs.matches(glob.removesuffix(space + ANY), text)


def _split(words: Words) -> Iterator[str]:
    for word in words:
        yield from word.split("=", 1) if word.startswith("-") else [word]


def _has_option(option: str, words: Words) -> bool:
    """As it is written, abbreviated, in a bundle, or in its usual other form."""
    name = option.lstrip("-").rstrip(ANY)
    given = [word.lstrip("-") for word in words if word.startswith("-") and len(word) > 2]
    letters = {
        letter
        for word in words
        if (m := _BUNDLE.match(word)) and (m[0] == word or len(name) == 1)
        for letter in m[0][1:]
    }
    if len(option) == 2:
        longs = _LONG.get(name, "").split()
        return bool({name, *"rR" * (name in "rR")} & letters) or any(
            each in given for each in longs
        )
    shorts = {name[:1], *(letter for letter, longs in _LONG.items() if name in longs.split())}
    return (option.startswith("--") and bool(shorts & letters)) or any(
        globs.matches(option.lstrip("-"), each)
        or (len(each) > 2 and name.startswith(each) and not name.startswith(f"{each}-"))
        for each in given
    )


def _may_equal(wanted: str, word: str, values: Values, params: Params) -> bool:
    match PLACEHOLDER.split(wanted):
        case [before, name, after] if name in params and "*" not in wanted:
            value = word.removeprefix(before).removesuffix(after)
            return before + value + after == word and _allows(params[name], value)
    glob = globs.filled(wanted, values)
    if globs.matches(glob.casefold(), word.casefold()):
        return True
    glob, path = posixpath.normpath(glob), posixpath.normpath(word or "-")
    is_file = re.match(r"[^/].*[./]", glob) and not word.startswith("-")  # named from any folder
    return globs.matches(glob, path) or bool(
        is_file and (globs.matches(f"{ANY}/{glob}", path) or glob.endswith(f"/{path}"))
    )


def _allows(parameter: Parameter, value: str) -> bool:
    if "$" in value or parameter.choices:
        return "$" in value or value in parameter.choices
    with suppress(TimeoutError):
        return not parameter.pattern or regexes.matches(parameter.pattern, value)
    return True
