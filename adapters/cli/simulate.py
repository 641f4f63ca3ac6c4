"""Trying a document's file with no store: `simulate`, and `run --dry-run` when it names a file."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import click

from bythebook.adapters import formats
from bythebook.adapters.cli import completion, options
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.cli.documents import Library
from bythebook.adapters.cli.terminal import table
from bythebook.domain.documents import Policy, Protocol
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line
from bythebook.projections.views import Run
from bythebook.simulation import what_if
from bythebook.simulation.samples import without_versions
from bythebook.simulation.sandbox import Sandbox
from bythebook.simulation.what_if import Case, Named, Simulation

_IDS_SHOWN = 6


@command("simulate migrate.md -p env=production", "simulate shop.yaml --calls chats/*.json")
@click.argument("paths", metavar="FILE", nargs=-1, required=True, shell_complete=completion.files)
@options.params
@click.option(
    "--calls",
    metavar="FILE...",
    multiple=True,
    shell_complete=completion.files,
    help="Recorded conversations to try a policy on.",
)
def simulate(cli: Invocation, paths: list[str], params: dict[str, str], calls: list[str]) -> None:
    """Show where each branch of the protocol in FILE leads, and each failure, crash or rejection.

    It runs the real rules, but no command. Values that you leave out are made up. With --calls,
    FILE is a policy, and this shows what it would have refused.
    """
    path, *more = paths  # an option takes one value, so the other recordings come here
    if calls:
        _replay(cli, path, [*calls, *more])
    elif more:
        raise click.UsageError("Give one FILE, and put --calls before recorded conversations.")
    else:
        found = what_if.simulate(_protocols(cli, path), params)
        cli.show(found, *_lines(found))


def _replay(cli: Invocation, path: str, recordings: list[str]) -> None:
    from bythebook.adapters.transcripts.replay import recorded_in, replay

    policy = formats.read_file(path).document
    if not isinstance(policy, Policy):
        raise Refused(
            "invalid_argument",
            f"{one_line(path)} is a {policy.kind}, and --calls tries a policy. `bythebook new "
            "NAME --as policy` starts one.",
        )
    calls, objections = replay(policy, recorded_in(recordings))
    lines = []
    for file, found in groupby(objections, lambda each: each.file):
        lines.append(one_line(file, 4096))
        for _, call, tool, rule, reason in found:
            lines.append(one_line(f"  Call {call}, {tool}, rule {rule}: {reason}", 400))
    counts = Counter(each.rule for each in objections)
    lines.append(f"Calls: {calls:,}. Refused or held: {len(objections):,}.")
    lines += [f"  Rule {n}: {counts[n]:,}" for n in range(1, len(policy.rules) + 1)]
    cli.show([each._asdict() for each in objections], *lines)


def dry_run_of_file(cli: Invocation, path: str, params: dict[str, str]) -> Run:
    protocols = without_versions(_protocols(cli, path))
    with Sandbox() as sandbox:
        for each in reversed(protocols):
            sandbox.engine.catalog.add(each)
        preview = sandbox.engine.executor.dry_run(protocols[0].name, params)
    preview.version = 0  # a file has none until it is added
    return preview


def _protocols(cli: Invocation, path: str) -> list[Protocol]:
    reading = formats.read_file(path)
    if isinstance(reading.document, Policy):
        raise Refused(
            "not_a_protocol",
            f"{one_line(path)} is a policy. Give it recorded conversations, with --calls FILE...",
        )
    if not isinstance(reading.document, Protocol):
        raise Refused(
            "not_a_protocol",
            f"{one_line(path)} is a skill, which has no run. `bythebook convert --as protocol` "
            "makes a protocol of it.",
        )
    library = Library(cli, [reading], neighbours=True)
    if errors := library.check(path, reading).errors:
        raise Refused("invalid_document", "\n".join(map(str, errors)))
    return library.with_used(path, reading.document)


def _lines(found: Simulation) -> Iterator[str]:
    branches = [case for case in found.cases if case.kind == "branch"]
    yield from table([("WHAT IF", "ENDS", "CHANGE"), *(_branch(c, branches[0]) for c in branches)])
    if mishaps := [case for case in found.cases if case.kind == "mishap"]:
        rows = [(c.what_if, c.ends, _ids(c.undone), _ids(c.left)) for c in mishaps]
        yield ""
        yield from table([("WHAT IF", "ENDS", "UNDONE", "LEFT"), *rows])
    if found.no_undo:
        yield "\nA failure leaves these as they are, because they have no undo:"
        yield from (f"  {each.id} {one_line(each.text)}" for each in found.no_undo)
    if found.not_reached:
        yield "\nNo case does these:"
        yield from (f"  {one_line(title)}" for title in found.not_reached)


def _branch(case: Case, usual: Case) -> tuple[str, str, str]:
    if case is usual:
        return case.what_if, case.ends, f"does {_ids(case.done)}"
    ours, theirs = ({each.id for each in c.done} for c in (case, usual))
    more = [each for each in case.done if each.id not in theirs]
    fewer = [each for each in usual.done if each.id not in ours]
    changes = [f"{verb} {_ids(ids)}" for verb, ids in (("adds", more), ("drops", fewer)) if ids]
    return case.what_if, case.ends, "; ".join(changes) or "-"


def _ids(steps: list[Named]) -> str:
    ids = [each.id for each in steps]
    if len(ids) > _IDS_SHOWN:
        ids[_IDS_SHOWN - 2 : -1] = [f"({len(ids) - _IDS_SHOWN + 1} more)"]
    return " ".join(ids) or "-"
