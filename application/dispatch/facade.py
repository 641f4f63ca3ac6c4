"""An operation is declared once, as the method that users call.

Calling it checks the arguments and hands them to a transport. The method's body then runs where
the store is: in this process, or on a server that has the same method.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, TypeVarTuple, overload

from bythebook.dispatch.declaration import SESSION, Operation
from bythebook.dispatch.dispatcher import Dispatcher, local
from bythebook.dispatch.policy import WORKERS
from bythebook.dispatch.transaction import Transaction
from bythebook.dispatch.transport import Transport
from bythebook.domain.events import Decision
from bythebook.domain.run.guards import Caller
from bythebook.domain.run.state import ProtocolRun
from bythebook.domain.tokens import Role

F = TypeVar("F", bound="Facade")
P = ParamSpec("P")
R = TypeVar("R")
Given = TypeVarTuple("Given")


class Facade:
    """A class whose methods are operations. It holds nothing but its transport."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def _over(self, transport: Transport) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _transport=transport)
        return other

    @property
    def _here(self) -> Dispatcher:
        """The body of an operation always has one. Elsewhere, a server's URL is refused."""
        return local(self._transport)

    def _commit(
        self, decide: Callable[[Transaction], object], request_id: str | None = None, **how: Any
    ) -> Transaction:
        return self._here.commit(decide, request_id, **how)

    def _apply(
        self,
        rule: Callable[[ProtocolRun, *Given, Caller], Decision],
        *given: *Given,
        request_id: str | None = None,
        **how: Any,
    ) -> Transaction:
        """Commits what one rule decides about a run, which is never a sub-agent's business."""
        self._transport.session.require_main_agent()
        return self._commit(
            lambda tx: tx.record(rule(tx.run, *given, tx.caller)), request_id, **how
        )


class Declare(Protocol):
    """A plain function's body is given the dispatcher, and its caller gives any transport."""

    @overload
    def __call__(
        self, function: Callable[Concatenate[Dispatcher, P], R], /
    ) -> Callable[Concatenate[Transport, P], R]: ...
    @overload
    def __call__(
        self, method: Callable[Concatenate[F, P], R], /
    ) -> Callable[Concatenate[F, P], R]: ...


def operation(route: str = "", roles: tuple[Role, ...] = (), name: str = "", **how: Any) -> Declare:
    """`route` is such as "GET /runs/{run_id}", and `roles` says whose tokens may use it.

    An argument called `by` is whom the log names, if not the caller.
    """

    def declare(function: Callable[..., Any]) -> Any:
        verb, _, path = route.partition(" ")
        declared = Operation(
            function, verb, path, roles, name or function.__name__.strip("_"), **how
        )

        @wraps(function)
        def call(receiver: Facade | Transport, /, *args: Any, **named: Any) -> Any:
            transport = receiver._transport if isinstance(receiver, Facade) else receiver
            return transport.send(declared, receiver, declared.bind(transport, args, named))

        vars(call)["operation"] = declared
        return call

    return declare


def in_session(route: str, roles: tuple[Role, ...] = WORKERS, **how: Any) -> Declare:
    """An operation whose route is under its session's."""
    return operation(route.replace(" ", f" {SESSION}"), roles, **how)
