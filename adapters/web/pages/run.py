"""One run: its steps and timeline, now or as they were, and what vouches for them."""

from typing import Literal

from fastapi import Request, Response

from bythebook.adapters.web.rendering import render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader
from bythebook.domain.errors import BrokenChain

router = page_router()

_SUFFIXES = {"bundle": "json", "markdown": "md", "html": "html"}


@router.get("/runs/{run_id}")
def run_page(
    request: Request, engine: AsReader, run_id: str, event: int | None = None, seen: str = ""
) -> Response:
    """An open page asks again with the number of events that it has `seen`."""
    audit = engine.audit
    try:
        log = audit.log(run_id)
        if seen == str(len(log)):
            return Response(status_code=204)
        past = None if event is None else audit.replay(run_id, event=event)
        past = past if past and past.event < past.events else None
        run, provenance = past.run if past else engine.run(run_id), audit.provenance(run_id)
    except BrokenChain as broken:
        return render(request, "broken", 409, broken=broken, run_id=run_id)
    verdict = audit.verify(run_id)
    return render(
        request, "run", run=run, log=log, past=past, provenance=provenance, verdict=verdict
    )


@router.get("/runs/{run_id}/export")
def export(
    engine: AsReader, run_id: str, format: Literal["bundle", "markdown", "html"] = "bundle"
) -> Response:
    name = f"run-{engine.run(run_id).id[:8]}.{_SUFFIXES[format]}"
    return Response(
        engine.audit.export(run_id, format),
        headers={"Content-Disposition": f'attachment; filename="{name}"'},
        media_type="application/octet-stream",
    )
