"""A run as a report, and a run or a session's calls as a bundle to verify with no database."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, starmap, zip_longest
from typing import IO, Any, Literal, Self

from pydantic import Field, ValidationError
from pydantic_core import to_jsonable_python

from bythebook import wiring
from bythebook.audit import history, replay, verifying
from bythebook.audit.archive import Archive, Chains, OnProgress, no_progress, reported
from bythebook.audit.verdict import FilePath, Heads, Verdict
from bythebook.domain.catalog.entries import ENTRY
from bythebook.domain.documents import Value
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.ids import memory_id
from bythebook.domain.kinds import kind_of
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import printable_json
from bythebook.persistence.mapper import Columns, columns_of, decode
from bythebook.persistence.store import NO_HEAD, ChainedEvent, Head, Store
from bythebook.projections import dossier, timeline
from bythebook.projections.views import run_view

FORMATS = ("bundle", "markdown", "html")


def export(store: Store, run_id: str, form: str) -> str:
    if form not in FORMATS:
        raise Refused("invalid_argument", f"An export's format is one of: {', '.join(FORMATS)}.")
    archive = wiring.archive_of(store)
    if form == "bundle":
        return _written(_bundle(archive, run_id))
    render = dossier.as_html if form == "html" else dossier.as_markdown
    return render(_dossier(store, archive, run_id))


def export_session(archive: Chains, user: str, session: str) -> str:
    calls = _Stream.read(archive, memory_id(user, session))
    if not calls.events:
        raise Refused("no_such_session", f"No rule was about a call in {user}'s session {session}.")
    cited = history.cited(calls.rows())
    bundle = _SessionBundle(
        format="bythebook.calls.1",
        user=user,
        session=session,
        calls=calls,
        entries=_Stream.each(archive, sorted(cited.entries)),
        holds=_Stream.each(archive, cited.holds),
        runs=[_bundle(archive, run_id) for run_id in cited.runs],
    )
    return _written(bundle)


def _dossier(store: Store, archive: Archive, run_id: str) -> dossier.Dossier:
    rows = history.of_run(archive, run_id)
    run = history.load_run(archive, run_id, rows)
    origin = replay.provenance(archive, run)
    verdict = verifying.Verifier(archive, store=store).verify(run_id)
    problems = "; ".join(finding.problem for finding in verdict.findings)
    facts = [
        ("Protocol", f"{origin.headline} on {dossier.utc(origin.added_at)}"),
        *([("Source", str(origin.source))] if origin.source else []),
        ("Content hash", run.content_hash),
        ("Record", f"Broken: {problems}" if problems else f"{len(rows)} events, chain intact"),
        ("Last link", rows[-1].link.hex()),
        ("Proof", "This report is for reading. Verify the run's bundle against a checkpoint."),
    ]
    log = list(timeline.entries(map(decode, rows)))
    return dossier.Dossier(run_view(run, []), log, facts, origin.text)


MANY, OF_SESSION = "bythebook.bundles.1", "bythebook.calls.1"


class _Summary(Value):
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
    watched: bool | None = None  # nor has one that 0.2.0 made this


class _Event(Value):
    version: int
    topic: str
    state: str
    free_text: str | None
    link: str = Field(pattern="^[0-9a-f]{64}$")


class _Stream(Value):
    id: str
    version: int
    events: list[_Event]

    @classmethod
    def read(cls, archive: Chains, stream_id: str) -> Self:
        events = [
            _Event(
                version=n,
                topic=topic,
                state=state.decode(),
                free_text=None if text is None else text.decode(),
                link=link.hex(),
            )
            for _, n, topic, state, text, link in map(columns_of, history.read(archive, stream_id))
        ]
        return cls(id=stream_id, version=len(events), events=events)

    @classmethod
    def each(cls, archive: Chains, stream_ids: Iterable[str]) -> list[Self]:
        return [cls.read(archive, stream_id) for stream_id in stream_ids]

    def rows(self) -> Iterator[ChainedEvent]:
        return starmap(ChainedEvent, self.columns())

    def columns(self) -> Iterator[Columns]:
        for each in self.events:
            text = None if each.free_text is None else each.free_text.encode()
            link = bytes.fromhex(each.link)
            yield self.id, each.version, each.topic, each.state.encode(), text, link


class _Bundle(Value):
    format: Literal["bythebook.bundle.1"]
    summary: _Summary
    run: _Stream
    entry: _Stream
    used: list[_Stream] = Field(default=[])  # the entries of the protocols that it uses
    judges: list[_Stream] = Field(default=[])  # the other entries whose rules were about its calls
    attachments: list[_Stream] = Field(default=[])
    holds: list[_Stream] = Field(default=[])  # of its calls

    @property
    def entries(self) -> list[_Stream]:
        return [self.entry, *self.used, *self.judges]

    @property
    def streams(self) -> list[_Stream]:
        return [self.run, *self.entries, *self.attachments, *self.holds]


class _SessionBundle(Value):
    format: Literal["bythebook.calls.1"]
    user: str
    session: str
    calls: _Stream
    entries: list[_Stream]  # whose rules were about them
    holds: list[_Stream]
    runs: list[_Bundle]  # a call that was made during a run has its text there

    @property
    def streams(self) -> list[_Stream]:
        return [self.calls, *self.entries, *self.holds]


@dataclass
class _Bundled(Chains):
    """A bundle's streams, to be read and verified as a store's are."""

    streams: list[_Stream]

    def scan(self, stream_ids: Sequence[str] | None = None) -> Iterator[list[Columns]]:
        return (list(each.columns()) for each in self.streams if each.id in (stream_ids or ()))


class _Contents(Value):
    """The first line of a file of many runs. Each line after it is the bundle of one."""

    format: Literal["bythebook.bundles.1"]
    filter: dict[str, Any]
    runs: list[str]


def _bundle(archive: Chains, run_id: str) -> _Bundle:
    stream = _Stream.read(archive, run_id)  # once, as the run may be moving
    run = history.load_run(archive, run_id, stream.rows())
    cited = history.cited(stream.rows())
    return _Bundle(
        format="bythebook.bundle.1",
        summary=_summary(run),
        run=stream,
        entry=_Stream.read(archive, run.protocol_id),
        used=_Stream.each(archive, history.used_entries(run)),
        judges=_Stream.each(archive, _judges(run, cited)),
        attachments=_Stream.each(archive, history.files_of(run)),
        holds=_Stream.each(archive, cited.holds),
    )


def _judges(run: ProtocolRun, cited: history.Cited) -> list[str]:
    return sorted(cited.entries - {run.protocol_id, *history.used_entries(run)})


def _written(bundle: Value) -> str:
    return printable_json(bundle.model_dump_json(indent=1, exclude_defaults=True)) + "\n"


def many(
    wanted: Mapping[str, object],
    run_ids: list[str],
    export_one: Callable[[str], str],
    progress: OnProgress = no_progress,
) -> Iterator[bytes]:
    """The lines of one file for all these runs. Each run is read only as its line is."""
    if not run_ids:
        raise Refused("no_such_run", "No run matches, so nothing was written.")
    first = {"format": MANY, "filter": to_jsonable_python(wanted), "runs": run_ids}
    ids = reported(([each] for each in run_ids), "Exporting runs", len(run_ids), progress)
    parts = chain([first], (json.loads(export_one(each)) for each in ids))
    return (printable_json(json.dumps(part, ensure_ascii=False)).encode() + b"\n" for part in parts)


def verify_bundle(
    path: FilePath, *, checkpoint: FilePath | None = None, public_key: FilePath | None = None
) -> Verdict:
    """Checks an export, against a checkpoint if one is given. It opens no store."""
    signed = verifying.signed(checkpoint, public_key)
    heads, verifier = dict(signed.heads() if signed else ()), verifying.Verifier(_Bundled([]))
    try:
        with wiring.files.reading(path) as file, verifier.noting_breaks():
            for bundle in _bundles_in(file, verifier.verdict):
                with verifier.noting_breaks():
                    if isinstance(bundle, _SessionBundle):
                        _check_session(bundle, heads, verifier)
                    else:
                        _check(bundle, heads, verifier)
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
    return verifier.conclude(signed)


def _bundles_in(file: IO[bytes], verdict: Verdict) -> Iterator[_Bundle | _SessionBundle]:
    first = file.readline()
    if MANY.encode() not in first[:40]:
        whole = first + file.read()
        kind = _SessionBundle if OF_SESSION.encode() in whole[:80] else _Bundle
        yield kind.model_validate_json(whole)
        return
    contents = _Contents.model_validate_json(first)
    verdict.not_proven.append("That the runs in the file are just those that its filter finds.")
    for run_id, bundle in zip_longest(contents.runs, map(_Bundle.model_validate_json, file)):
        if bundle is None or bundle.run.id != run_id:
            problem = "the runs in the file are not those that its first line lists"
            raise BrokenChain(run_id or (bundle.run.id if bundle else ""), 1, problem)
        yield bundle


def _signed_heads(bundle: _Bundle | _SessionBundle, heads: dict[str, Head]) -> Heads:
    for stream in bundle.streams:
        if not 0 < (last := stream.events[-1].version if stream.events else 0) == stream.version:
            problem = f"the bundle says that it ends at version {stream.version}"
            raise BrokenChain(stream.id, last + 1, problem)
    signed = {each.id: heads.get(each.id, NO_HEAD) for each in bundle.streams}
    for entry in bundle.entries:
        if signed[entry.id].version > entry.version and kind_of(entry.events[0].topic) is ENTRY:
            signed[entry.id] = NO_HEAD  # it has been edited since the export
    return signed.items()


def _check_session(
    bundle: _SessionBundle, heads: dict[str, Head], verifier: verifying.Verifier
) -> None:
    calls, runs = bundle.calls, [each.run for each in bundle.runs]
    verifier.turn_to(_Bundled(bundle.streams + runs))
    verifier.streams({each.id for each in bundle.streams}, _signed_heads(bundle, heads))
    if verifier.verdict.ok:
        cited = history.cited(calls.rows())
        verifier.check_calls(calls.id, cited)
        own = [memory_id(bundle.user, bundle.session), *sorted(cited.entries), *cited.holds]
        if [each.id for each in bundle.streams + runs] != [*own, *cited.runs]:
            raise BrokenChain(calls.id, 1, "the bundle does not hold just what its calls name")
    for each in bundle.runs:
        _check(each, heads, verifier)


def _check(bundle: _Bundle, heads: dict[str, Head], verifier: verifying.Verifier) -> None:
    verifier.verdict.exported_runs += 1
    verifier.turn_to(_Bundled(bundle.streams))
    if (run := verifier.run(bundle.run.id, _signed_heads(bundle, heads))) is None:
        return
    is_old = json.loads(bundle.run.events[0].state)["schema"] == 1 and not bundle.summary.started_by
    unsaid = {"watched": None} if bundle.summary.watched is None else {}
    if bundle.summary != _summary(run, brief=is_old).model_copy(update=unsaid):
        raise BrokenChain(run.id, bundle.run.version, "the summary differs from the events")
    cited = history.cited(bundle.run.rows())
    own = [run.id, run.protocol_id, *history.used_entries(run), *_judges(run, cited)]
    if [stream.id for stream in bundle.streams] != [*own, *history.files_of(run), *cited.holds]:
        raise BrokenChain(run.id, 1, "the bundle does not hold just its protocols and its files")


def _summary(run: ProtocolRun, brief: bool = False) -> _Summary:
    more: dict[str, Any] = {
        "started_by": run.users[0],
        "requested_by": run.requested_by,
        "approved_by": run.approvers,
        "deviations": len(run.deviations),
        "rollback": run.rollback,
        "notes": len(run.notes),
        "watched": run.watched,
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
