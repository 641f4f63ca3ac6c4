"""Finding runs: the run log, and the charts of where they fail and wait."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from bythebook.adapters.web.routing import download, malformed, page_router
from bythebook.adapters.web.visitors import AsReader, Visit
from bythebook.audit import exporting, listing
from bythebook.audit.listing import RunSummary
from bythebook.domain.errors import BrokenChain, Refused
from bythebook.domain.run.state import RunStatus
from bythebook.projections.stats import FIGURES, RUNS_NAMED, Figure, ProtocolStats, StepStats

router = page_router()

PAGE = 25
NEWEST_RUNS = RUNS_NAMED  # that are counted, as every event of each is read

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
    was: Figure | None = None  # what happened at that step, or at any
    counted_since: AwareDatetime | None = None  # where the chart that links here began
    after: str | None = None

    def for_the_log(self) -> dict[str, Any]:
        if self.since and self.until and self.since > self.until:
            cause = f"The first day, {self.since}, is after the last, {self.until}. Swap them."
            raise Refused("invalid_argument", cause)
        name, equals, value = (self.param or "").partition("=")
        if self.param and not (name and equals):
            raise Refused("invalid_argument", "Give a parameter as NAME=VALUE, such as `env=prod`.")
        starts = filter(None, [self.since and _midnight(self.since), self.counted_since])
        own = {"step", "was", "param", "counted_since"}
        return self.model_dump(exclude=own, exclude_none=True) | {
            **({"params": {name.strip(): value.strip()}} if name else {}),
            "since": max(starts, default=None),
            "until": _midnight(self.until) + timedelta(days=1) if self.until else None,
        }


@router.get("/")
def history(visit: AsReader) -> Response:
    given = _given(visit)
    visit.if_refused(_show, given)
    steps, found = _matching(visit, given, limit=PAGE + 1)
    runs = list(islice(found, PAGE + 1))
    return _show(visit, given, runs, steps)


@router.get("/export")
def export_runs(visit: AsReader, format: Literal["csv", "bundle"] = "csv") -> Response:
    """All that the run log's filters find."""
    given = _given(visit)
    visit.if_refused(_show, given)
    _, found = _matching(visit, given, details=format == "csv")
    if format == "csv":
        return download(listing.csv_lines(found), "runs.csv")
    lines = exporting.many(given, [run.id for run in found], visit.engine.audit.export)
    return download(lines, "runs.jsonl")


def _given(visit: Visit) -> dict[str, str]:
    """A browser sends every field of the form, filled in or not."""
    asked = {name: value.strip() for name, value in visit.request.query_params.items()}
    return {name: asked[name] for name in Filters.model_fields if asked.get(name)}


def _matching(
    visit: Visit, given: dict[str, str], **how: Any
) -> tuple[list[StepStats], Iterator[RunSummary]]:
    """The run log knows nothing of steps, so runs are picked from those that were counted."""
    try:
        wanted = Filters.model_validate(given)
    except ValidationError as error:
        raise malformed(RequestValidationError(error.errors())) from None
    if wanted.step and not wanted.protocol:
        raise Refused("invalid_argument", "A step belongs to a protocol. Choose one.")
    if wanted.was == "failed" and not (wanted.step or wanted.status):
        wanted.was, wanted.status = None, RunStatus.FAILED  # with those that failed at no step
    asked = wanted.for_the_log()
    runs = listing.every(visit.engine.audit.runs, **asked, **how)
    runs = chain(list(islice(runs, 1)), runs)  # so that a bad filter is refused now
    if not (wanted.step or wanted.was):
        return [], runs
    stats, _ = _counted(visit, wanted.protocol, since=asked["since"], until=asked["until"])
    versions = (each for each in stats if wanted.version in (None, each.version))
    steps = [s for each in versions for s in each.steps if wanted.step in (None, s.step_id)]
    figures = [wanted.was] if wanted.was else FIGURES
    ids = {run for step in steps for figure in figures for run in step.run_ids.get(figure, ())}
    return steps, (run for run in islice(runs, NEWEST_RUNS) if run.id in ids)


def _show(
    visit: Visit,
    given: dict[str, str],
    runs: Sequence[RunSummary] = (),
    steps: Sequence[StepStats] = (),
    refusal: Refused | None = None,
) -> Response:
    return visit.render(
        "history",
        runs=runs[:PAGE],
        has_more=len(runs) > PAGE,
        refusal=refusal,
        is_later=given.pop("after", None) is not None,
        filters=given,
        steps=steps,
        figures=FIGURES,
        most=NEWEST_RUNS,
        protocols=visit.engine.catalog.list(kind="protocol", retired=True),
        statuses=list(RunStatus),
    )


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)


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


def _counted(
    visit: Visit, protocol: str | None, **days: Any
) -> tuple[list[ProtocolStats], list[BrokenChain]]:
    damaged = list[BrokenChain]()
    stats = visit.engine.audit.stats(protocol, last=NEWEST_RUNS, on_damage=damaged.append, **days)
    return stats, damaged
