"""The tables that answer questions across streams, such as "which runs?" and "which holds?".

A stream's rows are a function of its state. They are written with the events that change them,
and can be rebuilt at any time. An erasure replaces them too.
"""

from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from bythebook.domain.catalog.entries import ENTRY, Entry, name_key
from bythebook.domain.catalog.proposals import PROPOSAL, Proposal
from bythebook.domain.documents import Protocol
from bythebook.domain.events import Aggregate
from bythebook.domain.guard import standing
from bythebook.domain.guard.holds import CALL_HOLD, CallHold
from bythebook.domain.guard.memory import MEMORY, Memory
from bythebook.domain.ids import memory_id
from bythebook.domain.run.state import RUN, HoldKind, HoldStatus, ProtocolRun
from bythebook.domain.tasks.state import TASKS, BackgroundTasks, board_id
from bythebook.domain.tokens import TOKEN
from bythebook.projections import keys, search_terms, tags

Row = tuple[Any, ...]  # one of the named tuples below. The first field, `id`, is the key


class Table(NamedTuple):
    name: str
    indexes: tuple[str, ...] = ()
    stream: str = "id"  # the column that holds the id of the stream that a row comes from


class RunRow(NamedTuple):
    id: str
    protocol_id: str
    name: str
    version: int
    status: str
    user_name: str
    session_id: str
    started_at: datetime
    ended_at: datetime | None
    started_by: str
    requested_by: str | None
    held: bool  # it needs somebody, for a hold or for `waits_for`
    interrupted: bool
    approved_by: str  # a line for each person
    deviations: int
    watched: bool
    driver: str
    waits_for: str | None


class TagRow(NamedTuple):
    """Finds the runs that have a tag, in the order of their starts."""

    id: str
    run_id: str
    tag: str
    started_at: datetime


class AttentionRow(NamedTuple):
    """Finds the open runs that may need seeing to when nobody gives a command."""

    id: str
    protocol_ids: str  # a run's own and those that it uses; empty for a call's hold that can expire
    at_work: bool  # a worker or a call that must not be repeated is under way, and may have died
    interrupted: bool
    due_at: datetime | None


class HoldRow(NamedTuple):
    id: str
    run_id: str  # or its own id, as a call's hold is a stream by itself
    status: str
    opened_at: datetime


class SessionRow(NamedTuple):
    """Finds the sessions that have had a call that a rule was about."""

    id: str
    user_name: str
    session_id: str


class TallyRow(NamedTuple):
    """What one rule has refused in one session, or would have."""

    id: str
    calls_id: str
    user_name: str
    session_id: str
    entry_id: str
    entry: str
    version: int
    rule_key: str
    number: int
    refused: int
    would_refuse: int


# In place of the triggers of an entry that no agent is to come upon. No message has this term.
NOT_OFFERED = "-"


class EntryRow(NamedTuple):
    id: str
    owner: str  # empty if shared
    name_key: str
    name: str
    kind: str
    version: int
    content_hash: str
    description: str
    area: str
    area_key: str
    trigger_terms: str  # a line for each trigger, or NOT_OFFERED
    retired: bool
    binds: bool  # it has rules that hold with no run open


class SearchRow(NamedTuple):
    """An entry's terms, from the column that counts most to the one that counts least."""

    id: str
    name: str
    triggers: str
    summary: str
    content: str


class ProposalRow(NamedTuple):
    id: str
    owner: str  # empty if shared
    status: str
    proposed_at: datetime


class TokenRow(NamedTuple):
    id: str
    created_at: datetime


class ManifestRow(NamedTuple):
    id: str
    board_id: str
    plan_id: str
    status: str  # open or settled
    recorded_at: datetime


class SnapshotRow(NamedTuple):
    """A long stream's latest state. It does hold free text, so erasure must replace it."""

    id: str
    version: int
    link: bytes
    layout: str
    state: bytes


TABLES: dict[type[Row], Table] = {
    RunRow: Table(
        "bythebook_runs",
        (
            "started_at, id",
            "session_id, user_name, started_at",
            "protocol_id, started_at",
            "status, started_at",
            "user_name, started_at",
            "held, started_at",
        ),
    ),
    TagRow: Table(
        "bythebook_run_tags", ("tag, started_at, run_id", "run_id, tag"), stream="run_id"
    ),
    AttentionRow: Table("bythebook_attention", ("at_work", "due_at", "interrupted")),
    HoldRow: Table("bythebook_holds", ("status, opened_at", "run_id"), stream="run_id"),
    SessionRow: Table("bythebook_sessions", ("session_id",)),
    TallyRow: Table("bythebook_tallies", ("entry_id", "calls_id"), stream="calls_id"),
    EntryRow: Table("bythebook_entries", ("name_key",)),
    SearchRow: Table("bythebook_search"),
    ProposalRow: Table("bythebook_proposals", ("status, proposed_at",)),
    TokenRow: Table("bythebook_tokens"),
    ManifestRow: Table(
        "bythebook_manifests", ("status, recorded_at, id", "board_id"), stream="board_id"
    ),
    SnapshotRow: Table("bythebook_snapshots"),
}


