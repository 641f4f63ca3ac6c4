"""The inbox: every hold that waits for a person, and their answers."""

from hashlib import sha256
from typing import Annotated

from fastapi import Form, Response

from bythebook.adapters.web.formatting import in_quotes
from bythebook.adapters.web.forms import Field, Fields, Text, prefixed
from bythebook.adapters.web.pages.run import show_run
from bythebook.adapters.web.routing import page_router
from bythebook.adapters.web.visitors import AsAnswerer, AsHoldReader, AsOperator, Visit
from bythebook.audit.listing import RunSummary, every
from bythebook.catalog.catalog import proposal_ids
from bythebook.domain.catalog.proposals import ProposalStatus
from bythebook.domain.errors import Refused
from bythebook.domain.four_eyes import Request, is_one_of
from bythebook.domain.tokens import Role
from bythebook.projections.views import Hold
from bythebook.runs import options

router = page_router()

SHOWN = 50

_DONE = {
    "approve": "Approved",
    "done": "Marked as done:",
    "resolved": "Resolved",
    "retry": "May run again:",
    "skip": "Waived",
    "reject": "Rejected",
    "fail": "Failed",
    "yes": "Answered yes for",
    "no": "Answered no for",
}
_STOPPING = ("reject", "fail")
_NEED_A_NOTE = {
    None: "Type a note to send.",
    "skip": "Say in a note why the step is waived.",
    "yes": "Say in a note how you know.",
    "no": "Say in a note how you know.",
}


@router.get("/approvals")
def inbox(visit: AsHoldReader, seen: str = "") -> Response:
    holds, damaged = found = options.inbox(visit.dispatcher)
    handed, requests = _handed_to(visit), _requests(visit)
    stamp = sha256(repr((found, handed, requests)).encode()).hexdigest()
    if seen == stamp:
        return Response(status_code=204)
    return visit.render(
        "approvals",
        holds=holds[:SHOWN],
        waiting=len(holds),
        damaged=damaged,
        handed=handed,
        requests=requests,
        stamp=stamp,
    )


@router.get("/holds/{hold_id}")
def call_hold(visit: AsHoldReader, hold_id: str) -> Response:
    return _show_call_hold(visit, hold_id)


@router.post("/approvals/{hold_id}")
def answer(
    visit: AsAnswerer,
    hold_id: str,
    form: Fields,
    choice: Annotated[str | None, Form()] = None,
    note: Text = "",
    run: Field = "",
    of_call: Annotated[bool, Form()] = False,
    on_run: Annotated[bool, Form()] = False,
) -> Response:
    """A refusal is shown on the page of the hold's `run`, with whatever now waits there."""
    if run:
        visit.if_refused(show_run, run)
    elif of_call:
        visit.if_refused(_show_call_hold, hold_id)
    if choice in _NEED_A_NOTE and not note.strip():
        raise Refused("invalid_argument", _NEED_A_NOTE[choice])
    outputs = prefixed(form, "output.") if choice == "done" else None
    hold = visit.engine.answer(hold_id, choice, note=note, outputs=outputs)
    back = f"/runs/{hold.run_id}" if on_run else "/approvals"
    return visit.done(back, _receipt(hold, choice), "warn" if choice in _STOPPING else "good")


@router.post("/approvals/{hold_id}/value")
def give_value(
    visit: AsOperator,
    hold_id: str,
    run: Field,
    value: Text = "",
    on_run: Annotated[bool, Form()] = False,
) -> Response:
    visit.if_refused(show_run, run)
    held = visit.engine.run(run)
    name = next((hold.field for hold in held.holds if hold.id == hold_id), None)
    if name is None:
        raise Refused("hold_closed", "The run no longer waits for that value, so it was not set.")
    visit.engine.set_field(held.id, name, value.strip())
    return visit.done(f"/runs/{held.id}" if on_run else "/approvals", f"Set {name}.")


@router.get("/waiting")
def waiting(visit: AsHoldReader) -> dict[str, int]:
    """The menu's counts. They are fetched apart, so that no page's cost grows with them."""
    holds = options.inbox(visit.dispatcher).holds if visit.visitor.role is not Role.AUDITOR else []
    is_reader = visit.dispatcher.policy.sees_all_runs
    pending = proposal_ids(visit.dispatcher, ProposalStatus.PENDING) if is_reader else []
    me = visit.visitor
    asked = _requests(visit) if me.role is Role.OPERATOR else []
    return {
        "approvals": sum(each.hold.choices[0] not in each.barred for each in holds)
        + len(_handed_to(visit))
        + sum(not is_one_of(me.person, [each.by]) for each in asked),
        "proposals": len(pending),
    }


def _show_call_hold(visit: Visit, hold_id: str, **given: object) -> Response:
    return visit.render("hold", asked=options.of_call(visit.dispatcher, hold_id), **given)


def _requests(visit: Visit) -> list[Request]:
    return visit.engine.requests() if visit.dispatcher.policy.sees_all_runs else []


def _handed_to(visit: Visit) -> list[RunSummary]:
    """The runs that an operator has been handed, and those that wait for anybody to drive them."""
    if visit.visitor.role is not Role.OPERATOR:
        return []
    me = visit.visitor.person
    runs = visit.engine.audit.runs
    had = (
        run for run in every(runs, status="running", user=me) if run.user == me != run.started_by
    )
    undriven = (run for run in every(runs, held=True) if run.waits_for)
    return list({run.id: run for run in (*had, *undriven)}.values())


def _receipt(hold: Hold, choice: str | None) -> str:
    where = f"session {hold.session}" if hold.tool else f"run {hold.run_id[:8]}"
    named = f"{in_quotes(hold.text or hold.name)} in {where}"
    if choice is None:
        return f"Your note on {named} is in the log. The hold is still open."
    if hold.answer is None:
        if choice != "approve":
            return f"You would waive {named}. That takes as many people as approving it."
        return f"Approved {named}. That makes {len(hold.approvals)} of the {hold.count} it needs."
    return f"{_DONE.get(choice, 'Answered')} {named}."
