"""`demo`: a scratch store with something in it."""

import shlex
import signal
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import click

from bythebook.adapters.cli.command import (
    Invocation,
    command,
)
from bythebook.adapters.demo.story import OPERATOR, Story
from bythebook.adapters.extras import needs

_PREFIX = "bythebook-demo-"
_MADE_UP = "The team and its work are made up, and no command is really run."


@command()
@click.option("--serve", is_flag=True, help="Show it in the web pages, and remove it afterwards.")
@click.option("--port", default=0, type=click.IntRange(0, 65535), help="By default, a free one.")
def demo(cli: Invocation, serve: bool, port: int) -> None:
    """Fill a scratch store with a month of made-up runs. Your own store is not touched."""
    if cli.db is not None:
        raise click.UsageError("The demo makes a store of its own, so it takes no --db.")
    if serve:
        _serve(cli, port)
        return
    db = Path(mkdtemp(prefix=_PREFIX)) / "demo.db"
    with Story(db) as story:
        story.tell()
    look = f"Look at it with: bythebook runs --db {shlex.quote(str(db))}"
    cli.show({"db": str(db)}, _MADE_UP, look, "For the web pages: bythebook demo --serve")


def _serve(cli: Invocation, port: int) -> None:
    with needs("server"):
        from bythebook.adapters.cli.announcing import serve_until_stopped
        from bythebook.adapters.server import serving
        from bythebook.adapters.server.app import create_app
        from bythebook.adapters.server.settings import Settings

    cli.user = cli.user or OPERATOR
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the folder is removed
    with (
        serving.listen("127.0.0.1", port) as listener,
        TemporaryDirectory(prefix=_PREFIX) as folder,
        Story(db := Path(folder) / "demo.db") as story,
    ):
        cli.db = str(db)
        story.tell()
        app = create_app(story.engine, Settings(serving.url_of(listener)))
        with story.going_on():
            serve_until_stopped(cli, app, listener, f"{_MADE_UP} Ctrl-C ends it.")
