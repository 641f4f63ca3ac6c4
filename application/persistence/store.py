"""What the engine needs of a database."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar
from uuid import UUID

from eventsourcing.persistence import AggregateRecorder, StoredEvent

from bythebook.domain.chain import NO_LINK
from bythebook.projections.tables import Row

R = TypeVar("R", bound=Row)


@dataclass(frozen=True, init=False)
class ChainedEvent(StoredEvent):
    """A row of `bythebook_events`."""

    originator_id: str
    free_text: bytes | None  # none once erased
    link: bytes
    request_key: str | None

    def __init__(
        self,
        originator_id: str,
        originator_version: int,
        topic: str,
        state: bytes,
        free_text: bytes | None,
        link: bytes,
        request_key: str | None = None,
    ) -> None:
        # A frozen dataclass's own __init__ costs as much as reading the row does.
        fields = self.__dict__
        fields["originator_id"], fields["originator_version"] = originator_id, originator_version
        fields["topic"], fields["state"], fields["free_text"] = topic, state, free_text
        fields["link"], fields["request_key"] = link, request_key


class Head(NamedTuple):
    """A stream's last event."""

    version: int
    link: bytes


NO_HEAD = Head(0, NO_LINK)


class Words(NamedTuple):
    """What to look for in the full-text index of entries. A hit can be ordered by `score`."""

    terms: Sequence[str]
    every: bool = True  # or else any
    beginnings: bool = False  # a term may be the start of a longer one


@dataclass(frozen=True)
class Query(Generic[R]):
    """Rows of one table. Conditions are (SQL with ? marks, values...), and all must hold."""

    row: type[R]
    where: Sequence[tuple[Any, ...]] = ()
    order: str | None = "id"
    limit: int | None = None
    matching: Words | None = None


class Store(AggregateRecorder):
    """Any call may raise `StoreUnavailable`."""

    @abstractmethod
    def insert_events(
        self,
        stored_events: Sequence[Any],
        *,
        expected: Mapping[str, bytes] = {},
        rows: Sequence[Row] = (),
        **kwargs: Any,
    ) -> None:
        """Appends the `ChainedEvent`s and puts the rows, all or nothing.

        Raises `IntegrityError` if a version or request key is taken, or if a stream in
        `expected` does not end in the link given for it.
        """

    @abstractmethod
    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[ChainedEvent]: ...

    @abstractmethod
    def heads(self, stream_ids: Sequence[str]) -> dict[str, Head]:
        """Where those streams that exist end, all at one moment."""

    @abstractmethod
    def find_request(self, request_key: str) -> ChainedEvent | None: ...

    @abstractmethod
    def select(self, query: Query[R]) -> list[R]: ...

    @abstractmethod
    def beat(self, lease_id: str, seconds: float) -> None:
        """A sign of life, timed by the store so that workers' clocks do not count."""

    @abstractmethod
    def is_beating(self, lease_id: str) -> bool: ...

    @abstractmethod
    def forget_beats(self, lease_id: str) -> None: ...

    @abstractmethod
    def close(self) -> None: ...
