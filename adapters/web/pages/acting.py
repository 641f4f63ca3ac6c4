"""Starting a run, working through it a step at a time, and steering it."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Depends, Form, Response

from bythebook.adapters.server.access import access_of
from bythebook.adapters.web.formatting import in_quotes
from bythebook.adapters.web.forms import MIB, Field, Fields, Text, files_in, prefixed
from bythebook.adapters.web.pages.run import people, show_run, state_of
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, Visit
from bythebook.domain.attachments import MOST_BYTES
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import HoldKind
from bythebook.projections.views import Step
from bythebook.session import Session

router = page_router(body_bytes=MOST_BYTES + MIB // 4)  # the attachments, and the rest of the form

_UPDATES = {
    "done": ("done", None, "Done:"),
    "already_done": ("skipped", "already_done", "Skipped, as already done:"),
    "not_applicable": ("skipped", "not_applicable", "Skipped, as not applicable:"),
    "failed": ("failed", None, "Marked as failed:"),
    "begun": ("in_progress", None, "Begun:"),
    "attach": ("in_progress", None, "Attached to"),
}


@dataclass
class Act:
    """Something that is done to a run. Its page then shows the notice, or the refusal."""

    visit: AsOperator
    run_id: str
    shown: Field = ""  # the state that the form's page showed

    def __post_init__(self) -> None:
        self.engine = self.visit.engine
        self.run = self.engine.run(self.run_id)
        self.visit.if_refused(show_run, self.run.id)
        if self.shown != state_of(self.run):
            raise Refused(
                "out_of_date",
                "The run changed after that page was shown, so nothing was done. This is how it "
                "stands now.",
            )

    @property
    def session(self) -> Session:
        """It acts in its user's name, and on whichever run it has now, so both are checked."""
        run = self.run
        if run.status != "running":
            raise Refused("run_closed", f"The run has ended as {run.status}.")
        if run.user != self.visit.visitor.person:
            raise Refused("forbidden", f"{run.user} has this run. Take it over to work on it.")
        if run.parked:
            raise Refused("no_run", "The run is parked. Take it over to work on it.")
        return self.engine.session(run.session)

    def step(self, step_id: str) -> Step:
        step = next((each for each in self.run.steps if each.step_id == step_id), None)
        if step is None:
            raise Refused("no_such_step", f"The run has no step {step_id!r:.50}.")
        return step

    def done(self, notice: str, tone: str = "good") -> Response:
        return self.visit.done(f"/runs/{self.run.id}", notice, tone)

    def unless_held(
        self, request: Callable[[], object], notice: str, tone: str = "good"
    ) -> Response:
        """A deviation or a redo may be held for an approval, which then carries it out."""
        try:
            request()
        except Refused:
            new = {h.kind for h in self.engine.run(self.run.id).holds if h not in self.run.holds}
            if not new & {HoldKind.DEVIATION, HoldKind.REDO}:
                raise
            notice = "That needs an operator's approval, and takes effect once it is given."
            tone = "warn"
        return self.done(notice, tone)


OnRun = Annotated[Act, Depends()]


@router.post("/runs/{run_id}/steps/{step_id}")
def update_step(
    on: OnRun,
    step_id: str,
    form: Fields,
    act: Annotated[
        Literal["done", "already_done", "not_applicable", "failed", "begun", "attach", "execute"],
        Form(),
    ],
    note: Text = "",
) -> Response:
    session, named, files = on.session, in_quotes(on.step(step_id).text), files_in(form)
    if act == "execute":
        # The engine runs whichever command is next, which an old page may not have shown.
        if step_id not in on.run.next.steps:
            raise Refused("out_of_order", f"{named} is not next, so nothing was run.")
        on.run = session.execute()
        if on.step(step_id).status != "done":
            why = f"{named} is not done. The timeline has what its command printed."
            raise Refused("command_failed", why)
        return on.done(f"Ran the command of {named}.")
    if files:  # apart, so that they are kept if what follows is refused or held
        session.update(step_id, on.step(step_id).status, attach=files)
        on.visit.request.state.files = []
    if not (files if act == "attach" else note.strip() or act == "begun"):
        lacks = "Choose a file to attach." if act == "attach" else "Say in a note how you know."
        raise Refused("invalid_argument", lacks)
    status, cause, did = _UPDATES[act]
    outputs = prefixed(form, "output.") if act in ("done", "already_done") else None
    update = partial(session.update, step_id, status, note, outputs=outputs, cause=cause)
    return on.unless_held(update, f"{did} {named}.", "warn" if act == "failed" else "good")


