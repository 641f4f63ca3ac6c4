"""The commands that say what happened, to a person or to another system."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from datetime import datetime
from itertools import chain, takewhile
from pathlib import Path
from typing import Any

import click

from bythebook.adapters.cli import options, render, terminal
from bythebook.adapters.cli.calls import call_lines
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.cli.terminal import nobody_reads, say, write
from bythebook.adapters.files import explaining_errors, read_bytes, replacing
from bythebook.audit.feed import FeedPage
from bythebook.audit.judged import by_rule
from bythebook.audit.listing import RunSummary, csv_lines, pages
from bythebook.audit.replay import Provenance
from bythebook.domain.text import one_line, quoted
from bythebook.lookup import DEFAULT_PAGE, LARGEST_PAGE
from bythebook.projections import sheet
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import ENDINGS, LogEntry

_POLL_SECONDS = 0.5
_STEPS_SHOWN = 10

_csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


@command(
    "runs --protocol Release --since 7d",
    "runs --open-for 2h",
    "runs -p env=production --deviated --all --csv",
)
@options.filters
@click.option(
    "--open-for", type=options.age, help="Those left open for so long, such as 2h; oldest first."
)
@click.option("--limit", default=DEFAULT_PAGE, help=f"Runs on a page, up to {LARGEST_PAGE}.")
@click.option("--after", metavar="RUN", help="The last run of the page before.")
@click.option("--all", "every", is_flag=True, help="Every page.")
@_csv_option
def runs(cli: Invocation, every: bool, as_csv: bool, **wanted: Any) -> None:
    """List runs, newest first. With --user, those that the person started or was handed."""
    wanted = filter_of(cli, wanted) | ({"limit": LARGEST_PAGE} if every else {})
    first = next(later := pages(cli.engine.audit.runs, details=as_csv, **wanted))
    shown = chain([first], takewhile(lambda _: not nobody_reads(), later) if every else ())
    found = (run for page in shown for run in page.items)
    if cli.as_json:
        terminal.print_json_list(found)
    elif as_csv:
        for line in csv_lines(found):
            write(line, nl=False)
    else:
        for page in shown:
            cli.show(None, *(_run_table(page.items) if page.items else ["No run matches."]))
    if first.next and not every:
        say(f"There are more: add --after {first.next[:13]}, or --all.", err=True)


@command("log Release", "log b51ab7bc --document")
@options.run
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@click.option("--document", is_flag=True, help="Print the exact document that ran instead.")
@click.option("--diff", is_flag=True, help="Print how today's version differs from it instead.")
@_csv_option
def log(
    cli: Invocation, run_id: str, follow: bool, document: bool, diff: bool, as_csv: bool
) -> None:
    """Show what happened in RUN: who did what, through which channel, on what evidence.

    RUN is an id, or a protocol's name for its newest run.
    """
    if not re.fullmatch(r"[0-9a-fA-F-]+", run_id):
        newest = cli.engine.audit.runs(protocol=run_id, limit=1).items
        run_id = newest[0].id if newest else run_id
    run = cli.engine.run(run_id)
    origin = cli.engine.audit.provenance(run.id)
    entries = _entries(cli, run.id, follow)
    if document:
        cli.show(origin, origin.text.removesuffix("\n"))
    elif diff:
        cli.show(origin, origin.diff or "The document is the same as when it ran.")
    elif cli.as_json and follow:
        for entry in entries:
            write(terminal.as_json(entry, indent=None))
    elif cli.as_json:
        cli.show({"run": run, "provenance": origin, "entries": list(entries)})
    elif as_csv:
        for line in sheet.lines([f.name for f in fields(LogEntry)], map(LogEntry.to_dict, entries)):
            write(line, nl=False)
    else:
        cli.show(None, render.headline(run), *_origin_lines(origin), "")
        for entry in entries:
            _say_entry(entry)


@command("replay b51ab7bc --event 3", "replay --session chat-1 --of ben --at 2h", in_session=True)
@options.optional_run
@click.option("--event", type=int, help="Just after this entry of the run's log.")
@click.option("--at", type=options.time, help="At this time, or so long ago.")
@options.of("yours")
def replay(
    cli: Invocation, run_id: str | None, event: int | None, at: datetime | None, owner: str | None
) -> None:
    """Show RUN's session, or --session, as it was. Nothing is executed."""
    if run_id is not None:
        then = cli.engine.audit.replay(run_id, event=event, at=at)
    elif event is None:
        then = cli.engine.audit.replay_session(cli.session.id, owner, at=at)
    else:
        raise click.UsageError("--event counts the entries of a run's log, so name the RUN.")
    lines = [f"Session {then.session} of {then.user}, at {render.when(then.at)}"]
    if then.run:
        lines.append(f"{render.headline(then.run)}, after event {then.event} of {then.events}")
    lines += ["", *(map(render.step_line, then.todo) if then.todo else ["The plan is empty."]), ""]
    lines += ["The reminder:", quoted(then.reminder)] if then.reminder else ["No reminder."]
    lines += ["", *call_lines(then.judged)] if then.judged else []
    for name, value in then.facts.items():
        lines.append(one_line(f"Fact {name}: {terminal.as_json(value, indent=None)}", 2000))
    cli.show(then, *lines)


