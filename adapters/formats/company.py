"""The problems that a document shows only beside others, such as those that it `uses`."""

from collections.abc import Callable, Iterable

from bythebook.adapters.formats.problems import InvalidDocument, Report
from bythebook.adapters.formats.reader import Reading
from bythebook.domain import validation
from bythebook.domain.documents import Document, Protocol
from bythebook.domain.guard import examples
from bythebook.domain.validation.finding import Finding, located_steps


def in_company(
    reading: Reading,
    path: str | None,
    find: Callable[[str], Document | None],
    others: Iterable[Finding] = (),
) -> Report:
    """`others` are the caller's own findings, to be given their lines too."""
    document, report, found = reading.document, Report(path, lines=dict(reading.lines)), [*others]
    if isinstance(document, Protocol):
        used = validation.used_by(document, find)
        found += validation.findings(document, used) if used else []
        found += examples.findings(document, used) if used else []
        for at, step in located_steps(document):
            if step.uses and step.uses not in used:
                cause = f'"{step.uses}" was not found, so its use is not checked'
                fix = "Check the name, and add that protocol before a run starts."
                found.append(Finding((*at, "uses"), cause, fix, "warning"))
    try:
        for finding in found:
            report.add(finding)
    except InvalidDocument as invalid:
        report.errors = list(invalid.problems)
    report.warnings = [each for each in report.warnings if each not in reading.warnings]
    return report
