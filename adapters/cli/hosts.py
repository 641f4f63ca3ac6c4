"""Plugging into an agent's host, and checking that all is in place."""

import os
import platform
import re
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import click

from bythebook.adapters import locations
from bythebook.adapters.cli import signals
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.hosts.hooks import hook as hooks
from bythebook.adapters.hosts.hooks import identity
from bythebook.adapters.hosts.hooks.hosts import CLAUDE_CODE, HOSTS
from bythebook.adapters.hosts.setup import checkup, settings
from bythebook.adapters.hosts.setup.checkup import Finding
from bythebook.domain.calls.patterns import describe
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import one_line

_HAS_A_SECRET = re.compile(r"://[^/@]*:[^/]*@|https?://[^/]*@|password\s*=")

_host = click.argument("host", type=click.Choice(list(HOSTS)))
_scope = click.option(
    "--scope",
    type=click.Choice(["project", "user", "managed"]),
    default="project",
    show_default=True,
    help="This folder's settings, yours in every folder, or those that no user can turn off.",
)
_stop_cap = click.option(
    "--stop-cap",
    type=click.IntRange(0),
    help="How often in a turn a stop is blocked; 0 for never [$BYTHEBOOK_STOP_CAP, or 3].",
)


@command(
    "mcp --db /path/to/store.db --session chat-1",
    "mcp --guard -- npx some-mcp-server",
    in_session=True,
)
@click.option("--guard", is_flag=True, help="Stand in front of SERVER: a command, or a URL.")
@click.option("--name", default="", help="Its NAME in mcp__NAME__TOOL, if not the one it gives.")
@click.argument("server", nargs=-1)
def mcp(cli: Invocation, guard: bool, name: str, server: tuple[str, ...]) -> None:
    """Serve MCP on stdin and stdout. A session that the client names overrides --session."""
    if guard != bool(server):
        raise click.UsageError("To guard a server, write: bythebook mcp --guard -- COMMAND")
    from bythebook.adapters.hosts.mcp import stdio

    cli.as_json = False  # not even an error may go to stdout
    identity.enter_project(CLAUDE_CODE)
    engine = cli.open_engine("mcp")
    signals.close_on_ending(engine.close)
    try:
        stdio.serve(engine, cli.session_id, cli.db, cli.user, server, name)
    except* (KeyboardInterrupt, BrokenPipeError):
        pass  # the client has gone


@command("hook claude-code --stop-cap 5")
@_host
@_stop_cap
def hook(cli: Invocation, host: str, stop_cap: int | None) -> None:
    """Answer the hook event of HOST that is on stdin. It always exits with 0."""
    given = {"--db": cli.db, "--user": cli.user, "--stop-cap": stop_cap}
    hooks.main(["hook", host, *(f"{k}={v}" for k, v in given.items() if v is not None)])


@command("install claude-code", "install claude-code --scope user")
@_host
@_scope
@_stop_cap
def install(cli: Invocation, host: str, scope: str, stop_cap: int | None) -> None:
    """Add the hooks and the MCP server to the settings of HOST. --db and --user are kept there."""
    options = [*(["--db", _lasting(cli.db)] if cli.db else [])]
    options += ["--user", cli.user] if cli.user else []
    program = settings.program()
    chosen = settings.Settings(HOSTS[host], scope, Path.cwd())
    changed = chosen.install(program, options, stop_cap)
    lines = [f"Changed {path}" for path in changed] or ["It was already installed."]
    if scope == "project" and program != "bythebook":
        lines.append(f"The settings name {program}, so they suit only this machine.")
    if not chosen.takes_a_server:
        lines.append(f"For protocols' tools, each user runs: bythebook install {host} --scope user")
    if scope == "managed" and host == "gemini":
        lines.append("This is no real lock: a variable can point Gemini CLI at other settings.")
    lines.append(HOSTS[host].after_install)
    cli.show({"changed": changed}, *lines)


@command("uninstall claude-code")
@_host
@_scope
def uninstall(cli: Invocation, host: str, scope: str) -> None:
    """Take out of the settings of HOST what `install` put in. The store is not touched."""
    changed = settings.Settings(HOSTS[host], scope, Path.cwd()).uninstall()
    lines = [f"Changed {path}" for path in changed]
    cli.show({"changed": changed}, *lines or [f"It is not installed in the {scope}'s settings."])


def _lasting(db: str) -> str:
    """The store's location, as it may stand in a file that is shared and read from anywhere."""
    if _HAS_A_SECRET.search(db):
        raise Refused(
            "invalid_argument",
            "Settings get shared, so --db must hold no password. Leave it out of the URL and use "
            "~/.pgpass, or set BYTHEBOOK_DB where the agent starts. Nothing was changed.",
        )
    return str(Path(db).expanduser().absolute()) if locations.is_file(db) else db


@command("doctor")
def doctor(cli: Invocation) -> Exit:
    """Check the version, the store and the coding agents' settings. Each problem names its fix."""
    cli.db = cli.db or checkup.store_named(Path.cwd()) or locations.default_store()
    versions = f"bythebook {version('bythebook')} on Python {platform.python_version()}."
    store = _store(cli, cli.db)
    findings = [Finding("version", "ok", versions), store]
    findings += _standing(cli) if store.status == "ok" else []
    findings += checkup.check(Path.cwd())
    well = all(finding.status != "problem" for finding in findings)
    lines = [f"{each.status:8} {each.check:12} {each.text}" for each in findings]
    cli.show({"ok": well, "findings": findings}, *lines)
    if store.status == "problem":
        return Exit.STORE_UNAVAILABLE
    return Exit.DONE if well else Exit.REFUSED


def _store(cli: Invocation, db: str) -> Finding:
    path = Path(db).expanduser()
    if locations.is_missing(db) and os.access(path.parent, os.W_OK):
        return Finding("store", "warning", f"{db} does not exist yet. `bythebook add` makes it.")
    try:
        protocols = sum(each.kind != "skill" for each in cli.engine.catalog.list())
    except (Refused, StoreUnavailable) as error:
        return Finding("store", "problem", str(error))
    if locations.is_file(db) and not all(os.access(each, os.W_OK) for each in (path, path.parent)):
        return Finding("store", "problem", f"{db} or its folder is read-only. Allow writing.")
    if not protocols:
        return Finding(
            "store", "warning", f"{_shown(db)} has no protocol or policy. Run `bythebook add`."
        )
    return Finding("store", "ok", f"{_shown(db)} answers. Protocols and policies: {protocols}.")


def _standing(cli: Invocation) -> Iterator[Finding]:
    """What is refused while no run is open, which an upgrade or a new entry may have changed."""
    book = cli.session._book()
    for each in book.shelf.entries if book else ():
        tools = dict.fromkeys(describe(one, {}) for rule in each.rules for one in rule.tool)
        for first in each.rules[:1]:
            does = "observes" if each.observes else "locks" if first.id.key != "rules" else "judges"
            where = f" Only where {each.where}." if each.where else ""
            text = f'With no run open, "{first.id.entry}" {does}: {", ".join(tools)}.{where}'
            yield Finding("rules", "ok", one_line(text, 1000))


def _shown(db: str) -> str:
    """Without whatever may be a password: people paste this output."""
    if locations.is_file(db):
        return db
    return re.sub(r"(?<=://).*@|\?.*", "", db) if "://" in db else "The Postgres store"
