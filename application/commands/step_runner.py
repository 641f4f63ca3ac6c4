"""Running commands and checks on the machine that this process is on."""

import os
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence

from bythebook import wiring
from bythebook.commands import orders
from bythebook.commands.in_hand import WorkInHand
from bythebook.commands.orders import CheckOrder, CommandOrder
from bythebook.commands.runner import Command, CommandResult, Processes, Runner
from bythebook.commands.transcript import Transcript
from bythebook.domain import parameters
from bythebook.domain.checkouts import HEAD
from bythebook.domain.documents import Parameter
from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.progress import Outcome
from bythebook.domain.run.guards import Result
from bythebook.domain.run.outputs import UNREAD
from bythebook.domain.run.state import Lease, StepRef
from bythebook.masking import Keyring

Show = Callable[[str], None]
Job = Callable[[], None]

PARALLEL_COMMANDS = 4
_LOOK_SECONDS = 0.25  # how soon a worker sees that its run was stopped


class StepRunner:
    """With no `runner`, nothing is run. `unset` are variables that no command inherits."""

    def __init__(
        self, runner: Runner | None, processes: Callable[[], Processes], secrets: Keyring
    ) -> None:
        self.runner = runner
        self.secrets = secrets
        self.processes = processes
        self.unset: tuple[str, ...] = ()
        self.in_hand = WorkInHand()
        self.deserted: set[str] = set()  # leases that our own workers left while the store was away

    @cached_property
    def witness(self) -> str:
        """Names this engine as the one that would hear of a tool call's end."""
        return f"{uuid.uuid4().hex[:8]} {self.processes().identity()}"

    def require_ready(self, secrets: Mapping[str, Parameter]) -> Runner:
        """Refuses now what would otherwise stop a command after its start was recorded."""
        if self.runner is None:
            raise commands_off("this engine runs none")
        parameters.secrets(secrets, os.environ)
        return self.runner

    def check(self, order: CheckOrder, cancel: threading.Event | None) -> Result:
        folder, cancel = order.folder or os.curdir, cancel or threading.Event()
        if order.id.pins:
            digests = wiring.git.pinned(folder, order.id.pins, with_tree=True)
            if digests is None:
                return Result(Outcome.FAILED, 1, 0, "")
            content = wiring.git.content_of(folder) if HEAD in order.id.pins else None
            return Result(Outcome.SUCCEEDED, 0, 0, digests, content=content)
        command = CommandOrder(
            text=order.id.command,
            folder=folder,
            env=order.env,
            secrets=order.secrets,
            timeout=order.timeout,
            shell=order.id.shell,
        )
        content = wiring.git.content_of(folder)  # first, as it says nothing of an edit meanwhile
        with self.in_hand.doing(cancel):
            return self._result_of(command, None, cancel)._replace(content=content)

    def run(
        self, order: CommandOrder, show: Show | None, cancel: threading.Event, prompts: bool = False
    ) -> Result:
        result = self._result_of(order, show, cancel, prompts)
        if result.outcome is not Outcome.SUCCEEDED:
            return result
        return result._replace(content=wiring.git.content_of(order.folder))

    def _result_of(
        self, order: CommandOrder, show: Show | None, cancel: threading.Event, prompts: bool = False
    ) -> Result:
        runner = self.require_ready({})
        secrets = parameters.secrets(order.secrets, os.environ)
        hidden = self.secrets.now(*secrets.values())
        transcript = Transcript(hidden, show)
        command = Command(
            order.text,
            order.folder,
            order.env | orders.variables(secrets),
            order.timeout,
            transcript.write,
            cancel,
            order.shell,
            prompts,
            self.unset,
            order.outputs,
        )
        began = time.monotonic()
        try:
            ended = runner(command)
        except Exception as error:
            ended = CommandResult(None, f"The runner raised {type(error).__name__}: {error}")
        if not isinstance(ended, CommandResult):
            ended = CommandResult(None, "The runner returned no CommandResult.")
        transcript.write(ended.output)
        outputs = {name: v for name, v in ended.outputs.items() if not hidden.found_in(v)}
        secret = (f"The output {name} holds a secret." for name in ended.outputs.keys() - outputs)
        if unread := hidden.mask(ended.unread) or next(secret, ""):
            transcript.write(f"\n[{unread}]")
            outputs[UNREAD] = unread
        seconds = round(time.monotonic() - began, 3)
        return Result(ended.outcome, ended.exit_code, seconds, transcript.close(), outputs=outputs)

    def side_by_side(
        self, jobs: Sequence[Job], must_end: Callable[[], bool], cancel: threading.Event
    ) -> None:
        """Does the jobs at once, and sets `cancel` if they must end before they are through."""
        from concurrent.futures import ThreadPoolExecutor, wait  # it is slow to import

        with ThreadPoolExecutor(PARALLEL_COMMANDS, "bythebook-command") as pool:
            try:
                executions = [pool.submit(job) for job in jobs]
                while wait(executions, _LOOK_SECONDS).not_done:
                    if must_end():
                        cancel.set()
            except BaseException:  # Ctrl-C: end the commands, and let each record that it was ended
                cancel.set()
                raise
        for done in executions:
            done.result()

    def survivors(self, commands: Mapping[str, Iterable[StepRef]]) -> dict[str, list[int]]:
        """For each step, the processes that its interrupted commands left alive."""
        return {
            step: [pid for ref in refs for pid in self._processes_of(ref)]
            for step, refs in commands.items()
        }

    def has_left(self, lease: Lease) -> bool:
        return lease.id in self.deserted or self.processes().is_dead(lease.process)

    def is_dead(self, witness: str) -> bool:
        return self.processes().is_dead(witness.partition(" ")[2])

    def _processes_of(self, command: StepRef) -> list[int]:
        return self.processes().with_variable(orders.MARK, orders.mark_of(command))


def commands_off(why: str) -> Refused:
    return Refused(
        "commands_off",
        f"This needs a command to be run, and {why}. If the step has a check, run the command "
        "yourself and close the step. If not, ask an operator to waive it.",
    )
