"""What must be true before anybody moves a run, whichever command they use."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bythebook.domain.checkouts import ObjectId
from bythebook.domain.errors import Refused
from bythebook.domain.events import CheckNeeded, Event, EventMetadata
from bythebook.domain.progress import Evidence, Outcome
from bythebook.domain.run.events import AttemptRefused, CheckRan
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.text import one_line

LOGGED_REPEATS = 3  # of one refusal, until a step closes: a looping agent must not fill the store


class Result(NamedTuple):
    """What came of a command or a check."""

    outcome: Outcome
    exit_code: int | None
    seconds: float
    output: str
    evidence: Evidence = Evidence.PROVEN
    outputs: Mapping[str, str] = {}
    content: ObjectId | None = None  # of its git folder, before a check or after a command

    @property
    def summary(self) -> str:
        if self.outcome in (Outcome.SUCCEEDED, Outcome.FAILED):
            return f"exited {self.exit_code}"
        words = {
            Outcome.TIMED_OUT: "timed out",
            Outcome.CANCELLED: "was cancelled",
            Outcome.NOT_BEGUN: "could not begin",
        }
        return words.get(self.outcome, "gave no result")


class Caller(NamedTuple):
    """Whoever gives a command, and what they bring to it."""

    metadata: EventMetadata
    position: int = 1  # of the run's first step in their plan, for messages
    checks: Mapping[CheckNeeded, Result | None] = {}  # for this command; none if nobody may run one
    epoch: int | None = None  # of the lease that they took
    four_eyes: bool = False  # they may not approve what they themselves asked for
    groups: frozenset[str] = frozenset()  # that they belong to, if an approval names any
    works: bool = False  # they do the run where its files are, so its conditions can run there
    hurried: bool = False  # a host waits for a verdict, so no command may be run meanwhile

    def is_among(self, people: Sequence[str]) -> bool:
        """`people` are names and `@groups`. An empty list stands for anybody."""
        mine = {self.metadata["by"].casefold(), *(f"@{each}".casefold() for each in self.groups)}
        return not people or not mine.isdisjoint(map(str.casefold, people))


class Leased(Refused):
    """Another worker holds the lease. Whether it is still alive is not for the rules to know."""

    def __init__(self, run: ProtocolRun) -> None:
        super().__init__(
            "busy", f"Another worker is driving run {run.id[:8]}. Try again when it has stopped."
        )
        self.run = run


class Blocked(Refused):
    """A refusal that lasts until somebody does something about one step."""

    def __init__(self, code: str, message: str, step: str | None = None) -> None:
        super().__init__(code, message)
        self.step = step


def label(run: ProtocolRun, step: str, caller: Caller) -> str:
    title = one_line(run.title(step), 120)
    if step not in run.numbers and not run.is_post_check(step):
        return f'"{title}"'
    if run.is_post_check(step):
        return f'post-check {step} "{title}"'
    return f'step {caller.position + run.number(step) - 1} "{title}"'


def require_running(run: ProtocolRun, advice: str = "") -> None:
    if not run.running:
        ended = f"Run {run.id[:8]} has ended as {run.status}, and its record is final."
        raise Refused("run_closed", ended + advice)


def require_control(run: ProtocolRun, caller: Caller) -> None:
    """The run is open, and nobody else is driving it."""
    require_running(run)
    if caller.epoch is None:
        if run.lease:
            raise Leased(run)
    elif run.lease is None or run.lease.epoch != caller.epoch:
        raise Refused(
            "lease_lost",
            f"This worker lost its lease on run {run.id[:8]} and can record nothing more. "
            "Resume the run to see where it stands.",
        )


def is_at_work(run: ProtocolRun, caller: Caller) -> bool:
    return caller.works and (run.lease is None or run.lease.epoch == caller.epoch)


def require_no_failure(run: ProtocolRun, caller: Caller) -> None:
    if run.failed_step:
        raise Refused(
            "step_failed",
            f"The run cannot go on, because {label(run, run.failed_step, caller)} failed. "
            "End it with fail and a reason.",
        )


def require_open(run: ProtocolRun, step: str, caller: Caller) -> None:
    if not run.is_open(step):
        status = run.progress_of(step).status
        raise Refused(
            "step_closed", f"A closed step stays closed: {label(run, step, caller)} is {status}."
        )


def require_no_hold(run: ProtocolRun, step: str | None, attempted: str, caller: Caller) -> None:
    if run.holds:
        hold = run.holds[0]
        raise Refused(
            "held",
            f"The run is held ({hold.kind}, hold {hold.id[:8]}): {one_line(hold.reason, 400)} "
            "Only a person can answer it. Tell the user and wait.",
        ).recording(attempt(run, "held", step, attempted, caller))


def require_turn(run: ProtocolRun, step: str, attempted: str, caller: Caller) -> None:
    """The step is the one to work on now."""
    require_open(run, step, caller)
    require_no_failure(run, caller)
    require_no_hold(run, step, attempted, caller)
    if step not in run.current:
        code, message = "out_of_order", _what_comes_first(run, step, caller)
    elif run.lacks_approval(step):
        code, message = "held", f"First, {label(run, step, caller)} needs approval."
    elif (until := run.waits_until(step)) and attempted != "failed":
        moment = until.isoformat(timespec="seconds")
        code, message = "waiting", f"Not yet: {label(run, step, caller)} waits until {moment}."
    else:
        return
    raise Refused(code, message).recording(attempt(run, code, step, attempted, caller))


def _what_comes_first(run: ProtocolRun, step: str, caller: Caller) -> str:
    first, later = label(run, run.agenda[0].id, caller), label(run, step, caller)
    if run.question is not None:
        return f"Before {later}, answer with decide whether this holds: {one_line(run.question)}"
    if run.undecided:
        return f"Before {later}, the engine must decide the condition of {first}."
    return f"Steps go in order: close {first} before {later}."


def attempt(
    run: ProtocolRun, code: str, step: str | None, attempted: str, caller: Caller
) -> list[Event]:
    """The record of a refused attempt."""
    refused = AttemptRefused(**caller.metadata, code=code, step=step, attempted=attempted)
    return unless_repeated(run, refused)


def unless_repeated(run: ProtocolRun, refused: AttemptRefused | CheckRan) -> list[Event]:
    return [refused] if run.refusals.count(refused.refusal) < LOGGED_REPEATS else []
