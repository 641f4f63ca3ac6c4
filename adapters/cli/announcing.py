"""What `serve` and `demo` share: running the server, and saying how to get in."""

from contextlib import suppress
from socket import socket

from fastapi import FastAPI

from bythebook.adapters import locations
from bythebook.adapters.cli import signals
from bythebook.adapters.cli.command import (
    Invocation,
)
from bythebook.adapters.server import serving
from bythebook.adapters.web import site


def serve_until_stopped(cli: Invocation, app: FastAPI, listener: socket, *remarks: str) -> None:
    """The link signs a browser in as whoever gave the command, who can read the store anyway."""
    person = locations.default_user() if cli.user is None else cli.user
    db = locations.default_store() if cli.db is None else cli.db
    url, link = app.state.access.settings.url, site.sign_in_link(app, person, db)
    lines = [f"Serving on {url}", f"Sign in as {person}, once and within the hour: {link}"]

    def announce() -> None:
        cli.show({"url": url, "sign_in": link}, *remarks, *lines)

    server = serving.Server(app, announce)
    # Uvicorn knows nothing of SIGHUP, and raises any signal again once it has stopped.
    signals.handle(server.handle_exit, *signals.ENDINGS)
    with suppress(KeyboardInterrupt):
        server.run([listener])
