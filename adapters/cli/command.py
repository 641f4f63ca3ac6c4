"""What every command shares: its options, its engine, its output and its exit codes."""

import json
import os
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property, wraps
from typing import Any

import click
from pydantic_core import to_jsonable_python

from bythebook.adapters.extras import MissingExtra
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import printable
from bythebook.engine import Engine
from bythebook.sessions.session import Session

DEFAULT_SESSION = "terminal"


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    HELD = 3
    STORE_UNAVAILABLE = 4
    BUSY = 5


_EXITS = {"held": Exit.HELD, "busy": Exit.BUSY}


def exit_for(code: str | None) -> Exit:
    if code in ("store_unavailable", "broken_chain"):
        return Exit.STORE_UNAVAILABLE
    return Exit.DONE if code is None else _EXITS.get(code, Exit.REFUSED)


class Invocation:
    def __init__(
        self, db: str | None, as_json: bool, user: str | None, session_id: str | None
    ) -> None:
        self.db = db
        self.as_json = as_json
        self.user = user
        self.session_id = session_id

    @cached_property
    def engine(self) -> Engine:
        return self.open_engine()

    def open_engine(self, channel: str = "cli", **options: Any) -> Engine:
        """It is closed when the command ends."""
        engine = Engine(self.db, user=self.user, channel=channel, **options)
        return click.get_current_context().with_resource(engine)

    @property
    def session(self) -> Session:
        return self.engine.session(DEFAULT_SESSION if self.session_id is None else self.session_id)

    def show(self, data: object, *lines: str) -> None:
        """The command's result: `data` with --json, and otherwise the lines."""
        if self.as_json:
            click.echo(as_json(data))
        else:
            for line in lines:
                say(line)


def say(text: str, *, err: bool = False, nl: bool = True, **style: Any) -> None:
    """Whatever is printed passes here, so that users' text cannot drive the terminal (I12)."""
    safe = printable(text)
    styled = click.style(safe, **style) if style and not os.environ.get("NO_COLOR") else safe
    click.echo(styled, err=err, nl=nl)


def as_json(data: object, indent: int | None = 2) -> str:
    """Non-ASCII text stays as it is (C16), except for what a terminal would act on."""
    text = json.dumps(to_jsonable_python(data), ensure_ascii=False, indent=indent)
    return text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})


def command(*, in_session: bool = False) -> Callable[[Callable[..., Exit | None]], click.Command]:
    """Makes a command of a function that takes an `Invocation`, then its own parameters."""

    def decorate(function: Callable[..., Exit | None]) -> click.Command:
        @wraps(function)
        def invoke(db: str | None, as_json: bool, user: str | None, **given: Any) -> None:
            before = click.get_current_context().find_root().params  # given before the command
            session = given.pop("session") if in_session else None
            db = before.get("db") if db is None else db
            cli = Invocation(db, as_json or before.get("as_json", False), user, session)
            sys.exit(_reporting_errors(cli, lambda: function(cli, **given)))

        made = click.command(function.__name__.replace("_", "-"))(invoke)
        made.params += [_session_option()] if in_session else []
        made.params += [
            click.Option(["--db"], help="A file or a postgresql:// URL [$BYTHEBOOK_DB]."),
            click.Option(["--user"], help="Who is acting [$BYTHEBOOK_USER, or the login name]."),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
        ]
        return made

    return decorate


def _pairs(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = [each.partition("=") for each in given]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write it as name=value")
    values = {name: value for name, _, value in pairs}
    if len(values) < len(pairs):
        raise click.BadParameter("give each parameter once")
    return values


params_option = click.option(
    "--param",
    "-p",
    "params",
    multiple=True,
    callback=_pairs,
    metavar="NAME=VALUE",
    help="A parameter of the protocol. Repeat it for each.",
)
from_option = click.option(
    "--from", "from_run", metavar="RUN", help="Carry over the done steps of a run that failed."
)


def _session_option() -> click.Option:
    text = "The session to act in [$BYTHEBOOK_SESSION]."
    return click.Option(["--session"], envvar="BYTHEBOOK_SESSION", help=text)


def _reporting_errors(cli: Invocation, act: Callable[[], Exit | None]) -> int:
    try:
        return int(act() or Exit.DONE)
    except (Refused, StoreUnavailable, MissingExtra) as error:
        cli.show({"ok": False, "code": error.code, "text": str(error)})
        say(str(error), err=True, fg="red")
        return int(exit_for(error.code))
