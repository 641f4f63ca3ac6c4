"""The parts from which replies, reminders and nudges are put together.

Every line that holds users' text begins with something of ours, so none can be forged.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from bythebook.domain.documents import Parameter
from bythebook.domain.plan import focus
from bythebook.domain.plan.state import Plan
from bythebook.domain.progress import Progress, Wait
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line, quoted
from bythebook.projections import paging, todo, views
from bythebook.projections.views import Move

_STEPS_BEHIND = 1
_WINDOW = 3
_WHOLE = 100  # steps; a longer list is windowed even where it is asked for whole
_DETAILS = 2_400  # characters of a step's text
_NAMED = 8  # of a list that may be long, such as the post-checks
_CALLS = {
    Move.FAIL: 'Next: a step has failed, so call protocol {"op": "fail", "reason": "..."}.',
    # If it spelled the later call out, a model would make it now.
    Move.WAIT: (
        "Next: tell the user what the run is held on, and wait: end your turn. Ask for the "
        "protocol's status only once a person has answered."
    ),
    # A model that is held to the schema can give the arguments only in its order.
    Move.ANSWER: (
        'Next: find out, then call protocol {"op": "decide", "reason": "<what you found>", '
        '"answer": true or false}.'
    ),
    Move.DECIDE: 'Next: call protocol {"op": "status"}, and the engine sees what comes next.',
    Move.RUNNING: 'Next: a command is running. Wait for it, then call protocol {"op": "status"}.',
}


class SessionState(NamedTuple):
    """A session's plan and its running run, at one moment."""

    plan: Plan
    run: ProtocolRun | None

    def position(self, step: str) -> int:
        assert self.run
        return self.plan.run_position + self.run.number(step) - 1


def headline(run: ProtocolRun) -> str:
    return (
        f'"{one_line(run.protocol.name)}" version {run.version}, run {run.id}: '
        f"{run.closed_steps} of {len(run.step_ids)} steps closed."
    ) + (" It has failed, and is rolling back." if run.rollback == "running" else "")


def step_lines(now: SessionState, run: ProtocolRun, whole: bool = False) -> list[str]:
    """Unless `whole`, a window around the current step."""
    count, window = len(run.step_ids), _WHOLE if whole else _WINDOW
    at = next(run.open_steps, None)
    behind = run.number(at) - 1 if at else count
    first = max(0, min(behind - _STEPS_BEHIND, count - window))
    last = min(count, first + window)
    lines = [
        todo.line(now.position(step), run.progress_of(step).status, run.title(step), step)
        for step in run.step_ids[first:last]
    ]
    before = [f"({first} earlier)"] if first and whole else []
    return [*before, *lines, *([f"({count - last} more)"] if last < count else [])]


def post_check_lines(run: ProtocolRun, whole: bool = False) -> list[str]:
    titles = [run.title(step) for step in run.post_check_ids]
    return bullets("Post-checks:", titles, None if whole else _NAMED)


def bullets(heading: str, texts: list[str], most: int | None = None) -> list[str]:
    shown = [f"- {one_line(text, 100 if most else 1000)}" for text in texts[:most]]
    rest = [f"({len(texts) - len(shown)} more)"] if len(texts) > len(shown) else []
    return [heading, *shown, *rest] if texts else []


def hold_lines(run: ProtocolRun) -> list[str]:
    lines = []
    for hold in run.holds[:2]:
        lines.append(f"Held ({hold.kind}, hold {hold.id[:8]}): {one_line(hold.reason, 260)}")
        lines += [f"Guidance on it: {one_line(said.note, 140)}" for said in hold.guidance[-1:]]
    return lines + ([f"({len(run.holds) - 2} more holds)"] if len(run.holds) > 2 else [])


def parked_lines(plan: Plan) -> list[str]:
    return [
        f"Run {id_[:8]} is parked, with its locks in force. When the user says to go on with it, "
        f'call protocol {{"op": "resume", "id": "{id_[:8]}"}}.'
        for id_ in plan.parked[-_NAMED:]
    ]


def current_step_lines(now: SessionState, run: ProtocolRun) -> list[str]:
    """The full text of what is to be done now."""
    if run.failed_step:
        return [f"If you are blocked: {one_line(run.fill(run.protocol.on_blocked), 1000)}"]
    if not run.agenda:
        return ["Every step is done or skipped. The run is open until it is finished."]
    if run.undecided and run.question is not None:
        where = one_line(run.title(run.undecided.id))
        return [f'Question, for "{where}". Does this hold: {one_line(run.question, 2000)}']
    steps = run.current[:_NAMED]
    around = _heading_lines(run, steps[0]) if steps and run.instances[steps[0]].parent else []
    return around + [line for step in steps for line in _step_lines(now, run, step)]


def _heading_lines(run: ProtocolRun, step: str) -> list[str]:
    around = views.headings(run, step)
    places = [one_line(each.text, 100) + each.which_pass for each in around]
    lines = [f"In: {' > '.join(places)}"] if places else []
    for each in around:
        if each.id != step:
            lines += _details(run, each.id, f'About "{one_line(each.text, 100)}":')
    return lines


