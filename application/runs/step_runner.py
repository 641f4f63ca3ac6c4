"""Running a step's command or its check, with the run's folder and parameters."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from bythebook import masking
from bythebook.domain import parameters
from bythebook.domain.documents import Parameter, Protocol, Value
from bythebook.domain.errors import Refused
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import Lease, ProtocolRun, StepRef
from bythebook.runs.reports import CheckId, CheckOrder
from bythebook.runs.runner import Command, CommandResult, Processes, Runner
from bythebook.runs.transcript import Transcript

CHECK_TIMEOUT = 300.0
_MARK = "BYTHEBOOK_STEP"  # in a command's environment, by which its processes are found again

Show = Callable[[str], None]


class CommandOrder(Value):
    """All that it takes to run a command, on whichever machine."""

    text: str
    folder: str
    env: dict[str, str]
    secrets: dict[str, Parameter]  # whose values are in the environment of whoever runs it
    timeout: float | None


class StepRunner:
    """The machine that this process is on. With no `runner`, nothing is run on it."""

    def __init__(self, runner: Runner | None, processes: Callable[[], Processes]) -> None:
        self.runner = runner
        self.processes = processes
        self.deserted: set[str] = set()  # leases that our own workers left while the store was away

    def require_ready(self, secrets: Mapping[str, Parameter]) -> Runner:
        """Refuses now what would otherwise stop a command after its start was recorded."""
        if self.runner is None:
            raise commands_off("this engine runs none")
        parameters.secrets(secrets, os.environ)
        return self.runner

    def check(self, order: CheckOrder, cancel: threading.Event | None) -> Result:
        command = CommandOrder(
            text=order.id.command,
            folder=order.folder or os.curdir,
            env=order.env,
            secrets=order.secrets,
            timeout=order.timeout,
        )
        return self.run(command, None, cancel or threading.Event())

    def run(self, order: CommandOrder, show: Show | None, cancel: threading.Event) -> Result:
        runner = self.require_ready({})
        secrets = parameters.secrets(order.secrets, os.environ)
        env = order.env | _variables(secrets)
        transcript = Transcript(secrets.values(), show)
        command = Command(order.text, order.folder, env, order.timeout, transcript.write, cancel)
        began = time.monotonic()
        try:
            ended = runner(command)
        except Exception as error:
            ended = CommandResult(None, f"The runner raised {type(error).__name__}: {error}")
        if not isinstance(ended, CommandResult):
            ended = CommandResult(None, "The runner returned no CommandResult.")
        transcript.write(ended.output)
        seconds = round(time.monotonic() - began, 3)
        return Result(ended.outcome, ended.exit_code, seconds, transcript.close())

    def survivors(self, commands: Mapping[str, Iterable[StepRef]]) -> dict[str, list[int]]:
        """For each step, the processes that its interrupted commands left alive."""
        return {
            step: [pid for ref in refs for pid in self.processes().with_variable(_MARK, _mark(ref))]
            for step, refs in commands.items()
        }

    def has_left(self, lease: Lease) -> bool:
        return lease.id in self.deserted or self.processes().is_dead(lease.process)


def mask_for(*protocols: Protocol | None) -> Callable[[str], str]:
    """An agent may quote a secret in a note, and notes are stored."""
    names = [parameters.variable(name) for each in protocols if each for name in secrets_of(each)]
    return masking.secrets(*filter(None, map(os.environ.get, names))).mask


def secrets_of(protocol: Protocol) -> dict[str, Parameter]:
    return {name: each for name, each in protocol.params.items() if each.secret}


def command_order(run: ProtocolRun, step: str, timeout: float | None) -> CommandOrder:
    """For the attempt that has just been recorded as begun."""
    text, execution = run.spec(step).run, run.progress_of(step).execution
    assert text
    assert execution
    env = environment(run) | {
        _MARK: _mark(StepRef(run.id, step)),
        "BYTHEBOOK_EXECUTION_ID": execution.id,
        "BYTHEBOOK_ATTEMPT": str(execution.attempt),
    }
    secrets = secrets_of(run.protocol)
    return CommandOrder(text=text, folder=run.folder, env=env, secrets=secrets, timeout=timeout)


def check_order(run: ProtocolRun, step: str) -> CheckOrder:
    spec = run.spec(step)
    assert spec.check
    attempt = run.checks_run.get(step, 0) + 1
    return CheckOrder(
        id=CheckId(run_id=run.id, step_id=step, attempt=attempt, command=spec.check),
        folder=run.folder,
        env=environment(run),
        secrets=secrets_of(run.protocol),
        timeout=spec.timeout or CHECK_TIMEOUT,
    )


def environment(run: ProtocolRun) -> dict[str, str]:
    """Values reach a command this way and no other, so they stay text."""
    fields = {"FIELD_" + re.sub(r"\W", "_", name).upper(): v for name, v in run.fields.items()}
    return {"BYTHEBOOK_RUN_ID": run.id, **_variables(run.params), **fields}


def _variables(values: Mapping[str, str]) -> dict[str, str]:
    return {parameters.variable(name): value for name, value in values.items()}


def commands_off(why: str) -> Refused:
    return Refused(
        "commands_off",
        f"This needs a command to be run, and {why}. If the step has a check, run the command "
        "yourself and close the step. If not, ask an operator to waive it.",
    )


def _mark(ref: StepRef) -> str:
    return f"{ref.run_id}/{ref.step_id}"
