"""Writing a document, with the findings of `bythebook lint` beside it."""

from typing import Annotated, Any, Literal

from fastapi import Form, Request, Response

from bythebook.adapters import formats
from bythebook.adapters.web.drafts import Draft
from bythebook.adapters.web.forms import MIB, Field, Text
from bythebook.adapters.web.pages.catalog import show_published
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator
from bythebook.domain import limits
from bythebook.domain.errors import Refused

router = page_router(body_bytes=8 * MIB)  # a document that is too large still gets its text back


@router.get("/editor")
def editor(request: Request, engine: AsOperator, entry: str = "") -> Response:
    edited = engine.catalog.get(entry) if entry else None
    text = formats.write(edited.document) if edited else formats.scaffold("My protocol")
    return _page(request, Draft.of(engine.catalog, text, edited))


@router.post("/editor")
def submit(
    request: Request,
    engine: AsOperator,
    text: Text = "",
    entry: Field = "",
    act: Annotated[Literal["check", "convert", "propose", "publish"], Form()] = "check",
    confirmed: Annotated[tuple[str, ...], Form()] = (),
    section: Field = "",
) -> Response:
    """`entry` is the version that the page began from, as ID@N."""
    catalog = engine.catalog
    edited = catalog.get(entry) if entry else None
    draft = Draft.of(catalog, text, edited)
    try:
        if act == "check":
            return _page(request, draft)
        if act == "convert":
            reading = formats.read(text, kind="protocol", section=section or None)
            converted = Draft.of(catalog, formats.write(reading.document), edited)
            return _page(request, converted, original=text, left_out=reading.warnings)
        draft.require_confirmed(confirmed)
        if act == "publish":
            added = catalog.add(text, personal=draft.is_personal, against=draft.against)
            return show_published(request, added)
        replaces = draft.current.id if draft.current else None
        made = catalog.propose(text, replaces=replaces, against=draft.against)
    except Refused as refusal:
        return _page(request, Draft.of(catalog, text, edited), refusal=refusal)
    notice = "Proposed. Nothing changes until an operator accepts it."
    return redirect(request, f"/proposals/{made.id}", notice)


def _page(request: Request, draft: Draft, **given: Any) -> Response:
    return render(request, "editor", draft=draft, most_bytes=limits.DOCUMENT_BYTES, **given)
