"""What the model is told of its own tool calls. A refusal is short, and names a way forward."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from bythebook.domain.calls.patterns import describe
from bythebook.domain.calls.record import Cause, Consent, RuleId
from bythebook.domain.errors import Refused
from bythebook.domain.facts import NOBODY_KNOWS
from bythebook.domain.guard.judge import FINAL, Ground, Judgment, Shown
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line
from bythebook.projections import guidance, replies
from bythebook.projections.guidance import SessionState

_TRIES = 3  # at a call that waits for a person, after which the model's turn is ended
_TELL = "Tell the user, and do not try another way."
_HIDDEN = (
    "it does not show that the step's own call succeeded. A pipe, a `;`, another folder, the "
    "background and a dry run all hide that"
)
_GIVE_UP = 'Next: unless that can change, call protocol {"op": "fail", "reason": "..."}.'
_ALONE = "Make it once, in a call of its own."


class Verdict(NamedTuple):
    """What is to become of a call."""

    decision: Literal["allow", "ask", "deny"]
    text: str | None = None  # for the model or, with `ask`, for the user
    rule: RuleId | None = None
    ends_turn: bool = False  # the model keeps repeating a call that waits for a person
    asks: bool = False  # all that it lacks is somebody's approval
    would_refuse: bool = False  # its `rule` is against it, and only observes


ALLOWED = Verdict("allow")


def verdict(
    now: SessionState, call: Shown, judgment: Judgment, tries: int, executes: bool
) -> Verdict:
    if judgment.grounds:
        first = judgment.grounds[0]
        text = _by_a_lock(now, call.tool, first, executes) or _by_a_rule(call.tool, first)
        asks = first.objection.cause is Cause.APPROVAL
        return Verdict("deny", f"Refused: {text}", first.rule.id, tries >= _TRIES, asks)
    if judgment.decision == "ask" and judgment.for_user:
        return begun(call, "prompt")._replace(rule=judgment.for_user.rule.id)
    rules = [each.rule.id for each in judgment.observed] + judgment.rules
    return Verdict("allow", rule=next(iter(rules), None), would_refuse=bool(judgment.observed))


def begun(call: Shown, consent: Consent | None) -> Verdict:
    if consent != "prompt":
        return ALLOWED
    what = call.summary or describe_call(call)  # whole, as some hosts show nothing else
    return Verdict("ask", f"This needs your approval: {one_line(what, 10 * len(what))}", asks=True)


def describe_call(call: Shown) -> str:
    return f"{call.tool}({', '.join(f'{name}={each!r}' for name, each in call.args.items())})"


def without_store(tool: str, grounds: list[Ground], cause: Exception) -> Verdict:
    if not grounds:
        return ALLOWED
    first = grounds[0]
    text = (
        _by_a_rule(tool, first)
        if first.objection.cause in FINAL and first.objection.cause is not Cause.UNEVALUABLE
        else f'"{_name(first)}" has a rule about this call, and its record cannot be reached. '
        f"{_why_away(cause)} Tell the user, and try again later."
    )
    return Verdict("deny", f"Refused: {text}", first.rule.id)


def unjudged(cause: Exception) -> Verdict:
    if isinstance(cause, Refused) and cause.code == "too_large":
        return Verdict("deny", f"Refused: {cause}")
    text = "Refused: the rules for this session cannot be read, so only reading is allowed."
    return Verdict("deny", f"{text} {_why_away(cause)} Tell the user, and try again later.")


def news(
    now: SessionState,
    run: ProtocolRun,
    steps: Sequence[str],
    unproven: Mapping[str, str],
    problem: Refused | None,
    executes: bool,
) -> str | None:
    """After a call that closed steps, or that the model would take to have."""
    if now.run is None:
        return "\n".join([*replies.ended(run, []), guidance.after_the_end(now)])
    lines = [f"{_step(now, run, s).capitalize()} is done." for s in steps if not run.is_open(s)]
    if problem or lines:
        lines += [problem.message] if problem else guidance.current_step_lines(now, run)
    else:
        reasons = {step: why for step, why in unproven.items() if step in run.current}
        lines = [
            f"That does not close {_step(now, run, step)}, as {run.fill(why, step) or _HIDDEN}."
            for step, why in reasons.items()
        ]
        if any(reasons.values()) and not (run.holds or steps):
            return "\n".join([*lines, _GIVE_UP])
    if not (lines or steps):
        return None
    return "\n".join([*lines, *guidance.hold_lines(run), guidance.next_call(now, executes)])


def _by_a_rule(tool: str, ground: Ground) -> str:
    (objection, rule, finding), name = ground, f'"{_name(ground)}"'
    advice, limit = one_line(rule.else_, 1000), rule.limit
    match objection.cause:
        case Cause.FORBIDDEN:
            return advice or f"{_named(tool)} is forbidden by {name}. {_TELL}"
        case Cause.REQUIRED:
            return advice or f"{name} requires this first: {one_line(rule.require or '', 400)}"
        case Cause.UNEVALUABLE:
            why = one_line(finding.why, 300).rstrip(".")
            is_missing = "is missing" in why and not ("args" in why or "unset" in why)
            if advice and (is_missing or NOBODY_KNOWS in why):
                return advice  # a fact has yet to be set, which its author has words for
            otherwise = "Check the arguments." if "args" in why else "Tell the user."
            return f"{advice or otherwise} ({rule.id} cannot be evaluated: {why}.)"
        case Cause.LIMIT if advice and not rule.require:
            return advice
        case Cause.LIMIT if limit:
            bound = f"{limit.max:,}" + (f" of {limit.of}" if limit.of else " of these calls")
            bound += f" for each {limit.per}" if limit.per else ""
            bound += f" in {limit.within:,g} s" if limit.within else ""
            return f"{name} has a limit of {bound}, which this would pass. {_TELL}"
        case Cause.APPROVAL:
            hold = f" (hold {objection.hold_id[:8]})" if objection.hold_id else ""
            return (
                f"this call waits for approval{hold}. Tell the user, and end your turn. Once it is "
                "approved, make the very same call again."
            )
        case Cause.REJECTED:
            return f"this call was rejected. {_TELL}"
    return f"{name} counts or approves {_named(tool)}, and it is not alone in its line. {_ALONE}"


def _by_a_lock(now: SessionState, tool: str, ground: Ground, executes: bool) -> str | None:
    (objection, rule, _), run, name = ground, now.run, _name(ground)
    is_a_step_s = objection.step is not None and run is not None and objection.step in run.instances
    if rule.id.key == "rules" or not (rule.lock or run):
        return None
    if (objection.cause is Cause.NO_RUN or run is None) and now.plan.parked:
        parked = " ".join(guidance.parked_lines(now.plan))
        return f'{_named(tool)} is allowed only within the protocol "{name}". {parked}'
    if objection.cause is Cause.NO_RUN or run is None:
        start = f'call protocol {{"op": "start", "name": "{name}"}}.'
        then = f"end the open run, then {start}" if run else start
        return f'{_named(tool)} is allowed only within the protocol "{name}". Next: {then}'
    if is_a_step_s and objection.step:
        why = _at_a_step(now, run, objection.step, objection.cause)
    else:
        why = f'{"is in no open step of" if rule.lock else "is forbidden throughout"} "{name}".'
    if objection.cause is Cause.UNAPPROVED:  # the step's own call would be refused again
        return f"{_named(tool)} {why} A person must make the call, and waive the step. {_TELL}"
    holds, next_call = guidance.hold_lines(run)[:1], guidance.next_call(now, executes)
    return " ".join([f"{_named(tool)} {why}", *holds, next_call])


def _at_a_step(now: SessionState, run: ProtocolRun, id_: str, cause: Cause) -> str:
    step = f'{_step(now, run, id_)} ("{one_line(run.title(id_), 80)}")'
    if cause is Cause.OTHER_VALUES:
        covering = [(each.id, run.definition_of(each).unlocks) for each in run.covering(id_)]
        calls = (describe(one, run.values(at)) for at, unlocks in covering for one in unlocks)
        only = one_line(" or ".join(calls), 400)
        return f"is locked. {step.capitalize()} allows only this, in the run's folder: {only}."
    return {
        Cause.FORBIDDEN: f"is forbidden during {step}.",
        Cause.LOCKED: f"is locked until {step}.",
        Cause.HELD: f"is locked until {step} may go ahead.",
        Cause.UNAPPROVED: f"is locked behind an approval, which {step} does not have.",
        Cause.NOT_ALONE: f"is allowed by {step}, but not as this line has it. {_ALONE}",
        Cause.REPEAT: f"has already been made for {step}, and is not repeated.",
    }[cause]


def _why_away(cause: Exception) -> str:
    """Any other error's text may quote the call."""
    return one_line(str(cause), 300) if hasattr(cause, "code") else f"({type(cause).__name__}.)"


def _name(ground: Ground) -> str:
    return one_line(ground.rule.id.entry, 200)


def _named(tool: str) -> str:
    return "this command" if tool == "Bash" else one_line(tool, 80)


def _step(now: SessionState, run: ProtocolRun, step: str) -> str:
    return f"step {now.position(step)}" if step in run.numbers else "this part of the run"
