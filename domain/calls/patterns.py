"""Which tool calls a pattern means. In doubt, a lock catches a call and a proof does not count."""

import json
import posixpath
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from bythebook.domain.calls import globs, subsets
from bythebook.domain.documents import PLACEHOLDER, CallPattern, ToolPattern
from bythebook.domain.shell.commands import commands_in, may_say
from bythebook.domain.shell.status import proven_by_success
from bythebook.domain.shell.syntax import Words

_SUBJECTS = {"Bash": "command", "Edit": "file_path", "Read": "file_path"}
_KINDS = dict.fromkeys(("Write", "MultiEdit", "NotebookEdit"), "Edit")
_WITH_SUBJECT = re.compile(r"(?s)(\w+)\((.*)\)")
_IN_BACKGROUND = ("run_in_background", "is_background")


@dataclass(frozen=True)
class ToolCall:
    tool: str
    args: Mapping[str, Any]
    cwd: str | None = None


def catches(pattern: CallPattern, call: ToolCall, values: Mapping[str, str]) -> bool:
    """Whether the call may do what the pattern names."""
    return _matches(spelled_out(pattern), call, values, surely=False)


def proves(pattern: CallPattern, call: ToolCall, result: object, values: Mapping[str, str]) -> bool:
    """Whether the call, which succeeded, shows that what the pattern names was done."""
    wanted = spelled_out(pattern)
    results = subsets.unpacked(result, wanted.result)
    return _surely_does(wanted, call, values) and (
        not wanted.result or any(subsets.includes(each, wanted.result, values) for each in results)
    )


def hides(pattern: CallPattern, call: ToolCall, values: Mapping[str, str]) -> bool:
    """Whether the call may do it, and succeeds whatever comes of that, as `pay || true` does."""
    return catches(pattern, call, values) and not _surely_does(spelled_out(pattern), call, values)


def _surely_does(wanted: ToolPattern, call: ToolCall, values: Mapping[str, str]) -> bool:
    if any(subsets.includes(call.args.get(key), True, {}) for key in _IN_BACKGROUND):
        return False
    is_filled = values.keys() >= set(PLACEHOLDER.findall(wanted.model_dump_json()))
    return is_filled and _matches(wanted, call, values, surely=True)


def summary(call: ToolCall) -> str:
    """The command or the path. Other tools have none."""
    key = _SUBJECTS.get(_KINDS.get(call.tool, call.tool))
    subject = call.args.get(key, call.args.get("notebook_path")) if key else None
    if isinstance(subject, list | tuple):
        return shlex.join(map(str, subject))
    return "" if subject is None else str(subject)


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
        return pattern.model_copy(update={"tool": _KINDS.get(pattern.tool, pattern.tool)})
    return _parsed(pattern)


@lru_cache(maxsize=1024)  # every tool call is held against every pattern
def _parsed(pattern: str) -> ToolPattern:
    found = _WITH_SUBJECT.fullmatch(name := pattern.strip())
    if found and (kind := _KINDS.get(found[1], found[1])) in _SUBJECTS:
        return ToolPattern(tool=kind, args={_SUBJECTS[kind]: found[2].strip()})
    return ToolPattern(tool=_KINDS.get(name, name))


def _matches(wanted: ToolPattern, call: ToolCall, values: Mapping[str, str], surely: bool) -> bool:
    kind = _KINDS.get(call.tool, call.tool)
    bare = call.tool.split("__", 2)[-1] if call.tool.startswith("mcp__") else call.tool
    tool = globs.filled(wanted.tool, values)
    if not any(globs.matches(tool, name) for name in (call.tool, kind, bare)):
        return False
    args = dict(wanted.args)
    subject = str(args.pop(_SUBJECTS[kind])) if _SUBJECTS.get(kind) in args else None
    if args and not subsets.includes(call.args, args, values):
        return False
    if subject is None:
        return True
    if kind != "Bash":
        return _is_path(subject, call, values, surely)
    return _is_run(subject, summary(call), call.cwd, values, surely)


@lru_cache(maxsize=1024)
def _words(pattern: str) -> Words:
    pattern = PLACEHOLDER.sub(r"{{\1}}", pattern)
    try:
        return tuple(shlex.split(pattern)) or ("",)
    except ValueError:
        return tuple(pattern.split())


def _is_run(
    pattern: str, line: str, cwd: str | None, values: Mapping[str, str], surely: bool
) -> bool:
    program, *arguments = [globs.filled(word, values) for word in _words(pattern)]
    # A lock on scripts/deploy holds from any folder. Only that very file proves that it was run.
    by_name = "/" not in program or (not surely and globs.is_literal(program))
    program = posixpath.basename(program) if by_name else program.removeprefix("./")
    glob = " ".join((program, *arguments))
    if by_name and not may_say(line, globs.pieces(glob)):
        return False
    commands = proven_by_success(line) if surely else commands_in(line)
    return any(
        globs.matches_command(glob, " ".join((spelling, *rest)))
        for path, *rest in commands
        for spelling in ({path, posixpath.basename(path)} if by_name else _spellings(path, cwd))
    )


def _is_path(pattern: str, call: ToolCall, values: Mapping[str, str], surely: bool) -> bool:
    if not (path := summary(call)):
        return False
    glob = globs.filled(pattern, values)
    # A lock on a bare name holds in any folder, as does one whose folder or home is not known.
    is_bare = "/" not in pattern and not PLACEHOLDER.search(pattern)
    is_adrift = call.cwd is None and path.startswith(("/", "../")) and not glob.startswith("/")
    anywhere = glob.startswith("~/") or (not surely and (is_bare or is_adrift))
    return any(
        globs.matches_path(glob.removeprefix("~/"), spelling, anywhere=anywhere)
        for spelling in _spellings(path, call.cwd)
    )


def _spellings(path: str, cwd: str | None) -> set[str]:
    """From the root, and from the folder."""
    whole = posixpath.normpath(re.sub("^/+", "/", posixpath.join(cwd or "", path)))
    if cwd and posixpath.isabs(cwd):
        return {whole, posixpath.relpath(whole, cwd)}
    return {whole, posixpath.normpath(path)}
