"""What every command shares: its options, its engine, its output and its exit codes."""

import os
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, wraps
from typing import Any

import click

from bythebook import wiring
from bythebook.adapters import locations
from bythebook.adapters.cli import options
from bythebook.adapters.cli.terminal import as_json, drop_unread, say, write
from bythebook.adapters.extras import MissingExtra
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.lazy import cached_property
from bythebook.engine import Engine
from bythebook.projections.views import Run
from bythebook.session import Session

DEFAULT_SESSION = "terminal"


class Exit(IntEnum):
    DONE = 0
    REFUSED = 1
    HELD = 3
    STORE_UNAVAILABLE = 4
    BUSY = 5


Body = Callable[..., Exit | None]

_EXITS = {"held": Exit.HELD, "busy": Exit.BUSY}


def exit_for(code: str | None) -> Exit:
    if code in ("store_unavailable", "broken_chain"):
        return Exit.STORE_UNAVAILABLE
    return Exit.DONE if code is None else _EXITS.get(code, Exit.REFUSED)


@dataclass
class Invocation:
    db: str | None
    as_json: bool
    user: str | None
    session_id: str | None

    @cached_property
    def engine(self) -> Engine:
        return self.open_engine()

    def open_engine(self, channel: str = "cli", **given: Any) -> Engine:
        """It is closed when the command ends."""
        engine = Engine(self.db, user=self.user, channel=channel, **given)
        context = click.get_current_context()
        if locations.is_missing(self.store) and not self.as_json:
            context.call_on_close(partial(_note_if_made, self.store))
        return context.with_resource(engine)

    @property
    def store(self) -> str:
        return locations.default_store() if self.db is None else self.db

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


_session_option = click.option(
    "--session", envvar="BYTHEBOOK_SESSION", help="The session to act in [$BYTHEBOOK_SESSION]."
)
_with_shared_options = options.together(
    click.option("--json", "as_json", is_flag=True, help="Print JSON."),
    click.option("--user", help="Who is acting [$BYTHEBOOK_USER, or the login name]."),
    options.file("--db", "A file, a postgresql:// URL or a server's URL [$BYTHEBOOK_DB].", "DB"),
)


class _Command(click.Command):
    examples: tuple[str, ...]

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Examples"):
            for example in self.examples:
                formatter.write(f"  bythebook {example}\n")

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if type(error) is click.UsageError and "unexpected extra" in error.message:
                ctx.fail(f"{error.message}. Put a name or a note of several words in quotes.")
            raise


def command(*examples: str, in_session: bool = False) -> Callable[[Body], click.Command]:
    """Makes a command of a function that takes an `Invocation`, then its own parameters.

    Its help ends with the examples. A test parses each, so none can go stale.
    """

    def decorate(function: Body) -> click.Command:
        @wraps(function)
        def invoke(db: str | None, as_json: bool, user: str | None, **given: Any) -> None:
            before = click.get_current_context().find_root().params  # given before the command
            session = given.pop("session") if in_session else None
            db = before.get("db") if db is None else db
            cli = Invocation(db, as_json or before.get("as_json", False), user, session)
            click.get_current_context().find_root().call_on_close(drop_unread)
            sys.exit(_reporting_errors(cli, lambda: function(cli, **given)))

        made = click.command(function.__name__.replace("_", "-"), _Command)(invoke)
        made.examples = examples
        _with_shared_options(_session_option(made) if in_session else made)
        return made

    return decorate


def require_store(db: str) -> None:
    """Opening a mistyped path would make an empty store, and report that all is well with it."""
    if locations.is_missing(db):
        raise Refused("not_found", f"There is no store at {db!r}. Check the path.")


def _reporting_errors(cli: Invocation, act: Callable[[], Exit | None]) -> int:
    try:
        return int(act() or Exit.DONE)
    except (Refused, StoreUnavailable, MissingExtra) as error:
        cli.show({"ok": False, "code": error.code, "text": str(error)})
        say(str(error), err=True, fg="red")
        for line in _advice(error.code, click.get_current_context(), cli):
            say(line, err=True)
        return int(exit_for(error.code))


_NOT_HERE = ("not_found", "no_such_run", "no_such_hold", "no_such_proposal")


def _advice(code: str, ctx: click.Context, cli: Invocation) -> Iterator[str]:
    """The engine words a refusal for every host. This adds what to type at a terminal."""
    if code in ("validation_required", "report_required", "reason_required"):
        notes = (param.opts[0] for param in ctx.command.params if "-m" in param.opts)
        yield from (f"Give it with {flag} '...'" for flag in notes)
    if code == "invalid_parameter" and ctx.params.get("params") == {}:
        yield "Give each with --param NAME=VALUE"
    if code == "no_run" and ctx.info_name in ("cancel", "fail"):
        yield f"For a run in another session: bythebook {ctx.info_name} RUN"
    name = ctx.params.get("name") or ""
    if code == "not_found" and os.path.isfile(name):  # noqa: PTH113  (Path raises on a long name)
        yield f"That is a file. First: bythebook add {shlex.quote(name)}"
    elif code in _NOT_HERE and cli.db is None and not os.environ.get("BYTHEBOOK_DB"):
        # It is found by the working folder, which is easily forgotten.
        yield from () if locations.is_missing(cli.store) else [f"The store is {cli.store}"]
