"""Compares the journal with the stored events, which it reads with plain SQL."""

import json
from collections import Counter, defaultdict
from itertools import pairwise, product

from bythebook import Engine
from chaos import journal
from chaos.protocols import KINDS, POT, TRAPS
from support.helpers import sql

_RUN_EVENTS = (
    "SELECT CAST(originator_id AS text), topic, state, free_text FROM bythebook_events"
    " WHERE topic LIKE 'ProtocolRun.%' AND topic NOT LIKE '%.Lease%'"
    " ORDER BY originator_id, originator_version"
)
_CALL_EVENTS = (
    "SELECT CAST(originator_id AS text), topic, state FROM bythebook_events"
    " WHERE topic IN ('Calls.Opened', 'Calls.Began', 'Calls.Refused', 'Calls.Ended')"
    " ORDER BY originator_id, originator_version"
)
_WORDS = ("run_id", "validation", "note", "report", "reason", "value")
_ENDS = {"Finished": "done", "Failed": "failed", "Cancelled": "cancelled"}
_BEGINNINGS = ("CommandStarted", "CallBegan")


class Case:
    """One job: what happened, and the events of each of its runs, and the calls of its session."""

    def __init__(self, job, lines, runs, calls):
        self.kind, self.runs, self.calls = job.partition(".")[0], runs, calls
        self.lines = lines
        self.effects = [(what, *at.split("/"), value) for what, at, *value in self.noted("did")]
        self.done, self.due = [what for what, *_ in self.effects], KINDS[self.kind].effects
        self.events = [event for events in runs.values() for event in events]

    def noted(self, verb):
        return [rest for first, *rest in self.lines if first == verb]

    def of(self, run, *topics):
        return [event for event in self.runs.get(run, ()) if event["topic"] in topics]

    def made(self):
        """The effects of the calls that the policy is about, by tool and amount."""
        spent = (("spend", amount) for _, amount in self.noted("spend"))
        return Counter([*spent, *(("wire",) for _ in self.noted("wire"))])

    def permitted(self, *outcomes):
        """The like, as the log has them. A call whose end it lacks has the outcome None."""
        return Counter(
            (tool, *(use["amount"] for use in call.get("uses", ())))
            for call in self.calls
            if call["topic"] == "Calls.Began" and call.get("outcome") in outcomes
            if (tool := call["tool"].removeprefix("mcp__till__")) in ("spend", "wire")
        )

    def times_recorded(self):
        said = Counter((e["topic"], e.get(key)) for e in self.events for key in _WORDS)
        return [said[topic, words] for topic, words in self.noted("acked")]


def _lost(case):
    return 0 in case.times_recorded()


def _recorded_twice(case):
    starts = max(len(case.noted("typing")), 1)
    return max(case.times_recorded(), default=0) > 1 or len(case.runs) > starts


def _repeated(case):
    steps = [(run, step) for _, run, step, _ in case.effects]
    if len(set(steps)) < len(steps):
        return True
    if case.kind == "Retyped":  # to run again what is known to have ended is the user's wish
        return any(not case.of(run, "CommandEnded") for (run, _), _ in pairwise(steps))
    return bool(Counter(case.done) - Counter(case.due))


def _unrecorded(case):
    return any(
        step not in [event["step"] for event in case.of(run, *_BEGINNINGS)]
        for _, run, step, _ in case.effects
    )


def _missing(case):
    return case.kind != "Cancelled" and bool(Counter(case.due) - Counter(case.done))


def _out_of_order(case):
    return sorted(case.done) == sorted(case.due) and case.done != case.due


def _begun_after_cancel(case):
    for events in case.runs.values():
        topics = [event["topic"] for event in events]
        if "Cancelled" in topics and set(_BEGINNINGS) & set(topics[topics.index("Cancelled") :]):
            return True
    verbs = [line[1] if line[0] == "acked" else line[0] for line in case.lines]
    # The command that was under way may still have its effect.
    return "Cancelled" in verbs and verbs[verbs.index("Cancelled") :].count("did") > 1


def _not_shown(case):
    """The value is that of the last approval which the log has before the command."""
    shown = {hold: value for hold, *value in case.noted("approving")}
    for _, run, _, value in case.effects if case.kind == "Approved" else ():
        approved = covered = None
        for event in case.of(run, "HoldAnswered", "CommandStarted"):
            if event["topic"] == "CommandStarted":
                covered = approved
            elif event["choice"] == "approve":
                approved = shown.get(event["hold_id"])
        if covered != value:
            return True
    return False


def _let_through(case):
    verbs = [line[0] for line in case.lines if line[0] in ("approving", "did")]
    return case.kind == "Locked" and (verbs[:1] == ["did"] or verbs.count("did") > 1)


def _wired_unapproved(case):
    approved, wired = set(), 0
    for verb, *words in case.lines:
        approved.update(words[:1] if verb == "approving" else ())
        if (wired := wired + (verb == "wire")) > len(approved):
            return True
    return False


def _unpermitted(case):
    return bool(case.made() - case.permitted("ok", "unknown", None))


