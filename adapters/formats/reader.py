"""Tells the formats apart, and holds every document to the same rules."""

from dataclasses import dataclass, field, replace
from typing import Literal

from bythebook.adapters.formats import own, skill
from bythebook.adapters.formats.header import Header
from bythebook.adapters.formats.nodes import Tree
from bythebook.adapters.formats.problems import Problem, Report, in_file_order
from bythebook.adapters.formats.source import Passage, decode, split
from bythebook.domain import validation
from bythebook.domain.documents import Protocol, Skill

Kind = Literal["protocol", "skill"]

_CONVERT_FIRST = "Use `bythebook convert`, and list them under `post_checks` in the result."
_BINDING_KEYS = ("params", "preconditions", "exclusive", "approval", "check", "run")


@dataclass(frozen=True)
class Reading:
    document: Skill | Protocol
    warnings: tuple[Problem, ...]
    lines: dict[validation.KeyPath, int] = field(default_factory=dict, compare=False, repr=False)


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
    document, imported = _read(decode(source, report), kind, section, report)
    for finding in validation.findings(document):
        if imported and finding.at == ("post_checks",):  # its format has no place for them
            finding = replace(finding, fix=_CONVERT_FIRST)
        report.add(finding)
    report.raise_errors()
    return Reading(document, in_file_order(report.warnings), lines=report.lines)


def _read(
    text: str, kind: Kind | None, section: str | None, report: Report
) -> tuple[Skill | Protocol, bool]:
    """Also says whether it came from another format than ours."""
    front_matter, body = split(text, report)
    report.lines["body",] = body.line
    header = Header(front_matter, report)
    if section is not None:
        kind = "protocol"
    if front_matter is None or not own.claims(header):
        return _read_foreign(header, body, kind, section, report), True
    document = own.read(header.tree or Tree(front_matter, report), body.text, report)
    if isinstance(document, Skill):
        if kind == "protocol":
            return _read_foreign(header, body, kind, section, report), True
        return document, False
    if kind == "skill" or section is not None:
        cause = "This protocol lists its own steps, so it is not a skill and has no sections"
        raise report.invalid(front_matter.line, cause, "Add it without --as and --section.")
    for finding in validation.unused_parameters(document):
        report.add(finding)
    return document, False


def _read_foreign(
    header: Header, body: Passage, kind: Kind | None, section: str | None, report: Report
) -> Skill | Protocol:
    for key in (key for key in _BINDING_KEYS if key in header.keys):
        cause = f"`{key}` is ignored, as the front matter has no `steps`"
        report.warn(header.line(key), cause, "Use `bythebook convert`, and add it to the result.")
    if kind != "protocol" and skill.claims(header, report.path):
        return skill.read(header, body, report)
    from bythebook.adapters.formats import runbook  # only now: markdown-it is slow to import

    if kind == "skill":
        heading, introduction = runbook.title_and_introduction(body, report)
        return skill.of(header.name(heading), header.description or introduction, header, body)
    return runbook.read(header, body, section, report)
