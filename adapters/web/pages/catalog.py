"""The catalog: finding entries, reading a version, and comparing two."""

from fastapi import Request, Response

from bythebook.adapters import formats
from bythebook.adapters.web.rendering import render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader

router = page_router()

BEST_MATCHES = 60


@router.get("/catalog")
def entries(
    request: Request, engine: AsReader, q: str = "", area: str = "", kind: str = ""
) -> Response:
    catalog = engine.catalog
    everything = catalog.list(retired=True)
    if q.strip():
        found = catalog.search(q, area=area or None, kind=kind or None, limit=BEST_MATCHES)
    else:
        found = catalog.list(area=area or None, kind=kind or None, retired=True)
    areas = sorted({entry.area for entry in everything if entry.area})
    return render(request, "catalog", entries=found, areas=areas, q=q, area=area, kind=kind)


@router.get("/catalog/{reference}")
def entry(request: Request, engine: AsReader, reference: str) -> Response:
    """`reference` is a name or an id, and with @N that version."""
    found = engine.catalog.get(reference)
    versions = engine.catalog.history(found.id)
    text = formats.write(found.document)
    return render(request, "entry", entry=found, versions=versions, text=text)


@router.get("/catalog/{reference}/diff")
def diff(
    request: Request,
    engine: AsReader,
    reference: str,
    before: int | None = None,
    after: int | None = None,
) -> Response:
    """By default, what the latest version changed."""
    versions = engine.catalog.history(reference)
    latest = versions[-1]
    after = latest.version if after is None else after
    before = max(after - 1, 1) if before is None else before
    differences = engine.catalog.diff(f"{latest.id}@{before}", f"{latest.id}@{after}")
    return render(
        request,
        "diff",
        entry=latest,
        versions=versions,
        before=before,
        after=after,
        differences=differences,
    )
