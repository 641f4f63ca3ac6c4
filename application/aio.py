"""The engine for async programs. Each call is the plain one, made on a worker thread."""

import os
from collections.abc import Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from anyio import CancelScope, to_thread

from bythebook.engine import Engine
from bythebook.session import Session

P = ParamSpec("P")
R = TypeVar("R")


async def in_thread(call: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Cancelling ends the wait and not the call, so a command is never left half done."""
    return await to_thread.run_sync(lambda: call(*args, **kwargs), abandon_on_cancel=True)


class Awaiting:
    """Offers every public method of `sync` as a coroutine, so neither can lack one."""

    def __init__(self, sync: Any) -> None:
        self.sync = sync

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self.sync, name)
        if not callable(member):  # an id, or a part with methods of its own, such as the catalog
            return member if isinstance(member, str) else Awaiting(member)

        def call(*args: object, **kwargs: object) -> object:
            result = member(*args, **kwargs)
            return list(result) if isinstance(result, Iterator) else result  # it reads as it goes

        return lambda *args, **kwargs: in_thread(call, *args, **kwargs)


if TYPE_CHECKING:

    def _awaited(
        method: Callable[Concatenate[Any, P], R],
    ) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]: ...


class AsyncSession(Awaiting):
    """A `Session`, local or remote, whose methods are awaited. `sync` is the session itself."""

    sync: Session

    def child(self, name: str) -> "AsyncSession":
        return AsyncSession(self.sync.child(name))

    def watched(self, witness: str = "") -> "AsyncSession":
        return AsyncSession(self.sync.watched(witness))

    if TYPE_CHECKING:
        id: str
        user: str
        todo = _awaited(Session.todo)
        set_plan = _awaited(Session.set_plan)
        update = _awaited(Session.update)
        start = _awaited(Session.start)
        status = _awaited(Session.status)
        execute = _awaited(Session.execute)
        decide = _awaited(Session.decide)
        redo = _awaited(Session.redo)
        pause = _awaited(Session.pause)
        resume = _awaited(Session.resume)
        before_tool = _awaited(Session.before_tool)
        after_tool = _awaited(Session.after_tool)
        ask = _awaited(Session.ask)
        finish = _awaited(Session.finish)
        cancel = _awaited(Session.cancel)
        fail = _awaited(Session.fail)
        runs = _awaited(Session.runs)
        reminder = _awaited(Session.reminder)
        stop_nudge = _awaited(Session.stop_nudge)
        new_turn = _awaited(Session.new_turn)
        tools = _awaited(Session.tools)
        call = _awaited(Session.call)


class AsyncEngine(Awaiting):
    """Takes what `Engine` takes, or an engine that is already open. `sync` is that engine."""

    sync: Engine

    def __init__(self, db: Engine | str | os.PathLike[str] | None = None, **options: Any) -> None:
        if db is None or isinstance(db, str | os.PathLike):
            db = Engine(db, **options)
        elif options:
            raise TypeError(f"The engine is already open. Give {', '.join(options)} to it instead.")
        super().__init__(db)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        with CancelScope(shield=True):
            await self.close()

    def acting_as(self, user: str, channel: str | None = None) -> "AsyncEngine":
        return AsyncEngine(self.sync.acting_as(user, channel))

    def session(self, id: str, user: str | None = None, **options: Any) -> AsyncSession:
        return AsyncSession(self.sync.session(id, user, **options))

    if TYPE_CHECKING:
        close = _awaited(Engine.close)
        run = _awaited(Engine.run)
        runs = _awaited(Engine.runs)
        holds = _awaited(Engine.holds)
        answer = _awaited(Engine.answer)
        waive = _awaited(Engine.waive)
        cancel = _awaited(Engine.cancel)
        fail = _awaited(Engine.fail)
        note = _awaited(Engine.note)
