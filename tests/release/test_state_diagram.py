"""The diagram in docs/architecture.md is drawn by trying every command on every kind of state."""

from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime

from bythebook import Refused
from bythebook.domain.documents import Protocol, Step
from bythebook.domain.progress import Outcome, StepStatus, Update
from bythebook.domain.roles import NO_ROLES
from bythebook.domain.run import answers, ending, execution, steps
from bythebook.domain.run.advance import advance
from bythebook.domain.run.events import Started
from bythebook.domain.run.guards import Caller, Result
from support.generated import assert_current

ACT = {"at": datetime(2030, 1, 1, tzinfo=UTC), "by": "ana", "via": "library"}
PERSON = Caller(ACT)
STEPS = (
    Step(title="Plain"),
    Step(title="Plain"),
    Step(title="Approved", approval=True),
    Step(title="Executed", run="true"),
    Step(title="Plain"),
)


def situation(run):
    if not run.running:
        return run.status.value
    if run.failed_step:
        return "step_failed"
    if run.holds:
        return "held"
    if run.lease:
        return "executing"
    return "steps_open" if run.current else "steps_closed"


def moves(run):
    """Each thing that may be tried, as the rules that it goes through in turn."""
    worker = Caller(ACT, epoch=run.epoch + (not run.lease))
    for rule in (ending.finish, ending.cancel, ending.fail):
        yield rule.__name__, [lambda r, rule=rule: rule(r, "why", PERSON)]
    for hold in run.holds:
        for choice in ("approve", "reject", "done", "retry", "fail"):
            yield choice, [lambda r, h=hold, c=choice: answers.answer(r, h, c, "why", PERSON)]
    if run.holds or not run.current:
        return
    step = run.current[0]
    for name, status in (("close", StepStatus.DONE), ("mark failed", StepStatus.FAILED)):
        yield name, [lambda r, s=status: steps.update(r, step, Update(s, "seen"), PERSON)]
    if run.lease:
        yield "crash", [lambda r: execution.end_lease(r, "lease", {}, PERSON)]
        for name, outcome in (("exit 0", Outcome.SUCCEEDED), ("exit 1", Outcome.FAILED)):
            result = Result(outcome, None, 0, "")
            yield name, [
                lambda r, result=result: execution.end_command(r, step, result, worker),
                lambda r: execution.close_executed(r, step, worker),
                lambda r: execution.end_lease(r, "lease", {}, worker),
            ]  # fmt: skip
    elif execution.commands_due(run):
        yield "execute", [
            lambda r: execution.take_lease(r, "lease", "process", PERSON),
            lambda r: execution.start_command(r, step, NO_ROLES, [], worker),
        ]  # fmt: skip


def after(run, rules):
    for rule in [*rules, lambda r: advance(r, NO_ROLES, PERSON)]:
        for event in list(rule(run)):
            run = event.mutate(run)
    return run


def transitions():
    protocol = Protocol(kind="protocol", name="Any", steps=STEPS)
    ids = dict.fromkeys(("run_id", "session", "protocol_id", "content_hash", "folder"), "x")
    waiting = [Started(**ACT, **ids, version=1, protocol=protocol, params={}).mutate(None)]
    seen, found = set(), defaultdict(set)
    for run in waiting:
        if (key := (situation(run), run.agenda, *(h.kind for h in run.holds))) in seen:
            continue
        seen.add(key)
        for name, rules in moves(run):
            with suppress(Refused):
                waiting.append(after(run, rules))
                found[situation(run), situation(waiting[-1])].add(name)
    return found


def test_the_diagram_shows_what_the_rules_allow():
    found = transitions()
    assert {origin for origin, _ in found}.isdisjoint({"done", "failed", "cancelled"})
    assert [to for origin, to in found if origin == "step_failed"] == ["failed"]
    assert [origin for origin, to in found if to == "done"] == ["steps_closed"]
    arrows = [f"    {a} --> {b}: {', '.join(sorted(found[a, b]))}" for a, b in sorted(found)]
    diagram = ["```mermaid", "stateDiagram-v2", "    [*] --> steps_open: start", *arrows, "```"]
    assert_current("docs/architecture.md", "states", "\n".join(diagram))
