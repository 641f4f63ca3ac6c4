"""The commands that say what happened: runs, log, replay and stats."""

import shlex
import time
from collections.abc import Iterator
from dataclasses import fields
from datetime import datetime
from typing import Any

import click

from bythebook.adapters.cli import audit_output as output
from bythebook.adapters.cli import render
from bythebook.adapters.cli.audit_options import (
    AGE,
    TIME,
    filter_of,
    filter_options,
    protocol_option,
    since_option,
    until_option,
)
from bythebook.adapters.cli.command import Invocation, command
from bythebook.adapters.cli.options import of_option, optional_run_argument, run_argument
from bythebook.adapters.cli.terminal import nobody_reads, say, write
from bythebook.audit.listing import RunPage, RunSummary
from bythebook.audit.provenance import Provenance
from bythebook.domain.text import one_line, quoted
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import ENDINGS, LogEntry
from bythebook.projections.views import Run
from bythebook.runs.lookup import DEFAULT_PAGE, LARGEST_PAGE

_STEPS_SHOWN = 10
_CSV_COLUMNS = (
    *("id", "protocol_id", "name", "version", "status", "user", "session", "started_at"),
    *("ended_at", "held", "report", "reason", "interrupted", "started_by", "requested_by"),
    *("params", "approved_by", "deviated", "deviations", "rollback", "source"),
)

_csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


@command()
@filter_options
@click.option("--open-for", type=AGE, help="Those left open for so long, such as 2h; oldest first.")
@click.option("--limit", default=DEFAULT_PAGE, help=f"Runs on a page, up to {LARGEST_PAGE}.")
@click.option("--after", metavar="RUN", help="The last run of the page before.")
@click.option("--all", "every", is_flag=True, help="Every page.")
@_csv_option
def runs(cli: Invocation, every: bool, as_csv: bool, **wanted: Any) -> None:
    """List runs, newest first. With --user, those that the person started or was handed."""
    wanted = filter_of(cli, wanted) | ({"limit": LARGEST_PAGE} if every else {})
    first = cli.engine.audit.runs(**wanted)

    def pages() -> Iterator[RunPage]:
        yield (page := first)
        while every and page.next and not nobody_reads():
            wanted["after"] = page.next
            yield (page := cli.engine.audit.runs(**wanted))

    found = (run for page in pages() for run in page.items)
    if cli.as_json:
        output.print_json_list(found)
    elif as_csv:
        output.print_csv(_CSV_COLUMNS, _csv_rows(cli, found))
    else:
        for page in pages():
            cli.show(None, *(_run_table(page.items) if page.items else ["No run matches."]))
    if first.next and not every:
        say(f"There are more: add --after {first.next[:13]}, or --all.", err=True)


@command()
@run_argument
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@click.option("--document", is_flag=True, help="Print the exact document that ran instead.")
@click.option("--diff", is_flag=True, help="Print how today's version differs from it instead.")
@_csv_option
def log(
    cli: Invocation, run_id: str, follow: bool, document: bool, diff: bool, as_csv: bool
) -> None:
    """Show what happened in RUN: who did what, through which channel, on what evidence."""
    run = cli.engine.run(run_id)
    origin = cli.engine.audit.provenance(run.id)
    entries = _entries(cli, run.id, follow)
    if document:
        cli.show(origin, origin.text.removesuffix("\n"))
    elif diff:
        cli.show(origin, origin.diff or "The document is the same as when it ran.")
    elif cli.as_json and follow:
        for entry in entries:
            write(output.json_line(entry))
    elif cli.as_json:
        cli.show({"run": run, "provenance": origin, "entries": list(entries)})
    elif as_csv:
        output.print_csv([f.name for f in fields(LogEntry)], (each.to_dict() for each in entries))
    else:
        cli.show(None, render.headline(run), *_origin_lines(origin), "")
        for entry in entries:
            _say_entry(entry)


@command(in_session=True)
@optional_run_argument
@click.option("--event", type=int, help="Just after this entry of the run's log.")
@click.option("--at", type=TIME, help="At this time, or so long ago.")
@of_option("yours")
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
    cli.show(then, *lines)


@command()
@protocol_option
@since_option
@until_option
@click.option("--last", type=click.IntRange(1), help="Count only the newest so many runs.")
def stats(cli: Invocation, protocol: str | None, **wanted: Any) -> None:
    """Show outcomes, durations and troublesome steps, for each version of each protocol."""
    with output.showing_progress() as progress:
        found = cli.engine.audit.stats(protocol, progress=progress, **wanted)
    cli.show(
        found, "\n\n".join("\n".join(_stats_lines(each)) for each in found) or "No run matches."
    )


def _csv_rows(cli: Invocation, found: Iterator[RunSummary]) -> Iterator[dict[str, object]]:
    sources: dict[tuple[str, int], object] = {}
    for each in found:
        if (version := (each.protocol_id, each.version)) not in sources:
            sources[version] = cli.engine.audit.provenance(each.id).source
        yield _csv_row(each, cli.engine.run(each.id)) | {"source": sources[version]}


def _csv_row(summary: RunSummary, run: Run) -> dict[str, object]:
    departures = (
        f"{each.step_id} {each.text}: {render.departure(each)}, by {each.by}: {each.reason}"
        for each in run.deviations
    )
    return summary.to_dict() | {
        "report": run.report,
        "reason": run.reason,
        "params": " ".join(f"{name}={shlex.quote(value)}" for name, value in run.params.items()),
        "approved_by": "; ".join(summary.approved_by),
        "deviated": bool(run.deviations),
        "deviations": "\n".join(one_line(each, 2000) for each in departures),
        "rollback": run.rollback,
    }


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
            output.duration(
                (run.ended_at - run.started_at).total_seconds() if run.ended_at else None
            ),
            ", ".join(run.approved_by) or "-",
            run.deviations or "-",
        )
        for run in found
    ]
    header = ("RUN", "PROTOCOL", "VERSION", "STATUS", "USER", "SESSION", "STARTED", "TOOK")
    return output.table([(*header, "APPROVED BY", "DEVIATIONS"), *rows])


def _entries(cli: Invocation, run_id: str, follow: bool) -> Iterator[LogEntry]:
    seen = 0
    while True:
        entries = cli.engine.audit.log(run_id, since=seen)
        yield from entries
        if not follow or nobody_reads() or any(entry.kind in ENDINGS for entry in entries):
            return
        seen += len(entries)
        time.sleep(output.POLL_SECONDS)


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
        times = map(output.duration, (each.median_seconds, each.p95_seconds, each.max_seconds))
        yield "  Time to done: median {}, 95th percentile {}, longest {}".format(*times)
    if each.steps:
        rows = [
            (f"{step.step_id} {step.title}", step.failed, step.skipped, step.held, step.refused)
            for step in each.steps[:_STEPS_SHOWN]
        ]
        header = ("STEP", "FAILED", "SKIPPED", "HELD", "REFUSED")
        yield from (f"  {line}" for line in output.table([header, *rows]))
