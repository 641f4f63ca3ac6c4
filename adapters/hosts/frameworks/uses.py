"""One use of an agent's own tool, which its session hears of before and after."""

from asyncio import CancelledError
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any

from anyio import CancelScope

from bythebook.adapters.hosts.endings import Ending, after_error
from bythebook.adapters.hosts.payloads import fields
from bythebook.aio import in_thread
from bythebook.domain.calls.call import DRY_RUN
from bythebook.domain.text import maybe_json
from bythebook.projections.verdicts import Verdict
from bythebook.session import Session


@dataclass
class ToolUse:
    session: Session
    tool: str
    arguments: object
    id: str | None = None
    cwd: str | None = None
    wait: Callable[..., Awaitable[Any]] = in_thread
    news: str | None = None  # once it has ended, if it closed a step

    async def judge(self, asking: str = "hold") -> Verdict:
        verdict: Verdict = await self._tell(self.session.judge, asking=asking)
        return verdict

    async def make(
        self,
        act: Callable[[], Any],
        ending: Callable[[Any], Ending | None],
        pauses: tuple[type[Exception], ...] = (),
        goes_on: tuple[type[Exception], ...] = (),
    ) -> Any:
        """`ending` reads the result, and gives None for a call that goes on.

        A tool raises one of `pauses` before it acts, and is then called again from its start.
        """
        try:
            result = await settled(act())
        except goes_on:
            raise
        except BaseException as error:
            with CancelScope(shield=True) if isinstance(error, CancelledError) else nullcontext():
                is_paused = isinstance(error, pauses)
                await self.end(False if is_paused else after_error(error), made=not is_paused)
            raise
        if ended := ending(result):
            await self.end(*ended)
        return result

    async def end(self, ok: bool | None, result: object = None, made: bool = True) -> None:
        self.news = await self._tell(self.session.after_tool, ok, result, made=made)

    async def _tell(self, method: Callable[..., Any], *more: object, **named: object) -> Any:
        named |= {"call_id": self.id, "cwd": self.cwd}
        return await self.wait(method, self.tool, self.arguments, *more, **named)


def as_received(arguments: object, declared: Mapping[str, object]) -> object:
    """A function gets its defaults, and never hears of a dry run for which it has no parameter."""
    if not isinstance(given := maybe_json(arguments), dict):
        return arguments
    defaults = {name: fields(each).get("default") for name, each in declared.items()}
    heard = {name: each for name, each in given.items() if name in declared or name not in DRY_RUN}
    return {name: each for name, each in defaults.items() if each is not None} | heard


def asks_the_user(session: Session, tool: str, arguments: object) -> bool:
    return session.explain(tool, arguments, asking="interrupt").decision == "ask"


def record_a_no(session: Session, tool: str, arguments: object) -> None:
    """The framework keeps a declined call from us, and may have asked for reasons of its own."""
    if asks_the_user(session, tool, arguments):
        session.judge(tool, arguments, asking="declined")


async def settled(value: Any) -> Any:
    """A framework's callbacks may be plain or async."""
    return await value if isawaitable(value) else value
