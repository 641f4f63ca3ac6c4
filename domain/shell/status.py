"""What a line's exit status says of each command in it.

`set -e` counts for nothing, since a host may run the line where the shell ignores it.
"""

from collections.abc import Iterator

from bythebook.domain.shell.syntax import Pipeline, Script, Stage, Statement, pipelines

# After one of these, the line's status need not be that of what is written in it.
_ESCAPES = {"exit", "return", "exec", "trap", "alias", "eval"}
_PREFIXES = {"builtin", "command", "time"}  # which leave a command in the same shell


def proven_by_success(script: Script, pipefail: bool) -> Iterator[Stage]:
    """The commands that ran and succeeded, if the script did."""
    for statement in script:
        proven: list[Stage] = []  # if the chain so far has succeeded
        certain = 0  # how many of those are proven if the shell is still there
        escaped = False
        is_skippable = statement.in_background or any(p.after == "||" for p in statement.pipelines)
        for pipeline in statement.pipelines:
            if pipeline.after != "||":
                proven += [] if escaped else _proven_in(pipeline, pipefail)
            elif _exits_failing(pipeline):
                certain = len(proven)
            else:
                del proven[certain:]
            inside = list(pipelines([Statement([pipeline])]))
            escaped = escaped or any(map(_escapes, inside))
            is_sure = not is_skippable and len(pipeline.stages) == 1
            pipefail = pipefail or (is_sure and _sets(pipeline.stages[0], "-"))
            pipefail = pipefail and not any(_sets(s, "+") for p in inside for s in p.stages)
        if not statement.in_background:
            yield from proven if statement is script[-1] else proven[:certain]
        if escaped:
            return
        if any(_sets(stage, "-") for p in statement.pipelines[1:] for stage in p.stages):
            pipefail = False  # the chain may have stopped short of it


def blamed_for_failure(script: Script) -> Iterator[Stage]:
    """The commands that failed or never ran, if the script failed."""
    if any(map(_escapes, pipelines(script))):
        return
    for statement in reversed(script):
        for pipeline in reversed(statement.pipelines):
            *earlier, last = pipeline.stages
            is_plain = not pipeline.negated and all(map(_cannot_fail, earlier))
            if is_plain and not statement.in_background:
                yield from blamed_for_failure(last.body) if last.is_group else [last]
            if not (is_plain and _cannot_fail(last)) and not _exits_failing(pipeline):
                return
            if _exits_failing(pipeline) and pipeline.after != "||":
                return


def _proven_in(pipeline: Pipeline, pipefail: bool) -> Iterator[Stage]:
    if not pipeline.negated:
        for stage in pipeline.stages if pipefail else pipeline.stages[-1:]:
            yield from proven_by_success(stage.body, pipefail) if stage.is_group else [stage]


def _sets(stage: Stage, sign: str) -> bool:
    """Whether it turns `pipefail` on, with a minus, or off, with a plus."""
    words = stage.words
    return (
        words[:1] == ["set"] and "pipefail" in words and sign in words[words.index("pipefail") - 1]
    )


def _cannot_fail(stage: Stage) -> bool:
    return stage.words[:1] in (["echo"], ["true"], [":"]) and not stage.redirects


def _escapes(pipeline: Pipeline) -> bool:
    return not _exits_failing(pipeline) and any(
        stage.kind == "function_definition"
        or next((word for word in stage.words if word not in _PREFIXES), None) in _ESCAPES
        for stage in pipeline.stages
    )


def _exits_failing(pipeline: Pipeline) -> bool:
    """As `exit 1` does, and `{ echo failed; exit 1; }`."""
    match pipeline.stages:
        case [Stage(words=["exit", code])]:
            return code.isdecimal() and len(code) <= 3 and int(code) % 256 != 0
        case [Stage(kind="compound_statement", body=[*before, Statement([last], False)])]:
            return _exits_failing(last) and not any(map(_escapes, pipelines(before)))
    return False
