"""The record: finding runs, what happened in one, and whether any of it has been touched."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import AwareDatetime

from bythebook.adapters.server.access import READERS, AsAnybody, AsOperator, AsReader, Bearer
from bythebook.adapters.server.routes.common import Body, Encoded, Page, Paging, Text
from bythebook.adapters.server.routes.runs import visible_run
from bythebook.audit import feed
from bythebook.audit.erasing import Erasure
from bythebook.audit.listing import RunPage
from bythebook.audit.provenance import Provenance
from bythebook.audit.replay import Replay
from bythebook.audit.verdict import Verdict
from bythebook.projections.stats import ProtocolStats
from bythebook.projections.timeline import LogEntry
from bythebook.runs.lookup import DEFAULT_PAGE

router = APIRouter(tags=["audit"])


class Erasing(Body):
    reason: str


class ErasingSession(Erasing):
    user: str | None = None


@router.get("/runs")
def list_runs(
    engine: AsAnybody,
    principal: Bearer,
    protocol: str | None = None,
    version: int | None = None,
    status: str | None = None,
    user: str | None = None,
    session: str | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    open_for: Annotated[timedelta | None, Query(description="Such as PT2H.")] = None,
    after: str | None = None,
    limit: int = DEFAULT_PAGE,
) -> RunPage:
    """Newest first; with `open_for`, oldest first. An agent is given its own person's only."""
    if principal.role not in READERS:
        if user not in (None, principal.person):
            principal.require(*READERS)
        user, after = principal.person, after and visible_run(engine, principal, after).id
    return engine.audit.runs(
        protocol=protocol,
        version=version,
        status=status,
        user=user,
        session=session,
        since=since,
        until=until,
        open_for=open_for,
        after=after,
        limit=limit,
    )


@router.get("/runs/{run_id}/log")
def run_log(
    engine: AsAnybody, principal: Bearer, run_id: Encoded, paging: Paging
) -> Page[LogEntry]:
    entries = engine.audit.log(visible_run(engine, principal, run_id).id)
    return paging.of(entries, lambda entry: f"{entry.number:010}")


@router.get("/runs/{run_id}/provenance")
def provenance(engine: AsAnybody, principal: Bearer, run_id: Encoded) -> Provenance:
    """The document that ran, who published it, and its diff against today's."""
    return engine.audit.provenance(visible_run(engine, principal, run_id).id)


@router.get("/runs/{run_id}/replay")
def replay(
    engine: AsReader, run_id: Encoded, event: int | None = None, at: AwareDatetime | None = None
) -> Replay:
    """A run and its session, just after the log's entry number `event`, or at a time."""
    return engine.audit.replay(run_id, event=event, at=at)


@router.get("/sessions/{session}/replay")
def replay_session(
    engine: AsReader, session: Encoded, user: str | None = None, at: AwareDatetime | None = None
) -> Replay:
    return engine.audit.replay_session(session, user, at=at)


@router.get("/runs/{run_id}/export")
def export(engine: AsReader, run_id: Encoded, format: str = "bundle") -> Text:
    """A bundle that can be verified elsewhere, or a report in markdown or html."""
    return Text(text=engine.audit.export(run_id, format))


@router.get("/stats")
def stats(
    engine: AsReader,
    protocol: str | None = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    last: int | None = None,
) -> Page[ProtocolStats]:
    """It reads every event of the runs that it counts. `last` counts only the newest."""
    return Page(items=engine.audit.stats(protocol, since=since, until=until, last=last))


@router.get("/feed")
def read_feed(
    engine: AsReader, cursor: str | None = None, limit: int = feed.DEFAULT_PAGE
) -> feed.FeedPage:
    """Every event after a cursor, or from the first. Following the cursors misses none."""
    return engine.audit.feed(cursor, limit)


@router.get("/feed/end")
def feed_end(engine: AsReader) -> dict[str, str]:
    """The cursor for a reader that wants only what is yet to come."""
    return {"cursor": engine.audit.feed_end()}


@router.get("/verify")
def verify(engine: AsReader, run_id: str | None = None, chain_only: bool = False) -> Verdict:
    """The server's own word. Proof against the server takes a checkpoint, and the database."""
    return engine.audit.verify(run_id, chain_only=chain_only)


@router.post("/runs/{run_id}/erase")
def erase(engine: AsOperator, run_id: Encoded, given: Erasing) -> Erasure:
    """Removes an ended run's free text for good."""
    return engine.audit.erase(run_id, given.reason)


@router.post("/sessions/{session}/erase")
def erase_session(engine: AsOperator, session: Encoded, given: ErasingSession) -> Erasure:
    return engine.audit.erase_session(session, given.reason, user=given.user)
