"""What is known of an operation. Its function's signature and docstring say most of it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from bythebook.dispatch.arguments import Sent, Text, Unsent, Verbatim, problems_in
from bythebook.dispatch.policy import WORKERS
from bythebook.domain.errors import Refused
from bythebook.domain.lazy import cached_property
from bythebook.domain.tokens import Role

SESSION = "/sessions/{session_id}"

Arguments = dict[str, Any]  # by name, without those that were left at their defaults


class Argument(NamedTuple):
    kind: Any  # with its marks
    default: Any
    sent_as: str  # its name in a request, or nothing if it is not sent


@dataclass(frozen=True, eq=False)
class Operation:
    """Arguments fill the path by name. The rest are the query of a GET, or else the body."""

    function: Callable[..., Any]
    verb: str
    path: str  # under /v1. With none, a server does not offer it
    roles: tuple[Role, ...]
    name: str  # in the OpenAPI document, and in the digest of a request
    key: str = "text"  # under which a reply is sent that is one plain value
    order: Callable[[Any], str] | None = None  # of a list that is sent a page at a time
    checks: bool = False  # it may need a check, which the server then orders from the client
    checkout: bool | Callable[[Arguments], bool] = False  # a client tells of its git folder
    commands: bool = False  # a server that runs commands may run one before it answers
    slow: bool = False  # the server may read all of its store before it answers
    drives: bool = False  # only a token that may run commands may use it
    files: bool = False  # its body may hold attachments, and so be larger
    repeatable: bool = False  # with no request id, sending it again still does nothing twice

    @cached_property
    def in_path(self) -> list[str]:
        return [name for _, name, _, _ in Formatter().parse(self.path) if name]

    @cached_property
    def in_own_session(self) -> bool:
        """What only an operator does in a session, they may do in anybody's."""
        return self.path.startswith(SESSION) and self.roles == WORKERS

    @cached_property
    def reply(self) -> Any:
        return get_type_hints(self.function)["return"]

    @cached_property
    def reply_key(self) -> str:
        """Every reply is sent as an object. This is its key, if the reply is not one itself."""
        if get_origin(self.reply) is list:
            return "items"
        return self.key if self.reply in (str, str | None, int) else ""

    @cached_property
    def arguments(self) -> dict[str, Argument]:
        arguments = {}
        for name, parameter in list(self._signature.parameters.items())[1:]:
            kind, sent_as = parameter.annotation, name
            if sent := self._mark(name, Sent):
                kind, sent_as = sent.kind or kind, sent.name or name
            if name == "by" or self._mark(name, Unsent):
                sent_as = ""
            arguments[name] = Argument(kind, parameter.default, sent_as)
        return arguments

    @cached_property
    def required(self) -> set[str]:
        return {n for n, each in self.arguments.items() if each.default is inspect.Parameter.empty}

    @cached_property
    def texts(self) -> dict[str, Text | Verbatim]:
        """The arguments that may hold a secret."""
        marks = ((name, get_args(each.kind)) for name, each in self.arguments.items())
        return {name: m for name, found in marks for m in found if isinstance(m, Text | Verbatim)}

    def bind(self, transport: object, args: tuple[Any, ...], named: Arguments) -> Arguments:
        """A call's arguments, as they are to be handled or sent."""
        known, bound = self.arguments, dict(zip(self._positional, args, strict=False), **named)
        if len(bound) < len(args) + len(named) or not self.required <= bound.keys() <= known.keys():
            self._signature.bind(None, *args, **named)  # it is slow, and words the TypeError
        given = {}
        for name, value in bound.items():
            default = known[name].default
            if not (value is default or (value is None and default in ("", ()))):
                convert = self._converters.get(name)
                given[name] = convert(transport, value) if convert else value
        return self.validated(given)

    def validated(self, given: Arguments) -> Arguments:
        try:
            valid: Arguments = self._validate(given)
        except ValidationError as error:
            raise Refused("invalid_argument", problems_in(error.errors())) from None
        return valid

    def stated(self, given: Arguments) -> Arguments:
        """What a request says, by the names that it uses. A default is never part of that."""
        pairs = ((self.arguments[name], value) for name, value in given.items())
        return {it.sent_as: value for it, value in pairs if it.sent_as and value != it.default}

    @cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def _positional(self) -> list[str]:
        parameters = list(self._signature.parameters.values())[1:]
        return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]

    @cached_property
    def _converters(self) -> dict[str, Callable[[Any, Any], object]]:
        marks = ((name, self._mark(name, Sent)) for name in self.arguments)
        return {name: mark.convert for name, mark in marks if mark and mark.convert}

    @cached_property
    def _validate(self) -> Callable[[Arguments], Any]:
        kinds = {name: each.kind for name, each in self.arguments.items()}
        fields = TypedDict("fields", kinds, total=False)  # type: ignore[misc]
        return TypeAdapter(fields).validator.validate_python

    def _mark(self, name: str, kind: type) -> Any:
        marks = get_args(self._signature.parameters[name].annotation)
        return next((mark for mark in marks if isinstance(mark, kind)), None)
