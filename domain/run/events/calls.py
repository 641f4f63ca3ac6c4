"""The agent's own tool calls, as its host reports them. Results are never kept."""

from typing import Annotated, Literal

from bythebook.domain.events import Erasable, Event, FreeText
from bythebook.domain.progress import Evidence, Execution, Outcome, StepStatus
from bythebook.domain.run.state import OpenCall, ProtocolRun

CallOutcome = Literal["ok", "failed", "unknown"]


class WatchBegan(Event, topic="ProtocolRun.WatchBegan"):
    """From here on, the agent's host reports its tool calls."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(watched=True)


class CallBegan(Event, topic="ProtocolRun.CallBegan"):
    """An unlocked call is about to begin, so that no side effect goes unrecorded."""

    tool: str
    step: str
    once_only: tuple[str, ...] = ()
    summary: Annotated[str, Erasable()] = ""
    key: FreeText
    witness: FreeText

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        call = OpenCall(run.calls + 1, self.key, self.step, self.once_only, self.witness)
        for step in dict.fromkeys((self.step, *self.once_only)):
            progress = run.progress_of(step)._replace(status=StepStatus.IN_PROGRESS, since=self.at)
            if step in self.once_only:
                progress = progress._replace(execution=Execution(f"call {call.number}", 1, None))
            run = run.with_begun(step, progress)
        return run._replace(
            calls=call.number,
            open_calls=(*run.open_calls, call),
            unlocked_calls=run.unlocked_calls
            | {self.step: run.unlocked_calls.get(self.step, 0) + 1},
        )


class CallEnded(Event, topic="ProtocolRun.CallEnded"):
    """The host saw one of the agent's tool calls end, or has lost sight of it."""

    tool: str
    step: str | None
    outcome: CallOutcome
    began: int | None = None  # which call of the run it was, if its beginning was recorded
    while_held: bool = False
    despite_lock: bool = False  # the host made a call that the rules refuse
    proves: tuple[str, ...] = ()  # the steps that it is the `done_by` of
    unsure: bool = False  # it may have had its effect, and does not prove that it did
    summary: Annotated[str, Erasable()] = ""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        begun = next((call for call in run.open_calls if call.number == self.began), None)
        number = self.began or run.calls + 1
        outcomes = dict.fromkeys(
            begun.once_only if begun else (), Outcome.UNKNOWN if self.unsure else Outcome.FAILED
        )
        for step, outcome in (outcomes | dict.fromkeys(self.proves, Outcome.SUCCEEDED)).items():
            execution = Execution(f"call {number}", 1, None, outcome, evidence=Evidence.OBSERVED)
            run = run.with_begun(step, run.progress_of(step)._replace(execution=execution))
        still_open = tuple(call for call in run.open_calls if call is not begun)
        return run._replace(
            calls=max(run.calls, number), open_calls=still_open, last_proven=self.proves
        )


class CallRefused(Event, topic="ProtocolRun.CallRefused"):
    """A lock refused one of the agent's tool calls."""

    tool: str
    step: str | None
    cause: str
    while_held: bool = False
    summary: Annotated[str, Erasable()] = ""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(calls=run.calls + 1)


class CallCounted(Event, topic="ProtocolRun.CallCounted"):
    """A call that nothing locks, in a run that has had more than are recorded."""

    def mutate(self, run: ProtocolRun) -> ProtocolRun:
        return run._replace(calls=run.calls + 1, last_proven=())
