"""The commands that hand events on to other systems: feed and spans."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click

from bythebook.adapters.cli import completion
from bythebook.adapters.cli.audit_output import POLL_SECONDS, json_line
from bythebook.adapters.cli.command import (
    Invocation,
    command,
)
from bythebook.adapters.cli.terminal import nobody_reads, say, write
from bythebook.adapters.files import explaining_errors, read_bytes, replacing
from bythebook.audit.feed import FeedPage

_follow_option = click.option("--follow", "-f", is_flag=True, help="Keep waiting for more.")


@command()
@click.option("--after", metavar="CURSOR", help="That of the last event that you have.")
@_follow_option
def feed(cli: Invocation, after: str | None, follow: bool) -> None:
    """Print every event, oldest first, as a line of JSON that holds its cursor."""
    for page in _pages(cli, after, follow, until=nobody_reads):
        for event in page.items:
            write(json_line(event))


@command()
@click.option(
    "--cursor-file",
    type=Path,
    required=True,
    metavar="FILE",
    shell_complete=completion.files,
    help="Notes what was sent.",
)
@_follow_option
def spans(cli: Invocation, cursor_file: Path, follow: bool) -> None:
    """Send each run that has ended, as a trace, to $OTEL_EXPORTER_OTLP_ENDPOINT over HTTP."""
    from bythebook.adapters import telemetry

    with explaining_errors():
        saved = read_bytes(cursor_file) if cursor_file.exists() else b""
    cursor = saved.decode(errors="replace").strip()
    sent = 0
    with telemetry.otlp_exporter() as exporter:
        for page in _pages(cli, cursor or None, follow):
            sent += telemetry.send_traces(cli.engine, page.items, exporter)
            with explaining_errors(), replacing(cursor_file) as file:
                file.write(page.cursor.encode())
    cli.show({"runs": sent}, f"Runs sent: {sent:,}")


def _pages(
    cli: Invocation, cursor: str | None, follow: bool, until: Callable[[], bool] = lambda: False
) -> Iterator[FeedPage]:
    while not until():
        page = cli.engine.audit.feed(cursor)
        cursor = page.cursor
        if page.items:
            yield page
        elif follow:
            time.sleep(POLL_SECONDS)
        else:
            if page.held_back:
                say("Later events wait for a transaction that is open on the server.", err=True)
            return
