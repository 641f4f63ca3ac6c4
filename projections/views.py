"""Steps, runs and holds as callers see them. These classes are public."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from bythebook.domain.progress import Artifact, Evidence, Progress, SkipCause, StepStatus, Wait
from bythebook.domain.run import state
from bythebook.domain.run.state import CHOICES, HoldKind, HoldStatus, ProtocolRun, RunStatus


class View:
    def to_dict(self) -> dict[str, Any]:
        """Plain data for JSON, with times in ISO 8601."""
        plain: dict[str, Any] = to_jsonable_python(self)
        return plain


@dataclass
class Step(View):
    index: int  # in the whole plan, counted from 1; for a post-check, among the post-checks
    text: str
    description: str
    origin: str  # "protocol" or "agent"
    run_id: str | None
    step_id: str | None
    command: str | None
    check: str | None
    approval: bool
    status: StepStatus
    validation: str | None
    evidence: Evidence | None
    skip_cause: SkipCause | None
    summary: str
    feedback: str
    artifacts: tuple[Artifact, ...]
    waits: tuple[Wait, ...]  # the background tasks that keep it open
    needs_approval: str  # what the agent asks of the user, on a step of its own


@dataclass
class Answer(View):
    choice: str | None
    note: str
    by: str
    via: str
    at: datetime


@dataclass
class Hold(View):
    """Carries all that an approver must see: what would run, where, and with which values."""

    id: str
    kind: HoldKind
    status: HoldStatus
    choices: tuple[str, ...]
    reason: str
    opened_at: datetime
    asked_by_agent: bool
    field: str | None
    run_id: str
    name: str
    version: int
    user: str
    step_id: str | None
    text: str | None
    description: str | None
    command: str | None
    check: str | None
    params: dict[str, str]
    fields: dict[str, str]
    folder: str
    guidance: list[Answer]
    answer: Answer | None


@dataclass
class Run(View):
    id: str
    protocol_id: str
    name: str
    version: int
    content_hash: str
    status: RunStatus
    user: str
    session: str
    started_at: datetime
    ended_at: datetime | None
    params: dict[str, str]
    fields: dict[str, str]
    folder: str
    carried_from: str | None
    preconditions: list[str]
    steps: list[Step]
    post_checks: list[Step]
    holds: list[Hold]  # those that are open
    report: str | None
    reason: str | None


def step_view(
    index: int,
    text: str,
    description: str,
    progress: Progress,
    run_id: str | None = None,
    step_id: str | None = None,
    command: str | None = None,
    check: str | None = None,
    approval: bool = False,
) -> Step:
    return Step(
        index,
        text,
        description,
        "protocol" if run_id else "agent",
        run_id,
        step_id,
        command,
        check,
        approval,
        progress.status,
        progress.validation,
        progress.evidence,
        progress.skip_cause,
        progress.summary,
        progress.feedback,
        progress.artifacts,
        progress.waits,
        progress.needs_approval,
    )


def run_step_view(run: ProtocolRun, step: str, index: int) -> Step:
    spec, progress = run.spec(step), run.progress_of(step)
    text, description = run.fill(spec.title), run.fill(spec.description)
    return step_view(
        index, text, description, progress, run.id, step, spec.run, spec.check, bool(spec.approval)
    )


def run_view(run: ProtocolRun, positions: list[int]) -> Run:
    """With no positions, as once a run's steps have left the plan, they count from 1."""
    indexes = positions or range(1, len(run.step_ids) + 1)
    return Run(
        id=run.id,
        protocol_id=run.protocol_id,
        name=run.protocol.name,
        version=run.version,
        content_hash=run.content_hash,
        status=run.status,
        user=run.user,
        session=run.session,
        started_at=run.started_at,
        ended_at=run.ended_at,
        params=dict(run.params),
        fields=dict(run.fields),
        folder=run.folder,
        carried_from=run.carried_from,
        preconditions=[run.fill(text) for text in run.protocol.preconditions],
        steps=[run_step_view(run, *step) for step in zip(run.step_ids, indexes, strict=True)],
        post_checks=[run_step_view(run, p, n) for n, p in enumerate(run.post_check_ids, 1)],
        holds=[hold_view(run, hold) for hold in run.holds],
        report=run.report,
        reason=run.reason,
    )


def hold_view(run: ProtocolRun, hold: state.Hold) -> Hold:
    spec = run.spec(hold.step_id) if hold.step_id else None
    return Hold(
        id=hold.id,
        kind=hold.kind,
        status=hold.status,
        choices=CHOICES[hold.kind],
        reason=hold.reason,
        opened_at=hold.opened_at,
        asked_by_agent=hold.asked_by_agent,
        field=hold.field,
        run_id=run.id,
        name=run.protocol.name,
        version=run.version,
        user=run.user,
        step_id=hold.step_id,
        text=run.fill(spec.title) if spec else None,
        description=run.fill(spec.description) if spec else None,
        command=spec.run if spec else None,
        check=spec.check if spec else None,
        params=dict(run.params),
        fields=dict(run.fields),
        folder=run.folder,
        guidance=[Answer(*given) for given in hold.guidance],
        answer=Answer(*hold.answer) if hold.answer else None,
    )
