"""The run log, a page at a time."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any

from fastapi import Query, Request, Response
from pydantic import BaseModel, Field, model_validator

from bythebook.adapters.server.problems import status_of
from bythebook.adapters.web.rendering import render
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsReader
from bythebook.audit.listing import RunPage
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import RunStatus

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
    after: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A browser sends every field of a form, filled in or not."""
        return {name: value for name, value in given.items() if value != ""}


@router.get("/")
def history(request: Request, engine: AsReader, wanted: Annotated[Filters, Query()]) -> Response:
    page, refusal = RunPage([], None), None
    try:
        page = engine.audit.runs(
            **wanted.model_dump(exclude={"since", "until"}),
            since=_midnight(wanted.since) if wanted.since else None,
            until=_midnight(wanted.until) + timedelta(days=1) if wanted.until else None,
            limit=PAGE,
        )
    except Refused as error:
        refusal = error
    return render(
        request,
        "history",
        status_of(refusal) if refusal else 200,
        page=page,
        refusal=refusal,
        wanted=wanted,
        filters=wanted.model_dump(exclude={"after"}, exclude_none=True),
        protocols=engine.catalog.list(kind="protocol", retired=True),
        statuses=list(RunStatus),
    )


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
