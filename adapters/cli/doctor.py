"""`doctor`: is everything in place?"""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from bythebook.adapters import locations
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.hosts.setup import checkup
from bythebook.adapters.hosts.setup.checkup import Finding
from bythebook.domain.errors import Refused, StoreUnavailable


@command("doctor")
def doctor(cli: Invocation) -> Exit:
    """Check the version, the store and the coding agents' settings. Each problem names its fix."""
    cli.db = cli.db or checkup.store_named(Path.cwd()) or locations.default_store()
    versions = f"bythebook {version('bythebook')} on Python {platform.python_version()}."
    store = _store(cli, cli.db)
    findings = [Finding("version", "ok", versions), store, *checkup.check(Path.cwd())]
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
        protocols = len(cli.engine.catalog.list(kind="protocol"))
    except (Refused, StoreUnavailable) as error:
        return Finding("store", "problem", str(error))
    if locations.is_file(db) and not all(os.access(each, os.W_OK) for each in (path, path.parent)):
        return Finding("store", "problem", f"{db} or its folder is read-only. Allow writing.")
    if not protocols:
        return Finding("store", "warning", f"{_shown(db)} has no protocols. Run `bythebook add`.")
    return Finding("store", "ok", f"{_shown(db)} answers. Protocols: {protocols}.")


def _shown(db: str) -> str:
    """Without whatever may be a password: people paste this output."""
    if locations.is_file(db):
        return db
    return re.sub(r"(?<=://).*@|\?.*", "", db) if "://" in db else "The Postgres store"
