"""Writing a document: how its text reads, and what saving it would do."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import Form, Response

from bythebook.adapters import formats
from bythebook.adapters.formats.company import in_company
from bythebook.adapters.web.forms import MIB, Field, Text
from bythebook.adapters.web.pages.catalog import show_published
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, Visit
from bythebook.catalog.catalog import Catalog
from bythebook.domain import limits
from bythebook.domain.catalog.entries import entry_id
from bythebook.domain.documents import Document
from bythebook.domain.errors import Refused
from bythebook.domain.validation.finding import Finding
from bythebook.projections.catalog import Entry
from bythebook.projections.diff import Difference, compare

_OWN_FORMAT = re.compile(r"^(kind|steps):", re.MULTILINE)
_FENCED = re.compile(r"^ *(```|~~~).*?(?:^ *\1|\Z)", re.MULTILINE | re.DOTALL)


class Surprise(NamedTuple):
    key: str  # it names the version, so that confirming one does not confirm the next
    warning: str
    consent: str


class Draft(NamedTuple):
    text: str
    edited: Entry | None  # the version that its author began from
    problems: tuple[formats.Problem, ...]  # warnings if there is a document, and else errors
    document: Document | None = None
    current: Entry | None = None  # what saving would replace
    differences: tuple[Difference, ...] = ()

    @classmethod
    def of(cls, catalog: Catalog, text: str, edited: Entry | None) -> "Draft":
        try:
            reading = formats.read(text)
        except formats.InvalidDocument as invalid:
            return cls(text, edited, invalid.problems)
        document, current, found = reading.document, None, list[Finding]()
        with suppress(Refused):
            current = catalog.get(entry_id(document.name, edited.owner if edited else None))
        if current and current.kind != document.kind:
            cause = f"“{current.name}” is a {current.kind}, and an entry's kind never changes"
            found.append(Finding(("kind",), cause, "Change it back, or choose another name."))
        report = in_company(reading, None, partial(_usable, catalog), found)
        if report.errors:
            return cls(text, edited, tuple(report.errors))
        differences = tuple(compare(current.document, document)) if current else ()
        warnings = (*reading.warnings, *report.warnings)
        return cls(text, edited, warnings, document, current, differences)

    @property
    def is_personal(self) -> bool:
        return bool(self.edited and self.edited.owner)

    @property
    def is_foreign(self) -> bool:
        """Whether the text may be a runbook, as it does not say what kind of document it is."""
        return not _OWN_FORMAT.search(_FENCED.sub("", self.text))

    @property
    def against(self) -> int:
        return self.current.version if self.current else 0

    @property
    def takes_a_name(self) -> bool:
        """Whether it would change an entry that its author did not set out to edit."""
        is_another = self.current and (not self.edited or self.edited.id != self.current.id)
        return bool(is_another and self.differences)

    def surprises(self) -> Iterator[Surprise]:
        edited, current = self.edited, self.current
        if self.takes_a_name:
            return
        if edited and self.document and not current:
            yield Surprise(
                "renamed",
                f"An entry's name never changes, so this would be a second entry, beside "
                f"“{edited.name}”.",
                "Make a second entry",
            )
        if edited and current and current.version != edited.version and self.differences:
            yield Surprise(
                f"replaces-{current.version}",
                f"You began from version {edited.version}, and {current.added_by} has since added "
                f"version {current.version}. Nothing is merged, so this may undo a change.",
                f"I have read the changes against version {current.version}",
            )
        if current and current.retired:
            warning = f"“{current.name}” is retired, and this would bring it back into use."
            yield Surprise("restores", warning, "Bring it back")

    def require_confirmed(self, confirmed: Collection[str]) -> None:
        if self.current and self.takes_a_name:
            raise Refused(
                "name_taken",
                f"That name is taken: the catalog already has “{self.current.name}”. Give yours "
                "another name, or edit that entry.",
            )
        for surprise in self.surprises():
            if surprise.key not in confirmed:
                raise Refused(
                    "unconfirmed", "Nothing was saved. Confirm the warning under the text."
                )


router = page_router(body_bytes=8 * MIB)  # a document that is too large still gets its text back


@router.get("/editor")
def editor(visit: AsOperator, entry: str = "") -> Response:
    edited = visit.engine.catalog.get(entry) if entry else None
    text = formats.write(edited.document) if edited else formats.scaffold("My protocol")
    return _show(visit, text, edited)


@router.post("/editor")
def submit(
    visit: AsOperator,
    text: Text = "",
    entry: Field = "",
    act: Annotated[Literal["check", "convert", "propose", "publish"], Form()] = "check",
    confirmed: Annotated[tuple[str, ...], Form()] = (),
    section: Field = "",
) -> Response:
    """`entry` is the version that the page began from, as ID@N."""
    catalog = visit.engine.catalog
    edited = catalog.get(entry) if entry else None
    visit.if_refused(_show, text, edited)
    if act == "check":
        return _show(visit, text, edited)
    if act == "convert":
        reading = formats.read(text, kind="protocol", section=section or None, structure=True)
        converted = formats.write(reading.document)
        return _show(visit, converted, edited, original=text, left_out=reading.warnings)
    draft = Draft.of(catalog, text, edited)
    draft.require_confirmed(confirmed)
    if act == "publish":
        added = catalog.add(text, personal=draft.is_personal, against=draft.against)
        return show_published(visit, added)
    replaces = draft.current.id if draft.current else None
    made = catalog.propose(text, replaces=replaces, against=draft.against)
    notice = "Proposed. Nothing changes until an operator accepts it."
    return visit.done(f"/proposals/{made.id}", notice)


def _show(visit: Visit, text: str, edited: Entry | None, **given: Any) -> Response:
    draft = Draft.of(visit.engine.catalog, text, edited)
    return visit.render("editor", draft=draft, most_bytes=limits.DOCUMENT_BYTES, **given)


def _usable(catalog: Catalog, name: str) -> Document | None:
    with suppress(Refused):
        return None if (entry := catalog.get(name)).retired else entry.document
    return None
