"""The values that a step gives. Each arrives whole, or its step stays open."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain

from bythebook.domain import parameters
from bythebook.domain.errors import Refused
from bythebook.domain.run import guards
from bythebook.domain.run.guards import Blocked, Caller
from bythebook.domain.run.holds import HoldRequest, named
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import HoldKind, ProtocolRun
from bythebook.domain.validation import references

UNREAD = "?"  # no output has this name. Among a command's, it says why others are missing


def required(
    run: ProtocolRun, step: str, given: Mapping[str, object], caller: Caller
) -> dict[str, str]:
    """All of the step's outputs: those that its command wrote, those given, and defaults."""
    specs = run.spec(step).outputs
    if not (specs or given):
        return {}
    label, values = guards.label(run, step, caller), written(run, step)
    for name, value in given.items():
        if name not in specs:
            known = f"Its outputs are: {', '.join(specs)}." if specs else "It has none."
            raise Refused("invalid_output", f"There is no output {name!r:.80} in {label}. {known}")
        is_optional = specs[name].default and not _problems(run, step)
        # Models send "" for what they mean to leave out.
        if value is None or (value == "" and (name in values or is_optional)):
            continue
        try:
            checked = parameters.checked(name, specs[name], value)
        except Refused as refusal:
            raise Refused("invalid_output", f"The output {refusal}") from None
        if values.setdefault(name, checked) != checked:
            raise Refused("invalid_output", f"The command of {label} has already given {name}.")
    if not _problems(run, step):  # a default must not stand in for a value that was lost
        values = {n: spec.default for n, spec in specs.items() if spec.default is not None} | values
    if missing := [name for name in specs if name not in values]:
        raise Blocked("outputs_required", _how_to_give(run, step, label, missing), step)
    return values


def require_stated(
    run: ProtocolRun, step: str, given: Mapping[str, object], caller: Caller
) -> None:
    """The step was done unseen, so a default would stand in for what it really gave."""
    specs, known = run.spec(step).outputs, {*given, *written(run, step)}
    if lost := [name for name in specs if specs[name].default is not None and name not in known]:
        raise Refused(
            "outputs_required",
            f"Nobody saw what {guards.label(run, step, caller)} gave for: {', '.join(lost)}. Give "
            "each with --output NAME=VALUE, even if that is its default.",
        )


def written(run: ProtocolRun, step: str) -> dict[str, str]:
    """The valid outputs that the step's command wrote."""
    return {name: value for name, value, problem in _read(run, step) if problem is None}


def holds_for_unset(run: ProtocolRun, point: Point) -> Iterator[HoldRequest]:
    """The step that should have given a value may have been waived, or may not have applied."""
    instance, spec = run.instances[point.id], run.spec(point.id)
    for field in run.declared.fields if point.kind is PointKind.DO else ():
        is_read = re.search(rf"{parameters.field_variable(field)}\b", f"{spec.run} {spec.check}")
        if is_read and field not in run.fields:
            reason = f"{named(run, point.id)} waits for the field {field}."
            yield HoldRequest(HoldKind.WAITING, point.id, reason, field)
    if not (declared := run.declared.outputs.get(instance.source)):
        return
    unset = declared.keys() - run.values(point.id).keys()
    used = list(uses(run, point)) if unset else []
    for name in sorted(name for name in unset if any(use.is_to(name) for use in used)):
        reason = (
            f"{named(run, point.id)} needs the output {name}, which no step has given. Set a "
            "field of that name."
        )
        yield HoldRequest(HoldKind.WAITING, point.id, reason, name)


def uses(run: ProtocolRun, point: Point) -> Iterator[references.Reference]:
    """The values that must be there before the point is done or decided."""
    spec = run.spec(point.id)
    if point.kind is PointKind.LIST:
        return references.in_source(spec, ())
    if point.kind not in (PointKind.DO, PointKind.ENTER):
        return references.in_condition(run.condition_at(point), ())
    in_check = (
        use for use in references.in_check(spec, ()) if not any(map(use.is_to, spec.outputs))
    )
    return chain(references.before_step(spec, ()), in_check)


def _read(run: ProtocolRun, step: str) -> Iterator[tuple[str, str, str | None]]:
    execution = run.progress_of(step).execution
    for name, spec in run.spec(step).outputs.items():
        if execution and (value := execution.outputs.get(name)) is not None:
            try:
                yield name, parameters.checked(name, spec, value), None
            except Refused as refusal:
                yield name, value, refusal.message


def _problems(run: ProtocolRun, step: str) -> list[str]:
    execution = run.progress_of(step).execution
    refused = (f"What its command wrote is refused: {p}" for _, _, p in _read(run, step) if p)
    return list(filter(None, [execution and execution.outputs.get(UNREAD), *refused]))


def _how_to_give(run: ProtocolRun, step: str, label: str, missing: list[str]) -> str:
    problems = _problems(run, step)
    how = "Give each in `outputs` as you close it, or with --output NAME=VALUE."
    if run.spec(step).run and not problems:
        how = f"Its command wrote no such NAME=VALUE line to $BYTHEBOOK_OUTPUT. {how}"
    return " ".join([f"To close, {label} must give: {', '.join(missing)}.", *problems, how])
