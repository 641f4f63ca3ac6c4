"""The catalog's commands."""

from pathlib import Path

import click

from bythebook.adapters import formats
from bythebook.adapters.cli.command import Invocation, command


@command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(path_type=Path))
def add(cli: Invocation, paths: tuple[Path, ...]) -> None:
    """Add the documents at PATHS. Unchanged content makes no new version."""
    documents = [formats.read_file(path).document for path in paths]
    entries = [cli.engine.catalog.add(document) for document in documents]
    data = [{"id": entry.id, "name": entry.name, "version": entry.version} for entry in entries]
    cli.show(data, *(f"{entry.name} version {entry.version}" for entry in entries))