def _run_rows(run: ProtocolRun) -> Sequence[Row]:
    row = RunRow(
        run.id,
        run.protocol_id,
        run.protocol.name,
        run.version,
        run.status,
        run.user,
        run.session,
        run.started_at,
        run.ended_at,
        run.users[0],
        run.requested_by,
        bool(run.holds or run.waits_for),
        _is_interrupted(run),
        "\n".join(run.approvers),
        len(run.deviations),
        run.watched,
        run.driver,
        run.waits_for,
    )
    return [
        row,
        *(TagRow(f"{run.id} {t}", run.id, t, run.started_at) for t in dict.fromkeys(tags.of(run))),
        *_attention_rows(run),
        *(HoldRow(h.id, run.id, h.status, h.opened_at) for h in run.past_holds + run.holds),
    ]


def _attention_rows(run: ProtocolRun) -> Sequence[Row]:
    """Most runs never need one. A run that has had one keeps it, as rows are never removed."""
    if not (run.epoch or run.unlocked_calls or run.declared.waits or run.holds or run.past_holds):
        return ()
    has_call = not run.holds and any(call.once_only for call in run.open_calls)
    at_work = run.running and (run.lease is not None or has_call)
    protocols = " ".join(run.protocol_ids)
    return [AttentionRow(run.id, protocols, at_work, _is_interrupted(run), run.due_at)]


def _is_interrupted(run: ProtocolRun) -> bool:
    return any(hold.kind is HoldKind.INTERRUPTED for hold in run.holds)


def _entry_rows(entry: Entry) -> Sequence[Row]:
    document = entry.document
    steps = list(document.walk()) if isinstance(document, Protocol) else []
    triggers = [search_terms.sought(trigger) for trigger in document.triggers]
    details = [f"{step.description} {step.run or ''} {step.check or ''}" for step in steps]
    details += keys.searched(document)
    return [
        EntryRow(
            entry.id,
            entry.owner or "",
            name_key(entry.name),
            entry.name,
            entry.kind,
            entry.version,
            entry.content_hash,
            document.description,
            document.area,
            name_key(document.area),
            NOT_OFFERED
            if document.disable_model_invocation or document.kind == "policy"
            else "\n".join(map(" ".join, triggers)),
            entry.retired is not None,
            standing.binds(entry),
        ),
        SearchRow(
            entry.id,
            search_terms.indexed([entry.name]),
            search_terms.indexed(document.triggers, search_terms.of_triggers(chain(*triggers))),
            search_terms.indexed([*document.tags, document.area, document.description]),
            search_terms.indexed([*(step.title for step in steps), *details, document.body]),
        ),
    ]


def _memory_rows(memory: Memory) -> Sequence[Row]:
    id_, *_ = session = SessionRow(memory_id(memory.user, memory.session), *memory[:2])
    tallies = [
        TallyRow(
            f"{id_} {name}", *session, it.entry_id, it.entry, it.version, it.key, it.number, *n
        )
        for name, (it, *n) in memory.tallies.items()
    ]
    return [session, *tallies] if memory.session else []


def _call_hold_rows(hold: CallHold) -> Sequence[Row]:
    due_at = hold.expires_at if hold.status is HoldStatus.OPEN else None
    timed = [AttentionRow(hold.id, "", False, False, due_at)] if hold.expires_at else []
    return [HoldRow(hold.id, hold.id, hold.status, hold.opened_at), *timed]


def _proposal_rows(proposal: Proposal) -> Sequence[Row]:
    return [ProposalRow(proposal.id, proposal.owner or "", proposal.status, proposal.proposed_at)]


def _manifest_rows(background: BackgroundTasks) -> Sequence[Row]:
    return [
        ManifestRow(m.id, board_id(m.plan_id), m.plan_id, m.status, m.recorded_at)
        for m in background.manifests.values()
    ]


_ROWS: dict[Aggregate[Any], Callable[[Any], Sequence[Row]]] = {
    RUN: _run_rows,
    ENTRY: _entry_rows,
    MEMORY: _memory_rows,
    CALL_HOLD: _call_hold_rows,
    PROPOSAL: _proposal_rows,
    TASKS: _manifest_rows,
    TOKEN: lambda token: [TokenRow(token.id, token.created_at)],
}


def rows_of(kind: Aggregate[Any], state: object) -> Sequence[Row]:
    project = _ROWS.get(kind)
    return project(state) if project and state is not None else ()
