"""A shell line as statements, pipelines and commands.

The grammar binds a redirection to all that comes before it, and puts what follows `<<END` inside
the here-document. So its tree is laid flat, and grouped again by the shell's own precedence.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bythebook.domain.shell.grammar import parse, text

if TYPE_CHECKING:
    from tree_sitter import Node

Words = Sequence[str]

_CHAINS = {"list", "pipeline", "negated_command", "redirected_statement"}
_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignments"}
_GROUPS = {"subshell", "compound_statement"}
_COMPOUND = {
    *("if_statement", "case_statement", "while_statement", "for_statement"),
    *("c_style_for_statement", "function_definition", "test_command"),
}
_STATEMENTS = _CHAINS | _SIMPLE | _GROUPS | _COMPOUND
_SUBSTITUTION = re.compile(r"(?s)\\.|`((?:\\.|[^`\\])*)`|\$\((?!\()((?:[^()]|\([^()]*\))*)\)")


@dataclass(eq=False)
class Stage:
    """One command of a pipeline."""

    kind: str  # the grammar's name for it
    words: list[str] = field(default_factory=list)  # without quotes, and with `$NAME` left as it is
    assigned: list[str] = field(default_factory=list)  # as NAME=value
    input: str | None = None  # from a here-document or a here-string
    redirects: list[tuple[str, bool]] = field(default_factory=list)  # a file, and if it is written
    is_diverted: bool = False  # its standard output goes to a file
    body: Script = field(default_factory=list)  # of a group, a branch, a loop or a function
    substitutions: Script = field(default_factory=list)

    @property
    def is_group(self) -> bool:
        return self.kind in _GROUPS


@dataclass
class Pipeline:
    after: str = ""  # the `&&` or `||` before it
    negated: bool = False
    stages: list[Stage] = field(default_factory=list)


@dataclass
class Statement:
    pipelines: list[Pipeline]
    in_background: bool = False


Script = list[Statement]


def read(line: str) -> Script:
    """Raises `Unreadable`, or `RecursionError` for a line that is nested without reason."""
    return _script(parse(line).children)


def as_variable(substitution: str) -> str:
    """What `$(...)` prints is as unknown as a variable, and its commands are read only once."""
    return "${_" + re.sub(r"\W", "_", substitution[:60]) + "}"


def pipelines(script: Script) -> Iterator[Pipeline]:
    """At any depth, but for those of substitutions."""
    for statement in script:
        for pipeline in statement.pipelines:
            yield pipeline
            for stage in pipeline.stages:
                yield from pipelines(stage.body)


def _script(nodes: Iterable[Node]) -> Script:
    script: Script = []
    for node in nodes:
        if node.type == "&" and script:
            script[-1].in_background = True
        elif node.type in _STATEMENTS or node.type == "variable_assignment":
            script.append(Statement([Pipeline()]))
            _extend(script[-1].pipelines, node)
        else:
            script += _script(node.children)
    return script


def _extend(chain: list[Pipeline], node: Node) -> None:
    stages = chain[-1].stages
    if node.type in _CHAINS:
        for child in node.children:
            _extend(chain, child)
    elif node.type in ("&&", "||"):
        chain.append(Pipeline(node.type))
    elif node.type == "!":
        chain[-1].negated = True
    elif node.type.endswith("_redirect"):
        if not stages:
            stages.append(Stage(node.type))
        _redirect(chain, stages[-1], node)
    elif node.is_named and node.type != "comment":
        _add_stage(chain, node)


def _add_stage(chain: list[Pipeline], node: Node) -> None:
    chain[-1].stages.append(stage := Stage(node.type))
    if node.type == "variable_assignment":
        _add_word(stage, node)
    elif node.type in _SIMPLE:
        for child in node.children:
            if child.type.endswith("_redirect"):
                _redirect(chain, stage, child)
            elif child.type != "comment":
                _add_word(stage, child)
    elif node.type in _STATEMENTS and node.type != "test_command":
        stage.body = _script(node.children)
        if name := node.child_by_field_name("variable"):
            values = node.children_by_field_name("value")
            stage.assigned = [f"{text(name)}={_unquoted(value)}" for value in values]
    else:
        stage.substitutions = _substitutions(node)


def _redirect(chain: list[Pipeline], stage: Stage, node: Node) -> None:
    if node.type != "heredoc_redirect":
        target, *words = [c for c in node.named_children if c.type != "file_descriptor"] or [node]
        stage.substitutions += _substitutions(target)
        if node.type == "herestring_redirect":
            stage.input = _unquoted(target)
        elif not re.match(r"\d*[<>]&\s*[\d-]", text(node)):
            stage.redirects.append((_unquoted(target), not re.match(r"\d*<", text(node))))
            stage.is_diverted |= bool(re.match(r"[1&]?>", text(node)))
        for word in words:
            _add_word(stage, word)
        return
    expands = True
    for at, child in enumerate(node.children):
        if child.type == "heredoc_start":
            expands = not re.search(r"""['"\\]""", text(child))
        elif child.type == "heredoc_body":
            stage.input = text(child)
            stage.substitutions += _written_in(stage.input) if expands else []
        elif node.field_name_for_child(at) == "argument":
            _add_word(stage, child)
        elif child.type not in ("heredoc_end", "file_descriptor"):
            _extend(chain, child)


def _add_word(stage: Stage, node: Node) -> None:
    stage.substitutions += _substitutions(node)
    if node.type == "variable_assignment":
        stage.assigned.append(_unquoted(node))
    else:
        stage.words.append(_unquoted(node))


def _substitutions(node: Node) -> Script:
    is_nested = node.type == "command_substitution" and re.match(r"(?s)`.*\\`", text(node))
    if is_nested or (node.type == "word" and "`" in text(node)):
        return _written_in(text(node))
    if node.type in ("command_substitution", "process_substitution"):
        return _script(node.children)
    return [statement for child in node.children for statement in _substitutions(child)]


def _written_in(expanded: str) -> Script:
    """The substitutions in text where the grammar finds only some of them."""
    found = (old.replace("\\`", "`") or new for old, new in _SUBSTITUTION.findall(expanded))
    return [statement for line in filter(None, found) for statement in read(line)]


def _unquoted(node: Node) -> str:
    written = text(node)
    match node.type:
        case "command_name" | "concatenation" | "variable_assignment":
            return "".join(map(_unquoted, node.children))
        case "word":
            return re.sub(r"(?s)\\(.)", r"\1", written)
        case "raw_string":
            return written[1:-1]
        case "array":
            return " ".join(map(_unquoted, node.named_children))
        case "command_substitution" | "process_substitution":
            return as_variable(written.strip())
        case "string":
            return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", _unsubstituted(node).lstrip()[1:-1])
        case "ansi_c_string":
            return re.sub(r"""\\(x[0-9a-fA-F]{2}|[0-3][0-7]{2}|[nt\\'"])""", _escape, written[2:-1])
    return written


def _unsubstituted(string: Node) -> str:
    written, pieces, at = string.text or b"", [], 0
    for child in string.children:
        if child.type == "command_substitution":
            start = child.end_byte - string.start_byte - len((child.text or b"").lstrip())
            pieces += [written[at:start], _unquoted(child).encode()]
            at = child.end_byte - string.start_byte
    return b"".join([*pieces, written[at:]]).decode(errors="replace")


def _escape(found: re.Match[str]) -> str:
    return found[0].encode().decode("unicode_escape")
