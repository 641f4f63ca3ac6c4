"""Arguments and options that several commands take, so that each has one name everywhere."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bythebook.adapters.cli import completion

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    parts = [each.partition("=") for each in given]
    if not all(equals for _, equals, _ in parts):
        raise click.BadParameter("write it as name=value")
    values = {name: value for name, _, value in parts}
    if len(values) < len(parts):
        raise click.BadParameter("give each name once")
    return values


def pairs_option(*names: str, text: str) -> Decorator:
    text = f"{text} Repeat it for each."
    return click.option(*names, multiple=True, callback=_pairs, metavar="NAME=VALUE", help=text)


def _position_or_id(_: click.Context, __: click.Parameter, given: str) -> int | str:
    return given if given[:1].isalpha() else click.INT(given)


index_argument = click.argument("index", callback=_position_or_id)
outputs_option = pairs_option("--output", "outputs", text="A value that the step gives.")
requested_by_option = click.option(
    "--requested-by", metavar="PERSON", help="Who asked for this run, if a job starts it."
)
params_option = pairs_option("--param", "-p", "params", text="A parameter of the protocol.")
from_option = click.option(
    "--from",
    "from_run",
    metavar="RUN",
    help="Carry over the done steps of a run that failed.",
    shell_complete=completion.runs,
)
protocol_argument = click.argument("name", shell_complete=completion.protocols)
run_argument = click.argument("run_id", metavar="RUN", shell_complete=completion.runs)
optional_run_argument = click.argument(
    "run_id", metavar="[RUN]", required=False, shell_complete=completion.runs
)


def of_option(default: str) -> Decorator:
    text = f"Whose session it is; by default, {default}."
    return click.option("--of", "owner", metavar="USER", help=text)


def file_option(name: str, text: str, metavar: str = "FILE") -> Decorator:
    return click.option(name, metavar=metavar, shell_complete=completion.files, help=text)


def out_option(text: str, required: bool = False) -> Decorator:
    path = click.Path(path_type=Path, readable=False)
    return click.option("--out", "-o", type=path, metavar="FILE", required=required, help=text)
