"""A run's record as a document to attach to a ticket, in Markdown or as one HTML file.

The HTML is rendered from the Markdown, so there is one place where users' text is made inert.
"""

import html
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from bythebook.domain.text import one_line, printable
from bythebook.projections.timeline import LogEntry
from bythebook.projections.views import Run, Step, after

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#!@$]|:(?=//)|(?<=www)\.")
_GRADES = (
    "Evidence is *claimed* if somebody said so, *reported* if a remote runner says that it ran the "
    "command or the check, *observed* if the agent's host saw the call succeed, and *proven* if "
    "the engine ran the command or the check."
)
_WATCHED = {True: "The host reported them.", False: "No host reported them."}
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 15px/1.5 system-ui, sans-serif; width: min(62rem, 94%); margin: 2rem auto; }}
table {{ border-collapse: collapse; width: 100%; }}
th, td {{ border-bottom: 1px solid #8884; padding: .3rem .6rem; text-align: left; }}
td {{ vertical-align: top; overflow-wrap: break-word; }}
pre {{ background: #8882; padding: .5rem .8rem; white-space: pre-wrap; overflow-wrap: anywhere; }}
</style>
{body}</html>
"""


class Dossier(NamedTuple):
    run: Run
    log: list[LogEntry]
    facts: list[tuple[str, str]]  # on where the protocol came from, and on the record's integrity
    document: str


def as_markdown(dossier: Dossier) -> str:
    return "\n\n".join(_blocks(dossier)) + "\n"


def as_html(dossier: Dossier) -> str:
    from markdown_it import MarkdownIt

    body = MarkdownIt("commonmark", {"html": False}).enable("table").render(as_markdown(dossier))
    return _PAGE.format(title=html.escape(_title(dossier.run)), body=body)


def utc(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def _title(run: Run) -> str:
    return f"{one_line(run.name)} version {run.version}: {run.status}"


def _blocks(dossier: Dossier) -> Iterator[str]:
    run, log, facts, document = dossier
    yield f"# {_text(_title(run))}"
    about = [
        ("Session", f"{run.session}, of {run.user}"),
        ("Started", utc(run.started_at)),
        ("Ended", utc(run.ended_at) if run.ended_at else "It is still open."),
        *([("Requested by", run.requested_by)] if run.requested_by else []),
        *([("Rollback", run.rollback)] if run.rollback else []),
        *(("Left undone", title) for title in run.left),
        *([("Tool calls", _WATCHED[run.watched])] if run.has_locks or run.watched else []),
        *(("Uses", f"{u.name} version {u.version}, SHA-256 {u.content_hash}") for u in run.uses),
        *((f"Parameter {name}", value) for name, value in run.params.items()),
    ]
    yield _table(("Run", run.id), [*about, *facts])
    for heading, text in (("Report", run.report), ("Reason", run.reason)):
        if text:
            yield from (f"## {heading}", _fenced(text))
    yield "## Steps and post-checks"
    header = ("Id", "Step", "Status", "Evidence", "Closed by", "Answers")
    yield _table(header, _step_rows([*run.steps, *run.post_checks], log))
    yield _GRADES
    yield from _flow(run)
    yield "## Timeline"
    for entry in log:
        yield f"**{entry.number}.** {_text(f'{utc(entry.at)}, {_who(entry)}: {entry.summary}')}"
        if entry.detail.strip():
            yield _fenced(entry.detail)
    yield from ("## The document that ran", _fenced(document))


def _flow(run: Run) -> Iterator[str]:
    if run.decisions:
        rows = (
            (d.step_id, f"{d.key} {d.condition}", "yes" if d.answer else "no", d.evidence, d.reason)
            for d in run.decisions
        )
        yield from ("## Decisions", _table(("Id", "Condition", "Answer", "Evidence", "Why"), rows))
    if run.deviations:
        departures = ((d.step_id, d.text, d.how, d.by, d.reason) for d in run.deviations)
        yield from ("## Deviations", _table(("Id", "Step", "Kind", "By", "Why"), departures))
    if run.notes:
        notes = ((utc(note.at), note.by, note.text) for note in run.notes)
        yield from ("## Notes", _table(("When", "By", "Note"), notes))


def _step_rows(steps: list[Step], log: list[LogEntry]) -> Iterator[Sequence[str]]:
    closers = {entry.step_id: _who(entry) for entry in log if entry.kind == "StepClosed"}
    answers = [entry for entry in log if entry.kind in ("HoldAnswered", "ApprovalGiven")]
    for step in steps:
        yield (
            step.step_id or "",
            step.text,
            f"{step.status} ({step.skip_cause}{after(step.skipped_after)})"
            if step.skip_cause
            else step.status,
            step.evidence or "",
            closers.get(step.step_id, ""),
            "; ".join(f"{e.choice}, by {_who(e)}" for e in answers if e.step_id == step.step_id),
        )


def _who(entry: LogEntry) -> str:
    return f"{entry.by} via {entry.via}"


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(map(_text, row)) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text, 2000))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", text))])
    return f"{fence}\n{printable(text).rstrip()}\n{fence}"
