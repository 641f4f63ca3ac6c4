"""One attempt at a command: the streams that it saw, and the events that it decided on."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from bythebook.domain.errors import Refused
from bythebook.domain.events import Aggregate, CheckNeeded, Event, State
from bythebook.persistence.streams import Stream

Source = Callable[[Aggregate[Any], str, bool], Stream[Any]]  # kind, id, whether it must exist


class CheckMissing(Exception):
    def __init__(self, need: CheckNeeded, run: Any) -> None:
        self.run, self.step = run, need.step


class UnitOfWork:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.seen: dict[str, Stream[Any]] = {}
        self.states: dict[str, Any] = {}
        self.events: list[tuple[str, Event]] = []
        self.attempts: list[tuple[str, Event]] = []  # what a refusal wants on the record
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
        """Applies a rule's events, and returns the state that follows."""
        state = self.find(kind, stream_id)
        decided = []
        try:
            for event in decision:
                if isinstance(event, CheckNeeded):
                    raise CheckMissing(event, self.states[event.run_id])
                decided.append((stream_id, event))
        except Refused as refusal:
            self.attempts = [(stream_id, event) for event in refusal.events]
            raise
        for _, event in decided:
            state = event.mutate(state)
        self.events += decided
        self.states[stream_id] = state
        return cast("State", state)

    def keep_only_attempts(self) -> None:
        """After a refusal: whatever earlier rules had decided is dropped."""
        self.states = {stream_id: stream.state for stream_id, stream in self.seen.items()}
        self.events = self.attempts
        for stream_id, event in self.events:
            self.states[stream_id] = event.mutate(self.states[stream_id])

    def versions(self) -> dict[str, int]:
        """Of every stream seen, once the events are in."""
        versions = {stream_id: stream.version for stream_id, stream in self.seen.items()}
        for stream_id, _ in self.events:
            versions[stream_id] += 1
        return versions

    def _see(self, stream: Stream[Any]) -> None:
        self.seen[stream.id] = stream
        self.states[stream.id] = stream.state
