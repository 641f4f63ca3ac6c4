"""Writing a document, with the findings of `bythebook lint` beside it."""

from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from fastapi import Form, Request, Response

from bythebook.adapters import formats
from bythebook.adapters.server.problems import status_of
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator
from bythebook.domain.catalog.entries import entry_id
from bythebook.domain.documents import Protocol, Skill
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.projections.catalog import Entry
from bythebook.projections.diff import Difference, compare

router = page_router()


class Findings(NamedTuple):
    problems: tuple[formats.Problem, ...]  # warnings if there is a document, and else errors
    document: Protocol | Skill | None = None
    current: Entry | None = None  # what publishing would replace
    differences: tuple[Difference, ...] = ()


@router.get("/editor")
def editor(request: Request, engine: AsOperator, entry: str = "") -> Response:
    edited = engine.catalog.get(entry) if entry else None
    text = formats.write(edited.document) if edited else formats.scaffold("My protocol")
    return _page(request, engine, text, edited, _mark(edited))


@router.post("/editor")
def submit(
    request: Request,
    engine: AsOperator,
    text: Annotated[str, Form()] = "",
    entry: Annotated[str, Form()] = "",
    seen: Annotated[str, Form()] = "",
    act: Annotated[Literal["check", "propose", "publish"], Form()] = "check",
) -> Response:
    """`seen` is the version that the page began from, as ID@N."""
    edited = engine.catalog.get(entry) if entry else None
    own = edited.id if edited and edited.owner else None  # a personal entry stays personal
    try:
        if act == "propose":
            made = engine.catalog.propose(text, replaces=own)
            return redirect(request, f"/proposals/{made.id}", "proposed")
        if act == "publish":
            current = _lint(engine, text, edited).current
            against = current.version if current and _mark(current) == seen else 0
            added = engine.catalog.add(text, personal=own is not None, against=against)
            notice = "published" if added.changed else "unchanged"
            return redirect(request, f"/catalog/{added.id}", notice)
    except Refused as refusal:
        if refusal.code == "stale_version":  # the page now shows what publishing would undo
            seen = _mark(_lint(engine, text, edited).current)
        return _page(request, engine, text, edited, seen, refusal)
    return _page(request, engine, text, edited, seen)


def _mark(entry: Entry | None) -> str:
    return f"{entry.id}@{entry.version}" if entry else ""


def _page(
    request: Request,
    engine: Engine,
    text: str,
    entry: Entry | None,
    seen: str,
    refusal: Refused | None = None,
) -> Response:
    status, findings = status_of(refusal) if refusal else 200, _lint(engine, text, entry)
    return render(
        request,
        "editor",
        status,
        text=text,
        entry=entry,
        seen=seen,
        findings=findings,
        refusal=refusal,
    )


def _lint(engine: Engine, text: str, edited: Entry | None) -> Findings:
    try:
        reading = formats.read(text)
    except formats.InvalidDocument as invalid:
        return Findings(invalid.problems)
    with suppress(Refused):
        owner = edited.owner if edited else None
        current = engine.catalog.get(entry_id(reading.document.name, owner))
        differences = tuple(compare(current.document, reading.document))
        return Findings(reading.warnings, reading.document, current, differences)
    return Findings(reading.warnings, reading.document)
