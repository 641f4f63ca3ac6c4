"""All that it takes to run a step's command or a check, on whichever machine."""

from typing import Literal

from bythebook.domain import parameters
from bythebook.domain.documents import CheckCondition, Parameter, Protocol, Shell, Value
from bythebook.domain.events import CheckNeeded
from bythebook.domain.run import approvals
from bythebook.domain.run.instances import Point, PointKind
from bythebook.domain.run.state import ProtocolRun, StepRef

CHECK_TIMEOUT = 300.0
MARK = "BYTHEBOOK_STEP"  # in a command's environment, by which its processes are found again


class CommandOrder(Value):
    text: str
    folder: str
    env: dict[str, str]
    secrets: dict[str, Parameter]  # whose values are in the environment of whoever runs it
    timeout: float | None
    shell: Shell
    outputs: tuple[str, ...] = ()


class CheckId(Value):
    """What a report is bound to. Once a result is logged, the next attempt needs another.

    A client that drops a field which it does not know can make no report that fits.
    """

    run_id: str
    step_id: str
    attempt: int
    command: str
    of: Literal["check", "if", "until", "pins"] = "check"
    shell: Shell = "sh"
    pins: tuple[str, ...] = ()  # the patterns of files to digest, where there is no command


class CheckOrder(Value):
    id: CheckId
    folder: str  # empty if the run was started by a caller who named none
    env: dict[str, str]
    secrets: dict[str, Parameter]  # whose values are in the environment of whoever runs it
    timeout: float
    more: tuple["CheckOrder", ...] = ()  # to report in the same request


def command_order(run: ProtocolRun, step: str, timeout: float | None) -> CommandOrder:
    """For the attempt that has just been recorded as begun."""
    text, execution = run.spec(step).run, run.progress_of(step).execution
    assert text
    assert execution
    protocol = run.protocol_of(run.instances[step])
    env = _environment(run, run.values(step)) | {
        MARK: mark_of(StepRef(run.id, step)),
        "BYTHEBOOK_EXECUTION_ID": execution.id,
        "BYTHEBOOK_ATTEMPT": str(execution.attempt),
    }
    return CommandOrder(
        text=text,
        folder=run.folder,
        env=env,
        secrets=secrets_of(protocol),
        timeout=timeout,
        shell=protocol.shell or run.shell,
        outputs=tuple(run.spec(step).outputs),
    )


def check_order(run: ProtocolRun, need: CheckNeeded) -> CheckOrder:
    step, protocol = need.step, run.protocol_of(run.instances[need.step])
    return CheckOrder(
        id=CheckId(
            run_id=run.id,
            step_id=step,
            attempt=run.checks_run.get(step, 0) + 1,
            command=_command_for(run, need),
            of=need.of,
            shell=protocol.shell or run.shell,
            pins=approvals.patterns(run, step) if need.of == "pins" else (),
        ),
        folder=run.folder,
        env=_environment(run, run.values(step) | dict(need.outputs)),
        secrets=secrets_of(protocol),
        timeout=run.spec(step).timeout or CHECK_TIMEOUT,
        more=tuple(check_order(run, each) for each in need.more),
    )


def secrets_of(*protocols: Protocol) -> dict[str, Parameter]:
    return {name: p for each in protocols for name, p in each.params.items() if p.secret}


def variables(values: dict[str, str]) -> dict[str, str]:
    return {parameters.variable(name): value for name, value in values.items()}


def mark_of(ref: StepRef) -> str:
    return f"{ref.run_id}/{ref.step_id}"


def _command_for(run: ProtocolRun, need: CheckNeeded) -> str:
    if need.of in ("if", "until"):
        condition = run.condition_at(Point(PointKind(need.of), need.step))
        assert isinstance(condition, CheckCondition)
        return condition.check
    return run.spec(need.step).check or "" if need.of == "check" else ""


def _environment(run: ProtocolRun, values: dict[str, str]) -> dict[str, str]:
    """Values reach a command this way and no other, so they stay text."""
    fields = {parameters.field_variable(name): value for name, value in run.fields.items()}
    ids = {"BYTHEBOOK_RUN_ID": run.id, "BYTHEBOOK_FIRST_RUN_ID": run.first_run_id}
    return ids | variables(values) | fields