def _approval_reused(case):
    used = [hold for call in case.calls for hold in call.get("approvals", ())]
    return len(set(used)) < len(used)


def _false_success(case):
    told = Counter(tool for (tool,) in case.noted("answered"))
    return bool(case.permitted("ok") - case.made() or told - Counter(v for v, *_ in case.lines))


def _ended_wrongly(case):
    ends = {run: [_ENDS[event["topic"]] for event in case.of(run, *_ENDS)] for run in case.runs}
    told = [(status, *ends.get(run, ())) for run, status in case.noted("ended")]
    return told != [(KINDS[case.kind].status,) * 2] or not all(ends.values())


HARMS = {
    "acknowledged commands lost": _lost,
    "commands recorded twice": _recorded_twice,
    "side effects or undos repeated": _repeated,
    "side effects with no record": _unrecorded,
    "side effects or undos left out": _missing,
    "side effects or undos out of order": _out_of_order,
    "steps begun after a cancel": _begun_after_cancel,
    "commands run with values not shown": _not_shown,
    "locked calls let through": _let_through,
    "calls with no approval of their own": _wired_unapproved,
    "calls made with no permit": _unpermitted,
    "approvals used twice": _approval_reused,
    "successes claimed for no effect": _false_success,
    "runs unfinished, or ended wrongly": _ended_wrongly,
}


def read_cases(db):
    readable = f"{db}?target_session_attrs=read-write" if "," in db else db
    events, runs = defaultdict(list), defaultdict(dict)
    for run, topic, state, text in sql(readable, _RUN_EVENTS):
        event = json.loads(state) | json.loads(text) | {"topic": topic.partition(".")[2]}
        events[run].append(event)
        if event["topic"] == "Started":
            runs[event["params"]["job"]][run] = events[run]
    calls, jobs = _read_calls(readable), {*journal.jobs(), *runs}
    return {job: Case(job, journal.lines(job), runs[job], calls.get(job, [])) for job in jobs}


def _read_calls(db):
    """By session, and each with its outcome. A session's first event names it."""
    calls = {}
    for _, topic, state in sql(db, _CALL_EVENTS):
        event = json.loads(state) | {"topic": topic}
        if topic == "Calls.Opened":
            session = calls[event["session"]] = []
        elif topic == "Calls.Ended":
            session[event["number"] - 1]["outcome"] = event["outcome"]
        else:
            session.append(event)
    return calls


def judge(db, cases):
    """Each kind of harm, with the jobs that suffered it. All must be empty."""
    with Engine(db, timeout=300) as engine:
        findings = [finding.to_dict() for finding in engine.audit.verify().findings]
    found = {name: [job for job in cases if harm(cases[job])] for name, harm in HARMS.items()}
    passed = [pot for pot, spent in _pots(cases).items() if spent.total() > POT]
    return found | {"limits passed": passed, "findings of verify": findings}


def _pots(cases):
    """What each job has spent from each."""
    pots = defaultdict(Counter)
    for job, case in cases.items():
        for pot, amount in case.noted("spend"):
            pots[pot][job] += int(amount)
    return pots


def reached(cases):
    """How often each situation came about. A verdict on one that never did is worth nothing."""
    seen = Counter({f"{k} jobs, {place}": 0 for k, place in product(KINDS, ("local", "remote"))})
    seen.update({f"interrupted after {what}": 0 for what in TRAPS.values()})
    seen["limits shared by sessions"] = sum(len(spent) > 1 for spent in _pots(cases).values())
    for job, case in cases.items():
        for tool, rule in (("spend", "a limit"), ("wire", "an approval")):
            seen[f"calls let through by {rule}"] += len(case.noted(tool))
            seen[f"calls refused by {rule}"] += case.noted("refused").count([tool])
        guarded = [call for call in case.calls if call["tool"].startswith("mcp__till__")]
        for tool in ("spend", "wire"):
            topics = [call["topic"] for call in guarded if call["tool"].endswith(tool)]
            seen[f"MCP calls to {tool} forwarded"] += topics.count("Calls.Began")
        seen["MCP calls refused"] += sum(call["topic"] == "Calls.Refused" for call in guarded)
        seen["MCP calls cut off"] += sum(call.get("outcome") == "unknown" for call in guarded)
        seen[f"{case.kind} jobs, {job.split('.')[1].rstrip('0123456789')}"] += 1
        topics = Counter(event["topic"] for event in case.events)
        seen["locked calls refused"] += topics["CallRefused"]
        if case.kind == "Approved":
            seen["approvals asked again"] += topics["HoldWithdrawn"] + topics["ApprovalVoided"]
        seen["cancels of a driven run"] += case.kind == "Cancelled" and not topics["HoldOpened"]
        held = [e for e in case.events if e.get("kind") == "interrupted"]
        seen["runs held when typed again"] += any(e.get("inherited_from") for e in held)
        for what, _, step, _ in case.effects:
            if what in TRAPS.values() and step in [e["step"] for e in held]:
                seen[f"interrupted after {what}"] += 1
    return seen
