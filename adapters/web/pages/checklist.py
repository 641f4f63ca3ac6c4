"""Working through one's own run, a step at a time."""

from collections.abc import Callable
from typing import Annotated, Literal

from fastapi import Form, Request, Response

from bythebook.adapters.web.forms import MIB, Field, Fields, Text, files_in, prefixed
from bythebook.adapters.web.pages.run import act_on_run, name_of_question
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsOperator, person_of
from bythebook.adapters.web.wording import quoted
from bythebook.domain.attachments import MOST_BYTES
from bythebook.domain.errors import Refused
from bythebook.domain.run.state import HoldKind
from bythebook.engine import Engine
from bythebook.projections.views import Run, Step
from bythebook.session import Session

router = page_router(body_bytes=MOST_BYTES + MIB // 4)  # the attachments, and the rest of the form

_UPDATES = {
    "done": ("done", None, "Done:"),
    "already_done": ("skipped", None, "Skipped, as already done:"),
    "not_applicable": ("skipped", "not_applicable", "Skipped, as not applicable:"),
    "attach": ("in_progress", None, "Attached to"),
}


@router.post("/runs/{run_id}/steps/{step_id}")
def update_step(
    request: Request,
    engine: AsOperator,
    run_id: str,
    step_id: str,
    form: Fields,
    act: Annotated[Literal["done", "already_done", "not_applicable", "attach", "execute"], Form()],
    note: Text = "",
) -> Response:
    def execute(session: Session, run: Run) -> str:
        """The engine runs whichever command is next, which an old page may not have shown."""
        step = _step(run, step_id)
        if step_id not in run.next.steps:
            raise Refused("out_of_order", f"{quoted(step.text)} is not next, so nothing was run.")
        after = _step(session.execute(), step_id)
        if after.status != "done":
            cause = f"{quoted(step.text)} is not done. The timeline has what its command printed."
            raise Refused("command_failed", cause)
        return f"Ran the command of {quoted(step.text)}."

    def update(session: Session, run: Run) -> str:
        step, files, (status, cause, did) = _step(run, step_id), files_in(form), _UPDATES[act]
        if not (files if act == "attach" else note.strip()):
            lacks = "Choose a file to attach." if act == "attach" else "Say in a note how you know."
            raise Refused("invalid_argument", lacks)
        outputs = prefixed(form, "output.") if act in ("done", "already_done") else None
        session.update(step_id, status, note, outputs=outputs, cause=cause, attach=files)
        return f"{did} {quoted(step.text)}."

    return _work(request, engine, run_id, execute if act == "execute" else update)


@router.post("/runs/{run_id}/decide")
def decide(
    request: Request,
    engine: AsOperator,
    run_id: str,
    answer: Annotated[Literal["yes", "no"], Form()],
    question: Field = "",
    reason: Text = "",
) -> Response:
    """`question` names the one that the page showed, so that an old page answers no other."""

    def act(session: Session, run: Run) -> str:
        if run.question is None or question != name_of_question(run):
            raise Refused("no_question", "That question has been answered, so nothing was done.")
        session.decide(answer == "yes", reason)
        return f"Answered {answer} to {quoted(run.question)}."

    return _work(request, engine, run_id, act)


@router.post("/runs/{run_id}/go-on")
def go_on(request: Request, engine: AsOperator, run_id: str) -> Response:
    """Looking at a run checks no condition and reads no pinned file. This does."""

    def act(session: Session, _: Run) -> str:
        session.status()
        return "The run has gone on as far as it can."

    return _work(request, engine, run_id, act)


@router.post("/runs/{run_id}/go-back")
def go_back(
    request: Request, engine: AsOperator, run_id: str, step: Field = "", reason: Text = ""
) -> Response:
    def act(session: Session, run: Run) -> str:
        text = _step(run, step).text
        session.redo(step, reason)
        return f"Went back to {quoted(text)}."

    return _work(request, engine, run_id, act)


@router.post("/runs/{run_id}/finish")
def finish(request: Request, engine: AsOperator, run_id: str, report: Text = "") -> Response:
    def act(session: Session, _: Run) -> str:
        return f"Finished {quoted(session.finish(report).name)}."

    return _work(request, engine, run_id, act)


def _work(
    request: Request, engine: Engine, run_id: str, act: Callable[[Session, Run], str]
) -> Response:
    """A session acts in its user's name, and on whichever run it has now, so both are checked."""

    def in_its_session(run: Run) -> str:
        if run.status != "running":
            raise Refused("run_closed", f"The run has ended as {run.status}.")
        if run.user != person_of(request):
            raise Refused("forbidden", f"{run.user} has this run. Take it over to work on it.")
        try:
            return act(engine.session(run.session), run)
        except Refused:
            new = {hold.kind for hold in engine.run(run.id).holds if hold not in run.holds}
            if new & {HoldKind.DEVIATION, HoldKind.REDO}:  # approving these also carries them out
                return "That needs an operator's approval, and takes effect once it is given."
            raise

    return act_on_run(request, engine, run_id, in_its_session)


def _step(run: Run, step_id: str) -> Step:
    step = next((each for each in run.steps if each.step_id == step_id), None)
    if step is None:
        raise Refused("no_such_step", f"The run has no step {step_id!r:.50}.")
    return step
