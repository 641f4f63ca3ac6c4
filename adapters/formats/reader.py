"""Tells the formats apart, and holds every document to the same rules."""

from dataclasses import dataclass
from typing import Literal

from bythebook.adapters.formats import foreign, own
from bythebook.adapters.formats.nodes import Tree
from bythebook.adapters.formats.problems import Problem, Report, in_file_order
from bythebook.adapters.formats.source import decode, split
from bythebook.domain import validation
from bythebook.domain.documents import Protocol, Skill

Kind = Literal["protocol", "skill"]


@dataclass(frozen=True)
class Reading:
    document: Skill | Protocol
    warnings: tuple[Problem, ...]


def read(
    source: str | bytes,
    *,
    path: str | None = None,
    kind: Kind | None = None,
    section: str | None = None,
) -> Reading:
    """Reads a document in any format, or raises InvalidDocument.

    `path` goes into problems, and hints at format and name. `kind` overrides what the file seems
    to be. `section` picks the steps under one heading, by its text or its line number.
    """
    report = Report(path)
    if not isinstance(source, str | bytes):
        cause = f"A document is text or bytes, not {type(source).__name__}"
        raise report.invalid(1, cause, "Pass the content of the file.")
    document = _read(decode(source, report), kind, section, report)
    for finding in validation.findings(document):
        report.add(finding)
    report.raise_errors()
    return Reading(document, in_file_order(report.warnings))


def _read(text: str, kind: Kind | None, section: str | None, report: Report) -> Skill | Protocol:
    front_matter, body = split(text, report)
    header = foreign.Header.of(front_matter, report)
    if front_matter is None or not own.claims(header.texts):
        return foreign.read(header, body, kind, section, report)
    document = own.read(header.tree or Tree(front_matter, report), body.text, report)
    if isinstance(document, Skill):
        if kind == "protocol" or section is not None:
            return foreign.read(header, body, "protocol", section, report)
        return document
    if kind == "skill" or section is not None:
        cause = "This protocol lists its own steps, so it is not a skill and has no sections"
        raise report.invalid(front_matter.line, cause, "Add it without `--as` and `--section`.")
    for finding in validation.unused_parameters(document):
        report.add(finding)
    return document
