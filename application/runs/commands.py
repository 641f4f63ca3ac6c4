"""Running a step's command or its check, with the run's folder and parameters (I5, E10)."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterable

from bythebook.domain import parameters
from bythebook.domain.documents import Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.progress import Outcome
from bythebook.domain.run.guards import Result
from bythebook.domain.run.state import ProtocolRun, StepRef
from bythebook.runs.runner import Command, CommandResult, Processes, Runner
from bythebook.runs.transcript import Transcript, masked

CHECK_TIMEOUT = 300.0
_MARK = "BYTHEBOOK_STEP"  # in a command's environment, by which its processes are found again

Show = Callable[[str], None]


class Commands:
    def __init__(self, runner: Runner | None, processes: Callable[[], Processes]) -> None:
        self._runner = runner
        self.processes = processes

    def require_ready(self, protocol: Protocol) -> None:
        """Refuses now what would otherwise stop a command after its start was recorded."""
        self._require_runner()
        parameters.secrets(protocol, os.environ)

    def require_secrets(self, protocol: Protocol) -> None:
        if self._runner:
            parameters.secrets(protocol, os.environ)

    def without_secrets(self, protocol: Protocol, text: str) -> str:
        """An agent may quote a secret in a note, and notes are stored."""
        names = [parameters.variable(name) for name, spec in protocol.params.items() if spec.secret]
        return masked(text, filter(None, map(os.environ.get, names))) if names else text

    def check(self, run: ProtocolRun, step: str, cancel: threading.Event | None = None) -> Result:
        spec = run.spec(step)
        assert spec.check
        timeout = spec.timeout or CHECK_TIMEOUT
        return self._run(run, spec.check, {}, timeout, None, cancel or threading.Event())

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
        env = {
            _MARK: _mark(StepRef(run.id, step)),
            "BYTHEBOOK_EXECUTION_ID": execution.id,
            "BYTHEBOOK_ATTEMPT": str(execution.attempt),
        }
        return self._run(run, text, env, timeout, show, cancel)

    def survivors(self, commands: Iterable[StepRef]) -> list[int]:
        return [
            pid for ref in commands for pid in self.processes().with_variable(_MARK, _mark(ref))
        ]

    def _run(
        self,
        run: ProtocolRun,
        text: str,
        env: dict[str, str],
        timeout: float | None,
        show: Show | None,
        cancel: threading.Event,
    ) -> Result:
        runner, secrets = self._require_runner(), parameters.secrets(run.protocol, os.environ)
        env = env | environment(run, secrets)
        transcript = Transcript(secrets.values(), show)
        began = time.monotonic()
        try:
            ended = runner(Command(text, run.folder, env, timeout, transcript.write, cancel))
        except Exception as error:
            ended = CommandResult(None, f"The runner raised {type(error).__name__}: {error}")
        if not isinstance(ended, CommandResult):
            ended = CommandResult(None, "The runner returned no CommandResult.")
        transcript.write(ended.output)
        seconds = round(time.monotonic() - began, 3)
        return Result(_outcome(ended), ended.exit_code, seconds, transcript.close())

    def _require_runner(self) -> Runner:
        if self._runner is None:
            raise Refused(
                "commands_off",
                "This needs a command to be run, and this engine runs none. Use an engine that "
                "does, or ask an operator to waive the step.",
            )
        return self._runner


def environment(run: ProtocolRun, secrets: dict[str, str]) -> dict[str, str]:
    """Values reach a command this way and no other, so they stay text (I5)."""
    params = {parameters.variable(name): value for name, value in (run.params | secrets).items()}
    fields = {"FIELD_" + re.sub(r"\W", "_", name).upper(): v for name, v in run.fields.items()}
    return {"BYTHEBOOK_RUN_ID": run.id, **params, **fields}


def _mark(ref: StepRef) -> str:
    return f"{ref.run_id}/{ref.step_id}"


def _outcome(ended: CommandResult) -> Outcome:
    if ended.cancelled:
        return Outcome.CANCELLED
    if ended.timed_out:
        return Outcome.TIMED_OUT
    if ended.exit_code is None:
        return Outcome.UNKNOWN
    return Outcome.SUCCEEDED if ended.exit_code == 0 else Outcome.FAILED
