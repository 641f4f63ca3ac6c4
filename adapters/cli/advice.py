"""The engine words a refusal for every host. This adds what to type at a terminal."""

import os
import shlex
from collections.abc import Iterator

import click

from bythebook.adapters import locations

_NOT_HERE = ("not_found", "no_such_run", "no_such_hold", "no_such_proposal")


def on(code: str, ctx: click.Context, db: str | None) -> Iterator[str]:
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
    elif code in _NOT_HERE and db is None and not os.environ.get("BYTHEBOOK_DB"):
        found = locations.default_store()  # by the working folder, which is easily forgotten
        yield from () if locations.is_missing(found) else [f"The store is {found}"]
