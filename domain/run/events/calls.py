"""The agent's own tool calls, as its host reports them. Of a result, only facts are kept."""

from typing import Annotated

from bythebook.domain.calls.record import Arguments, CallOutcome, RuleId
from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.facts import FactChange
from bythebook.domain.progress import Evidence, Execution, Outcome, StepStatus
from bythebook.domain.run.state import OpenCall, ProtocolRun


class WatchBegan(Event, topic="ProtocolRun.WatchBegan"):
    """From here on, the agent's host reports its tool calls."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(watched=True)


class CallBegan(Event, topic="ProtocolRun.CallBegan"):
    """A call that a rule is about is to begin, so that no side effect goes unrecorded."""

    tool: str
    step: str | None
    unlocked: bool = True  # by that step
    only_edits: bool = False  # what the step unlocks it as is files
    once_only: tuple[str, ...] = ()
    may_prove: tuple[str, ...] = ()  # the steps that were due when it began
    while_held: bool = False
    rules: tuple[RuleId, ...] = ()  # all that were about it, and first any that was against it
    holds: tuple[str, ...] = ()  # the approvals of this very call that it has used up
    approved_by: tuple[str, ...] = ()  # who gave those
    would_refuse: bool = False  # of a rule that only observes
    despite_lock: bool = False  # the host made a call that the rules refuse
    ahead_of: tuple[str, ...] = ()  # the open steps that it was locked until
    summary: Annotated[str, Erasable()] = ""
    args: Arguments = {}  # noqa: RUF012
    key: FreeText = ""  # only 0.2.0 matched a call's end to it by this
    witness: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        call = OpenCall(
            run.calls + 1, self.tool, self.step, self.once_only, self.may_prove, self.witness
        )
        run = run._replace(calls=call.number, open_calls=(*run.open_calls, call))
        if new := [each for each in self.approved_by if each not in run.call_approvers]:
            run = run._replace(call_approvers=(*run.call_approvers, *new))
        if self.ahead_of:
            run = run._replace(called_early=tuple(sorted({*run.called_early, *self.ahead_of})))
        if not (self.unlocked and self.step):
            return run
        for step in dict.fromkeys((self.step, *self.once_only)):
            progress = run.progress_of(step)._replace(status=StepStatus.IN_PROGRESS, since=self.at)
            if step in self.once_only:
                progress = progress._replace(execution=Execution(f"call {call.number}", 1, None))
            count = run.unlocked_calls.get(step, 0) + (not self.only_edits)
            run = run.with_begun(step, progress)
            run = run._replace(unlocked_calls=run.unlocked_calls | {step: count})
        return run


class CallEnded(Event, topic="ProtocolRun.CallEnded"):
    """The host saw one of the agent's tool calls end, or has lost sight of it."""

    tool: str
    step: str | None
    outcome: CallOutcome
    began: int | None = None  # which call of the run it was, if its beginning was recorded
    while_held: bool = False
    despite_lock: bool = False  # the host made a call that the rules refuse
    proves: tuple[str, ...] = ()  # the steps that it is the `done_by` of
    outputs: Annotated[dict[str, dict[str, str]], Erasable({})] = {}  # noqa: RUF012 (by step)
    unsure: bool = False  # it may have had its effect, and does not prove that it did
    summary: Annotated[str, Erasable()] = ""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        begun = next((call for call in run.open_calls if call.number == self.began), None)
        number = self.began or run.calls + 1
        outcomes = dict.fromkeys(
            begun.once_only if begun else (), Outcome.UNKNOWN if self.unsure else Outcome.FAILED
        )
        for step, outcome in (outcomes | dict.fromkeys(self.proves, Outcome.SUCCEEDED)).items():
            given = self.outputs.get(step, {})
            execution = Execution(f"call {number}", 1, None, outcome, given, Evidence.OBSERVED)
            run = run.with_begun(step, run.progress_of(step)._replace(execution=execution))
        still_open = tuple(call for call in run.open_calls if call is not begun)
        return run._replace(
            calls=max(run.calls, number),
            called_at=run.called_at if self.while_held else self.step,
            open_calls=still_open,
            last_proven=self.proves,
            last_unsure=tuple(s for s in outcomes if self.unsure and s not in self.proves),
        )


class CallRefused(Event, topic="ProtocolRun.CallRefused"):
    """A lock refused one of the agent's tool calls."""

    tool: str
    step: str | None
    cause: str
    while_held: bool = False
    rules: tuple[RuleId, ...] = ()  # all that were about it, and first the one that refused it
    holds: tuple[str, ...] = ()  # those that it waits for, or that were rejected
    would_refuse: bool = False
    summary: Annotated[str, Erasable()] = ""
    args: Arguments = {}  # noqa: RUF012

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(calls=run.calls + 1)


class FactsChanged(Event, topic="ProtocolRun.FactsChanged"):
    """A call has set some of the protocol's facts, or has set them back."""

    changes: Annotated[tuple[FactChange, ...], Erasable(())]

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(facts=run.facts.after(self.changes))


class CallCounted(Event, topic="ProtocolRun.CallCounted"):
    """A call that nothing locks, in a run that has had more than are recorded."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(calls=run.calls + 1, last_proven=(), last_unsure=())
