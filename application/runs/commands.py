"""Running a step's command or its check, with the run's folder and parameters."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable, Mapping

from bythebook.domain import parameters
from bythebook.domain.documents import Parameter, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun, StepRef
from bythebook.runs.reports import CheckId, CheckOrder, reported
from bythebook.runs.runner import Command, CommandResult, Processes, Runner
from bythebook.runs.transcript import Transcript, masked
from bythebook.terms import Terms

CHECK_TIMEOUT = 300.0
_MARK = "BYTHEBOOK_STEP"  # in a command's environment, by which its processes are found again

Show = Callable[[str], None]


class Commands:
    def __init__(
        self, runner: Runner | None, processes: Callable[[], Processes], terms: Terms | None = None
    ) -> None:
        self._runner = runner
        self.processes = processes
        self._terms = terms

    def under(self, terms: Terms) -> "Commands":
        return Commands(self._runner, self.processes, terms)

    @property
    def is_local(self) -> bool:
        """Whether the caller works on this machine, so that its paths mean our files."""
        return self._terms is None and self._runner is not None

    def runs_here(self, run: ProtocolRun) -> bool:
        """A server runs commands in the folder that it was given, never in a caller's."""
        allowed = self._terms is None or self._terms.commands_in == run.folder
        return allowed and self._runner is not None

    def require_here(self, run: ProtocolRun) -> Runner:
        if self._terms and not self.runs_here(run):
            raise _commands_off("the server runs none for this run")
        return self._require_runner()

    def require_ready(self, protocol: Protocol) -> None:
        """Refuses now what would otherwise stop a command after its start was recorded."""
        self._require_runner()
        parameters.secrets(protocol.params, os.environ)

    def require_secrets(self, run: ProtocolRun) -> None:
        if self.runs_here(run):
            parameters.secrets(run.protocol.params, os.environ)

    def without_secrets(self, protocol: Protocol, text: str) -> str:
        """An agent may quote a secret in a note, and notes are stored."""
        names = [parameters.variable(name) for name, spec in protocol.params.items() if spec.secret]
        return masked(text, filter(None, map(os.environ.get, names))) if names else text

    def check(
        self, run: ProtocolRun, step: str, cancel: threading.Event | None = None
    ) -> Result | None:
        """None if nobody may run it."""
        if self.runs_here(run):
            return run_check(self._require_runner(), order_for(run, step), cancel)
        if self._terms and self._terms.reports is not None:
            return reported(order_for(run, step), self._terms.reports)
        return None

    def execute(
        self,
        run: ProtocolRun,
        step: str,
        timeout: float | None,
        show: Show,
        cancel: threading.Event,
    ) -> Result:
        text, execution = run.spec(step).run, run.progress_of(step).execution
        assert text
        assert execution
        env = environment(run) | {
            _MARK: _mark(StepRef(run.id, step)),
            "BYTHEBOOK_EXECUTION_ID": execution.id,
            "BYTHEBOOK_ATTEMPT": str(execution.attempt),
        }
        runner = self.require_here(run)
        return _run(runner, text, run.folder, env, run.protocol.params, timeout, show, cancel)

    def survivors(self, commands: Iterable[StepRef]) -> list[int]:
        return [
            pid for ref in commands for pid in self.processes().with_variable(_MARK, _mark(ref))
        ]

    def _require_runner(self) -> Runner:
        if self._runner is None:
            raise _commands_off("this engine runs none")
        return self._runner


def order_for(run: ProtocolRun, step: str) -> CheckOrder:
    spec = run.spec(step)
    assert spec.check
    attempt = run.checks_run.get(step, 0) + 1
    return CheckOrder(
        id=CheckId(run_id=run.id, step_id=step, attempt=attempt, command=spec.check),
        folder=run.folder,
        env=environment(run),
        secrets={name: each for name, each in run.protocol.params.items() if each.secret},
        timeout=spec.timeout or CHECK_TIMEOUT,
    )


def run_check(runner: Runner, order: CheckOrder, cancel: threading.Event | None = None) -> Result:
    text, cancel = order.id.command, cancel or threading.Event()
    return _run(runner, text, order.folder, order.env, order.secrets, order.timeout, None, cancel)


def environment(run: ProtocolRun) -> dict[str, str]:
    """Values reach a command this way and no other, so they stay text."""
    fields = {"FIELD_" + re.sub(r"\W", "_", name).upper(): v for name, v in run.fields.items()}
    return {"BYTHEBOOK_RUN_ID": run.id, **_variables(run.params), **fields}


def _run(
    runner: Runner,
    text: str,
    folder: str,
    env: dict[str, str],
    params: Mapping[str, Parameter],
    timeout: float | None,
    show: Show | None,
    cancel: threading.Event,
) -> Result:
    secrets = parameters.secrets(params, os.environ)
    env = env | _variables(secrets)
    transcript = Transcript(secrets.values(), show)
    began = time.monotonic()
    try:
        ended = runner(Command(text, folder, env, timeout, transcript.write, cancel))
    except Exception as error:
        ended = CommandResult(None, f"The runner raised {type(error).__name__}: {error}")
    if not isinstance(ended, CommandResult):
        ended = CommandResult(None, "The runner returned no CommandResult.")
    transcript.write(ended.output)
    seconds = round(time.monotonic() - began, 3)
    return Result(ended.outcome, ended.exit_code, seconds, transcript.close())


def _variables(values: Mapping[str, str]) -> dict[str, str]:
    return {parameters.variable(name): value for name, value in values.items()}


def _commands_off(why: str) -> Refused:
    return Refused(
        "commands_off",
        f"This needs a command to be run, and {why}. If the step has a check, run the command "
        "yourself and close the step. If not, ask an operator to waive it.",
    )


def _mark(ref: StepRef) -> str:
    return f"{ref.run_id}/{ref.step_id}"
