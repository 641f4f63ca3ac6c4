"""Methods that are sent to the server. Each keeps the signature of the local one it replaces."""

import inspect
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, update_wrapper
from string import Formatter
from types import MethodType
from typing import Any, TypeVar, get_origin
from urllib.parse import quote

from pydantic import TypeAdapter, ValidationError

from bythebook.adapters.remote import checks
from bythebook.adapters.remote.connection import Connection
from bythebook.domain import limits
from bythebook.domain.errors import Refused, StoreUnavailable
from bythebook.runs.runner import Runner

T = TypeVar("T")


@dataclass(frozen=True)
class Line:
    """What one remote object puts in each of its requests."""

    connection: Connection
    runner: Runner | None
    user: str | None  # if one was named. The server refuses any but the token's person
    prefix: str = ""
    query: Mapping[str, Any] = field(default_factory=dict)

    def send(self, route: "Route", given: dict[str, Any]) -> Any:
        user, headers = given.pop("by", None) or self.user, {}
        if user is not None:
            headers["Bythebook-User"] = encoded(limits.name(user, "user"))
        if "request_id" in given:  # with a key, a request whose answer is lost can be sent again
            key = given.pop("request_id")
            key = str(uuid.uuid4()) if key is None else limits.name(key, "request id")
            headers["Idempotency-Key"] = encoded(key)
        in_path = [name for _, name, _, _ in Formatter().parse(route.path) if name]
        path = self.prefix + route.path.format_map({n: encoded(given.pop(n)) for n in in_path})
        commands = route.commands or route.checks
        slow = route.slow or (commands and bool(self.connection.me.get("server_runs_commands")))
        if route.verb in ("GET", "DELETE"):
            return self.connection.send(
                route.verb, path, {**self.query, **given}, None, headers, slow
            )

        def send(body: dict[str, Any]) -> Any:
            return self.connection.send(route.verb, path, self.query, body, headers, slow)

        body = checks.without_secrets(given)
        return checks.reporting(send, body, self.runner) if route.checks else send(body)


@dataclass(eq=False)
class Route:
    """Arguments fill the path by name. The rest are the query of a GET, or else the body.

    The answer is read as the local method's return type. A list is gathered from all its pages.
    """

    verb: str
    path: str
    pick: str = ""  # the field of the answer that holds the result, if not all of it does
    checks: bool = False  # it may need a check, which the server then orders from us
    commands: bool = False  # the server, if it runs any, may run one before it answers
    slow: bool = False  # the server may read all of its store before it answers
    prepare: Callable[[dict[str, Any]], dict[str, Any]] = dict

    def __set_name__(self, owner: type, name: str) -> None:
        self.local: Callable[..., Any] = getattr(owner.__bases__[-1], name)
        update_wrapper(self, self.local)

    def __get__(self, remote: object, owner: type) -> Any:
        return self if remote is None else MethodType(self, remote)

    def __call__(self, remote: Any, /, *arguments: object, **named: object) -> Any:
        signature = inspect.signature(self.local)
        given = signature.bind(remote, *arguments, **named).arguments
        del given["self"]
        if "request_id" in signature.parameters:
            given.setdefault("request_id", None)
        given.pop("progress", None)  # a server does not say how far it has got
        returns, given = signature.return_annotation, self.prepare(given)
        answer = remote._line.send(self, dict(given))
        try:
            if get_origin(returns) is not list:
                return read_as(returns, answer[self.pick] if self.pick else answer)
            items = answer["items"]
            while answer["next"] and "limit" not in signature.parameters:
                answer = remote._line.send(self, given | {"after": answer["next"]})
                items += answer["items"]
            return read_as(returns, items)
        except (KeyError, TypeError):
            raise _unreadable() from None


def route(verb: str, path: str, **options: Any) -> Any:
    """To a type checker, the result stands for whichever method it replaces."""
    return Route(verb, path, **options)


def encoded(text: object) -> str:
    """For a path or a header. Dots too, as `..` in a path would be resolved away."""
    return quote(str(text) or " ", safe="", errors="replace").replace(".", "%2E")


def needs_the_database(_: object = None) -> Any:
    raise Refused(
        "needs_database",
        "A server does not offer this, so it cannot be done with a server's URL. Use the "
        "database itself: a file or a postgresql:// URL.",
    )


class Remote:
    """Comes before a local class, and takes away its insides: a method with no route is refused."""

    _actor: Any = property(needs_the_database)
    _archive = _desk = _repository = _runtime = _store = _actor

    def __init__(self, line: Line) -> None:
        self._line = line


def read_as(returns: type[T], answer: object) -> T:
    kind: Any = returns
    try:
        read: T = _adapter(kind).validate_python(answer)
    except ValidationError:
        raise _unreadable() from None
    return read


def _unreadable() -> StoreUnavailable:
    return StoreUnavailable(
        "The server's answer cannot be read. Check the URL, or use the release of bythebook that "
        "the server runs."
    )


@cache
def _adapter(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)
