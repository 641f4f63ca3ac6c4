"""Commands on documents as files: checking, adding, converting and starting them."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, get_args

import click

from bythebook.adapters import formats, git, locations
from bythebook.adapters.cli import catalog, completion, options
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.cli.terminal import say, write
from bythebook.adapters.formats.company import in_company
from bythebook.adapters.formats.problems import Report, listed
from bythebook.adapters.formats.scripts import ways_round
from bythebook.domain import limits, validation
from bythebook.domain.catalog.entries import SourceFile, name_key
from bythebook.domain.documents import Binding, Document, Protocol, Step, content_hash, step_id
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.domain.text import counted, one_line

_FIRST_NAME = "Say hello"
_SUFFIXES = {"protocol": ".md", "policy": ".yaml"}

_paths = click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", shell_complete=completion.files
)
_path = click.argument("path", shell_complete=completion.files)
_out = options.out("A new file to write.")


_reading_options = options.together(
    click.option(
        "--as", "kind", type=click.Choice(get_args(formats.Kind)), help="Read it as this kind."
    ),
    click.option(
        "--section", multiple=True, help="Take the steps under this heading or line. Repeatable."
    ),
    click.option(
        "--structure", is_flag=True, help="Read sub-steps, conditions, options and a rollback too."
    ),
)


@dataclass
class _File:
    path: str  # as it can be printed
    given: str
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    reading: formats.Reading | None = None

    def to_dict(self) -> dict[str, Any]:
        document = self.reading.document if self.reading else None
        protocol = document if isinstance(document, Protocol) else None
        return {
            "path": self.path,
            "kind": document and document.kind,
            "name": document and document.name,
            "content_hash": document and content_hash(document),
            "params": list(protocol.params if protocol else ()),
            "steps": [
                {"id": step_id(number), **_outline(step)}
                for number, step in enumerate(protocol.steps if protocol else ())
            ],
            "structure": list(self.reading.structure if self.reading else ()),
            "warnings": self.warnings,
            "errors": self.errors,
        }


def _outline(step: Step) -> dict[str, Any]:
    keys = {
        "if": step.model_dump(mode="json", include={"if_"}, exclude_defaults=True).get("if"),
        "steps": list(map(_outline, step.steps)),
        "one_of": list(map(_outline, step.one_of)),
    }
    return {"title": step.title} | {key: value for key, value in keys.items() if value}


@command("lint release.md", "lint --strict protocols/")
@_paths
@_reading_options
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def lint(cli: Invocation, paths: tuple[str, ...], strict: bool, **how: Any) -> Exit:
    """Report each problem in the files and folders at PATH, with its line and its fix."""
    files = _checked(cli, paths, how, neighbours=True)
    errors, warnings = sum(len(f.errors) for f in files), sum(len(f.warnings) for f in files)
    for file in files:
        _report(cli, file)
    counts = map(counted, (len(files), errors, warnings), ("file", "error", "warning"))
    cli.show([file.to_dict() for file in files], ", ".join(counts))
    return Exit.REFUSED if errors or (strict and warnings) else Exit.DONE


@command("add release.md", "add docs/", 'add runbook.md --section "Fail over"')
@_paths
@_reading_options
@click.option("--personal", is_flag=True, help="Only you will see it.")
def add(cli: Invocation, paths: tuple[str, ...], personal: bool, **how: Any) -> Exit:
    """Add the files and folders at PATH. Unchanged content makes no new version."""
    results = []
    for file in _checked(cli, paths, how):
        facts = {}
        with _reporting(cli, file):
            if file.reading and not file.errors:
                entry = cli.engine.catalog.add(
                    file.reading.document, personal=personal, source=_source(file.given)
                )
                facts = {"id": entry.id, "version": entry.version, "changed": entry.changed}
                for line in () if cli.as_json else catalog.added_lines(entry, file.path):
                    say(line)
                if more := ", ".join(file.reading.structure):
                    say(f"note: --structure would find more in {file.path}: {more}.", err=True)
        results.append(file.to_dict() | facts)
    left = sum(bool(result["errors"]) for result in results)
    total = f"{len(results) - left} of {len(results)} files are in the catalog."
    cli.show(results, *([total] if len(results) > 1 else []))
    return Exit.REFUSED if left else Exit.DONE


@command("propose release.md")
@_path
@_reading_options
@options.file("--original", "What it is a rewrite of, to list the passages that it seems to lose.")
def propose(cli: Invocation, path: str, original: str | None, **how: Any) -> Exit:
    """Propose the file at PATH, or each changed one in that folder, for somebody to accept."""
    if Path(path).is_dir():
        if original:
            raise click.UsageError("--original is for one file, and PATH is a folder.")
        return _propose_all(cli, path, how)
    text = formats.text_of(original) if original else ""
    document = _read_one(path, how)
    proposal = cli.engine.catalog.propose(document, original=text, source=_source(path))
    catalog.show_diff(cli, proposal, catalog.proposal_lines(proposal))
    return Exit.DONE


def _propose_all(cli: Invocation, folder: str, how: dict[str, Any]) -> Exit:
    """CI runs this at every push, so a file that the catalog already has is no error."""
    results = []
    for file in _checked(cli, (folder,), how):
        proposal = None
        with _reporting(cli, file):
            if file.reading and not file.errors:
                source = _source(file.given)
                proposal = cli.engine.catalog.propose(file.reading.document, source=source)
                for line in () if cli.as_json else catalog.proposal_lines(proposal):
                    say(line)
        results.append(file.to_dict() | {"proposal_id": proposal and proposal.id})
    made, left = (sum(bool(each[key]) for each in results) for key in ("proposal_id", "errors"))
    cli.show(results, f"{made} proposed, {len(results) - made - left} unchanged, {left} refused.")
    return Exit.REFUSED if left else Exit.DONE


def _source(path: str) -> SourceFile | None:
    return None if path == "-" else git.source_of(path)


@command("convert RELEASING.md --out protocols/release.md")
@_path
@_reading_options
@_out
def convert(cli: Invocation, path: str, out: Path | None, **how: Any) -> None:
    """Print the document at PATH in our own format, to add checks and approvals to."""
    text = formats.write(_read_one(path, how))
    if out:
        _write_new(out, text)
        cli.show({"path": str(out), "text": text}, f"Wrote {out}", _next(out))
    elif cli.as_json or sys.stdout.isatty():
        cli.show({"text": text}, text.removesuffix("\n"))
    else:
        write(text.encode(), nl=False)  # bound for a file, so nothing may be escaped


@command('new "Rotate logs"', 'new "Test before pushing" --as policy')
@click.argument("name")
@click.option(
    "--as", "kind", type=click.Choice(list(_SUFFIXES)), default="protocol", help="Its kind."
)
@_out
def new(cli: Invocation, name: str, kind: str, out: Path | None) -> None:
    """Write a small protocol or policy called NAME, for you to edit."""
    text, path = formats.scaffold(name, kind), out or _file_name(name, kind)
    _write_new(path, text)
    cli.show({"path": str(path)}, f"Wrote {path}. Edit it.", _next(path))


@command("init")
def init(cli: Invocation) -> None:
    """Give this folder a store of its own, and a first protocol. Existing files are kept."""
    first = "protocols" / _file_name(_FIRST_NAME)
    files = {
        Path(locations.PROJECT_FOLDER, ".gitignore"): "*\n!.gitignore\n",
        first: formats.scaffold(_FIRST_NAME),
    }
    missing = [path for path in files if not path.exists()]
    for path in missing:
        _write_new(path, files[path])
    lines = [f"{'Wrote' if path in missing else 'Kept'} {path}" for path in files]
    then = f"Then: bythebook run {shlex.quote(_FIRST_NAME)}"
    cli.show({"written": list(map(str, missing))}, *lines, _next(first), then)


def _read_one(path: str, how: dict[str, Any]) -> Document:
    reading = _read(path, how)
    for warning in reading.warnings:
        say(f"warning: {warning}", err=True, fg="yellow")
    return reading.document


def _read(path: str, how: dict[str, Any]) -> formats.Reading:
    if path != "-":
        return formats.read_file(path, **how)
    return formats.read(sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1), **how)


def _checked(
    cli: Invocation, paths: tuple[str, ...], how: dict[str, Any], neighbours: bool = False
) -> list[_File]:
    """Two documents of one name would replace each other at every `add`, so the second fails."""
    files, named = [], dict[str, tuple[str, formats.Reading]]()
    for path in dict.fromkeys(found for given in paths for found in _expanded(given)):
        files.append(file := _File(_printable(path), path))
        try:
            file.reading = reading = _read(path, how)
        except formats.InvalidDocument as invalid:
            file.errors += map(str, invalid.problems)
            continue
        file.warnings += map(str, reading.warnings)
        other, first = named.setdefault(name_key(reading.document.name), (file.path, reading))
        if first.document != reading.document:
            cause = f'{other} is also called "{reading.document.name}"'
            fix = "Give one of them another `name` in its front matter."
            file.errors.append(str(formats.Problem(path, 1, cause, fix)))
    library = Library(cli, (reading for _, reading in named.values()), neighbours)
    for file in files:
        if file.reading:
            report = library.check(file.path, file.reading)
            file.errors += map(str, report.errors)
            file.warnings += map(str, report.warnings)
    return files


@contextmanager
def _reporting(cli: Invocation, file: _File) -> Iterator[None]:
    """One file's refusal does not stop the others."""
    try:
        yield
    except Refused as refusal:
        if refusal.code != "unchanged":
            file.errors.append(f"{one_line(file.path, 4096)}: {refusal}")
    _report(cli, file)


