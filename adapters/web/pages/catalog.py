"""The catalog: finding entries, reading a version, and comparing two."""

from fastapi import Request, Response

from bythebook.adapters import formats
from bythebook.adapters.web.rendering import redirect, render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader, dispatcher_of
from bythebook.catalog.catalog import pending_for
from bythebook.domain.catalog.entries import name_key
from bythebook.projections.catalog import Entry

router = page_router()

BEST_MATCHES = 60


@router.get("/catalog")
def entries(
    request: Request, engine: AsReader, q: str = "", area: str = "", kind: str = ""
) -> Response:
    catalog = engine.catalog
    found = catalog.list(area=area or None, kind=kind or None, retired=True)
    if q.strip():
        retired = [each for each in found if each.retired and name_key(q) in name_key(each.name)]
        found = catalog.search(q, area=area or None, kind=kind or None, limit=BEST_MATCHES)
        found += retired  # a search is for what can be used, but these were asked for by name
    areas = {name_key(each.area): each.area for each in catalog.list(retired=True) if each.area}
    return render(
        request,
        "catalog",
        entries=found,
        areas=sorted(areas.items()),
        q=q,
        area=name_key(area),
        kind=kind,
    )


@router.get("/catalog/{reference}")
def entry(request: Request, engine: AsReader, reference: str) -> Response:
    """`reference` is a name or an id, and with @N that version."""
    found = engine.catalog.get(reference)
    versions = engine.catalog.history(found.id)
    text = formats.write(found.document)
    pending = pending_for(dispatcher_of(request), found.id)
    return render(request, "entry", entry=found, versions=versions, text=text, pending=pending)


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


def show_published(request: Request, entry: Entry) -> Response:
    notice = (
        f"Published version {entry.version}. New runs use it, and running ones keep theirs."
        if entry.changed
        else "The catalog already says exactly this, so there is no new version."
    )
    return redirect(request, f"/catalog/{entry.id}", notice)
