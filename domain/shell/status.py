"""What a line's exit status of 0 says: which commands must have run, and succeeded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bythebook.domain.shell.grammar import Unreadable
from bythebook.domain.shell.syntax import Pipeline, Script, Stage, Statement, Words, pipelines, read
from bythebook.domain.shell.wrappers import shell_options, wrapped

# After one of these, the line may succeed without running what is written in it.
_ESCAPES = {"exit", "return", "exec", "trap", "alias", "eval"}
_PREFIXES = {"builtin", "command", "time"}  # which leave a command in the same shell
_BRACES = "compound_statement"  # whose failure `set -e` may pass over


@dataclass(frozen=True)
class Mode:
    errexit: bool = False
    pipefail: bool = False
    in_group: bool = False  # where what surrounds it may make a new `set -e` count for nothing

    def with_options(self, options: Words) -> "Mode":
        errexit = not self.in_group and ("-e" in options or "errexit" in options)
        return Mode(self.errexit or errexit, self.pipefail or "pipefail" in options, self.in_group)


def proven_by_success(line: str) -> list[Words]:
    try:
        return list(_script(read(line), Mode()))
    except (Unreadable, RecursionError):
        return []


def _script(script: Script, mode: Mode) -> Iterator[Words]:
    for statement in script:
        if not statement.in_background:
            yield from _statement(statement, mode, statement is script[-1])
        if any(map(_escapes, pipelines([statement], substituted=False))):
            return
        mode = _mode_after(statement, mode)


def _statement(statement: Statement, mode: Mode, is_last: bool) -> list[Words]:
    proven: list[Words] = []  # if the chain so far has succeeded
    certain: list[Words] = []  # if the shell is still there
    escaped = False
    skippable = any(each.after == "||" for each in statement.pipelines)
    for pipeline in statement.pipelines:
        if pipeline.after != "||":
            # `set -e` is ignored in all but the last pipeline of a chain.
            errexit = mode.errexit and pipeline is statement.pipelines[-1]
            proven += [] if escaped else _pipeline(pipeline, replace(mode, errexit=errexit))
        elif _exits_failing(pipeline):
            certain = list(proven)
        else:
            proven = list(certain)
        escaped = escaped or any(map(_escapes, pipelines([Statement([pipeline])])))
        after = _mode_after(Statement([pipeline]), mode)
        # A `set` in a chain with `||` may have been skipped.
        mode = Mode(in_group=mode.in_group) if skippable and after != mode else after
    first, *others = statement.pipelines
    stops = mode.errexit and not others and not any(s.kind == _BRACES for s in first.stages)
    return proven if is_last or stops else certain


def _pipeline(pipeline: Pipeline, mode: Mode) -> Iterator[Words]:
    if not pipeline.negated:
        for stage in pipeline.stages if mode.pipefail else pipeline.stages[-1:]:
            if stage.is_group and not mode.in_group:  # one level, as each reads all below it
                yield from _script(stage.body, replace(mode, in_group=True))
            elif stage.words:
                yield from _command(stage.words, stage.input)


def _command(words: Words, given: str | None) -> Iterator[Words]:
    yield words
    for inner in wrapped(words, given):
        if inner.faithful and isinstance(inner.command, str):
            yield from _script(read(inner.command), Mode().with_options(inner.options))
        elif inner.faithful and not isinstance(inner.command, str):
            yield from _command(inner.command, given)


def _mode_after(statement: Statement, mode: Mode) -> Mode:
    """An option counts as on only where it surely is, and as off wherever it may be."""
    first = statement.pipelines[0].stages
    if len(first) == 1 and not statement.in_background:
        mode = mode.with_options(shell_options(first[0].words))
    stages = (stage for pipeline in pipelines([statement]) for stage in pipeline.stages)
    return Mode(in_group=mode.in_group) if any(map(_turns_off, stages)) else mode


def _turns_off(stage: Stage) -> bool:
    return stage.words[:1] == ("set",) and any(word.startswith("+") for word in stage.words)


def _escapes(pipeline: Pipeline) -> bool:
    return not _exits_failing(pipeline) and any(
        stage.kind == "function_definition" or _is_escape(stage.words) for stage in pipeline.stages
    )


def _is_escape(words: Words) -> bool:
    return next((word for word in words if word not in _PREFIXES), None) in _ESCAPES


def _exits_failing(pipeline: Pipeline) -> bool:
    """As `exit 1` does, and `{ echo failed; exit 1; }`."""
    match pipeline.stages:
        case [Stage(words=("exit", code))]:
            return code.isdecimal() and len(code) <= 3 and int(code) % 256 != 0
        case [Stage(kind="compound_statement", body=[*before, Statement([last], False)])]:
            return _exits_failing(last) and not any(map(_escapes, pipelines(before)))
    return False
