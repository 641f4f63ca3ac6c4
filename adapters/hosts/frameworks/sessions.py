"""What the frameworks share: finding a conversation's session, and what it asks of a run."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from bythebook.aio import AsyncEngine, AsyncSession
from bythebook.domain.errors import Refused
from bythebook.engine import Engine
from bythebook.logs import log
from bythebook.session import Session
from bythebook.tools.tool import Tool

Context = TypeVar("Context")
Source = Engine | AsyncEngine | Session | AsyncSession | Callable[[Context], Session | AsyncSession]


class GateWarning(RuntimeWarning):
    """A turn took a route on which the stop gate cannot hold the agent."""


class Sessions:
    """From an engine, one session, or a function of the host's context.

    They are told apart by what they can do, so that remote ones serve too.
    """

    def __init__(self, source: "Source[Any] | None", how_to_name: str) -> None:
        self._source = Engine() if source is None else _plain(source)
        self._how_to_name = how_to_name
        self.named_by_host = hasattr(self._source, "session")
        if not (self.named_by_host or callable(self._source) or hasattr(self._source, "call")):
            raise TypeError(
                "ByTheBook takes an engine, a session or a function that returns a session, not "
                f"{type(source).__name__}. For a store's path or URL, pass Engine(db)."
            )

    def find(self, context: object, conversation: object, user: str | None = None) -> Session:
        """It is marked as watched, since every framework tells it of the agent's own calls."""
        if not self.named_by_host:
            found = _plain(self._source(context) if callable(self._source) else self._source)
        elif conversation is not None:
            found = self._source.session(str(conversation), user)
        else:
            raise Refused(
                "no_session",
                f"bythebook cannot tell which conversation this is. {self._how_to_name}, or give "
                'ByTheBook a session: ByTheBook(engine.session("chat-1")).',
            )
        return cast(Session, found.watched())


def order_matters(tools: Sequence[str], session: Session) -> bool:
    """Whether one of a response's calls could close a step, and so unlock a later one.

    Otherwise they run side by side, as they would without us.
    """
    ours = (tool.name in tools for tool in session.tools())
    return len(tools) > 1 and (any(ours) or bool(session.reminder()))


def tools_beside(session: Session, taken: Iterable[object]) -> list[Tool]:
    """Replies name our tools, so they cannot be renamed, and a host may shadow one silently."""
    tools, names = session.tools(), set(taken)
    if clash := [tool.name for tool in tools if tool.name in names]:
        raise Refused(
            "tool_name_taken",
            f"The agent already has a tool named {clash[0]!r}, as bythebook does. Rename yours.",
        )
    return tools


def admit_remote_tools(session: Session, tools: Mapping[str, bool]) -> None:
    """No call of a tool that the model's provider runs can be judged, so no rule may be about one.

    Each name has whether the tool reaches further, to a shell or a server that any rule may mean.
    """
    for name, reaches_further in tools.items():
        if session.has_rules() if reaches_further else session.explain(name).rule:
            raise Refused(
                "invalid_argument",
                f"A lock or a policy may be about {name!r:.80}, which runs where no call can be "
                "judged. Take that tool away, or give the agent one that runs on this machine.",
            )


def warn_of_escape(session: Session, how: str) -> None:
    """Python shows a warning once for each text, so it names the session."""
    log("gate_escaped", logging.WARNING, session=session.id)
    message = f"The stop gate could not hold session {session.id!r}: {how}"
    warnings.warn(message, GateWarning, stacklevel=2)


def _plain(source: object) -> Any:
    return source.sync if isinstance(source, AsyncEngine | AsyncSession) else source
