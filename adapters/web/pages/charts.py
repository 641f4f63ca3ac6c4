"""How each version of each protocol fares, and where its runs fail and wait."""

from itertools import groupby
from operator import attrgetter

from fastapi import Request, Response

from bythebook.adapters.web.rendering import render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader, dispatcher_of
from bythebook.audit.audit import Audit
from bythebook.domain.errors import BrokenChain
from bythebook.projections.stats import RUNS_NAMED, ProtocolStats

router = page_router()

NEWEST_RUNS = RUNS_NAMED  # every event of each is read


@router.get("/charts")
def charts(request: Request, engine: AsReader, protocol: str = "") -> Response:
    stats, damaged = counted(request, protocol or None)
    return render(
        request,
        "charts",
        groups=[list(versions) for _, versions in groupby(stats, attrgetter("protocol_id"))],
        counted_runs=sum(each.runs for each in stats) + len(damaged),
        damaged=damaged,
        most=NEWEST_RUNS,
        protocol=protocol,
        protocols=engine.catalog.list(kind="protocol", retired=True),
    )


def counted(
    request: Request, protocol: str | None
) -> tuple[list[ProtocolStats], list[BrokenChain]]:
    damaged = list[BrokenChain]()
    audit = Audit(dispatcher_of(request))
    return audit.stats(protocol, last=NEWEST_RUNS, on_damage=damaged.append), damaged
