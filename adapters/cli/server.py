"""`serve`, and the tokens that its callers hold."""

from contextlib import suppress
from typing import Any

import click

from bythebook.adapters.cli import render
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.extras import needs
from bythebook.adapters.server.settings import Settings
from bythebook.domain.tokens import Role, Token
from bythebook.engine import Engine


@command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=8750, show_default=True, type=click.IntRange(0, 65535))
def serve(cli: Invocation, host: str, port: int) -> None:
    """Serve the API, MCP and the web pages."""
    with needs("server"):
        from bythebook.adapters.server import serving
        from bythebook.adapters.server.app import create_app

    with Engine(cli.db, user=cli.user, runner=None) as engine, serving.listen(host, port) as socket:
        engine.roles()  # a store that cannot be reached is reported now
        settings = Settings(url=serving.url_of(socket))
        app = create_app(engine, settings)

        def announce() -> None:
            # The one-time sign-in link is added here.
            cli.show({"url": settings.url}, f"Serving on {settings.url}")

        with suppress(KeyboardInterrupt):
            serving.Server(app, announce).run([socket])


@command()
@click.option("--role", required=True, type=click.Choice([role.value for role in Role]))
@click.option("--name", required=True, help="The person that it acts as, in the log.")
@click.option("--checks", is_flag=True, help="Let its holder run checks and report the results.")
@click.option("--label", default="", help="What it is for, such as a machine's name.")
def create(cli: Invocation, role: str, name: str, checks: bool, label: str) -> None:
    """Make a token. Its secret is printed once, and is not stored."""
    secret, made = cli.engine.tokens.create(name, role, reports_checks=checks, label=label)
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
        token.label,
        f"made {render.when(token.created_at)}",
        f"revoked {render.when(token.revoked_at)}" if token.revoked_at else "",
    ]
    return f"{token.id[:8]}  {token.person}: {', '.join(filter(None, facts))}"
