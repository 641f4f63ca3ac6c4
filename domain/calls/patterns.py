"""Which tool calls a pattern means. It catches widely, and it permits and proves narrowly."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping
from functools import lru_cache
from types import MappingProxyType

from bythebook.domain.calls import globs, paths, results, subsets
from bythebook.domain.calls.call import DRY_RUN, KINDS, WHOLE, Call, Part, folded
from bythebook.domain.calls.globs import Values
from bythebook.domain.calls.invocations import Invocation, Params
from bythebook.domain.documents import PLACEHOLDER, CallPattern, ToolPattern
from bythebook.domain.shell import programs
from bythebook.domain.shell.commands import Command
from bythebook.domain.text import maybe_json

_SUBJECTS = {"Bash": "command", "Edit": "file_path", "Read": "file_path"}
_WITH_SUBJECT = re.compile(r"(?s)(\w+)\((.*)\)")


class Pattern:
    def __init__(self, wanted: ToolPattern) -> None:
        self._tool, self._args, self._result = wanted.tool, dict(wanted.args), wanted.result
        subject = self._args.pop(_SUBJECTS.get(wanted.tool, ""), None)
        self._subject = None if subject is None else str(subject)
        is_command = wanted.tool == "Bash" and self._subject not in (None, "*")
        self._command = Invocation(str(subject)) if is_command else None
        self._names = set(PLACEHOLDER.findall(wanted.model_dump_json()))
        self.key = folded(wanted.tool) if globs.is_literal(globs.filled(wanted.tool, {})) else None

    def catches(self, call: Call, params: Params = MappingProxyType({})) -> frozenset[Part]:
        """The parts that may do what it names, for any values that its parameters allow."""
        return frozenset(self._caught(call, {}, params))

    def catches_with(self, call: Call, values: Values) -> frozenset[Part]:
        return frozenset(self._caught(call, values, {}))

    def permits(self, call: Call, values: Values) -> frozenset[Part]:
        """The parts that surely do what it names, and within the root."""
        if not self._names <= values.keys() or not self.is_about(call, values):
            return frozenset()
        if self._args and not subsets.includes(call.data, self._args, values, exact=True):
            return frozenset()
        if self._command:
            return frozenset(self._command.meant(call, values))
        if (glob := self._glob(call, values)) is not None:
            return frozenset(paths.meant(call, self._tool, glob))
        return frozenset(self._all(call))

    def proves(self, call: Call, values: Values, result: object) -> bool:
        """Whether the call, if it succeeded, shows that what the pattern names was done."""
        parts = self.permits(call, values)
        if not parts or call.in_background or results.is_error(result):
            return False
        if self._result and not any(
            subsets.includes(each, self._result, values, exact=False)
            for each in (results.data(result), results.plain(maybe_json(result)))
        ):
            return False
        if not self._command and call.is_idle(WHOLE) and not DRY_RUN & self._args.keys():
            return False
        if not self._command:  # a search, or a path in a shell line, is no sure read or edit
            return self._tool not in ("Edit", "Read") or call.tool not in ("Bash", "Grep", "Glob")
        if call.is_guessed and results.exit_code(result) != 0:  # it may return though it failed
            return False
        return any(
            command.place.proven and not _idling(command) - {*self._command.words}
            for command in map(call.commands.__getitem__, parts)
        )

    def _caught(self, call: Call, values: Values, params: Params) -> Iterable[Part]:
        if not self.is_about(call, values):
            return ()
        if self._args and not subsets.may_include(call.data, self._args, values):
            return ()
        if self._command:
            return self._command.caught(call, values, params)
        if (glob := self._glob(call, values)) is None:
            return self._all(call)
        # Under `Edit(**)`, a shell line may still write a log outside the root.
        is_bare = not re.search(r"/|\{\{", self._subject or "/")
        is_bare = is_bare and not (glob == globs.DEEP and call.tool == "Bash")
        return paths.caught(call, self._tool, glob, is_bare=is_bare)

    def is_about(self, call: Call, values: Values) -> bool:
        if self.key is None:
            glob = folded(globs.filled(self._tool, values))
            return any(globs.matches(glob, name) for name in call.names)
        return self.key in (call.names if self._args else call.keys)

    def _glob(self, call: Call, values: Values) -> str | None:
        if self._tool not in ("Edit", "Read") or (self._subject is None and call.tool != "Bash"):
            return None
        return globs.DEEP if self._subject is None else globs.filled(self._subject, values)

    def _all(self, call: Call) -> Iterable[Part]:
        return (call.commands if call.tool == "Bash" else [f.part for f in call.files]) or [WHOLE]


def _idling(command: Command) -> set[str]:
    spelled = ([*forms[-1].words, *command.stage.assigned] for forms in command.spellings)
    return {word for words in spelled for word in programs.idling(words, surely=False)}


def compiled(pattern: CallPattern) -> Pattern:
    return _compiled(pattern if isinstance(pattern, str) else (pattern.model_dump_json(),))


@lru_cache(maxsize=4096)
def _compiled(key: str | tuple[str]) -> Pattern:
    is_text = isinstance(key, str)
    return Pattern(spelled_out(str(key) if is_text else ToolPattern.model_validate_json(key[0])))


def are_all_about(patterns: Iterable[CallPattern], tools: Iterable[str]) -> bool:
    """Whether each pattern names one of these tools."""
    calls = [Call(tool, {}) for tool in tools]
    return all(any(compiled(each).is_about(call, {}) for call in calls) for each in patterns)


def is_wider(wide: CallPattern, narrow: CallPattern) -> bool:
    """Whether the first permits all that the second does, and more."""
    return covers(wide, narrow) and not covers(narrow, wide)


def covers(pattern: CallPattern, other: CallPattern) -> bool:
    """The other is taken for a call, with its stars as plain text."""
    written = spelled_out(other).model_dump_json()
    sample = json.loads(
        PLACEHOLDER.sub(r"_\1_", re.sub(r':\*"', ' *"', written).replace("**", "*/*"))
    )
    values = {name: f"_{name}_" for name in PLACEHOLDER.findall(written)}
    wanted = spelled_out(pattern).model_copy(update={"result": {}})
    return bool(compiled(wanted).permits(Call(sample["tool"], sample["args"]), values))


def describe(pattern: CallPattern, values: Mapping[str, str]) -> str:
    """The call to make, as in `check_order(id="77")` or `Bash(pytest *)`."""

    def fill(text: str, quoted: bool = False) -> str:
        def value(found: re.Match[str]) -> str:
            given = values.get(found[1], f"<{found[1]}>")
            return json.dumps(given, ensure_ascii=False)[1:-1] if quoted else given

        return PLACEHOLDER.sub(value, text)

    if isinstance(pattern, str):
        return fill(pattern)
    args = ", ".join(
        f"{name}={fill(json.dumps(each, ensure_ascii=False, default=str), quoted=True)}"
        for name, each in pattern.args.items()
    )
    return fill(pattern.tool) + (f"({args})" if args else "")


def problem(pattern: CallPattern) -> str | None:
    """Why the pattern can match no call, and what to write instead."""
    wanted = spelled_out(pattern)
    name = PLACEHOLDER.sub("x", wanted.tool)
    if not name:
        return "The pattern is blank. Name a tool."
    if re.search(r"[\s(),]", name):
        return (
            f"{wanted.tool!r:.80} is no tool's name. Write one name, Bash(command), Edit(path), "
            "Read(path), or {tool: NAME, args: {...}}."
        )
    key = _SUBJECTS.get(name)
    subject = wanted.args.get(key) if key else None
    if subject == "":
        return f"{name}() matches nothing. Write {name} alone to mean every such call."
    return _command_problem(subject) if name == "Bash" and isinstance(subject, str) else None


def _command_problem(command: str) -> str | None:
    lexer = shlex.shlex(command, punctuation_chars=True)
    try:
        operator = next((word for word in lexer if word[0] in ";&|<>"), None)
    except ValueError:
        return "A quote in the command is not closed. Close it."
    if operator:
        return f"A pattern is for one command, so `{operator}` never matches. Name one command."
    if re.match(r"\w+=", command):
        return "Variables that are set before a command are not matched. Begin with the program."
    return None


def spelled_out(pattern: CallPattern) -> ToolPattern:
    if not isinstance(pattern, str):
        return pattern.model_copy(update={"tool": _kind(pattern.tool)})
    found = _WITH_SUBJECT.fullmatch(name := pattern.strip())
    if found and (kind := KINDS.get(found[1], found[1])) in _SUBJECTS:
        return ToolPattern(tool=kind, args={_SUBJECTS[kind]: found[2].strip()})
    return ToolPattern(tool=_kind(name))


def is_about_files(pattern: CallPattern) -> bool:
    return spelled_out(pattern).tool in ("Edit", "Read")


def is_about_commands(pattern: CallPattern) -> bool:
    """Those of the project, as `git -C` says where by itself."""
    wanted = spelled_out(pattern)
    return wanted.tool == "Bash" and " -C " not in str(wanted.args.get("command"))


def _kind(name: str) -> str:
    """`Write` means every tool that edits, while `Grep` means only itself."""
    return "Edit" if KINDS.get(name) == "Edit" else name
