"""The whole record of a run, or of many, in one file that can be verified with no database."""

import json
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any, Literal

from pydantic import ConfigDict, Field, ValidationError
from pydantic_core import to_jsonable_python

from bythebook import wiring
from bythebook.audit import attached, history, verifying
from bythebook.audit.archive import Archive, Progress
from bythebook.audit.checkpoints import FilePath, conclude, heads_of
from bythebook.audit.links import follow
from bythebook.audit.verdict import Verdict, note_break, note_chain
from bythebook.domain.documents import Value
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import printable_json
from bythebook.persistence.mapper import columns_of
from bythebook.persistence.store import NO_HEAD, ChainedEvent, Head

MANY = "bythebook.bundles.1"


class _Part(Value):
    model_config = ConfigDict(extra="forbid")


class _Summary(_Part):
    """For a reader with no tools. A verify compares it with the events."""

    id: str
    protocol_id: str
    name: str
    version: int
    content_hash: str
    status: str
    started_at: datetime
    ended_at: datetime | None
    # A bundle that 0.1.0 made has none of the rest.
    started_by: str | None = None
    requested_by: str | None = None
    approved_by: tuple[str, ...] | None = None
    deviations: int | None = None
    rollback: str | None = None
    notes: int | None = None


class _Event(_Part):
    version: int
    topic: str
    state: str
    free_text: str | None
    link: str = Field(pattern="^[0-9a-f]{64}$")


class _Stream(_Part):
    id: str
    version: int
    events: list[_Event]

    def rows(self) -> list[ChainedEvent]:
        return [
            ChainedEvent(
                self.id,
                event.version,
                event.topic,
                event.state.encode(),
                None if event.free_text is None else event.free_text.encode(),
                bytes.fromhex(event.link),
            )
            for event in self.events
        ]


class _Bundle(_Part):
    format: Literal["bythebook.bundle.1"]
    summary: _Summary
    run: _Stream
    entry: _Stream
    used: list[_Stream] = Field(default=[])  # the entries of the protocols that it uses
    attachments: list[_Stream] = Field(default=[])


class _Contents(_Part):
    """The first line of a file of many runs. Each line after it is the bundle of one."""

    format: Literal["bythebook.bundles.1"]
    filter: dict[str, Any]
    runs: list[str]


def export(archive: Archive, run_id: str) -> str:
    def whole(stream_id: str) -> _Stream:
        return _stream(stream_id, history.read(archive, stream_id))

    rows = history.of_run(archive, run_id)
    run = history.run_from(run_id, rows)
    bundle = _Bundle(
        format="bythebook.bundle.1",
        summary=_summary(run),
        run=_stream(run_id, rows),
        entry=whole(run.protocol_id),
        used=list(map(whole, _used_entries(run))),
        attachments=list(map(whole, attached.streams_of(run))),
    )
    return printable_json(bundle.model_dump_json(indent=1, exclude_defaults=True)) + "\n"


def write_many(
    out: FilePath,
    wanted: Mapping[str, object],
    run_ids: list[str],
    export_one: Callable[[str], str],
    progress: Progress,
) -> None:
    if not run_ids:
        raise Refused("no_such_run", "No run matches, so nothing was written.")

    def line(data: object) -> bytes:
        return printable_json(json.dumps(data, ensure_ascii=False)).encode() + b"\n"

    with wiring.replacing(out) as file:
        file.write(line({"format": MANY, "filter": to_jsonable_python(wanted), "runs": run_ids}))
        for done, run_id in enumerate(run_ids, 1):
            file.write(line(json.loads(export_one(run_id))))
            progress("Exporting runs", done, len(run_ids))


def verify_bundle(
    path: FilePath, *, checkpoint: FilePath | None = None, public_key: FilePath | None = None
) -> Verdict:
    """Checks an export, against a checkpoint if one is given. It opens no store."""
    signed = verifying.signed(checkpoint, public_key)
    verdict, heads, counted = Verdict(), dict(heads_of(signed)), set[str]()
    for bundle in _read(Path(path), verdict):
        verdict.exported_runs += 1
        try:
            _check(bundle, heads, counted, verdict)
        except BrokenChain as broken:
            note_break(verdict, broken)
    return conclude(verdict, signed)


