"""How each version of each protocol fares."""

from itertools import groupby
from operator import attrgetter

from fastapi import Request, Response

from bythebook.adapters.web.rendering import render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader

router = page_router()

NEWEST_RUNS = 1000  # every event of each is read


@router.get("/charts")
def charts(request: Request, engine: AsReader, protocol: str = "") -> Response:
    stats = engine.audit.stats(protocol or None, last=NEWEST_RUNS)
    return render(
        request,
        "charts",
        groups=[list(versions) for _, versions in groupby(stats, attrgetter("protocol_id"))],
        counted_runs=sum(each.runs for each in stats),
        most=NEWEST_RUNS,
        protocol=protocol,
        protocols=engine.catalog.list(kind="protocol", retired=True),
    )
