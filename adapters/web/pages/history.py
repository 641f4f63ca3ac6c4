"""Finding runs: the run log, and the charts of where they fail and wait."""

from datetime import UTC, date, datetime, time, timedelta
from itertools import groupby, islice
from operator import attrgetter
from typing import Annotated, Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError

from bythebook.adapters.web.routing import malformed, page_router
from bythebook.adapters.web.visitors import AsReader, Visit
from bythebook.audit.listing import RunPage, pages
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.state import RunStatus
from bythebook.projections.stats import FIGURES, RUNS_NAMED, Figure, ProtocolStats, StepStats

router = page_router()

PAGE = 25

Day = Annotated[date, Field(ge=date(1970, 1, 1), lt=date(9000, 1, 1))]


class Filters(BaseModel):
    protocol: str | None = None
    version: int | None = None
    status: str | None = None
    user: str | None = None
    session: str | None = None
    since: Day | None = None
    until: Day | None = None
    param: str | None = None  # NAME=VALUE
    approved_by: str | None = None
    held: bool | None = None
    deviated: bool | None = None
    step: str | None = None
    was: Figure | None = None  # what happened at that step
    after: str | None = None

    def for_the_log(self) -> dict[str, Any]:
        if self.since and self.until and self.since > self.until:
            cause = f"The first day, {self.since}, is after the last, {self.until}. Swap them."
            raise Refused("invalid_argument", cause)
        name, equals, value = (self.param or "").partition("=")
        if self.param and not (name and equals):
            raise Refused("invalid_argument", "Give a parameter as NAME=VALUE, such as `env=prod`.")
        return self.model_dump(exclude={"step", "was", "param"}, exclude_none=True) | {
            **({"params": {name.strip(): value.strip()}} if name else {}),
            "since": _midnight(self.since) if self.since else None,
            "until": _midnight(self.until) + timedelta(days=1) if self.until else None,
        }


@router.get("/")
def history(visit: AsReader) -> Response:
    """A browser sends every field of the form, filled in or not."""
    asked = {name: value.strip() for name, value in visit.request.query_params.items()}
    given = {name: asked[name] for name in Filters.model_fields if asked.get(name)}
    page, steps, refusal = RunPage([], None), list[StepStats](), None
    try:
        wanted = Filters.model_validate(given)
        if wanted.step:
            steps = _steps(visit, wanted)
            page = _runs_at(visit, steps, wanted)
        else:
            page = visit.engine.audit.runs(**wanted.for_the_log(), limit=PAGE)
    except ValidationError as error:
        refusal = malformed(RequestValidationError(error.errors()))
    except Refused as error:
        refusal = error
    return visit.render(
        "history",
        page=page,
        refusal=refusal,
        is_later=given.pop("after", None) is not None,
        filters=given,
        steps=steps,
        figures=FIGURES,
        protocols=visit.engine.catalog.list(kind="protocol", retired=True),
        statuses=list(RunStatus),
    )


def _steps(visit: Visit, wanted: Filters) -> list[StepStats]:
    """The step in each version that is wanted."""
    if not wanted.protocol:
        raise Refused("invalid_argument", "A step belongs to a protocol. Choose one.")
    versions, _ = _counted(visit, wanted.protocol)
    return [
        step
        for version in versions
        if wanted.version in (None, version.version)
        for step in version.steps
        if step.step_id == wanted.step
    ]


def _runs_at(visit: Visit, steps: list[StepStats], wanted: Filters) -> RunPage:
    """The run log knows nothing of steps, so these are picked from the runs that were counted."""
    figures = [wanted.was] if wanted.was else FIGURES
    ids = {run for step in steps for figure in figures for run in step.run_ids.get(figure, ())}
    log = pages(visit.engine.audit.runs, **wanted.for_the_log(), limit=NEWEST_RUNS)
    listed = islice((run for page in log for run in page.items), NEWEST_RUNS)
    found = list(islice((run for run in listed if run.id in ids), min(len(ids), PAGE + 1)))
    return RunPage(found[:PAGE], found[PAGE - 1].id if len(found) > PAGE else None)


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


NEWEST_RUNS = RUNS_NAMED  # every event of each is read


@router.get("/charts")
def charts(visit: AsReader, protocol: str = "") -> Response:
    stats, damaged = _counted(visit, protocol or None)
    return visit.render(
        "charts",
        groups=[list(versions) for _, versions in groupby(stats, attrgetter("protocol_id"))],
        counted_runs=sum(each.runs for each in stats) + len(damaged),
        damaged=damaged,
        most=NEWEST_RUNS,
        protocol=protocol,
        protocols=visit.engine.catalog.list(kind="protocol", retired=True),
    )


def _counted(visit: Visit, protocol: str | None) -> tuple[list[ProtocolStats], list[BrokenChain]]:
    damaged = list[BrokenChain]()
    return visit.engine.audit.stats(protocol, last=NEWEST_RUNS, on_damage=damaged.append), damaged