def _step_lines(now: SessionState, run: ProtocolRun, step: str) -> list[str]:
    spec, progress = run.spec(step), run.progress_of(step)
    lines = [f"Current step {now.position(step)}: {one_line(run.title(step), 2000)}"]
    lines += wait_lines(progress.waits) + _details(run, step, "Details:")
    parts = {
        "Feedback from an operator:": progress.feedback,
        "Notes from whoever answered its holds:": _notes_on(run, step),
        "The last note on it:": one_line(progress.note, 400),
        "Its command, which the engine runs:": spec.run,
        "Its check, which the engine runs when you close it:": spec.check,
    }
    for heading, text in parts.items():
        lines += [heading, quoted(text)] if text else []
    if not spec.run:
        lines += bullets("Its outputs:", [_output(*each) for each in spec.outputs.items()])
    if unlocked := [c for c in views.unlocked_by(run, step) if c not in views.done_by(run, step)]:
        lines.append(f"It unlocks: {one_line(', '.join(unlocked), 400)}")
    return lines


def _details(run: ProtocolRun, step: str, heading: str) -> list[str]:
    spec = run.spec(step)
    if not spec.description:
        return []
    how = how_to_read(run, one_line(spec.title), run.instances[step].source)
    return [heading, *paging.excerpt(run.fill(spec.description, step), _DETAILS, how)]


def how_to_read(run: ProtocolRun, section: str, source: str = "") -> str:
    of = run.used[source] if source else run
    call = {"op": "load", "name": f"{of.protocol.name}@{of.version}", "section": section}
    return f"Read it with skills {json.dumps(call, ensure_ascii=False)}."


def _output(name: str, spec: Parameter) -> str:
    rules = [
        spec.description,
        " or ".join(spec.choices),
        spec.pattern and f"matches {spec.pattern}",
    ]
    about = "; ".join(filter(None, [*rules, None if spec.default is None else "optional"]))
    return f"{name}: {about}" if about else name


def wait_lines(waits: tuple[Wait, ...]) -> list[str]:
    return bullets("It launched these, and stays open until they end:", [w.label for w in waits], 5)


def next_call(now: SessionState, executes: bool = True) -> str:
    """The call that the rules would accept. `executes` is false where commands are off."""
    plan, run = now
    if run is None:
        return _next_own(plan)
    due = views.next_move(run)
    if run.paused is not None and due.move is not Move.WAIT:
        return 'Next: wait. When the user says to go on, call protocol {"op": "resume"}.'
    if due.move is Move.FINISH:
        about = "covers each post-check." if run.post_check_ids else "says what was done."
        return 'Next: call protocol {"op": "finish", "report": "..."}, with a report that ' + about
    return _CALLS.get(due.move) or _on_a_step(run, due, now.position(due.steps[0]), executes)


def _on_a_step(run: ProtocolRun, due: views.Next, position: int, executes: bool) -> str:
    step = due.steps[0]
    match due.move:
        case Move.SLEEP if until := run.due_at:
            return (
                f"Next: step {position} waits until {until.isoformat(timespec='seconds')}, and the "
                'turn may end meanwhile. After that, call protocol {"op": "status"}.'
            )
        case Move.TASKS:
            return _wait(position, run.progress_of(step))
        case Move.EXECUTE if executes:
            return f'Next: call protocol {{"op": "execute"}} to run step {position}.'
        case Move.EXECUTE if run.spec(step).check:
            return _close(position, first="commands are off here, so you must run the command of")
        case Move.EXECUTE:
            return (
                'Next: commands are off here, so call protocol {"op": "ask", "question": "..."} '
                f"to have an operator run or waive step {position}."
            )
        case Move.CALLING:
            return f"Next: wait for the call of step {position} to end."
        case Move.CALL:
            calls = one_line(" or ".join(views.done_by(run, step)), 400)
            return f"Next: call {calls}. That closes step {position}."
    return _close(position, due.owes)


def after_the_end(now: SessionState) -> str:
    """A model that is told here how to start a run will start one."""
    if focus.next_own(now.plan) is not None:
        return next_call(now)
    return "Next: nothing is open. Tell the user how it went, and end your turn."


def _next_own(plan: Plan) -> str:
    number = focus.next_own(plan)
    if number is None:
        return 'Next: nothing is open. To begin, call protocol {"op": "start", "name": "..."}.'
    if plan.own[number].progress.waiting or focus.only_waits(plan, None):
        in_hand = focus.own_in_hand(plan)
        number = min(in_hand, key=lambda n: in_hand[n].waiting)
    position, progress = plan.position_of_own(number), plan.own[number].progress
    return _wait(position, progress) if progress.waiting else _close(position)


def _wait(position: int, progress: Progress) -> str:
    what = "the user's approval" if progress.needs_approval else "its background tasks to end"
    return (
        f"Next: step {position} waits for {what}, and the turn may end meanwhile. After that, call "
        f'todo {{"op": "update", "index": {position}, "status": "...", "validation": "..."}}.'
    )


def _close(position: int, asked_for: Sequence[str] = (), first: str = "do") -> str:
    given = f', "outputs": {json.dumps(dict.fromkeys(asked_for, "..."))}' if asked_for else ""
    return (
        f'Next: {first} step {position}, then call todo {{"op": "update", "index": {position}, '
        f'"status": "done", "validation": "<how you know>"{given}}}.'
    )


def _notes_on(run: ProtocolRun, step: str) -> str:
    return "\n".join(
        f"{said.by}: {said.note}"
        for hold in run.past_holds
        if hold.step_id == step and hold.answer
        for said in (*hold.guidance, *hold.approvals, hold.answer)
        if said.note
    )
