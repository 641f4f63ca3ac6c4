"""`serve`, and the tokens that its callers hold."""

import base64
import logging
import os
import re
from contextlib import suppress
from typing import Any

import click

from bythebook.adapters.cli import render
from bythebook.adapters.cli.command import (
    Invocation,
    command,
)
from bythebook.adapters.extras import needs
from bythebook.adapters.server.settings import Settings
from bythebook.domain.errors import Refused
from bythebook.domain.tokens import Role, Token

_HOST = r"([\w.-]+|\[[\da-fA-F:]+\])(:\d{1,5})?"


def _origin(_: click.Context, __: click.Parameter, url: str | None) -> str | None:
    if url is not None and not re.fullmatch(rf"https?://{_HOST}/?", url):
        raise click.BadParameter("write it as https://host or https://host:port, with no path")
    return url and url.rstrip("/")


def _receivers(_: click.Context, __: click.Parameter, urls: tuple[str, ...]) -> tuple[str, ...]:
    if not all(re.fullmatch(rf"https?://(\S+@)?{_HOST}([/?][!-~]*)?", url) for url in urls):
        raise click.BadParameter("write it as https://host/path")
    return urls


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


@command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=8750,
    show_default=True,
    type=click.IntRange(0, 65535),
    help="With 0, a free one.",
)
@click.option("--url", callback=_origin, help="Where people reach it, as behind a proxy.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A further name to answer to.")
@click.option("--four-eyes", is_flag=True, help="Whoever proposed or started cannot approve.")
@click.option(
    "--allow-commands",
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
def serve(
    cli: Invocation,
    host: str,
    port: int,
    url: str | None,
    allow_host: tuple[str, ...],
    four_eyes: bool,
    allow_commands: str | None,
    webhooks: tuple[str, ...],
    notify: tuple[str, ...],
) -> None:
    """Serve the API, MCP and the web pages."""
    with needs("server"):
        from bythebook.adapters.cli.announcing import serve_until_stopped
        from bythebook.adapters.server import serving
        from bythebook.adapters.server.app import create_app

    key = _webhook_key() if webhooks else b""
    cli.engine.tokens.list()  # a store that cannot be reached is reported now
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    with serving.listen(host, port) as socket:
        own = serving.url_of(socket)
        settings = Settings(
            url or own, (*allow_host, host), four_eyes, allow_commands, webhooks, key, notify
        )
        app = create_app(cli.engine, settings)
        serve_until_stopped(cli, app, socket)


@command()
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
def create(cli: Invocation, role: str, name: str, checks: bool, commands: bool, label: str) -> None:
    """Make a token. Its secret is printed once, and is not stored."""
    secret, made = cli.engine.tokens.create(
        name, role, reports_checks=checks, runs_commands=commands, label=label
    )
    cli.show({"token": secret, **_data(made)}, secret)


@command()
def list_tokens(cli: Invocation) -> None:
    """List the tokens, oldest first."""
    found = cli.engine.tokens.list()
    lines = list(map(_line, found)) or ["There are no tokens. `bythebook token create` makes one."]
    cli.show(list(map(_data, found)), *lines)


@command()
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
        f"revoked {render.when(token.revoked_at)}" if token.revoked_at else "",
    ]
    return f"{token.id[:8]}  {token.person}: {', '.join(filter(None, facts))}"
