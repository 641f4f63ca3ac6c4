"""The auditor's commands."""

import click

from bythebook.adapters.cli import render
from bythebook.adapters.cli.command import Invocation, command


@command()
@click.option("--limit", default=20)
def runs(cli: Invocation, limit: int) -> None:
    """List runs, newest first."""
    found = cli.engine.runs(limit)
    cli.show(found, *map(render.headline, found))
