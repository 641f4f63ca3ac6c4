"""One attempt at a command: the streams that it saw, and the events that it decided on."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVarTuple, cast

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, CheckNeeded, Event, State
from bythebook.persistence.streams import Stream

Given = TypeVarTuple("Given")
Source = Callable[[Aggregate[Any], str, bool], Stream[Any]]  # kind, id, whether it must exist


class UnitOfWork:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.seen: dict[str, Stream[Any]] = {}
        self.states: dict[str, Any] = {}
        self.events: list[tuple[str, Event]] = []
        self._kept: list[tuple[str, Event]] = []  # those that outlast a refusal
        self._refusing: str | None = None  # the stream whose rule refused
        self.awaited: tuple[CheckNeeded, Any] | None = None  # a check that is lacking, and its run
        self.subject: str | None = None  # the id that the reply is about
        self.repeated = False  # this is how an earlier call with the same request id ended

    def find(self, kind: Aggregate[State], stream_id: str) -> State | None:
        """A stream that is not cached is taken to be empty. The commit finds out if it is not."""
        if stream_id not in self.seen:
            self._see(self._source(kind, stream_id, False))
        return cast("State | None", self.states[stream_id])

    def get(self, kind: Aggregate[State], stream_id: str) -> State:
        """The state of a stream that is known to exist, or whose kind has an empty state."""
        if stream_id not in self.seen:
            self._see(self._source(kind, stream_id, kind.empty is None))
        return cast("State", self.states[stream_id])

    def record(
        self, kind: Aggregate[State], stream_id: str, decision: Iterable[Event | CheckNeeded]
    ) -> State:
        """Applies a rule's events, and returns the state that follows.

        Once a rule has asked for a check this attempt is void, and no further rule is asked.
        """
        state, decided, need = self.find(kind, stream_id), [], None
        try:
            for event in () if self.awaited else decision:
                if isinstance(event, CheckNeeded):
                    need = event
                    break
                decided.append((stream_id, event))
        except Refused:
            self._refusing = stream_id
            raise
        for _, event in decided:
            state = event.mutate(state)
        self.events += decided
        self.states[stream_id] = state
        if need:
            self.awaited = need, self.states[need.run_id]
        return cast("State", state)

    def apply(
        self,
        kind: Aggregate[State],
        stream_id: str,
        rule: Callable[[State, *Given], Iterable[Event | CheckNeeded]],
        *given: *Given,
    ) -> State:
        """Puts the stream's state to a rule, and records what it decides."""
        return self.record(kind, stream_id, rule(self.get(kind, stream_id), *given))

    def keep(self) -> None:
        """What has been recorded so far is committed even if the command goes no further."""
        self._kept = list(self.events)

    def roll_back(self, error: Exception | None) -> None:
        """Drops what was decided, but for what was kept and a refusal's own record."""
        self.states = {stream_id: stream.state for stream_id, stream in self.seen.items()}
        self.events = list(self._kept) if isinstance(error, Refused | None) else []
        if isinstance(error, Refused):
            self.events += [(self._refusing or self.subject or "", e) for e in error.events]
        for stream_id, event in self.events:
            self.states[stream_id] = event.mutate(self.states[stream_id])

    def changed(self, kind: Aggregate[State]) -> list[Stream[State]]:
        """The streams of a kind that have new events, as they were before."""
        return [s for id_ in dict(self.events) if (s := self.seen[id_]).kind is kind]

    def versions(self) -> dict[str, int]:
        """Of every stream seen, once the events are in."""
        versions = {stream_id: stream.version for stream_id, stream in self.seen.items()}
        for stream_id, _ in self.events:
            versions[stream_id] += 1
        return versions

    def _see(self, stream: Stream[Any]) -> None:
        self.seen[stream.id] = stream
        self.states[stream.id] = stream.state
