"""Finding the run that vouches for a commit, and stating that in in-toto's form."""

from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from bythebook import wiring
from bythebook.audit import history, judged
from bythebook.audit.archive import Archive
from bythebook.audit.verifying import Verifier
from bythebook.catalog import versions
from bythebook.dispatch import Dispatcher
from bythebook.domain import attesting
from bythebook.domain.catalog.entries import Entry
from bythebook.domain.checkouts import COMMIT
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.starting import runnable
from bythebook.domain.run.state import RunStatus
from bythebook.persistence.store import Query
from bythebook.projections import tags
from bythebook.projections.tables import RunRow
from bythebook.projections.views import View

PREDICATE = "urn:bythebook:attestation:run:1"


@dataclass
class Attestation(View):
    ok: bool
    run_id: str | None = None  # the run that vouches for the commit, or else the newest at it
    lacking: list[str] = field(default_factory=list)
    not_proven: list[str] = field(default_factory=list)
    statement: dict[str, Any] | None = None


def attest(here: Dispatcher, name: str, commit: str, other_approver: bool) -> Attestation:
    if not COMMIT.fullmatch(commit := commit.lower()):
        raise Refused("invalid_argument", "Give the whole commit, as `git rev-parse HEAD` does.")
    runnable(entry := versions.latest(here.repository, name, here.user))
    where = [("protocol_id = ?", entry.id), (tags.HAS, tags.commit(commit))]
    tried = []
    for row in here.repository.store.select(Query(RunRow, where, "started_at DESC, id")):
        try:
            tried.append(_of_run(here, row.id, entry, commit, other_approver))
        except BrokenChain as broken:
            tried.append(Attestation(False, row.id, [f"Its record is not intact: {broken}"]))
        if tried[-1].ok:
            return tried[-1]
    none = Attestation(False, lacking=[f'No run of "{entry.name}" finished at commit {commit}.'])
    return next(iter(tried), none)


def _of_run(
    here: Dispatcher, run_id: str, entry: Entry, commit: str, other_approver: bool
) -> Attestation:
    """The tables only led here. All that is said of the run comes from its events."""
    archive: Archive = wiring.archive_of(here.repository.store)
    runs = [run := history.load_run(archive, run_id, rows := history.of_run(archive, run_id))]
    while runs[-1].carried_from:
        runs.append(history.load_run(archive, runs[-1].carried_from))
    for each in runs:
        for finding in Verifier(archive).verify(each.id).findings:
            raise BrokenChain(finding.stream_id, finding.version, finding.problem)
    ended = run.finished_on if run.status is RunStatus.DONE else run.started_on
    if run.protocol_id != entry.id or not ended or ended.commit != commit:
        return Attestation(False, run_id, ["It began at this commit, but did not finish at it."])

    calls = [call for each in runs[::-1] for call in judged.of_run(archive, each.id).values()]
    made = [call for call in calls if call.outcome not in ("refused", "withdrawn")]
    own = {each.protocol_id for each in history.frozen_in(run)}
    unheeded = sum(
        call.despite_lock or bool(call.would_refuse and call.rule and call.rule.entry_id in own)
        for call in made
    )
    used: list[Any] = [
        history.folded(*history.begin(id_, history.read(archive, id_))).state
        for call in made
        for id_ in call.holds
    ]
    approved = attesting.approved_in(runs, used, commit)
    if lacking := list(attesting.lacking(runs, commit, approved, unheeded, other_approver)):
        return Attestation(False, run_id, lacking)

    doubts = [*attesting.not_proven(runs, commit, approved), *attesting.claimed(run)]
    if entry.owner:
        doubts.append(f"That it is the team's protocol. It is {entry.owner}'s personal one.")
    predicate = {
        "protocol": {"name": run.protocol.name, "version": run.version, "hash": run.content_hash},
        "run": {"id": run.id, "events": len(rows), "link": rows[-1].link.hex()},
        "started": {"at": run.started_at, "checkout": run.started_on},
        "finished": {"at": run.ended_at, "checkout": ended},
        "continues": [
            {"id": each.id, "checkout": each.started_on, "stopped": each.stopped_on}
            for each in runs[1:]
        ],
        "users": run.users,
        "requestedBy": run.requested_by,
        "watched": run.watched,
        "approvals": [
            {"of": each.what, "by": each.by, "pinsCommit": each.shown is not None}
            for each in approved
        ],
        "notProven": doubts,
    }
    statement = {
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{"name": "commit", "digest": {"gitCommit": commit}}],
        "predicateType": PREDICATE,
        "predicate": to_jsonable_python(predicate),
    }
    return Attestation(True, run_id, [], doubts, statement)
