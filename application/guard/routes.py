"""Calls through a server. Our client reads a call itself, against its copy of the book."""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import SkipValidation

from bythebook.dispatch import Dispatcher, RequestId, in_session
from bythebook.domain.calls.record import outcome_of
from bythebook.domain.errors import Refused
from bythebook.domain.expressions import Unevaluable
from bythebook.domain.facts import Facts
from bythebook.domain.guard.book import RunRules
from bythebook.domain.guard.memory import Missed
from bythebook.domain.guard.rules import Shelf
from bythebook.guard.deciding import Report, Scene, settle
from bythebook.guard.seeing import Seen
from bythebook.projections.verdicts import Verdict

Args = Annotated[Mapping[str, Any] | None, SkipValidation]


class Tags(NamedTuple):
    """Which state of each part of the book somebody has."""

    shelf: str = ""
    runs: str = ""
    facts: int = -1

    @classmethod
    def of(cls, scene: Scene) -> "Tags":
        revision = scene.recorder.memory.revision
        return cls(scene.tag, f"{scene.book.runs.tag} {revision}", revision)


class Reply(NamedTuple):
    verdict: Verdict | None  # with none, the call must be read again
    tags: Tags
    user: str
    shelf: Shelf | None  # these three are left out if the client has them
    runs: RunRules | None
    facts: Facts | None


@in_session("POST /calls", checks=True, files=True)
def report_call(
    here: Dispatcher,
    tags: Tags,
    report: Report | None = None,
    missed: tuple[Missed, ...] = (),
    request_id: RequestId = None,
) -> Reply:
    """For bythebook's own client. With no `report`, it only brings the book up to date."""

    def look(scene: Scene) -> Report | None:
        return report if scene.tx.uow.repeated or Tags.of(scene) == tags else None

    try:
        verdict, scene = settle(here, look, missed, request_id)
    except (IndexError, Unevaluable):
        raise Refused("invalid_argument", "The report does not fit the rules in force.") from None
    scene = Scene(here, scene.tx)
    now, book = Tags.of(scene), scene.book
    return Reply(
        verdict,
        now,
        book.user,
        None if now.shelf == tags.shelf else book.shelf,
        None if now.runs == tags.runs else book.runs,
        None if now.facts == tags.facts else book.facts,
    )


@in_session("POST /before-tool", checks=True)
def before_tool(
    here: Dispatcher,
    tool: str,
    args: Args = None,
    call_id: str | None = None,
    cwd: str | None = None,
    request_id: RequestId = None,
) -> str | None:
    """Judges a call. If there is a text, do not make the call, and give the model that."""
    return _text(here, Seen(here, tool, args, call_id, cwd, is_here=False), request_id)


@in_session("POST /after-tool", checks=True)
def after_tool(
    here: Dispatcher,
    tool: str,
    args: Args = None,
    call_id: str | None = None,
    cwd: str | None = None,
    ok: bool | None = True,
    result: Any = None,
    request_id: RequestId = None,
) -> str | None:
    """Records how a call ended. `ok` is null if nobody knows. Add any text to the call's result."""
    seen = Seen(
        here, tool, args, call_id, cwd, outcome=outcome_of(ok), result=result, is_here=False
    )
    return _text(here, seen, request_id)


def _text(here: Dispatcher, seen: Seen, request_id: str | None) -> str | None:
    while (verdict := settle(here, seen.look, request_id=request_id)[0]) is None:
        request_id = None  # it was spent on what time had brought, before the call was judged
    return verdict.text