@command("stats", "stats --protocol Release --since 4w")
@options.protocol
@options.since
@options.until
@click.option("--last", type=click.IntRange(1), help="Count only the newest so many runs.")
@click.option("--rules", "only_rules", is_flag=True, help="Only what each rule has refused.")
def stats(
    cli: Invocation, protocol: str | None, last: int | None, only_rules: bool, **period: Any
) -> None:
    """Show each protocol's outcomes, durations and troublesome steps, and each rule's refusals."""
    audit = cli.engine.audit
    with terminal.showing_progress() as progress:
        found = [] if only_rules else audit.stats(protocol, last=last, progress=progress, **period)
    rules = [] if last else by_rule(audit.refusals(protocol, **period))
    rows = [(each.rule, each.refused, each.would_refuse, len(each.sessions)) for each in rules]
    parts: list[Iterable[str]] = [*map(_stats_lines, found)]
    parts += [terminal.table([("RULE", "REFUSED", "WOULD REFUSE", "SESSIONS"), *rows])] * bool(rows)
    nothing = "No rule has refused a call." if only_rules else "No run matches."
    cli.show(rules if only_rules else found, "\n\n".join(map("\n".join, parts)) or nothing)


def _run_table(found: list[RunSummary]) -> list[str]:
    rows = [
        (
            run.id[:8],
            run.name,
            run.version,
            run.standing,
            run.user,
            run.session,
            render.when(run.started_at),
            terminal.duration(
                (run.ended_at - run.started_at).total_seconds() if run.ended_at else None
            ),
            "yes" if run.watched else "no",
            ", ".join(run.approved_by) or "-",
            run.deviations or "-",
        )
        for run in found
    ]
    header = ("RUN", "PROTOCOL", "VERSION", "STATUS", "USER", "SESSION", "STARTED", "TOOK")
    return terminal.table([(*header, "WATCHED", "APPROVED BY", "DEVIATIONS"), *rows])


def _entries(cli: Invocation, run_id: str, follow: bool) -> Iterator[LogEntry]:
    seen = 0
    while True:
        entries = cli.engine.audit.log(run_id, since=seen)
        yield from entries
        if not follow or nobody_reads() or any(entry.kind in ENDINGS for entry in entries):
            return
        seen += len(entries)
        time.sleep(_POLL_SECONDS)


def _origin_lines(origin: Provenance) -> Iterator[str]:
    yield f"{origin.headline} on {render.when(origin.added_at)}"
    if origin.source:
        yield f"From {one_line(str(origin.source), 4200)}"
    yield f"Content hash {origin.content_hash}"
    if origin.diff:
        yield f"The catalog is now at version {origin.current_version}; --diff shows the changes."


def _say_entry(entry: LogEntry) -> None:
    who = f"{entry.by} via {entry.via}"
    line = f"{entry.number:>3}  {render.when(entry.at)}  {who}  {entry.summary}"
    say(line, fg="yellow" if entry.refused else None)
    if entry.detail.strip():
        say(render.indented(quoted(entry.detail), 3))


def _stats_lines(each: ProtocolStats) -> Iterator[str]:
    outcomes = ", ".join(f"{count:,} {status}" for status, count in each.outcomes.items() if count)
    yield f"{one_line(each.name)} version {each.version}: {outcomes}"
    if each.median_seconds is not None:
        times = map(terminal.duration, (each.median_seconds, each.p95_seconds, each.max_seconds))
        yield "  Time to done: median {}, 95th percentile {}, longest {}".format(*times)
    if each.steps:
        rows = [
            (f"{step.step_id} {step.title}", step.failed, step.skipped, step.held, step.refused)
            for step in each.steps[:_STEPS_SHOWN]
        ]
        header = ("STEP", "FAILED", "SKIPPED", "HELD", "REFUSED")
        yield from (f"  {line}" for line in terminal.table([header, *rows]))


def filter_of(cli: Invocation, given: dict[str, Any]) -> dict[str, Any]:
    """Here --user is a filter, which a server would take for a claim to be that person."""
    wanted, cli.user = given | {"user": cli.user}, None
    return {name: value for name, value in wanted.items() if value not in (None, {})}


_follow_option = click.option("--follow", "-f", is_flag=True, help="Keep waiting for more.")


@command("feed --follow")
@click.option("--after", metavar="CURSOR", help="That of the last event that you have.")
@_follow_option
def feed(cli: Invocation, after: str | None, follow: bool) -> None:
    """Print every event, oldest first, as a line of JSON that holds its cursor."""
    for page in _pages(cli, after, follow, until=nobody_reads):
        for event in page.items:
            write(terminal.as_json(event, indent=None))


@command("spans --cursor-file spans.cursor --follow")
@options.file("--cursor-file", "Notes what was sent.", type=Path, required=True)
@_follow_option
def spans(cli: Invocation, cursor_file: Path, follow: bool) -> None:
    """Send each run that has ended, as a trace, to $OTEL_EXPORTER_OTLP_ENDPOINT over HTTP."""
    from bythebook.adapters import telemetry

    with explaining_errors():
        saved = read_bytes(cursor_file) if cursor_file.exists() else b""
    cursor = saved.decode(errors="replace").strip()
    sent = 0
    with telemetry.otlp_exporter() as exporter:
        for page in _pages(cli, cursor or None, follow):
            sent += telemetry.send_traces(cli.engine, page.items, exporter)
            with explaining_errors(), replacing(cursor_file) as file:
                file.write(page.cursor.encode())
    cli.show({"runs": sent}, f"Runs sent: {sent:,}")


def _pages(
    cli: Invocation, cursor: str | None, follow: bool, until: Callable[[], bool] = lambda: False
) -> Iterator[FeedPage]:
    while not until():
        page = cli.engine.audit.feed(cursor)
        cursor = page.cursor
        if page.items:
            yield page
        elif follow:
            time.sleep(_POLL_SECONDS)
        else:
            if page.held_back:
                say("Later events wait for a transaction that is open on the server.", err=True)
            return