def _expanded(path: str) -> list[str]:
    found = [path] if path == "-" else list(map(str, formats.find_documents(path)))
    if others := [] if path == "-" else formats.passed_over(path):
        names = listed([_printable(str(other)) for other in others], most=50)
        say(f"note: Passed over: {names}. Lint one to see how to convert it.", err=True)
    if not found:
        cause = f"There is no Markdown file in {path!r}, no reStructuredText and no policy"
        raise Refused("not_found", f"{cause}. Check the path.")
    return found


def _printable(path: str) -> str:
    """A file's name need not be valid Unicode, and what is printed must be."""
    return path.encode(errors="backslashreplace").decode()


def _report(cli: Invocation, file: _File) -> None:
    for error in file.errors:
        say(f"error: {error}", err=True, fg="red")
    for warning in () if cli.as_json else file.warnings:
        say(f"warning: {warning}", err=True, fg="yellow")


def _file_name(name: str, kind: str = "protocol") -> Path:
    stem = re.sub(r"[\x00-/:-@\[-`{-\x7f]+", "-", name.lower())[:60].strip("-")
    return Path((stem or kind) + _SUFFIXES[kind])


def _write_new(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(text.encode())
    except OSError as error:
        raise Refused(
            "unusable_file",
            f"Cannot write {path}: {error.strerror}. Choose another path, or move what is there.",
        ) from None


def _next(path: Path) -> str:
    return f"Next: bythebook add {shlex.quote(str(path))}"


Documents = dict[str, Document]  # by the key of each one's name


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
        document = reading.document
        scripts = ways_round(document, Path()) if isinstance(document, Binding) else ()
        return in_company(reading, path, lambda name: self._find(name, Path(path).parent), scripts)

    def with_used(self, path: str, protocol: Protocol) -> list[Protocol]:
        """The protocol and those that it uses, each under the name by which it is used."""
        used = validation.used_by(protocol, lambda name: self._find(name, Path(path).parent))
        found = ((text, each) for text, each in used.items() if isinstance(each, Protocol))
        return [protocol, *(each.model_copy(update={"name": text}) for text, each in found)]

    def _find(self, name: str, folder: Path) -> Document | None:
        found = self._given.get(name_key(name))
        if found is None and self._neighbours:
            found = self._in_folder(folder).get(name_key(name))
        return found or self._in_catalog(name)

    def _look_up(self, name: str) -> Document | None:
        """Linting needs no store, and must not make one."""
        if not locations.is_missing(self._cli.store):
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
