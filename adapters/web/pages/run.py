"""One run: its steps and timeline, now or as they were, and what vouches for them."""

from bisect import bisect_left
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

from fastapi import Request, Response

from bythebook.adapters.web.rendering import download, redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.step_tree import redoable, step_tree
from bythebook.adapters.web.visitors import AsReader, dispatcher_of
from bythebook.domain.attachments import MOST_BYTES
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.engine import Engine
from bythebook.projections.timeline import LogEntry
from bythebook.projections.views import Run
from bythebook.runs import options

router = page_router()

_SUFFIXES = {"bundle": "json", "markdown": "md", "html": "html"}


@router.get("/runs/{run_id}")
def run_page(
    request: Request,
    engine: AsReader,
    run_id: str,
    event: int | None = None,
    moment: int | None = None,
    seen: str = "",
) -> Response:
    """The timeline asks for an `event`, and the slider for a `moment`.

    An open page asks again with the number of events that it has `seen`.
    """
    return show_run(request, engine, run_id, event=event, moment=moment, seen=seen)


@router.get("/runs/{run_id}/export")
def export(
    engine: AsReader, run_id: str, format: Literal["bundle", "markdown", "html"] = "bundle"
) -> Response:
    name = f"run-{engine.run(run_id).id[:8]}.{_SUFFIXES[format]}"
    return download(engine.audit.export(run_id, format), name)


@router.get("/runs/{run_id}/files/{digest}")
def attachment(engine: AsReader, run_id: str, digest: str) -> Response:
    file = engine.audit.attachment(run_id, digest)
    return download(file.content, file.name)


def show_run(
    request: Request,
    engine: Engine,
    run_id: str,
    *,
    event: int | None = None,
    moment: int | None = None,
    seen: str = "",
    refusal: Refused | None = None,
) -> Response:
    audit = engine.audit
    try:
        now = engine.run(run_id)  # first, as this notices a dead worker and a time that has come
        log = audit.log(now.id)
        if seen == str(len(log)):
            return Response(status_code=204)
        moments = _moments(log)
        if moment is not None:
            event = moments[min(max(moment, 1), len(moments)) - 1]
        past = None if event is None else audit.replay(run_id, event=event)
        past = past if past and past.event < past.events else None
        run = past.run if past and past.run else engine.run(now.id)  # no older than the log
        provenance, calls = audit.provenance(run.id), [] if past else audit.calls(run.id)
        offered = options.as_it_was(run) if past else options.in_run(dispatcher_of(request), run.id)
    except BrokenChain as broken:
        return render(request, "broken", 409, broken=broken, run_id=run_id)
    return render(
        request,
        "run",
        run=run,
        tree=step_tree(run, calls),
        offered=offered,
        redoable=redoable(run),
        question=name_of_question(run),
        most_bytes=MOST_BYTES,
        log=log,
        past=past,
        moments=len(moments),
        moment=bisect_left(moments, past.event) + 1 if past else len(moments),
        provenance=provenance,
        verdict=audit.verify(run_id),
        refusal=refusal,
    )


def act_on_run(
    request: Request, engine: Engine, run_id: str, act: Callable[[Run], str]
) -> Response:
    """`act` says what it did. Either that or its refusal is shown on the run's page."""
    run = engine.run(run_id)
    try:
        return redirect(request, f"/runs/{run.id}", act(run))
    except Refused as refusal:
        return show_run(request, engine, run.id, refusal=refusal)


def name_of_question(run: Run) -> str:
    """A loop asks the same question after each pass, so the id alone does not tell them apart."""
    return f"{run.question_id}-{len(run.decisions)}"


def _moments(log: list[LogEntry]) -> list[int]:
    """The last event of each command. The run was never in a state between the others."""
    return [*(one.number for one, later in pairwise(log) if later.at != one.at), len(log)]