@router.post("/runs/{run_id}/decide")
def decide(
    on: OnRun, answer: Annotated[Literal["yes", "no"], Form()], reason: Text = ""
) -> Response:
    on.session.decide(answer == "yes", reason)
    return on.done(f"Answered {answer} to {in_quotes(on.run.question or '')}.")


@router.post("/runs/{run_id}/go-on")
def go_on(on: OnRun) -> Response:
    """Looking at a run checks no condition and reads no pinned file. This does."""
    on.session.status()
    return on.done("The run has gone on as far as it can.")


@router.post("/runs/{run_id}/go-back")
def go_back(on: OnRun, step: Field = "", reason: Text = "") -> Response:
    redo = partial(on.session.redo, step, reason)
    return on.unless_held(redo, f"Went back to {in_quotes(on.step(step).text)}.")


@router.post("/runs/{run_id}/finish")
def finish(on: OnRun, report: Text = "") -> Response:
    return on.done(f"Finished {in_quotes(on.session.finish(report).name)}.")


# What an operator can do to anybody's run


@router.post("/runs/{run_id}/waive")
def waive(on: OnRun, step: Field = "", reason: Text = "") -> Response:
    if on.engine.waive(on.run.id, step, reason).deviations == on.run.deviations:
        return on.done(f"Step {step} stays open until as many waive it as must approve.", "warn")
    return on.done(f"Waived step {step}. The log shows it as waived, and never as done.")


@router.post("/runs/{run_id}/hand-over")
def hand_over(on: OnRun, user: Field = "", session: Field = "") -> Response:
    """With no user, the visitor takes it over."""
    to = user or on.visit.visitor.person
    if to not in (known := people(on.visit)):
        raise Refused("not_found", f"{to} cannot work on a run. These can: {', '.join(known)}.")
    moved = on.engine.hand_over(on.run.id, session or _new_session(), user=to)
    return on.done(f"Handed over to {moved.user}, in the session {moved.session}.")


@router.post("/runs/{run_id}/note")
def add_note(visit: AsOperator, run_id: str, text: Text = "") -> Response:
    """A remark changes no outcome, so it holds in any state."""
    visit.if_refused(show_run, run_id)
    return visit.done(f"/runs/{visit.engine.note(run_id, text).id}", "Your note is in the log.")


@router.post("/runs/{run_id}/stop")
def stop(
    on: OnRun,
    act: Annotated[Literal["fail", "cancel"], Form()],
    reason: Text = "",
    begun: Annotated[tuple[str, ...], Form()] = (),
) -> Response:
    """`begun` has the steps in hand that may have had an effect, so that their undos are owed."""
    for step in begun if reason.strip() else ():
        on.session.update(step, "in_progress")
    fail = partial(on.engine.fail, give_up=bool(on.run.rollback))  # as its button said
    after = (fail if act == "fail" else on.engine.cancel)(on.run.id, reason)
    if after.status == "running":
        return on.done("The run has failed, and stays open until it has been rolled back.", "warn")
    return on.done(f"The run has ended as {after.status}.", "warn")


def _new_session() -> str:
    """A session has one open run, so each run that is worked in the browser gets its own."""
    return f"web-{secrets.token_hex(4)}"


@router.get("/catalog/{reference}/start")
def start_form(visit: AsOperator, reference: str) -> Response:
    return _show_start(visit, reference, {})


@router.post("/catalog/{reference}/start")
def start(visit: AsOperator, reference: str, form: Fields, session: Field) -> Response:
    """`reference` has the version that the form was made from. Sent twice, it starts one run."""
    catalog, params = visit.engine.catalog, prefixed(form, "param.")
    for first in visit.engine.audit.runs(session=session, user=visit.visitor.person).items:
        notice = "That form had already started this run, with the values that it had then."
        return visit.done(f"/runs/{first.id}", notice, "warn")
    shown, latest = catalog.get(reference), catalog.history(reference)[-1]
    visit.if_refused(_show_start, reference, params)
    if shown.version != latest.version:
        raise Refused(
            "newer_version",
            f"{latest.added_by} has just added version {latest.version}. Look at what changed, "
            "then start it.",
        )
    folder = access_of(visit.request).settings.commands_in or ""  # never wherever the server began
    run = visit.engine.session(session, folder=folder).start(latest.id, params, request_id=session)
    return visit.done(f"/runs/{run.id}", f"Started “{run.name}”.")


def _show_start(visit: Visit, reference: str, given: dict[str, str], **more: Any) -> Response:
    entry = visit.engine.catalog.history(reference)[-1]
    if entry.kind != "protocol":
        raise Refused("not_a_protocol", f"“{entry.name}” is a {entry.kind}, which is not run.")
    return visit.render("start", entry=entry, given=given, session=_new_session(), **more)