def _check(bundle: _Bundle, heads: dict[str, Head], counted: set[str], verdict: Verdict) -> None:
    """`counted` has the streams that earlier bundles in the file have held."""
    entries = {stream.id: stream for stream in (bundle.entry, *bundle.used)}
    streams = [bundle.run, bundle.entry, *bundle.used, *bundle.attachments]
    for stream in streams:
        head = heads.get(stream.id, NO_HEAD)
        if stream.id in entries and head.version > stream.version:
            head = NO_HEAD  # the protocol has been edited since the export
        chain = follow(stream.id, map(columns_of, stream.rows()), head)
        if not 0 < chain.head.version == stream.version:
            problem = f"the bundle says that it ends at version {stream.version}"
            raise BrokenChain(stream.id, chain.head.version + 1, problem)
        if stream.id not in counted:
            counted.add(stream.id)
            note_chain(verdict, chain, head)
    run = history.run_from(bundle.run.id, bundle.run.rows())
    is_old = (
        bundle.summary.started_by is None and json.loads(bundle.run.events[0].state)["schema"] == 1
    )
    summary = _summary(run, brief=is_old)
    if (bundle.summary, bundle.run.id, bundle.entry.id) != (summary, run.id, run.protocol_id):
        raise BrokenChain(run.id, bundle.run.version, "the summary differs from the events")
    files = attached.streams_of(run)
    if [stream.id for stream in streams[2:]] != [*_used_entries(run), *files]:
        raise BrokenChain(run.id, 1, "the bundle does not hold just its protocols and its files")
    for frozen in verifying.frozen_in(run):
        entry = entries[frozen.protocol_id]
        verifying.check_frozen(run.id, frozen, history.versions(entry.id, entry.rows()))
    for stream in bundle.attachments:
        attached.content_of(stream.id, stream.rows(), files[stream.id])


def _used_entries(run: ProtocolRun) -> list[str]:
    return sorted({each.protocol_id for each in run.used.values()} - {run.protocol_id})


def _summary(run: ProtocolRun, brief: bool = False) -> _Summary:
    more: dict[str, Any] = {
        "started_by": run.users[0],
        "requested_by": run.requested_by,
        "approved_by": run.approvers,
        "deviations": len(run.deviations),
        "rollback": run.rollback,
        "notes": len(run.notes),
    }
    return _Summary(
        id=run.id,
        protocol_id=run.protocol_id,
        name=run.protocol.name,
        version=run.version,
        content_hash=run.content_hash,
        status=run.status,
        started_at=run.started_at,
        ended_at=run.ended_at,
        **{} if brief else more,
    )


def _stream(stream_id: str, rows: list[ChainedEvent]) -> _Stream:
    events = [
        _Event(
            version=row.originator_version,
            topic=row.topic,
            state=row.state.decode(),
            free_text=None if row.free_text is None else row.free_text.decode(),
            link=row.link.hex(),
        )
        for row in rows
    ]
    return _Stream(id=stream_id, version=len(rows), events=events)


def _bundles_in(file: IO[bytes], verdict: Verdict) -> Iterator[_Bundle]:
    first = file.readline()
    if MANY.encode() not in first[:40]:
        yield _Bundle.model_validate_json(first + file.read())
        return
    contents = _Contents.model_validate_json(first)
    verdict.not_proven.append("That the runs in the file are just those that its filter finds.")
    for run_id, bundle in zip_longest(contents.runs, map(_Bundle.model_validate_json, file)):
        if bundle is None or bundle.run.id != run_id:
            problem = "the runs in the file are not those that its first line lists"
            note_break(
                verdict, BrokenChain(run_id or (bundle.run.id if bundle else ""), 1, problem)
            )
            return
        yield bundle


def _read(path: Path, verdict: Verdict) -> Iterator[_Bundle]:
    try:
        with wiring.reading(path) as file:
            yield from _bundles_in(file, verdict)
    except OSError as error:
        raise Refused("unusable_file", f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "its text"
        raise Refused(
            "invalid_bundle",
            f"{path} is not a bundle that this release can read ({where}: {first['msg']}). "
            "`bythebook export RUN` makes one.",
        ) from None
