"""What the shell offers for an argument. Each function is one of click's `shell_complete`."""

import os
import re
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem

from bythebook.adapters import locations
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import one_line, printable
from bythebook.engine import Engine

Complete = Callable[[click.Context, click.Parameter, str], list[CompletionItem[str]]]

_PATIENCE_SECONDS = 2
# Inside quotes a shell would act on these, and click's script for fish splits at a comma.
_UNSAFE = re.compile(r"""["'`$\\!,]""")


def files(_: click.Context, __: click.Parameter, typed: str) -> list[CompletionItem[str]]:
    return [CompletionItem(typed, type="file")]


def _from_the_store(find: Callable[[Engine, click.Context], Iterable[tuple[str, str]]]) -> Complete:
    """`find` gives values, each with a few words about it."""

    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem[str]]:
        db = ctx.params.get("db") or ctx.find_root().params.get("db") or locations.default_store()
        if locations.is_missing(db):
            return []  # opening it would make it
        try:
            with Engine(db, user=ctx.params.get("user"), timeout=_PATIENCE_SECONDS) as engine:
                found = dict(find(engine, ctx))
        except (Refused, StoreUnavailable):
            return []
        return [
            CompletionItem(_as_inserted(value), help=printable(one_line(about, 60)))
            for value, about in found.items()
            if value.casefold().startswith(typed.casefold())
            and value.isprintable()
            and not _UNSAFE.search(value)
        ]

    return complete


def _as_inserted(value: str) -> str:
    """Only bash does not quote for us. Click's script takes off one layer of backslashes."""
    if os.environ.get("_BYTHEBOOK_COMPLETE") != "bash_complete":
        return value
    words, at = os.environ["COMP_WORDS"].split("\n"), int(os.environ["COMP_CWORD"])
    in_quotes = "".join(words[at : at + 1]).startswith(("'", '"'))
    return value if in_quotes else re.sub(r"([^\w./+-])", r"\\\\\1", value)


def _names(kind: str | None) -> Complete:
    return _from_the_store(
        lambda engine, _: ((each.name, each.description) for each in engine.catalog.list(kind=kind))
    )


entries = _names(None)
protocols = _names("protocol")
proposals = _from_the_store(
    lambda engine, _: ((each.id[:8], each.name) for each in engine.catalog.proposals())
)
runs = _from_the_store(
    lambda engine, _: ((run.id[:8], f"{run.status}: {run.name}") for run in engine.runs())
)
holds = _from_the_store(lambda engine, _: ((hold.id[:8], hold.reason) for hold in engine.holds()))
choices = _from_the_store(
    lambda engine, ctx: (
        (choice, "")
        for hold in engine.holds()
        if hold.id.startswith(ctx.params["hold_id"])
        for choice in hold.choices
    )
)
