"""What an operator can do to anybody's run: waive a step, hand it over, add a note, end it."""

from typing import Annotated, Literal

from fastapi import Form, Request, Response

from bythebook.adapters.web.forms import Field, Text
from bythebook.adapters.web.pages.run import act_on_run
from bythebook.adapters.web.pages.start import new_session
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, person_of
from bythebook.projections.views import Run

router = page_router()


@router.post("/runs/{run_id}/waive")
def waive(
    request: Request, engine: AsOperator, run_id: str, step: Field = "", reason: Text = ""
) -> Response:
    def act(run: Run) -> str:
        engine.waive(run.id, step, reason)
        return f"Waived step {step}. The log shows it as waived, and never as done."

    return act_on_run(request, engine, run_id, act)


@router.post("/runs/{run_id}/hand-over")
def hand_over(
    request: Request, engine: AsOperator, run_id: str, user: Field = "", session: Field = ""
) -> Response:
    """With no user, the visitor takes it over."""

    def act(run: Run) -> str:
        moved = engine.hand_over(run.id, session or new_session(), user=user or person_of(request))
        return f"Handed over to {moved.user}, in the session {moved.session}."

    return act_on_run(request, engine, run_id, act)


@router.post("/runs/{run_id}/note")
def add_note(request: Request, engine: AsOperator, run_id: str, text: Text = "") -> Response:
    def act(run: Run) -> str:
        engine.note(run.id, text)
        return "Your note is in the log."

    return act_on_run(request, engine, run_id, act)


@router.post("/runs/{run_id}/stop")
def stop(
    request: Request,
    engine: AsOperator,
    run_id: str,
    act: Annotated[Literal["fail", "cancel"], Form()],
    reason: Text = "",
) -> Response:
    def end(run: Run) -> str:
        after = (engine.fail if act == "fail" else engine.cancel)(run.id, reason)
        if after.status == "running":
            return "The run has failed, and stays open until it has been rolled back."
        return f"The run has ended as {after.status}."

    return act_on_run(request, engine, run_id, end)
