"""What every command shares: its options, its engine, its output and its exit codes."""

import sys
from collections.abc import Callable
from enum import IntEnum
from functools import cached_property, partial, wraps
from typing import Any

import click

from bythebook import wiring
from bythebook.adapters import locations
from bythebook.adapters.cli import advice, completion
from bythebook.adapters.cli.examples import EXAMPLES
from bythebook.adapters.cli.terminal import as_json, drop_unread, say, write
from bythebook.adapters.extras import MissingExtra
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.engine import Engine
from bythebook.projections.views import Run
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
        context = click.get_current_context()
        db = locations.default_store() if self.db is None else self.db
        if locations.is_missing(db) and not self.as_json:
            context.call_on_close(partial(_note_if_made, db))
        return context.with_resource(engine)

    @property
    def on_a_server(self) -> bool:
        return wiring.is_server(self.db)

    @property
    def session(self) -> Session:
        return self.engine.session(DEFAULT_SESSION if self.session_id is None else self.session_id)

    def open_run(self, run_id: str) -> Run:
        run = self.engine.run(run_id)
        if run.status != "running":
            raise Refused("run_closed", f"Run {run.id[:8]} has ended, and its record is final.")
        return run

    def show(self, data: object, *lines: str) -> None:
        """The command's result: `data` with --json, and otherwise the lines."""
        if self.as_json:
            write(as_json(data))
        else:
            for line in lines:
                say(line)


def _note_if_made(db: str) -> None:
    """Otherwise a mistyped --db would pass for a store in which nothing has happened."""
    if not locations.is_missing(db):
        say(f"Made a new store: {db}", err=True)


class _Command(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in EXAMPLES[ctx.command_path.partition(" ")[2]]:
                formatter.write(f"  bythebook {example}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if type(error) is click.UsageError and "unexpected extra" in error.message:
                ctx.fail(f"{error.message}. Put a name or a note of several words in quotes.")
            raise


def command(*, in_session: bool = False) -> Callable[[Callable[..., Exit | None]], click.Command]:
    """Makes a command of a function that takes an `Invocation`, then its own parameters."""

    def decorate(function: Callable[..., Exit | None]) -> click.Command:
        @wraps(function)
        def invoke(db: str | None, as_json: bool, user: str | None, **given: Any) -> None:
            before = click.get_current_context().find_root().params  # given before the command
            session = given.pop("session") if in_session else None
            db = before.get("db") if db is None else db
            cli = Invocation(db, as_json or before.get("as_json", False), user, session)
            click.get_current_context().find_root().call_on_close(drop_unread)
            sys.exit(_reporting_errors(cli, lambda: function(cli, **given)))

        made = click.command(function.__name__.replace("_", "-"), _Command)(invoke)
        made.params += [_session_option()] if in_session else []
        made.params += [
            click.Option(
                ["--db"],
                metavar="DB",
                help="A file, a postgresql:// URL or a server's URL [$BYTHEBOOK_DB].",
                shell_complete=completion.files,
            ),
            click.Option(["--user"], help="Who is acting [$BYTHEBOOK_USER, or the login name]."),
            click.Option(["--json", "as_json"], is_flag=True, help="Print JSON."),
        ]
        return made

    return decorate


def require_store(db: str | None) -> None:
    """Opening a mistyped path would make an empty store, and report that all is well with it."""
    db = locations.default_store() if db is None else db
    if locations.is_missing(db):
        raise Refused("not_found", f"There is no store at {db!r}. Check the path.")


def _session_option() -> click.Option:
    text = "The session to act in [$BYTHEBOOK_SESSION]."
    return click.Option(["--session"], envvar="BYTHEBOOK_SESSION", help=text)


def _reporting_errors(cli: Invocation, act: Callable[[], Exit | None]) -> int:
    try:
        return int(act() or Exit.DONE)
    except (Refused, StoreUnavailable, MissingExtra) as error:
        cli.show({"ok": False, "code": error.code, "text": str(error)})
        say(str(error), err=True, fg="red")
        for line in advice.on(error.code, click.get_current_context(), cli.db):
            say(line, err=True)
        return int(exit_for(error.code))
