"""The workflow that stands for a run: it asks for a turn, and sleeps until the next is of use.

It knows nothing of steps, and decides nothing. Its history holds the run's id and a code for each
turn, and no text.
"""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy

DEFAULT_QUEUE = "bythebook"
WORKFLOW, TURN, WAKE = "bythebook.run", "bythebook.turn", "wake"
ID_PREFIX = "bythebook-run-"

# How a turn comes out. Any other code is that of a refusal, such as no_such_run.
ENDED, HELD, PAUSED, WAITING = "ended", "held", "paused", "waiting"

_TURNS_PER_HISTORY = 50
_LONGEST_SLEEP_SECONDS = 600.0
_NO_LIMIT = timedelta(days=3650)  # a step's timeout is the protocol's to set
# A retry is only another turn. Whether a command runs again is decided from the store.
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=15))


@dataclass(frozen=True)
class Order:
    run_id: str
    silence_seconds: float = 20  # after which a worker is taken for dead
    sleep_seconds: float = 15  # before a turn that nothing asked for; it doubles with each


@dataclass(frozen=True)
class Turn:
    outcome: str
    due_in: float | None = None  # seconds until the run moves by the clock alone


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    def __init__(self) -> None:
        self._woken = False
        self._outcome: str | None = None

    @workflow.run
    async def run(self, order: Order) -> None:
        sleep = order.sleep_seconds
        for _ in range(_TURNS_PER_HISTORY):
            self._woken, self._outcome = False, None
            turn: Turn = await workflow.execute_activity(
                TURN,
                order.run_id,
                result_type=Turn,
                start_to_close_timeout=_NO_LIMIT,
                heartbeat_timeout=timedelta(seconds=order.silence_seconds),
                retry_policy=_RETRIES,
            )
            if turn.outcome == ENDED:
                return
            if turn.outcome != PAUSED:
                self._outcome, timer = turn.outcome, min(sleep, turn.due_in or sleep)
                with suppress(TimeoutError):  # so a wake-up that is lost only delays the run
                    await workflow.wait_condition(lambda: self._woken, timeout=timer)
            sleep = order.sleep_seconds if self._woken else min(2 * sleep, _LONGEST_SLEEP_SECONDS)
        workflow.continue_as_new(order)

    @workflow.signal(name=WAKE)
    def wake(self) -> None:
        self._woken = True

    @workflow.query
    def asleep_on(self) -> str | None:
        """How the last turn came out, unless another is due or under way."""
        return None if self._woken else self._outcome


async def submit(client: Client, run_id: str, *, queue: str = DEFAULT_QUEUE) -> None:
    """Gives a started run to the queue's workers. If they already have it, it is woken."""
    await send(client, Order(run_id), queue)


async def send(client: Client, order: Order, queue: str) -> None:
    await client.start_workflow(
        RunWorkflow.run, order, id=ID_PREFIX + order.run_id, task_queue=queue, start_signal=WAKE
    )
