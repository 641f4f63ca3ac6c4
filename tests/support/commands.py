import click

from bythebook.adapters.cli.root import bythebook


def commands(group=bythebook, path=()):
    """Every command of the command line, with the words that name it."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command
