"""Checks a protocol together with those that it `uses`, from other files and the catalog."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from bythebook.adapters import formats, locations
from bythebook.adapters.cli.command import Invocation
from bythebook.adapters.formats.problems import Report
from bythebook.domain import validation
from bythebook.domain.catalog.entries import name_key
from bythebook.domain.documents import Protocol, Skill
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.validation.finding import Finding, located_steps

Documents = dict[str, Protocol | Skill]  # by the key of each one's name


class Library:
    """A name means one of the files that were given, or else the catalog's entry.

    With `neighbours`, a file beside the protocol comes before the catalog, as a commit hook
    names only the files that changed.
    """

    def __init__(
        self, cli: Invocation, given: Iterable[formats.Reading], neighbours: bool = False
    ) -> None:
        self._cli = cli
        self._given = _by_name(given)
        self._neighbours = neighbours
        self._in_folder = cache(_read_folder)
        self._in_catalog = cache(self._look_up)

    def check(self, path: str, reading: formats.Reading) -> Report:
        """The problems that reading the file alone could not show."""
        protocol, report = reading.document, Report(path, lines=dict(reading.lines))
        if not isinstance(protocol, Protocol):
            return report
        used = validation.used_by(protocol, lambda name: self._find(name, Path(path).parent))
        found = list(validation.findings(protocol, used)) if used else []
        for at, step in located_steps(protocol):
            if step.uses and step.uses not in used:
                cause = f'"{step.uses}" was not found, so its use is not checked'
                fix = "Check the name, and add that protocol before a run starts."
                found.append(Finding((*at, "uses"), cause, fix, "warning"))
        try:
            for finding in found:
                report.add(finding)
        except formats.InvalidDocument as invalid:
            report.errors = list(invalid.problems)
        report.warnings = [each for each in report.warnings if each not in reading.warnings]
        return report

    def with_used(self, path: str, protocol: Protocol) -> list[Protocol]:
        """The protocol and those that it uses, each under the name by which it is used."""
        used = validation.used_by(protocol, lambda name: self._find(name, Path(path).parent))
        found = ((text, each) for text, each in used.items() if isinstance(each, Protocol))
        return [protocol, *(each.model_copy(update={"name": text}) for text, each in found)]

    def _find(self, name: str, folder: Path) -> Protocol | Skill | None:
        found = self._given.get(name_key(name))
        if found is None and self._neighbours:
            found = self._in_folder(folder).get(name_key(name))
        return found or self._in_catalog(name)

    def _look_up(self, name: str) -> Protocol | Skill | None:
        """Linting needs no store, and must not make one."""
        if not locations.is_missing(self._cli.db or locations.default_store()):
            with suppress(Refused, StoreUnavailable):
                entry = self._cli.engine.catalog.get(name)
                return None if entry.retired else entry.document
        return None


def _read_folder(folder: Path) -> Documents:
    readings = []
    for path in sorted(filter(Path.is_file, folder.glob("*.md"))):
        with suppress(formats.InvalidDocument):
            readings.append(formats.read_file(path))
    return _by_name(readings)


def _by_name(readings: Iterable[formats.Reading]) -> Documents:
    return {name_key(each.document.name): each.document for each in reversed(list(readings))}
