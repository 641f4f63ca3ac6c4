"""Commands on documents as files: checking, adding, converting and starting them."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any

import click

from bythebook.adapters import formats, git, locations
from bythebook.adapters.cli import catalog_render as render
from bythebook.adapters.cli import completion
from bythebook.adapters.cli.catalog_uses import Library
from bythebook.adapters.cli.command import Exit, Invocation, command
from bythebook.adapters.cli.options import out_option
from bythebook.adapters.cli.terminal import say, write
from bythebook.adapters.formats.problems import listed
from bythebook.adapters.formats.reader import Kind
from bythebook.domain import limits
from bythebook.domain.catalog.entries import SourceFile, name_key
from bythebook.domain.documents import Protocol, Skill, Step, content_hash, step_id
from bythebook.domain.errors import Refused
from bythebook.domain.text import one_line

_FIRST_NAME = "Say hello"

_paths = click.argument(
    "paths", nargs=-1, required=True, metavar="PATH...", shell_complete=completion.files
)
_path = click.argument("path", shell_complete=completion.files)
_out = out_option("A new file to write.")


@dataclass(frozen=True)
class _Reader:
    """Reads files as the options of a command ask."""

    kind: Kind | None
    section: tuple[str, ...]
    structure: bool

    def read(self, path: str) -> formats.Reading:
        if path != "-":
            return formats.read_file(path, **asdict(self))
        return formats.read(sys.stdin.buffer.read(limits.DOCUMENT_BYTES + 1), **asdict(self))


def _reading_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command a `reader`."""

    @click.option(
        "--as",
        "kind",
        type=click.Choice(["protocol", "skill"]),
        help="Read it as this, whatever it seems.",
    )
    @click.option(
        "--section",
        multiple=True,
        help="Take the steps under this heading, or at this line. May be repeated.",
    )
    @click.option(
        "--structure",
        is_flag=True,
        help="Read sub-steps, conditions, alternatives and a rollback too.",
    )
    @wraps(function)
    def with_a_reader(
        *args: Any, kind: Kind | None, section: tuple[str, ...], structure: bool, **others: Any
    ) -> Any:
        return function(*args, reader=_Reader(kind, section, structure), **others)

    return with_a_reader


@dataclass
class _File:
    path: str  # as it can be printed
    given: str
    document: Protocol | Skill | None = None
    warnings: list[str] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    reading: formats.Reading | None = None

    def to_dict(self) -> dict[str, Any]:
        document = self.document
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


@command()
@_paths
@_reading_options
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
def lint(cli: Invocation, paths: tuple[str, ...], reader: _Reader, strict: bool) -> Exit:
    """Report each problem in the files and folders at PATH, with its line and its fix."""
    files = _with_uses(cli, list(_read_all(paths, reader)), neighbours=True)
    errors, warnings = sum(len(f.errors) for f in files), sum(len(f.warnings) for f in files)
    for file in files:
        _report(cli, file)
    counts = map(render.counted, (len(files), errors, warnings), ("file", "error", "warning"))
    cli.show([file.to_dict() for file in files], ", ".join(counts))
    return Exit.REFUSED if errors or (strict and warnings) else Exit.DONE


@command()
@_paths
@_reading_options
@click.option("--personal", is_flag=True, help="Only you will see it.")
def add(cli: Invocation, paths: tuple[str, ...], reader: _Reader, personal: bool) -> Exit:
    """Add the files and folders at PATH. Unchanged content makes no new version."""
    results = []
    for file in _with_uses(cli, list(_read_all(paths, reader))):
        facts = {}
        try:
            if file.document and not file.errors:
                entry = cli.engine.catalog.add(
                    file.document, personal=personal, source=_source(file.given)
                )
                facts = {"id": entry.id, "version": entry.version, "changed": entry.changed}
                for line in () if cli.as_json else render.added_lines(entry, file.path):
                    say(line)
                if file.reading and (more := ", ".join(file.reading.structure)):
                    say(f"note: --structure would find more in {file.path}: {more}.", err=True)
        except Refused as refusal:
            file.errors.append(f"{one_line(file.path, 4096)}: {refusal}")
        _report(cli, file)
        results.append(file.to_dict() | facts)
    left = sum(bool(result["errors"]) for result in results)
    total = f"{len(results) - left} of {len(results)} files are in the catalog."
    cli.show(results, *([total] if len(results) > 1 else []))
    return Exit.REFUSED if left else Exit.DONE


