"""The commands that go on serving, and the tokens that a server's callers hold."""

import asyncio
import base64
import logging
import os
import re
import shlex
import signal
import sys
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import click
import structlog

from bythebook.adapters import locations
from bythebook.adapters.cli import options, render, signals
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.cli.executor import DEFAULT_QUEUE
from bythebook.adapters.cli.terminal import say
from bythebook.adapters.demo.story import OPERATOR, Story
from bythebook.adapters.extras import needs
from bythebook.adapters.server.settings import Provider, Settings
from bythebook.domain import limits
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import LIFE, Role, Token
from bythebook.engine import Engine

_PORT = click.IntRange(0, 65535)
_HOST = r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?"


def _origin(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(rf"https?://{_HOST}/?", url):
        raise click.BadParameter("write it as https://host or https://host:port, with no path")
    return url and url.rstrip("/")


def _receivers(_: click.Context, __: click.Parameter, urls: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(rf"https?://(\S+@)?{_HOST}([/?][!-~]*)?", url) for url in urls):
        raise click.BadParameter("write it as https://host/path")
    return urls


def _issuer(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    """Its keys come from there, so only one on this machine can do without TLS."""
    if url is not None and not re.match(
        r"https://\w|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)", url
    ):
        raise click.BadParameter("write it as https://host or https://host/path")
    return url


def _grants(_: object, __: object, given: tuple[str, ...]) -> tuple[tuple[Role, str], ...]:
    pairs = [each.partition("=") for each in given]
    if not all(role in tuple(Role) and who for role, _, who in pairs):
        raise click.BadParameter(f"write it as operator=@admins. The roles: {', '.join(Role)}")
    return tuple((Role(role), who) for role, _, who in pairs)


def _webhook_key() -> bytes:
    """It leaves the environment, which the protocols' commands inherit."""
    secret = os.environ.pop("BYTHEBOOK_WEBHOOK_SECRET", "").strip()
    with suppress(ValueError):
        if len(key := base64.b64decode(secret.removeprefix("whsec_"), validate=True)) >= 24:
            return key
    raise Refused(
        "secret_missing",
        "Webhooks are signed with $BYTHEBOOK_WEBHOOK_SECRET: at least 24 random bytes in base64. "
        'Make one with: echo "whsec_$(openssl rand -base64 32)"',
    )


def _guarded(_: object, __: object, given: tuple[str, ...]) -> dict[str, tuple[list[str], str]]:
    """Each token leaves the environment, where a step's command could read it."""
    guarded = {}
    for name, _, target in (each.partition("=") for each in given):
        if not (re.fullmatch(r"[\w-]+", name, re.ASCII) and target.strip()) or name in guarded:
            raise click.BadParameter("Write NAME=URL or NAME=COMMAND, with each name once.")
        variable = f"BYTHEBOOK_GUARD_TOKEN_{name.upper().replace('-', '_')}"
        guarded[name] = shlex.split(target), os.environ.pop(variable, "")
    return guarded


@command("serve", "serve --url https://runs.example.com --four-eyes")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8750, show_default=True, type=_PORT, help="With 0, a free one.")
@click.option("--url", callback=_origin, help="Where people reach it, as behind a proxy.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A further name to answer to.")
@click.option("--four-eyes", is_flag=True, help="Whoever proposed or started cannot approve.")
@click.option(
    "--allow-commands",
    "commands_in",
    type=click.Path(exists=True, file_okay=False, resolve_path=True),
    is_flag=False,
    flag_value=".",
    metavar="[FOLDER]",
    help="Run protocols' commands and checks on this machine, in FOLDER or here.",
)
@click.option(
    "--webhook",
    "webhooks",
    multiple=True,
    callback=_receivers,
    envvar="BYTHEBOOK_WEBHOOKS",
    metavar="URL",
    help="Where to post when a hold opens or a run closes [$BYTHEBOOK_WEBHOOKS].",
)
@click.option(
    "--notify",
    multiple=True,
    envvar="BYTHEBOOK_NOTIFY",
    metavar="URL",
    help="Where to tell people of holds and failures, as an Apprise URL [$BYTHEBOOK_NOTIFY].",
)
@click.option(
    "--guard",
    "guarded",
    multiple=True,
    callback=_guarded,
    metavar="NAME=URL",
    help="An MCP server to guard at /mcp/NAME, with its token in $BYTHEBOOK_GUARD_TOKEN_NAME.",
)
@click.option(
    "--oidc", callback=_issuer, metavar="ISSUER", help="Sign people in by OpenID Connect."
)
@click.option(
    "--oidc-client",
    default=Provider.client_id,
    show_default=True,
    help="Its id there. The secret is $BYTHEBOOK_OIDC_SECRET.",
)
@click.option(
    "--oidc-role",
    multiple=True,
    callback=_grants,
    metavar="ROLE=WHO",
    help="Gives a role to a name, a @group or *. With none, the claim `roles` does.",
)
@click.option(
    "--oidc-name",
    default=Provider.name_claim,
    show_default=True,
    help="The claim that names a person.",
)
@click.option(
    "--oidc-groups",
    default=Provider.groups_claim,
    show_default=True,
    help="The claim that lists groups.",
)
def serve(cli: Invocation, host: str, port: int, allow_host: tuple[str, ...], **given: Any) -> None:
    """Serve the API, MCP and the web pages."""
    key = _webhook_key() if given["webhooks"] else b""
    issuer, secret = given.pop("oidc"), os.environ.pop("BYTHEBOOK_OIDC_SECRET", "").strip()
    client_id, grants, *claims = (
        given.pop(f"oidc_{n}") for n in ("client", "role", "name", "groups")
    )
    given["provider"] = issuer and Provider(issuer, client_id, secret, grants, *claims)
    cli.engine.tokens.list()  # a store that cannot be reached is reported now
    for command_or_url, token in given["guarded"].values():  # and so is a guarded server
        from bythebook.adapters.hosts.mcp.upstream import check

        check(command_or_url, token)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    _serve(cli, cli.engine, host, port, other_hosts=(*allow_host, host), webhook_key=key, **given)


def _serve(
    cli: Invocation, engine: Engine, host: str, port: int, *remarks: str, **given: Any
) -> None:
    """The link signs a browser in as whoever gave the command, who can read the store anyway."""
    with needs("server"):
        from bythebook.adapters.app import create_app
        from bythebook.adapters.server import serving
        from bythebook.adapters.web import site

    person = locations.default_user() if cli.user is None else cli.user
    with serving.listen(host, port) as listener:
        url = given.pop("url", None) or serving.url_of(listener)
        app = create_app(engine, Settings(url, **given))
        link = site.sign_in_link(app, person, cli.store)
        lines = [f"Serving on {url}", f"Sign in as {person}, once and within the hour: {link}"]
        announce = partial(cli.show, {"url": url, "sign_in": link}, *remarks, *lines)
        server = serving.Server(app, announce)
        # Uvicorn knows nothing of SIGHUP, and raises any signal again once it has stopped.
        signals.handle(server.handle_exit, *signals.ENDINGS)
        with suppress(KeyboardInterrupt):
            server.run([listener])


@command(
    "token create --role agent --name ana --checks",
    "token create --role agent --name ci --commands",
)
@click.option(
    "--role",
    required=True,
    type=click.Choice([role.value for role in Role]),
    help="What it may do.",
)
@click.option("--name", required=True, help="The person that it acts as, in the log.")
@click.option("--checks", is_flag=True, help="Let its holder run checks and report the results.")
@click.option("--commands", is_flag=True, help="Let it also run protocols' commands, as in CI.")
@click.option("--label", default="", help="What it is for, such as a machine's name.")
@click.option(
    "--expires",
    default=f"{LIFE.days}d",
    show_default=True,
    type=lambda text: None if text == "never" else options.age(text),
    metavar="AGE",
    help="How long it lives, such as 12h or 30d, or never.",
)
def create(
    cli: Invocation, role: str, name: str, checks: bool, commands: bool, **more: Any
) -> None:
    """Make a token. Its secret is printed once, and is not stored."""
    secret, made = cli.engine.tokens.create(
        name, role, reports_checks=checks, runs_commands=commands, **more
    )
    cli.show({"token": secret, **_data(made)}, secret)


@command("token list")
def list_tokens(cli: Invocation) -> None:
    """List the tokens, oldest first."""
    found = cli.engine.tokens.list()
    lines = list(map(_line, found)) or ["There are no tokens. `bythebook token create` makes one."]
    cli.show(list(map(_data, found)), *lines)


@command("token revoke 7c41d2e0")
@click.argument("token_id", metavar="ID")
def revoke(cli: Invocation, token_id: str) -> None:
    """End the token with this ID, at once and on every server."""
    revoked = cli.engine.tokens.revoke(token_id)
    cli.show(_data(revoked), _line(revoked))


token = click.Group(
    "token",
    {"create": create, "list": list_tokens, "revoke": revoke},
    help="Make, list and revoke the server's tokens. These need the database itself.",
)


def _data(token: Token) -> dict[str, Any]:
    fields = token._asdict()
    del fields["digest"]
    return {"id": token.id, "name": fields.pop("person"), **fields}


def _line(token: Token) -> str:
    facts = [
        token.role,
        "reports checks" if token.reports_checks else "",
        "runs commands" if token.runs_commands else "",
        token.label,
        f"made {render.when(token.created_at)}",
        f"ends {render.when(token.expires_at)}" if token.expires_at else "",
        f"revoked {render.when(token.revoked_at)}" if token.revoked_at else "",
    ]
    return f"{token.id[:8]}  {token.person}: {', '.join(filter(None, facts))}"


_PREFIX = "bythebook-demo-"
_MADE_UP = "The team and its work are made up, and no command is really run."


@command("demo --serve")
@click.option("--serve", is_flag=True, help="Show it in the web pages, and remove it afterwards.")
@click.option("--port", default=0, type=_PORT, help="By default, a free one.")
def demo(cli: Invocation, serve: bool, port: int) -> None:
    """Fill a scratch store with a month of made-up runs. Your own store is not touched."""
    if cli.db is not None:
        raise click.UsageError("The demo makes a store of its own, so it takes no --db.")
    if serve:
        with TemporaryDirectory(prefix=_PREFIX) as folder:
            cli.db, cli.user = f"{folder}/demo.db", cli.user or OPERATOR
            with (story := Story(Path(cli.db))).engine as engine, story.going_on():
                _serve(cli, engine, "127.0.0.1", port, f"{_MADE_UP} Ctrl-C ends it.")
        return
    Story(db := Path(mkdtemp(prefix=_PREFIX), "demo.db")).engine.close()
    look = f"Look at it with: bythebook runs --db {shlex.quote(str(db))}"
    cli.show({"db": str(db)}, _MADE_UP, look, "For the web pages: bythebook demo --serve")


@command("worker --queue nightly --slots 2")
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
        stops = count()

        def stop() -> None:
            now = next(stops) > 0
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
