"""Tells the formats apart, and holds every document to the same rules."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from bythebook.adapters.formats import own, skill
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.nodes import Tree
from bythebook.adapters.formats.problems import InvalidDocument, Problem, Report, in_file_order
from bythebook.adapters.formats.source import (
    RESTRUCTURED_TEXT,
    YAML,
    Passage,
    decode,
    guessed_suffix,
    no_break_spaces,
    refuse_others,
    split,
    suffix_of,
)
from bythebook.domain import validation
from bythebook.domain.documents import Binding, Document, Protocol

Kind = Literal["protocol", "skill", "policy"]

_CONVERT_FIRST = "Use `bythebook convert`, and list them under `post_checks` in the result."
_BINDING_KEYS = ("params", "preconditions", "exclusive", "approval", "check", "run", "rules")


@dataclass(frozen=True)
class Reading:
    document: Document
    warnings: tuple[Problem, ...]
    lines: dict[validation.KeyPath, int] = field(default_factory=dict, compare=False, repr=False)
    structure: tuple[str, ...] = ()  # what more `structure=True` would find, such as "conditions"


def read(
    source: str | bytes,
    *,
    path: str | None = None,
    kind: Kind | None = None,
    section: str | Sequence[str] | None = None,
    structure: bool = False,
) -> Reading:
    """Reads a document in any format, or raises InvalidDocument.

    `path` goes into problems, and hints at format and name. `kind` overrides what the file seems
    to be. `section` picks the steps under one heading or several, by their text or line number.
    `structure` reads sub-steps, conditions, alternatives and a rollback into the protocol's flow.
    """
    report = Report(path)
    if not isinstance(source, str | bytes):
        cause = f"A document is text or bytes, not {type(source).__name__}"
        raise report.invalid(1, cause, "Pass the content of the file.")
    sections = [section] if isinstance(section, str) else list(section or ())
    if kind != "skill" or sections:  # any text will do as advice
        refuse_others(suffix_of(path), report)
    text = decode(source, report)
    front_matter, body = split(text, report)
    unseen = no_break_spaces(front_matter, report) if front_matter else []
    try:
        reader = _Reader("protocol" if sections else kind, sections, structure, report)
        reading = reader.read(front_matter, body, guessed_suffix(path, text))
    except InvalidDocument as refusal:
        # Whatever else is wrong with the front matter may well follow from these.
        raise InvalidDocument(refusal.code, [*unseen, *refusal.problems]) from None
    return replace(reading, warnings=in_file_order([*unseen, *reading.warnings]))


@dataclass
class _Reader:
    kind: Kind | None
    sections: list[str]
    structure: bool
    report: Report

    def read(self, front_matter: Passage | None, body: Passage, suffix: str) -> Reading:
        report = self.report
        if self.kind != "skill":
            refuse_others(suffix, report)
        report.lines["body",] = body.line
        header = Header(front_matter, report)
        ours = self._own(header, front_matter, body) if front_matter else None
        document, more = (ours, ()) if ours else self._foreign(header, body, suffix)
        if self.kind not in (None, document.kind) or (ours and self.sections):
            cause = f"This {document.kind} is in our own format, so it has no other kind or section"
            raise report.invalid(1, cause, "Add it without --as and --section.")
        for finding in validation.findings(document):
            if not ours and finding.at == ("post_checks",):  # its format has no place for them
                finding = replace(finding, fix=_CONVERT_FIRST)
            report.add(finding)
        report.raise_errors()
        if isinstance(document, Binding) and document.examples:
            from bythebook.domain.guard import examples  # few documents need the judge

            for finding in examples.findings(document):
                report.add(finding)
            report.raise_errors()
        return Reading(document, tuple(report.warnings), report.lines, more)

    def _own(self, header: Header, front_matter: Passage, body: Passage) -> Document | None:
        if not own.claims(header) and suffix_of(self.report.path) not in YAML:
            return None
        document = own.read(header.tree or Tree(front_matter, self.report), body.text, self.report)
        if document.kind == "skill" and self.kind == "protocol":
            return None
        if isinstance(document, Protocol):
            for finding in validation.unused_parameters(document):
                self.report.add(finding)
        return document

    def _foreign(
        self, header: Header, body: Passage, suffix: str
    ) -> tuple[Document, tuple[str, ...]]:
        report = self.report
        for key in (key for key in _BINDING_KEYS if key in header.keys):
            cause = f"`{key}` is ignored, as the front matter has no `steps`"
            fix = (
                "Add `kind: policy`."
                if key == "rules"
                else "Use `bythebook convert`, and add it to the result."
            )
            report.warn(header.line(key), cause, fix)
        if self.kind != "protocol" and skill.claims(header, report.path):
            return skill.read(header, body, report), ()
        # Only now, because their parsers are slow to import.
        from bythebook.adapters.formats import runbook

        if suffix in RESTRUCTURED_TEXT:
            from bythebook.adapters.formats import rst

            body = rst.to_markdown(body, report)
        if self.kind == "skill":
            heading, introduction = runbook.title_and_introduction(body, report)
            description = header.description or introduction
            return skill.of(header.name(heading), description, header, body), ()
        found = runbook.Runbook(header, body, self.sections, report)
        protocol = found.protocol(self.structure, report)
        return protocol, () if self.structure else found.what_structure_finds(protocol)