@command()
@_path
@_reading_options
@click.option(
    "--original",
    metavar="FILE",
    shell_complete=completion.files,
    help="What it is a rewrite of, to list the passages that it seems to lose.",
)
def propose(cli: Invocation, path: str, reader: _Reader, original: str | None) -> Exit:
    """Propose the file at PATH, or each changed one in that folder, for somebody to accept."""
    if Path(path).is_dir():
        if original:
            raise click.UsageError("--original is for one file, and PATH is a folder.")
        return _propose_all(cli, path, reader)
    text = formats.text_of(original) if original else ""
    document = _read_one(path, reader)
    proposal = cli.engine.catalog.propose(document, original=text, source=_source(path))
    render.show(cli, proposal, render.proposal_lines(proposal))
    return Exit.DONE


def _propose_all(cli: Invocation, folder: str, reader: _Reader) -> Exit:
    """CI runs this at every push, so a file that the catalog already has is no error."""
    results = []
    for file in _with_uses(cli, list(_read_all((folder,), reader))):
        proposal = None
        try:
            if file.document and not file.errors:
                proposal = cli.engine.catalog.propose(file.document, source=_source(file.given))
                for line in () if cli.as_json else render.proposal_lines(proposal):
                    say(line)
        except Refused as refusal:
            if refusal.code != "unchanged":
                file.errors.append(f"{one_line(file.path, 4096)}: {refusal}")
        _report(cli, file)
        results.append(file.to_dict() | {"proposal_id": proposal and proposal.id})
    made, left = (sum(bool(each[key]) for each in results) for key in ("proposal_id", "errors"))
    cli.show(results, f"{made} proposed, {len(results) - made - left} unchanged, {left} refused.")
    return Exit.REFUSED if left else Exit.DONE


def _source(path: str) -> SourceFile | None:
    return None if path == "-" else git.source_of(path)


@command()
@_path
@_reading_options
@_out
def convert(cli: Invocation, path: str, reader: _Reader, out: Path | None) -> None:
    """Print the document at PATH in our own format, to add checks and approvals to."""
    text = formats.write(_read_one(path, reader))
    if out:
        _write_new(out, text)
        cli.show({"path": str(out), "text": text}, f"Wrote {out}", _next(out))
    elif cli.as_json or sys.stdout.isatty():
        cli.show({"text": text}, text.removesuffix("\n"))
    else:
        write(text.encode(), nl=False)  # bound for a file, so nothing may be escaped


@command()
@click.argument("name")
@_out
def new(cli: Invocation, name: str, out: Path | None) -> None:
    """Write a small protocol called NAME, for you to edit."""
    text, path = formats.scaffold(name), out or _file_name(name)
    _write_new(path, text)
    cli.show({"path": str(path)}, f"Wrote {path}. Edit it.", _next(path))


@command()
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


def _read_one(path: str, reader: _Reader) -> Protocol | Skill:
    reading = reader.read(path)
    for warning in reading.warnings:
        say(f"warning: {warning}", err=True, fg="yellow")
    return reading.document


def _read_all(paths: tuple[str, ...], reader: _Reader) -> Iterator[_File]:
    """Two documents of one name would replace each other at every `add`, so the second fails."""
    named: dict[str, _File] = {}
    for path in dict.fromkeys(found for given in paths for found in _expanded(given)):
        file = _File(_printable(path), path)
        try:
            reading = reader.read(path)
        except formats.InvalidDocument as invalid:
            file.errors += map(str, invalid.problems)
        else:
            file.document, file.warnings = reading.document, list(map(str, reading.warnings))
            file.reading = reading
            first = named.setdefault(name_key(file.document.name), file)
            if first.document != file.document:
                cause = f'{first.path} is also called "{file.document.name}"'
                fix = "Give one of them another `name` in its front matter."
                file.errors.append(str(formats.Problem(path, 1, cause, fix)))
        yield file


def _with_uses(cli: Invocation, files: list[_File], neighbours: bool = False) -> list[_File]:
    library = Library(cli, (file.reading for file in files if file.reading), neighbours)
    for file in files:
        if file.reading:
            report = library.check(file.path, file.reading)
            file.errors += map(str, report.errors)
            file.warnings += map(str, report.warnings)
    return files


def _expanded(path: str) -> list[str]:
    found = [path] if path == "-" else list(map(str, formats.find_documents(path)))
    if others := [] if path == "-" else formats.passed_over(path):
        names = listed([_printable(str(other)) for other in others], most=50)
        say(f"note: Passed over: {names}. Lint one to see how to convert it.", err=True)
    if not found:
        cause = f"There is no Markdown file in {path!r}, and no reStructuredText"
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


def _file_name(name: str) -> Path:
    stem = re.sub(r"[\x00-/:-@\[-`{-\x7f]+", "-", name.lower())[:60].strip("-")
    return Path(f"{stem or 'protocol'}.md")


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
