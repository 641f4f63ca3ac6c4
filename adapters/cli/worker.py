"""`worker`: drives the runs of a Temporal queue."""

import asyncio
import signal
import sys
from itertools import count

import click
import structlog

from bythebook.adapters.cli.command import (
    Invocation,
    command,
)
from bythebook.adapters.cli.temporal import DEFAULT_QUEUE
from bythebook.adapters.cli.terminal import say
from bythebook.domain import limits


@command()
@click.option("--queue", default=DEFAULT_QUEUE, show_default=True, help="Temporal's task queue.")
@click.option(
    "--slots",
    default=8,
    show_default=True,
    type=click.IntRange(1, 1000),
    help="How many runs to drive at once. A held run takes no slot.",
)
def worker(cli: Invocation, queue: str, slots: int) -> None:
    """Drive the runs that `run --temporal` queues, until stopped.

    Ctrl-C or SIGTERM lets the steps in hand finish, and gives their runs back to the queue. A
    second one ends those steps, which holds their runs. $TEMPORAL_ADDRESS names the server.
    """
    from bythebook.adapters.temporal import Worker, connection

    async def work() -> None:
        working = Worker(engine, await connection.connect(), queue=queue, slots=slots)
        signals = count()

        def stop() -> None:
            now = next(signals) > 0
            working.stop(now=now)
            say("Ending the steps in hand." if now else "Finishing the steps in hand.", err=True)

        for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(ending) is not signal.SIG_IGN:  # as under nohup
                asyncio.get_running_loop().add_signal_handler(ending, stop)
        cli.show({"queue": queue}, f"Working on the queue {queue}")
        await working.run()

    limits.name(queue, "queue")
    engine = cli.open_engine(channel="temporal")
    engine.roles()  # a store that cannot be reached is reported now
    _log_to_stderr(cli.as_json)
    asyncio.run(work())


def _log_to_stderr(as_json: bool) -> None:
    processors = structlog.processors
    plain = processors.LogfmtRenderer(key_order=["timestamp", "level", "event"])
    render = processors.JSONRenderer() if as_json else plain
    structlog.configure(
        [processors.add_log_level, processors.TimeStamper("iso"), render],
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
